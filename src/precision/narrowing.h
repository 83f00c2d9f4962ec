#pragma once

#include <functional>
#include <memory>

#include "io/precision.h"
#include "io/samples.h"
#include "target/target.h"

namespace trtmend {

/// What one type has been given to, and what not.
struct Narrowed {
    struct Kept {
        enum class Reason { Range, WholeNumbers, Error, Untried, Target };
        std::string name;
        std::string op;
        Reason reason;
    };

    /// Float16, BFloat16 or Int8.
    DataType type;
    /// Convolutions and matrix products.
    size_t products = 0;
    std::vector<Kept> kept;
    /// By operator, the other nodes that compute on FP32.
    std::map<std::string, size_t> others;
};

/// The model itself or, if its opset lacks this precision, a copy in a later one.
std::unique_ptr<Model> in_opset_for(const Precision& precision, std::unique_ptr<Model> model);

/// Whether the model in this file is close enough to the original, for one of this precision.
using Trial = std::function<bool(const fs::path&, const Precision&)>;

/// Writes the model at `source` to `destination`, with as much of it in less precision as the trial allows. Ranges and
/// scales come from the samples. If no product is narrowed, it writes nothing.
std::vector<Narrowed> narrow(const fs::path& source, const fs::path& destination, const Precision& precision,
                             const Target& target, const std::vector<Sample>& samples, const Trial& passes);

}  // namespace trtmend
