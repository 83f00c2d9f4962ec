#pragma once

#include <array>

#include "recovery/attempt.h"

// A recovery takes an attempt that may have failed. It returns a better one, or the same one with what it has found
// out. An attempt that is not its case comes back as it is.

namespace trtmend {

Attempt drop_speedups(const BuildContext& context, Attempt attempt);
Attempt retry_refusal(const BuildContext& context, Attempt attempt);
Attempt take_back_precision(const BuildContext& context, Attempt attempt);
Attempt drop_tf32(const BuildContext& context, Attempt attempt);
Attempt locate_mismatch(const BuildContext& context, Attempt attempt);
Attempt cure_mismatch(const BuildContext& context, Attempt attempt);
/// Also for an attempt that has succeeded, which another precision or form may beat.
Attempt race_precisions(const BuildContext& context, Attempt attempt);

/// In the order in which `build` tries them.
constexpr std::array recoveries{drop_speedups, retry_refusal,   take_back_precision, drop_speedups,
                                drop_tf32,     locate_mismatch, cure_mismatch,       race_precisions};

}  // namespace trtmend
