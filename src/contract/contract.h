#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "trtmend/engine_contract.h"
#include "trtmend/padding.h"
#include "trtmend/precision.h"
#include "trtmend/profile.h"

namespace trtmend {

constexpr std::string_view overflow_output = "trtmend_overflow";
/// Where ONNX Runtime stops beyond an assumed bound. The name is what the user will see in the error.
constexpr std::string_view overflow_node = "trtmend_overflow/a_size_exceeds_its_assumed_bound";
/// Of a decoder with fixed caches: how many tokens they hold before a step, and after it.
constexpr std::string_view cached_tokens_input = "trtmend_cached_tokens";
constexpr std::string_view cached_tokens_output = "trtmend_cached_tokens_after";

/// The lowest and the highest value of each input, by name.
using ValueRanges = std::map<std::string, std::pair<double, double>>;

/// What a repaired model promises, as its `trtmend.*` metadata records it. docs/formats.md has the keys.
struct Contract {
    /// False for a model that trtmend has not written.
    bool is_repaired = false;
    std::string target;
    /// The shapes that the user typed.
    Profile profile;
    /// The model refuses to run outside that profile.
    bool is_guarded = false;
    std::vector<PaddedAxis> padding;
    /// The outputs show when an assumed bound is exceeded.
    bool marks_overflow = false;
    Precision precision;
    /// What an int8 model was calibrated on.
    ValueRanges calibration;
    std::optional<FixedCaches> fixed_caches;

    Profile guarded_profile() const { return is_guarded ? profile : Profile{}; }
};

/// Throws if an entry is damaged, or if a later trtmend has written it.
Contract read_contract(const Model& model);
/// Metadata under other keys stays as it is.
void write_contract(Model& model, const Contract& contract);

/// Widens the ranges by the finite values of these tensors.
void widen_ranges(ValueRanges& ranges, const Tensors& tensors);

}  // namespace trtmend
