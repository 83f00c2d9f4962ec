#include <fcntl.h>
#include <fmt/format.h>
#include <io.h>

#include <cerrno>
#include <random>

#include "base/text.h"
#include "system/windows/handles.h"

namespace trtmend {
namespace {

constexpr DWORD longest_path = 32768;

// NOLINTNEXTLINE(performance-no-int-to-ptr): the C library holds a handle as a number.
HANDLE handle_of(std::FILE* stream) { return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))); }

}  // namespace

fs::path own_executable() {
    std::wstring path(longest_path, L'\0');
    path.resize(GetModuleFileNameW(nullptr, path.data(), longest_path));
    return path;
}

/// _isatty() would also count NUL.
bool is_terminal(std::FILE* stream) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode) != 0;
}

bool takes_escape_codes(std::FILE* stream) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode) != 0 &&
           SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

namespace platform {

std::FILE* open_for_reading(const fs::path& path) { return _wfopen(path.c_str(), L"rbN"); }

std::FILE* open_for_writing(const fs::path& path) { return _wfopen(path.c_str(), L"wbN"); }

std::FILE* binary_stdin() {
    _setmode(_fileno(stdin), _O_BINARY);
    return stdin;
}

/// It has the access rights of the folder around it.
fs::path make_private_folder(const fs::path& prefix) {
    for (std::random_device random;;) {
        fs::path path = fs::path(prefix).concat(fmt::format("{:08x}", random()));
        if (_wmkdir(path.c_str()) == 0) return path;
        if (errno != EEXIST) return {};
    }
}

/// A handler of Ctrl-C has a thread of its own, and so may allocate.
void remove_flat_folder(const wchar_t* path) {
    std::error_code ignored;
    fs::remove_all(path, ignored);
}

std::optional<fs::path> runnable_at(const fs::path& path) {
    const bool has_ending = lowercase(path.extension().string()) == ".exe";
    const fs::path program = has_ending ? path : fs::path(path).concat(".exe");
    std::error_code ignored;
    return fs::is_regular_file(program, ignored) ? std::optional(program) : std::nullopt;
}

std::vector<fs::path> program_folders() {
    const std::vector<std::string> folders = split(replace_all(environment_variable("PATH"), "\"", ""), ';');
    return {folders.begin(), folders.end()};
}

}  // namespace platform
}  // namespace trtmend
