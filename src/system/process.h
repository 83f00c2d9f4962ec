#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trtmend {
namespace platform {
class Child;
}

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct ExitStatus {
    int code = 0;
    /// On Windows, the code of an exception.
    int signal = 0;
    bool timed_out = false;

    bool succeeded() const { return code == 0 && signal == 0 && !timed_out; }
    /// "exited with code 1", "crashed (Segmentation fault)".
    std::string text() const;
};

struct ProgramWatcher {
    /// Each line of stdout and stderr.
    std::function<void(std::string_view)> on_line;
    /// Several times a second.
    std::function<void()> on_tick;
    std::optional<Seconds> time_limit;
};

/// Those of main() after the program's name, in UTF-8.
std::vector<std::string> program_arguments(int count, char** words);

/// Empty if it is not set.
std::string environment_variable(const char* name);
/// For this process and those that it starts.
void set_environment_variable(const char* name, const char* value);

/// "Linux 6.8.0 x86_64".
std::string system_name();
/// Empty if the system does not tell.
std::string nvidia_driver_version();
/// Both of those.
std::string system_description();

/// In bytes: what is free, within the limits of this process and of its container.
size_t available_memory();

/// Runs a program without a shell. It dies with this process.
ExitStatus run_program(const std::vector<std::string>& command, const ProgramWatcher& watcher);

/// Answers requests in another process, so that a crash or a hang costs one request and not the program.
class Sandbox {
public:
    using Handler = std::function<std::string(std::string)>;
    struct Answer {
        std::string reply;
        /// Set if no reply came. The next request starts a new process.
        std::optional<ExitStatus> death;
    };

    /// In a copy of this process. Windows makes none, so there it runs in this one, without a time limit.
    explicit Sandbox(Handler handler);
    /// In a program that has a socket for its stdin, on which each message follows its length in eight bytes. What it
    /// prints is appended to `log`.
    Sandbox(std::vector<std::string> command, std::string log);
    Sandbox(const Sandbox&) = delete;
    Sandbox& operator=(const Sandbox&) = delete;
    ~Sandbox();

    Answer ask(std::string_view request, Seconds time_limit);
    /// Frees its memory. The next request starts a new one.
    void close_process();

private:
    void start();

    Handler handler_;
    std::vector<std::string> command_;
    std::string log_;
    std::unique_ptr<platform::Child> child_;
};

}  // namespace trtmend
