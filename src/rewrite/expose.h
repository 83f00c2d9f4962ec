#pragma once

#include "analysis/analysis.h"

namespace trtmend {

/// Whether TensorRT can return this value: one that the top level computes, in a type that every release has.
bool can_expose(const Value& value, const Analysis& facts);

/// Makes it the last output, unless it is one already. TensorRT then cannot fuse across it.
void expose(Value& value, const Analysis& facts);

}  // namespace trtmend
