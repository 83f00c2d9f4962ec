#pragma once

#include "io/inputs.h"
#include "io/shape_spec.h"
#include "ir/graph.h"
#include "trtmend/engine_contract.h"

namespace trtmend {

/// Gives a decoder's caches and masks the length that the profile allows at most, and adds an input that counts the
/// cached tokens. The model cuts them to that count and computes as before. Padding the sizes that then depend on the
/// count is left to the rules. Returns false if the caches have a fixed length already.
bool fix_cache_lengths(Model& model, const Profile& typed);

/// Takes sizes and samples for the original to a model that fix_cache_lengths() has changed.
void fit_to_fixed_caches(const FixedCaches& plan, Profile& profile);
void fit_to_fixed_caches(const FixedCaches& plan, Sample& sample);

}  // namespace trtmend
