#include <io.h>

#include <csignal>
#include <cstdlib>

#include "system/windows/handles.h"

namespace trtmend::platform {

void catch_signals(void (*on_interrupt)(int), void (*on_crash)(int)) {
    for (const int signal_number : {SIGINT, SIGTERM, SIGBREAK}) std::signal(signal_number, on_interrupt);
    for (const int signal_number : {SIGSEGV, SIGFPE, SIGILL, SIGABRT}) std::signal(signal_number, on_crash);
}

bool is_original_process() { return true; }

/// Windows lets no one shorten a mapped file.
bool is_from_lost_file(int /*signal_number*/) { return false; }

void exit_with(std::string_view message) {
    _write(_fileno(stderr), message.data(), message.size());
    std::_Exit(1);
}

}  // namespace trtmend::platform
