#pragma once

#include "rewrite/edit.h"
#include "target/target.h"

namespace trtmend {

/// Whether decompose() knows this operator of the newest opset, or this "domain.Op".
bool can_decompose(std::string_view op);

/// Sorted.
std::vector<std::string_view> operators_with_recipes();

/// Replaces a node by plainer ones: by a recipe from ops/, or else by the function that ONNX defines it with. The
/// refusal is empty if there is neither. May throw CannotRewrite.
Refusal decompose(Node& node, const Analysis& facts, const Target& target);

}  // namespace trtmend
