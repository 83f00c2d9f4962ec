#pragma once

#include <string>

#include "trtmend/aliases.h"
#include "trtmend/tensor.h"

namespace trtmend {

struct RunResult {
    Tensors outputs;
    /// Why there are no outputs; empty on success.
    std::string failure;
    Seconds time{};

    bool ok() const { return failure.empty(); }
};

/// Whatever computes a model's outputs: ONNX Runtime, or an engine.
class Runner {
public:
    Runner() = default;
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;
    virtual ~Runner() = default;

    /// Inputs are converted to the types that the model takes.
    virtual RunResult run(const Tensors& inputs, Seconds time_limit) = 0;
    /// TensorRT-RTX starts with kernels for any shape, and later swaps in those that it has compiled for one. The
    /// result runs as the engine does from then on. It is null for whatever has only one set of kernels.
    virtual Runner* specialized() { return nullptr; }
};

}  // namespace trtmend
