#pragma once

#include <string_view>

#include "bound/nms.h"

// NMS by one of the plugins that come with TensorRT, as `--nms plugin` asks.

namespace trtmend {

/// Marks the nodes that trtmend has made. TensorRT finds a plugin by its name alone.
constexpr std::string_view nms_plugin_domain = "trtmend.tensorrt";

struct NmsPlugin {
    std::string_view op;
    /// It drops all but so many of a class's best boxes.
    int64_t most_candidates;
};

/// The better one that the target has.
std::optional<NmsPlugin> nms_plugin_of(const Target& target);
std::optional<NmsPlugin> fitting_plugin(const Target& target, const NmsProblem& problem);

/// `corners` is [batches, boxes, 4] with the low ones first.
NmsResult suppress_by_plugin(Emitter& e, const NmsPlugin& plugin, const NmsProblem& problem, Value* corners);

/// Replaces those nodes by what NVIDIA documents of them, so that ONNX Runtime can check the wiring around them.
/// Returns whether there were any.
bool spell_out_nms_plugins(Model& model);

}  // namespace trtmend
