#pragma once

#include <cstdint>
#include <memory>

#include "system/files.h"
#include "system/process.h"

// What posix/ and windows/ each provide for the rest of system/. They also define those functions of its other headers
// that have no portable part.

namespace trtmend::platform {

/// The path names no folder, pipe or device.
Bytes map_file(const fs::path& path);
/// Lets the system copy bytes that lie in a mapped file, as cp does. Returns how many it did.
size_t copy_from_mapped_file(std::string_view bytes, std::FILE* destination);

/// Binary, and not inherited by other programs. Null on failure, with errno set.
std::FILE* open_for_reading(const fs::path& path);
std::FILE* open_for_writing(const fs::path& path);
std::FILE* binary_stdin();

/// `prefix` and a few more letters, for this user alone. Empty on failure, with errno set.
fs::path make_private_folder(const fs::path& prefix);
/// Uses only calls that are safe in a signal handler.
void remove_flat_folder(const fs::path::value_type* path);

/// The program at this path, which may lack the system's ending.
std::optional<fs::path> runnable_at(const fs::path& path);
/// The folders of PATH.
std::vector<fs::path> program_folders();

/// One end of a two-way connection between processes.
class Channel {
public:
    /// A socket, or the handle of a pipe. The channel closes it.
    explicit Channel(intptr_t handle) : handle_(handle) {}
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    ~Channel();

    /// Whether read() would return at once.
    bool wait_for_input(std::chrono::milliseconds longest) const;
    /// 0 at the end.
    size_t read(char* buffer, size_t size) const;
    bool write(std::string_view bytes) const;

private:
    intptr_t handle_;
};

/// A process that dies with this one.
class Child {
public:
    Child(intptr_t process, intptr_t connection) : channel(connection), process_(process) {}
    /// Kills it, unless wait() has returned.
    ~Child() {
        if (process_ != 0) stop();
    }

    const Channel channel;

    ExitStatus wait();
    ExitStatus stop();

private:
    intptr_t process_;
};

/// The channel carries its stdout and stderr.
std::unique_ptr<Child> start_program(const std::vector<std::string>& command);
/// The channel is its stdin, which it also writes to. What it prints is appended to `log`.
std::unique_ptr<Child> start_server(const std::vector<std::string>& command, const fs::path& log);
/// Runs `work` in a copy of this process. Null where the system cannot make one.
std::unique_ptr<Child> start_copy(const std::function<void(const Channel&)>& work);

/// "crashed (Segmentation fault)", for ExitStatus::signal.
std::string describe_signal(int signal_number);

/// The handlers get a signal's number. They run in copies of this process too.
void catch_signals(void (*on_interrupt)(int), void (*on_crash)(int));
/// False in a copy of the process that called catch_signals().
bool is_original_process();
/// Whether a crash means that a mapped file was cut short.
bool is_from_lost_file(int signal_number);
/// To stderr, then exit code 1. Safe in a signal handler.
[[noreturn]] void exit_with(std::string_view message);

/// A function of NVIDIA's driver; null if there is none.
void* driver_function(const char* name);

}  // namespace trtmend::platform
