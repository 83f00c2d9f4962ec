#pragma once

#include <functional>
#include <memory>

#include "contract/contract.h"
#include "io/inputs.h"
#include "io/model_file.h"
#include "precision/layer_types.h"
#include "search/error_budget.h"
#include "trtmend/precision.h"
#include "trtmend/target.h"

namespace trtmend {

/// Whether the target takes Q/DQ nodes of this type.
bool quantizes_to(const Target& target, DataType type);

/// The model itself or, if its opset lacks this precision, a copy in a later one.
std::unique_ptr<Model> in_opset_for(const Precision& precision, const Target& target, std::unique_ptr<Model> model);

/// Each takes a converted model, and some its precision.
struct PrecisionTrials {
    /// Whether it is close enough to the original.
    std::function<BudgetTrial(const ModelFile&, const Precision&)> try_out;
    /// Whether the comparison that follows the choice will accept it, with none of a GPU's rounding.
    std::function<bool(const ModelFile&)> verifies;
    /// How far it moves the outputs, by one quick run.
    std::function<double(const ModelFile&, const Precision&)> error_of;
};

/// What trtexec's flags add to a precision.
struct PrecisionWishes {
    LayerTypes layers{{}};
    /// The types that a node gets only if `layers` names it.
    Precision only_for_named;
    /// By the name of an activation. The others are calibrated.
    std::map<std::string, float> scales;
    /// FP8 leaves the products of an attention alone.
    bool spares_attention = false;
    /// The engine will be compared with the original, so half precision needs no trial.
    bool is_judged_on_engine = false;
    /// Nor does quantization get one.
    bool skips_trials = false;
};

struct Conversion {
    std::vector<PrecisionChoice> types;
    /// Null if no product could be converted.
    std::unique_ptr<Model> model;
};

/// Converts as much of a model to a lower precision as the trials allow. Ranges and scales come from the samples. Where
/// those are not real ones, FP16 must also hold the `wide` inputs, and whatever the graph says that a tensor can reach.
Conversion convert_precision(const Model& model, const Precision& precision, const Target& target,
                             const std::vector<Sample>& samples, const std::optional<std::vector<Sample>>& wide,
                             const PrecisionTrials& trials, const PrecisionWishes& wishes = {});

}  // namespace trtmend
