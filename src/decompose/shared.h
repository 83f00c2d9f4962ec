#pragma once

#include "decompose/recipe.h"

// What the recipes of one file in ops/ lend to those of another, and to the lowering to bounds.

namespace trtmend {

/// The inclusive sums along an axis, by doubling steps.
Value* running_sum(Emitter& e, Value* x, const Shape& shape, size_t axis, DataType type);

/// For a Pad that fills with no constant: where a position of its result, less the padding in front, reads from.
Value* source_of_padding(Emitter& e, Value* at, const Expr& length, const std::string& mode);

/// For the indices of GatherElements or ScatterElements, the places in the flattened data.
Formula flat_element_indices(Recipe& r);
/// For the indices of GatherND or ScatterND: how many axes they span, and the rows when those are flattened.
std::pair<size_t, Formula> flat_row_indices(Recipe& r);
/// The shape with its first `spanned` axes replaced by one.
Shape as_rows(const Shape& shape, size_t spanned, const Expr& rows);

/// Where in the input of a Resize a position of the result lies. All are floats.
Formula source_coordinate(const Node& resize, const Formula& position, const Formula& from, const Formula& to,
                          const Formula& scale);
Formula nearest_position(const Node& resize, const Formula& coordinate);
/// The weight of a pixel at this distance, which is not negative.
Formula cubic_weight(const Formula& distance, double a);

/// Along the last axis. Unless it `centres`, it divides by the root of the mean square. `bias` need not be set.
Formula layer_norm(Recipe& r, const Formula& x, size_t rank, bool centres, const Formula& scale, const Formula& bias,
                   float epsilon);
Formula gelu(const Formula& x, bool approximates);

}  // namespace trtmend
