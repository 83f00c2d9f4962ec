#include "system/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace trtmend {
namespace {

constexpr size_t largest_page = 2 << 20;
constexpr size_t smallest_direct_copy = 1 << 18;
constexpr size_t largest_write = 8 << 20;
constexpr size_t smallest_write_to_let_go = 4096;

/// The files that are mapped, by their first byte.
struct Mappings {
    std::mutex lock;
    struct File {
        fs::path path;
        struct stat status{};
    };
    std::map<const char*, File> files;

    static Mappings& all() {
        static auto* const mappings = new Mappings;  // Static tensors may outlive any static object.
        return *mappings;
    }

    /// The file in which these bytes lie, and their offset there.
    std::optional<std::pair<File, size_t>> find(std::string_view bytes) {
        const char* byte = std::to_address(bytes.begin());
        const std::scoped_lock guard(lock);
        const auto next = files.upper_bound(byte);
        if (next == files.begin()) return std::nullopt;
        const auto& [start, file] = *std::prev(next);
        const size_t offset = reinterpret_cast<uintptr_t>(byte) - reinterpret_cast<uintptr_t>(start);
        return std::cmp_less(offset, file.status.st_size) ? std::optional(std::pair(file, offset)) : std::nullopt;
    }
};

/// Lets the system copy bytes that lie in a mapped file, as cp does. Returns how many it did.
size_t copy_from_file(std::string_view bytes, int destination) {
    const auto found = Mappings::all().find(bytes);
    const int source = found ? open(found->first.path.c_str(), O_RDONLY | O_CLOEXEC) : -1;
    if (source < 0) return 0;
    struct stat now{};
    const struct stat& then = found->first.status;
    const bool is_same = fstat(source, &now) == 0 && now.st_dev == then.st_dev && now.st_ino == then.st_ino;
    size_t done = 0;
    for (auto offset = static_cast<off64_t>(found->second); is_same && done < bytes.size();) {
        const long count = syscall(SYS_copy_file_range, source, &offset, destination, nullptr, bytes.size() - done, 0);
        if (count <= 0) break;
        done += count;
    }
    close(source);
    return done;
}

}  // namespace

Bytes map_file(const fs::path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
        throw bad_input("{} is {}, not a file. Give the path of the file itself.", path.string(),
                        S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    }
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) throw bad_input("cannot read {}: {}. Check the path.", path.string(), std::strerror(errno));
    const auto size = static_cast<size_t>(status.st_size);
    void* start = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    const int error = errno;
    close(file);
    if (start == MAP_FAILED) throw bad_input("cannot map {}: {}.", path.string(), std::strerror(error));
    if (start == nullptr) return {};
    const auto unmap = [size](void* mapped) {
        const std::scoped_lock guard(Mappings::all().lock);
        Mappings::all().files.erase(static_cast<const char*>(mapped));
        munmap(mapped, size);
    };
    Bytes bytes{std::shared_ptr<void>(start, unmap), {static_cast<const char*>(start), size}};
    const std::scoped_lock guard(Mappings::all().lock);
    Mappings::all().files[bytes.view.data()] = {path, status};
    return bytes;
}

void let_go_of(std::string_view bytes) {
    const auto found = Mappings::all().find(bytes);
    if (!found) return;
    const size_t offset = found->second;
    // The system maps more than the page that is touched.
    const size_t first = (offset - std::min(offset, largest_page)) / largest_page * largest_page;
    madvise(const_cast<char*>(bytes.data()) - (offset - first), offset - first + bytes.size(), MADV_DONTNEED);
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wbe"), std::fclose) {
    if (!file_) fail();
}

void OutputFile::write(std::string_view bytes) {
    if (bytes.size() >= smallest_direct_copy) {
        flush();
        bytes.remove_prefix(copy_from_file(bytes, fileno(file_.get())));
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
    std::string name = (parent / ".trtmend-XXXXXX").string();
    if (mkdtemp(name.data()) == nullptr) {
        throw bad_input("cannot write into {}: {}. Choose a folder that exists and is writable.", parent.string(),
                        std::strerror(errno));
    }
    path_ = name;
    remove_on_signal(path_.c_str());
}

ScratchFolder::~ScratchFolder() {
    remove_flat_folder(path_.c_str());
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

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

std::optional<fs::path> find_program(std::string_view name) {
    const auto is_runnable = [](const fs::path& path) {
        return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path);
    };
    if (contains(name, "/")) return is_runnable(name) ? std::optional<fs::path>(name) : std::nullopt;
    const char* folders = std::getenv("PATH");
    for (const std::string& folder : split(folders != nullptr ? folders : "", ':')) {
        if (!folder.empty() && is_runnable(fs::path(folder) / name)) return fs::path(folder) / name;
    }
    return std::nullopt;
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

}  // namespace trtmend
