#pragma once

#include <cstdint>
#include <string>

namespace trtmend {

/// A valid model in ONNX's text syntax, with a fixture's `# shapes:` line. The same for the same seed.
std::string random_graph(uint32_t seed);

}  // namespace trtmend
