#include "system/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/error.h"

namespace trtmend {
namespace {

constexpr int tick_milliseconds = 100;
constexpr int cannot_execute = 127;
constexpr int most_expendable = 1000;

struct Child {
    pid_t id;
    int socket;
};

/// Both sides return, each with its own end of a socket. The child's id is 0.
Child fork_connected() {
    std::array<int, 2> ends{};
    const pid_t parent = getpid();
    const pid_t id = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
    if (id < 0)
        throw missing("cannot start a child process: {}. Free some memory and try again.", std::strerror(errno));
    if (id == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent) _exit(1);
        // If memory runs out, the system should take this process and leave the one that can say so.
        std::ofstream("/proc/self/oom_score_adj") << most_expendable;
    }
    close(ends[id == 0 ? 0 : 1]);
    return {id, ends[id == 0 ? 1 : 0]};
}

ExitStatus wait_for(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)} : ExitStatus{.code = WEXITSTATUS(status)};
}

bool is_readable(int socket) {
    pollfd request{socket, POLLIN, 0};
    return poll(&request, 1, tick_milliseconds) > 0;
}

bool send_all(int socket, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        if (sent > 0) bytes.remove_prefix(sent);
    }
    return true;
}

bool receive_all(int socket, void* buffer, size_t size, Clock::time_point deadline) {
    for (size_t done = 0; done < size;) {
        if (!is_readable(socket)) {
            if (Clock::now() > deadline) return false;
            continue;
        }
        const ssize_t count = read(socket, static_cast<char*>(buffer) + done, size - done);
        if (count <= 0) return false;
        done += count;
    }
    return true;
}

bool send_message(int socket, std::string_view message) {
    const uint64_t size = message.size();
    return send_all(socket, {reinterpret_cast<const char*>(&size), sizeof size}) && send_all(socket, message);
}

std::optional<std::string> receive_message(int socket, Clock::time_point deadline) {
    uint64_t size = 0;
    if (!receive_all(socket, &size, sizeof size, deadline)) return std::nullopt;
    std::string message(size, '\0');
    if (!receive_all(socket, message.data(), size, Clock::time_point::max())) return std::nullopt;
    return message;
}

[[noreturn]] void execute(std::vector<std::string> command, int input, int output) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execv(arguments[0], arguments.data());
    std::fputs(fmt::format("cannot run {}: {}\n", command[0], std::strerror(errno)).c_str(), stderr);
    _exit(cannot_execute);
}

/// Returns false if the time ran out.
bool relay_output(int socket, const ProgramWatcher& watcher) {
    const auto start = Clock::now();
    std::string pending;
    std::array<char, 1 << 14> buffer{};
    while (!watcher.time_limit || Clock::now() - start < *watcher.time_limit) {
        if (watcher.on_tick) watcher.on_tick();
        if (!is_readable(socket)) continue;
        const ssize_t count = read(socket, buffer.data(), buffer.size());
        if (count <= 0) {
            if (!pending.empty()) watcher.on_line(pending);
            return true;
        }
        pending.append(buffer.data(), count);
        size_t begin = 0;
        for (size_t end = pending.find('\n'); end != std::string::npos; end = pending.find('\n', begin)) {
            watcher.on_line(std::string_view(pending).substr(begin, end - begin));
            begin = end + 1;
        }
        pending.erase(0, begin);
    }
    return false;
}

}  // namespace

std::string ExitStatus::text() const {
    if (timed_out) return "gave no answer in time";
    if (signal == SIGKILL) return "was killed, probably for lack of memory";
    if (signal != 0) return fmt::format("crashed ({})", strsignal(signal));
    return fmt::format("exited with code {}", code);
}

void set_environment_variable(const char* name, const char* value) {
    setenv(name, value, 1);  // NOLINT(concurrency-mt-unsafe): no other thread reads it.
}

std::string system_description() {
    utsname system{};
    uname(&system);
    std::string driver;
    std::ifstream("/sys/module/nvidia/version") >> driver;
    return fmt::format("{} {} {}, {}", system.sysname, system.release, system.machine,
                       driver.empty() ? "no NVIDIA driver found" : "NVIDIA driver " + driver);
}

size_t available_memory() {
    size_t bytes = SIZE_MAX;
    std::ifstream table("/proc/meminfo");
    for (std::string word; table >> word;) {
        if (size_t kibibytes = 0; word == "MemAvailable:" && table >> kibibytes) bytes = kibibytes << 10U;
    }
    for (const char* container : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
        if (size_t limit = 0; std::ifstream(container) >> limit) bytes = std::min(bytes, limit);
    }
    rlimit address_space{};
    return getrlimit(RLIMIT_AS, &address_space) == 0 ? std::min<size_t>(bytes, address_space.rlim_cur) : bytes;
}

ExitStatus run_program(const std::vector<std::string>& command, const ProgramWatcher& watcher) {
    const Child child = fork_connected();
    if (child.id == 0) execute(command, open("/dev/null", O_RDONLY), child.socket);
    const auto finish = [&](bool by_force) {
        if (by_force) kill(child.id, SIGKILL);
        close(child.socket);
        return wait_for(child.id);
    };
    try {
        const bool in_time = relay_output(child.socket, watcher);
        ExitStatus status = finish(!in_time);
        status.timed_out = !in_time;
        return status;
    } catch (...) {
        finish(true);
        throw;
    }
}

Sandbox::~Sandbox() { close_process(); }

void Sandbox::close_process() {
    if (child_ > 0) stop();
}

void Sandbox::start() {
    const Child child = fork_connected();
    if (child.id == 0 && !command_.empty())
        execute(command_, child.socket, open(log_.c_str(), O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR));
    if (child.id == 0) {
        // _exit, never a return or an exception: the parent's destructors must not run in this copy.
        try {
            while (auto request = receive_message(child.socket, Clock::time_point::max())) {
                send_message(child.socket, handler_(std::move(*request)));
            }
        } catch (...) {
            _exit(1);
        }
        _exit(0);
    }
    child_ = child.id;
    socket_ = child.socket;
}

ExitStatus Sandbox::stop() {
    kill(child_, SIGKILL);
    close(socket_);
    return wait_for(std::exchange(child_, -1));
}

Sandbox::Answer Sandbox::ask(std::string_view request, Seconds time_limit) {
    if (child_ < 0) start();
    const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(time_limit);
    if (send_message(socket_, request)) {
        if (auto reply = receive_message(socket_, deadline)) return {std::move(*reply), std::nullopt};
    }
    ExitStatus death = stop();
    death.timed_out = Clock::now() > deadline;
    return {{}, death};
}

}  // namespace trtmend
