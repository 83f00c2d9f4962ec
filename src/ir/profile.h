#pragma once

#include <map>
#include <string>

#include "ir/tensor.h"

namespace trtmend {

/// One input's entry in TensorRT's optimization profile.
struct InputRange {
    Ints min;
    Ints opt;
    Ints max;
    /// As in trtexec, the entry of an input that is a shape tensor holds its values, not its dimensions.
    bool holds_values = false;

    bool contains(const Ints& point) const {
        if (point.size() != min.size()) return false;
        for (size_t i = 0; i < point.size(); ++i) {
            if (point[i] < min[i] || point[i] > max[i]) return false;
        }
        return true;
    }
    bool operator==(const InputRange&) const = default;
};

/// By input name.
using Profile = std::map<std::string, InputRange>;

}  // namespace trtmend
