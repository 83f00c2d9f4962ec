#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/text.h"
#include "system/platform.h"

namespace trtmend {

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool takes_escape_codes(std::FILE* stream) { return is_terminal(stream) && environment_variable("TERM") != "dumb"; }

namespace platform {

std::FILE* open_for_reading(const fs::path& path) { return std::fopen(path.c_str(), "rbe"); }

std::FILE* open_for_writing(const fs::path& path) { return std::fopen(path.c_str(), "wbe"); }

std::FILE* binary_stdin() { return stdin; }

fs::path make_private_folder(const fs::path& prefix) {
    std::string name = prefix.string() + "XXXXXX";
    return mkdtemp(name.data()) != nullptr ? name : "";
}

void remove_flat_folder(const char* path) {
    const int folder = open(path, O_RDONLY | O_DIRECTORY);
    alignas(dirent64) std::array<char, 4096> entries{};
    // glibc has a function for this only from 2.30 on.
    for (long size = 0; (size = syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
        for (long at = 0; at < size;) {
            const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
            unlinkat(folder, entry->d_name, 0);
            at += entry->d_reclen;
        }
    }
    close(folder);
    rmdir(path);
}

std::optional<fs::path> runnable_at(const fs::path& path) {
    return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path) ? std::optional(path) : std::nullopt;
}

std::vector<fs::path> program_folders() {
    const std::vector<std::string> folders = split(environment_variable("PATH"), ':');
    return {folders.begin(), folders.end()};
}

}  // namespace platform
}  // namespace trtmend
