#include <unistd.h>

#include <array>
#include <csignal>

#include "system/platform.h"

namespace trtmend::platform {
namespace {

std::array<char, 1 << 16> stack_for_crashes{};
pid_t original_process = 0;

}  // namespace

void catch_signals(void (*on_interrupt)(int), void (*on_crash)(int)) {
    original_process = getpid();
    for (const int signal_number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
        if (std::signal(signal_number, on_interrupt) == SIG_IGN)
            std::signal(signal_number, SIG_IGN);  // As under nohup.
    }
    // A limit on the size of files then fails the write, as a full disk does.
    std::signal(SIGXFSZ, SIG_IGN);
    const stack_t stack{.ss_sp = stack_for_crashes.data(), .ss_size = stack_for_crashes.size()};
    sigaltstack(&stack, nullptr);
    struct sigaction action{};
    action.sa_handler = on_crash;
    action.sa_flags = SA_ONSTACK;
    for (const int signal_number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
        sigaction(signal_number, &action, nullptr);
}

bool is_original_process() { return getpid() == original_process; }

bool is_from_lost_file(int signal_number) { return signal_number == SIGBUS; }

void exit_with(std::string_view message) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
    _exit(1);
}

}  // namespace trtmend::platform
