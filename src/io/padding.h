#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

// How a repaired file says which outputs are padded. docs/formats.md has the contract.

namespace trtmend {

constexpr std::string_view overflow_output = "trtmend_overflow";

struct PaddedAxis {
    std::string output;
    size_t axis = 0;
    /// The output that tells how many entries are valid.
    std::string count;
};

std::vector<PaddedAxis> read_padding(const Model& model);
void write_padding(Model& model, const std::vector<PaddedAxis>& padding);

}  // namespace trtmend
