#pragma once

#include "ir/graph.h"
#include "system/files.h"

namespace trtmend {

enum class Noise { Fixed, Real };

/// Makes a model load in ONNX Runtime and, with fixed noise, run repeatably. Returns whether that changed it.
bool prepare_for_runtime(Model& model, Noise noise = Noise::Fixed);

/// The file itself or, if it has to be prepared, `copy`.
fs::path runnable(const fs::path& model, const fs::path& copy);

}  // namespace trtmend
