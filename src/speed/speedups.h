#pragma once

#include <array>

#include "analysis/analysis.h"
#include "trtmend/precision.h"
#include "trtmend/target.h"

// A speedup rewrites what is right as it stands into a form that needs fewer or faster kernels. Each returns the
// number of places that it has changed, and leaves unused nodes for tidy().

namespace trtmend {

size_t fold_constant_work(Model& model, const Analysis& facts);
size_t fold_scales(Model& model, const Analysis& facts);
size_t pack_strides(Model& model, const Analysis& facts);
size_t join_scales(Model& model, const Analysis& facts);
size_t merge_projections(Model& model, const Analysis& facts);
size_t attach_activations(Model& model, const Analysis& facts);
size_t approximate_gelu(Model& model, const Analysis& facts);
/// This one comes last, and pays only at some sizes.
size_t spread_sums(Model& model, const Profile& profile);

struct Speedup {
    /// Stable, since reports hold it. A target on which the plain form is known to be slow has the limit "slow/NAME".
    std::string_view name;
    size_t (*apply)(Model&, const Analysis&);
    /// It changes results by less than half precision rounds them, but by more than FP32 does.
    bool needs_halves = false;
};

/// In the order in which they are applied.
constexpr std::array speedups{
    Speedup{"fold-constants", fold_constant_work},
    Speedup{"fold-scales", fold_scales},
    Speedup{"pack-strides", pack_strides},
    Speedup{"join-scales", join_scales},
    Speedup{"merge-projections", merge_projections},
    Speedup{"attach-activations", attach_activations},
    Speedup{"approximate-gelu", approximate_gelu, true},
};

/// Which of them a model gets.
enum class SpeedupChoice { None, ForTarget, All };

std::vector<AppliedSpeedup> speed_up(Model& model, SpeedupChoice choice, const Target& target,
                                     const Precision& precision, const Profile& profile);

/// Of an initializer or a Constant with finite FP32 entries.
std::optional<Tensor> float_weights(Value* value);

}  // namespace trtmend
