#pragma once

#include <memory>

#include "io/tensor_codec.h"
#include "ir/graph.h"

namespace trtmend {

/// Reads an encoded ModelProto, and puts its nodes in order. Throws wire::Malformed.
std::unique_ptr<Model> decode_model(const Bytes& message, const FetchExternal& fetch);

}  // namespace trtmend
