#pragma once

#include "verify/budget.h"

namespace trtmend {

/// Counts the rows whose largest entry has changed, and the changes among their best five. A close call does not
/// count, nor does a channel of another kind than most, such as the pixels of a box beside scores.
void measure_rankings(const Ints& dims, const std::vector<size_t>& class_axes, const std::vector<float>& expected,
                      const std::vector<float>& actual, float step, Measurements& measured);

}  // namespace trtmend
