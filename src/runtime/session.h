#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "system/files.h"
#include "system/process.h"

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
};

enum class Optimize { No, Yes };

/// A model file in ONNX Runtime, in a process of its own: whatever happens there comes back as a failure.
class Session : public Runner {
public:
    /// `bytes` is the model's size with its external data. Large models take turns in memory.
    Session(const fs::path& model, Optimize optimize, size_t bytes = 0);
    ~Session() override;

    /// Empty if the model loads.
    std::string load_failure();
    RunResult run(const Tensors& inputs, Seconds time_limit) override;

private:
    RunResult ask(const std::string& request, Seconds time_limit);

    bool is_large_;
    Sandbox sandbox_;
};

std::string onnxruntime_version();

/// Computes the outputs of a small model without inputs, in this process.
RunResult evaluate(const Model& model);

}  // namespace trtmend
