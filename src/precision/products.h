#pragma once

#include "analysis/analysis.h"

namespace trtmend {

/// A convolution or a matrix product in FP32: where less precision buys speed.
bool is_product(const Node& node, const Analysis& facts);
/// Whether it adds up so few terms that it is more likely arithmetic on coordinates than a layer.
bool is_short_product(const Node& node, const Analysis& facts);
/// Whether an operand is made of integers or bools, as in a count or a sum of indices, which must stay exact.
bool multiplies_whole_numbers(const Node& node, const Analysis& facts);
/// Of the product that scores the keys and the one that mixes the values, the other. TensorRT fuses an attention only
/// if both have one type. Null for any other node.
const Node* partner_in_attention(const Node& product);

}  // namespace trtmend
