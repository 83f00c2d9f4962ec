#include <algorithm>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "system/windows/handles.h"

namespace trtmend::platform {
namespace {

constexpr DWORD largest_transfer = 1 << 20;
constexpr DWORD first_exception_code = 0xC0000000;

SECURITY_ATTRIBUTES inherited{sizeof(SECURITY_ATTRIBUTES), nullptr, TRUE};

// NOLINTNEXTLINE(performance-no-int-to-ptr): platform.h holds a handle as a number.
HANDLE as_handle(intptr_t number) { return reinterpret_cast<HANDLE>(number); }

Handle checked(HANDLE handle) {
    Handle result = owned(handle);
    if (!result) throw missing("cannot start a child process: {}. Free some memory and try again.", last_error());
    return result;
}

/// Windows ends a job's processes when its last handle closes, as this process's does on exit.
HANDLE job_of_children() {
    static const HANDLE job = [] {
        Handle made = checked(CreateJobObjectW(nullptr, nullptr));
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        SetInformationJobObject(made.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
        return made.release();
    }();
    return job;
}

/// Only a named pipe carries both ways.
struct Pipe {
    Handle ours;
    Handle theirs;

    Pipe() {
        static std::atomic<int> count = 0;
        const std::wstring name = wide(fmt::format(R"(\\.\pipe\trtmend-{}-{})", GetCurrentProcessId(), count++));
        ours = checked(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE,
                                        PIPE_REJECT_REMOTE_CLIENTS, 1, largest_transfer, largest_transfer, 0, nullptr));
        theirs =
            checked(CreateFileW(name.c_str(), GENERIC_READ | GENERIC_WRITE, 0, &inherited, OPEN_EXISTING, 0, nullptr));
    }
};

/// A program splits its own command line. Backslashes are special there only before a quote.
std::wstring command_line(const std::vector<std::string>& command) {
    std::string line;
    for (const std::string& word : command) {
        line += line.empty() ? "\"" : " \"";
        size_t backslashes = 0;
        for (const char c : word) {
            if (c == '"') line.append(backslashes + 1, '\\');
            backslashes = c == '\\' ? backslashes + 1 : 0;
            line += c;
        }
        line.append(backslashes, '\\') += '"';
    }
    return wide(line);
}

std::unique_ptr<Child> start(const std::vector<std::string>& command, HANDLE input, HANDLE output, Handle channel) {
    STARTUPINFOW streams{.cb = sizeof(STARTUPINFOW),
                         .dwFlags = STARTF_USESTDHANDLES,
                         .hStdInput = input,
                         .hStdOutput = output,
                         .hStdError = output};
    PROCESS_INFORMATION started{};
    const HANDLE job = job_of_children();
    if (CreateProcessW(wide(command.at(0)).c_str(), command_line(command).data(), nullptr, nullptr, TRUE,
                       CREATE_SUSPENDED, nullptr, nullptr, &streams, &started) == 0)
        throw missing("cannot run {}: {}. Check the path.", command[0], last_error());
    AssignProcessToJobObject(job, started.hProcess);
    ResumeThread(owned(started.hThread).get());
    return std::make_unique<Child>(reinterpret_cast<intptr_t>(started.hProcess),
                                   reinterpret_cast<intptr_t>(channel.release()));
}

}  // namespace

Channel::~Channel() { CloseHandle(as_handle(handle_)); }

bool Channel::wait_for_input(std::chrono::milliseconds longest) const {
    for (const auto end = Clock::now() + longest; Clock::now() < end; Sleep(1)) {
        DWORD waiting = 0;
        const bool has_ended = PeekNamedPipe(as_handle(handle_), nullptr, 0, nullptr, &waiting, nullptr) == 0;
        if (has_ended || waiting > 0) return true;
    }
    return false;
}

size_t Channel::read(char* buffer, size_t size) const {
    DWORD count = 0;
    ReadFile(as_handle(handle_), buffer, std::min<size_t>(size, largest_transfer), &count, nullptr);
    return count;
}

bool Channel::write(std::string_view bytes) const {
    for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
        const DWORD size = std::min<size_t>(bytes.size(), largest_transfer);
        if (WriteFile(as_handle(handle_), bytes.data(), size, &count, nullptr) == 0) return false;
    }
    return true;
}

ExitStatus Child::wait() {
    const Handle process(as_handle(std::exchange(process_, 0)));
    DWORD code = 0;
    WaitForSingleObject(process.get(), INFINITE);
    GetExitCodeProcess(process.get(), &code);
    const auto number = static_cast<int>(code);
    return code >= first_exception_code ? ExitStatus{.signal = number} : ExitStatus{.code = number};
}

ExitStatus Child::stop() {
    TerminateProcess(as_handle(process_), 1);
    return wait();
}

std::unique_ptr<Child> start_program(const std::vector<std::string>& command) {
    Pipe pipe;
    const Handle nothing = checked(CreateFileW(L"NUL", GENERIC_READ, 0, &inherited, OPEN_EXISTING, 0, nullptr));
    return start(command, nothing.get(), pipe.theirs.get(), std::move(pipe.ours));
}

std::unique_ptr<Child> start_server(const std::vector<std::string>& command, const fs::path& log) {
    Pipe pipe;
    const Handle output = checked(CreateFileW(log.c_str(), FILE_APPEND_DATA, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                              &inherited, OPEN_ALWAYS, 0, nullptr));
    return start(command, pipe.theirs.get(), output.get(), std::move(pipe.ours));
}

std::unique_ptr<Child> start_copy(const std::function<void(const Channel&)>& /*work*/) { return nullptr; }

std::string describe_signal(int signal_number) {
    return fmt::format("crashed (exception {:#x})", static_cast<DWORD>(signal_number));
}

}  // namespace trtmend::platform
