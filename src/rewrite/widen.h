#pragma once

#include "rewrite/edit.h"
#include "rewrite/retype.h"

namespace trtmend {

/// What a target offers in place of an integer type that it lacks.
struct WideningOptions {
    bool has_int64 = true;
    /// Otherwise a reduction of integers is right only as far as a float is exact.
    bool reduces_exactly = true;
    /// The type may stay at the model's inputs and outputs, with a Cast from or to float beside it.
    bool keeps_interface = false;
};

/// The type that stands in for the web's.
DataType carrier_for(const Web& web, const WideningOptions& options);

/// Computes a web of integers in its carrier, with every overflow wrapping around as it did.
Refusal widen(Web web, const Analysis& facts, const WideningOptions& options);

}  // namespace trtmend
