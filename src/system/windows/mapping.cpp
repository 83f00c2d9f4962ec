#include "base/error.h"
#include "system/windows/handles.h"

namespace trtmend {

Bytes platform::map_file(const fs::path& path) {
    constexpr DWORD others_may = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    const Handle file = owned(CreateFileW(path.c_str(), GENERIC_READ, others_may, nullptr, OPEN_EXISTING, 0, nullptr));
    LARGE_INTEGER size{};
    if (!file || GetFileSizeEx(file.get(), &size) == 0)
        throw bad_input("cannot read {}: {}. Check the path.", path.string(), last_error());
    if (size.QuadPart == 0) return {};
    const Handle mapping = owned(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
    void* start = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0) : nullptr;
    if (start == nullptr) throw bad_input("cannot map {}: {}.", path.string(), last_error());
    return {std::shared_ptr<void>(start, UnmapViewOfFile),
            {static_cast<const char*>(start), static_cast<size_t>(size.QuadPart)}};
}

/// Only ReFS can copy a part of a file by itself.
size_t platform::copy_from_mapped_file(std::string_view /*bytes*/, std::FILE* /*destination*/) { return 0; }

void let_go_of(std::string_view bytes) {
    MEMORY_BASIC_INFORMATION region{};
    if (VirtualQuery(bytes.data(), &region, sizeof region) == 0 || region.Type != MEM_MAPPED) return;
    // Unlocking pages that are not locked takes them out of the working set.
    VirtualUnlock(const_cast<char*>(bytes.data()), bytes.size());
}

}  // namespace trtmend
