#include "engine/builder.h"

#include "base/text.h"

namespace trtmend {
namespace {

/// TensorRT carries on after these: RTX without a driver, and 8.5 with a timing cache that it reads only in part.
bool is_harmless(std::string_view error) {
    return contains(error, "catchCudaError") || contains(error, "myelinCache.h") ||
           contains(error, "timing cache will not be used");
}

}  // namespace

void FirstError::see(std::string_view line) {
    if (!text_.empty()) return;
    for (const std::string_view mark : {"[E]", "[F]", "ERROR:"}) {
        if (const size_t at = line.find(mark); at != std::string_view::npos) {
            if (is_harmless(line)) return;
            text_ = one_line(replace_all(std::string(line.substr(at + mark.size())), "[TRT]", ""));
            return;
        }
    }
}

}  // namespace trtmend
