#pragma once

#include <functional>
#include <optional>

#include "io/samples.h"
#include "runtime/session.h"
#include "verify/tolerance.h"

namespace trtmend {

/// Where an engine first differs from ONNX Runtime on the same model.
struct Divergence {
    /// Empty if no tensor was found to differ.
    std::string tensor;
    std::string node;
    std::string op;
    DataType type = DataType::Undefined;
    Ints dims;
    /// "differs in 3 of 8 elements: at [1] it is 2, not 5".
    std::string difference;
    /// The tensors before it that could not be tried, one of which may differ too.
    size_t untried = 0;
    size_t builds = 0;
    /// The tensors that, as outputs, make the engine right.
    std::vector<std::string> cure;
};

struct Probe {
    /// The engine's outputs, or why there are none.
    RunResult result;
    /// Whether the model's own outputs are right now.
    bool is_cured = false;
};

/// Builds a model, and runs it on the sample.
using Prober = std::function<Probe(const fs::path&)>;

/// Makes a few tensors outputs at a time, since each changes what TensorRT fuses. `outputs` are the wrong engine's.
Divergence find_divergence(const fs::path& model, const Sample& sample, const Tensors& outputs,
                           const Tolerance& tolerance, size_t most_builds, const Prober& probe);

}  // namespace trtmend
