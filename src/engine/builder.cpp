#include "engine/builder.h"

#include "base/text.h"

namespace trtmend {

void FirstError::see(std::string_view line) {
    // TensorRT carries on after these: RTX without a driver, and 8.5 with a timing cache that it reads only in part.
    for (const std::string_view harmless : {"catchCudaError", "myelinCache.h", "timing cache will not be used"}) {
        if (contains(line, harmless)) return;
    }
    if (!text_.empty()) return;
    for (const std::string_view mark : {"[E]", "[F]", "ERROR:"}) {
        if (const size_t at = line.find(mark); at != std::string_view::npos) {
            text_ = one_line(replace_all(std::string(line.substr(at + mark.size())), "[TRT]", ""));
            return;
        }
    }
}

}  // namespace trtmend
