#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.h"

namespace trtmend {

/// What the graph tells about how to compare an output.
struct OutputTraits {
    std::string name;
    /// False if it is provably the same for all inputs of one size.
    bool can_vary = true;
    /// The place in the graph of the latest TopK, NMS or the like that it depends on. Zero if there is none.
    size_t selector = 0;
    /// The first axis whose length depends on data.
    std::optional<size_t> selected_axis;
    /// The axes whose length varies. Those hold positions, and no classes.
    std::vector<size_t> dynamic_axes;
};

std::vector<OutputTraits> traits_of_outputs(const Model& model, const Analysis& facts);

}  // namespace trtmend
