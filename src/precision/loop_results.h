#pragma once

#include "ir/graph.h"

namespace trtmend {

/// Once FP16 is allowed, TensorRT 8 rounds every float that enters or leaves a fused region with a loop, unless the
/// region touches a float input or output of the model. For each loop that writes no such output, this names a float
/// result that could become one.
std::vector<std::string> inner_loop_results(const Model& model);

}  // namespace trtmend
