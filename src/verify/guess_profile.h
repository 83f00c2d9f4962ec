#pragma once

#include <functional>

#include "io/samples.h"
#include "verify/input_space.h"

namespace trtmend {

/// A profile for every input. What the user did not type serves to build and to verify, never to prove.
struct WorkingProfile {
    enum class Basis { Typed, Samples, Smallest };
    Profile profile;
    Basis basis = Basis::Typed;
    /// The same with room to grow on the guessed axes, as an example of what to type.
    Profile wider;
};

/// Whether the model runs on a sample; absent if it cannot be tried.
using RunsOn = std::function<bool(const Sample&)>;

/// Fills the gaps in the typed profile from the samples or, without any, with the smallest sizes that work.
WorkingProfile complete_profile(const InputSpace& space, const std::vector<Sample>& samples, const RunsOn& runs_on);

}  // namespace trtmend
