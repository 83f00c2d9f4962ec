#pragma once

#include "analysis/analysis.h"

// Where TensorRT places the windows of a pool or of a ConvTranspose otherwise than ONNX Runtime.

namespace trtmend {

/// Whether `ceil_mode` may round up to a window that starts behind the input. ONNX drops it, and TensorRT does not.
bool may_round_to_empty_window(const Node& pool, const Analysis& facts);

/// What a ConvTranspose cuts off its full result along one axis. A negative `after` appends.
struct Crop {
    int64_t before = 0;
    int64_t after = 0;
    bool operator==(const Crop&) const = default;
};

/// For a ConvTranspose with `auto_pad` or `output_shape`. Absent if that depends on a length that is not fixed.
std::optional<std::vector<Crop>> implied_crops(const Node& node, const Analysis& facts);

enum class Reading { Right, Wrong, Refused };

/// What the parser makes of the `auto_pad` and the `output_shape` of a ConvTranspose.
Reading reading_of_crops(const Node& node, const Analysis& facts);

}  // namespace trtmend
