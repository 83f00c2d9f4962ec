#include "engine/builder.h"

#include "base/text.h"

namespace trtmend {

void FirstError::see(std::string_view line) {
    // Without a driver TensorRT-RTX logs a CUDA error, and carries on.
    if (!text_.empty() || contains(line, "catchCudaError")) return;
    for (const std::string_view mark : {"[E]", "[F]", "ERROR:"}) {
        if (const size_t at = line.find(mark); at != std::string_view::npos) {
            text_ = one_line(replace_all(std::string(line.substr(at + mark.size())), "[TRT]", ""));
            return;
        }
    }
}

}  // namespace trtmend
