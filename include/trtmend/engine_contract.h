#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "trtmend/padding.h"
#include "trtmend/profile.h"

namespace trtmend {

/// An input or an output as the original model declares it.
struct TensorSpec {
    struct Axis {
        /// Negative if it varies.
        int64_t length = -1;
        std::string name;
    };

    std::string name;
    DataType type = DataType::Undefined;
    std::optional<std::vector<Axis>> shape;
};

/// An output of a decoder that its next step takes as an input.
struct CacheSpec {
    std::string input;
    std::string output;
    /// The axis of the tokens. An encoder's cache has none: the first step computes it, and later ones return nothing.
    std::optional<size_t> axis;
};

struct InputAxis {
    std::string input;
    size_t axis = 0;
};

/// A decoder whose caches have one length in every step, beside a count of the tokens in them.
struct FixedCaches {
    std::vector<CacheSpec> caches;
    /// The inputs that cover the cached tokens and the new ones. They have that length too.
    std::vector<InputAxis> masks;
    /// The largest count that a step may start from.
    int64_t most_tokens = 0;
    /// The most tokens that a step adds, and the axis that tells how many, unless that is constant.
    int64_t added = 1;
    std::optional<InputAxis> tokens;

    int64_t length() const { return most_tokens + added; }
};

/// What a caller needs in order to use an engine, or a repaired model, as if it were the original.
struct EngineContract {
    std::vector<TensorSpec> inputs;
    std::vector<TensorSpec> outputs;
    /// The counts, the overflow flag, and the outputs that only keep TensorRT from fusing two layers.
    std::vector<std::string> hidden_outputs;
    std::vector<PaddedAxis> padding;
    /// The shapes that the user typed.
    std::vector<Profile> profiles;
    /// The guard wants all axes that have one of these names to be equally long.
    std::set<std::string> tied_axes;
    /// "TensorRT 10.7.0.23". This and the next are empty until there is an engine.
    std::string builder;
    /// "on an RTX GPU from Ampere on", or "on NVIDIA L4".
    std::string gpus;
    /// The engine was saved without its weights.
    bool is_stripped = false;
    std::vector<CacheSpec> caches;
    std::optional<FixedCaches> fixed_caches;
    /// A CUDA graph of one run serves for any other with the same shapes.
    bool is_replayable = false;
};

}  // namespace trtmend
