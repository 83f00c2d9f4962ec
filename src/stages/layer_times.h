#pragma once

#include "engine/engine_runner.h"
#include "ir/graph.h"
#include "trtmend/engine.h"

namespace trtmend {

/// Tells each of an engine's layers by the nodes of the user's model that it computes, and by the kind of its work.
std::vector<LayerTime> explain_layers(const Model& original, const std::vector<EngineLayer>& layers);

}  // namespace trtmend
