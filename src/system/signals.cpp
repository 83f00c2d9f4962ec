#include "system/signals.h"

#include <array>
#include <atomic>
#include <csignal>

#include "system/platform.h"

namespace trtmend {
namespace {

using Folder = const fs::path::value_type*;

// A fixed table, since signal handlers read it.
std::array<std::atomic<Folder>, 64> live_folders{};
std::atomic<int> holders = 0;
std::atomic<int> held_signal = 0;

void replace_live_folder(Folder from, Folder to) {
    for (auto& slot : live_folders) {
        Folder expected = from;
        if (slot.compare_exchange_strong(expected, to)) return;
    }
}

/// Returns false in a forked copy, whose parent tells of its end.
bool remove_live_folders() {
    if (!platform::is_original_process()) return false;
    for (const auto& slot : live_folders) {
        if (Folder path = slot.load()) platform::remove_flat_folder(path);
    }
    return true;
}

void die_of(int signal_number) {
    std::signal(signal_number, SIG_DFL);
    std::raise(signal_number);
}

void on_interrupt(int signal_number) {
    if (holders > 0) {
        held_signal = signal_number;
        return;
    }
    remove_live_folders();
    die_of(signal_number);
}

void on_crash(int signal_number) {
    if (!remove_live_folders()) {
        die_of(signal_number);
        return;
    }
    platform::exit_with(
        platform::is_from_lost_file(signal_number)
            ? "trtmend: a file could not be read any more; it may have been cut short meanwhile. Run this again.\n"
            : "trtmend: internal error: a crash in trtmend, ONNX or ONNX Runtime. Your files are unchanged; please "
              "report this.\n");
}

}  // namespace

void clean_up_on_interrupt() { platform::catch_signals(on_interrupt, on_crash); }

void remove_on_signal(Folder folder) { replace_live_folder(nullptr, folder); }

void keep_on_signal(Folder folder) { replace_live_folder(folder, nullptr); }

InterruptsHeld::InterruptsHeld() { ++holders; }

InterruptsHeld::~InterruptsHeld() {
    if (--holders == 0 && held_signal != 0) on_interrupt(held_signal);
}

}  // namespace trtmend
