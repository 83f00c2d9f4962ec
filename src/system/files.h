#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "system/signals.h"

namespace trtmend {

namespace fs = std::filesystem;

/// Maps a file read-only. Pages are read only when touched.
Bytes map_file(const fs::path& path);

/// If these bytes lie in a mapped file, they stop counting as this process's memory. They can still be read.
void let_go_of(std::string_view bytes);

/// A new file whose every failure to write, a full disk too, is an Error.
class OutputFile {
public:
    explicit OutputFile(fs::path path);
    void write(std::string_view bytes);
    void flush();
    void close();

private:
    [[noreturn]] void fail() const;
    fs::path path_;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

void write_file(const fs::path& path, std::string_view bytes);

/// A private folder that is removed with its contents, also on Ctrl-C.
class ScratchFolder {
public:
    /// In the system's temporary folder.
    ScratchFolder();
    /// Next to `destination`, so that publish() is an atomic rename.
    explicit ScratchFolder(const fs::path& destination);
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;
    ~ScratchFolder();

    fs::path operator/(const fs::path& name) const { return path_ / name; }
    /// Moves every file up into the destination's folder; `last` goes after the files that it refers to.
    void publish(const fs::path& last) const;

private:
    fs::path path_;
};

bool is_same_file(const fs::path& a, const fs::path& b);
fs::path own_executable();
std::optional<fs::path> find_program(std::string_view name);
bool is_terminal(std::FILE* stream);
/// Whether it is a terminal that can erase a line and show colours.
bool takes_escape_codes(std::FILE* stream);

}  // namespace trtmend
