#include "system/files.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "system/platform.h"

namespace trtmend {
namespace {

constexpr size_t smallest_direct_copy = 1 << 18;
constexpr size_t largest_write = 8 << 20;
constexpr size_t smallest_write_to_let_go = 4096;

}  // namespace

Bytes map_file(const fs::path& path) {
    std::error_code reported_on_opening;
    const fs::file_status status = fs::status(path, reported_on_opening);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
        throw bad_input("{} is {}, not a file. Give the path of the file itself.", path.string(),
                        fs::is_directory(status) ? "a folder" : "a pipe or a device");
    }
    return platform::map_file(path);
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), file_(platform::open_for_writing(path_), std::fclose) {
    if (!file_) fail();
}

void OutputFile::write(std::string_view bytes) {
    if (bytes.size() >= smallest_direct_copy) {
        flush();
        bytes.remove_prefix(platform::copy_from_mapped_file(bytes, file_.get()));
    }
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), largest_write))) {
        const std::string_view part = bytes.substr(0, largest_write);
        if (std::fwrite(part.data(), 1, part.size(), file_.get()) != part.size()) fail();
        if (part.size() >= smallest_write_to_let_go) let_go_of(part);
    }
}

void OutputFile::flush() {
    if (std::fflush(file_.get()) != 0) fail();
}

void OutputFile::close() {
    if (std::fclose(file_.release()) != 0) fail();
}

void OutputFile::fail() const {
    throw bad_input("cannot write {}: {}. Free some space, or choose another place.", path_.string(),
                    std::strerror(errno));
}

void write_file(const fs::path& path, std::string_view bytes) {
    OutputFile file(path);
    file.write(bytes);
    file.close();
}

ScratchFolder::ScratchFolder() : ScratchFolder(fs::temp_directory_path() / "scratch") {}

ScratchFolder::ScratchFolder(const fs::path& destination) {
    const fs::path parent = fs::absolute(destination).parent_path();
    path_ = platform::make_private_folder(parent / ".trtmend-");
    if (path_.empty()) {
        throw bad_input("cannot write into {}: {}. Choose a folder that exists and is writable.", parent.string(),
                        std::strerror(errno));
    }
    remove_on_signal(path_.c_str());
}

ScratchFolder::~ScratchFolder() {
    platform::remove_flat_folder(path_.c_str());
    keep_on_signal(path_.c_str());
}

void ScratchFolder::publish(const fs::path& last) const {
    const InterruptsHeld until_all_are_in_place;
    for (const auto& entry : fs::directory_iterator(path_)) {
        if (entry.path().filename() != last) fs::rename(entry.path(), path_.parent_path() / entry.path().filename());
    }
    fs::rename(path_ / last, path_.parent_path() / last);
}

bool is_same_file(const fs::path& a, const fs::path& b) {
    if (a.empty() || b.empty()) return false;
    std::error_code ignored;
    return fs::equivalent(a, b, ignored) || fs::absolute(a).lexically_normal() == fs::absolute(b).lexically_normal();
}

std::optional<fs::path> find_program(std::string_view name) {
    if (fs::path(name).has_parent_path()) return platform::runnable_at(name);
    for (const fs::path& folder : platform::program_folders()) {
        if (auto program = folder.empty() ? std::nullopt : platform::runnable_at(folder / name)) return program;
    }
    return std::nullopt;
}

}  // namespace trtmend
