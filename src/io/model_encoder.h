#pragma once

#include "io/tensor_codec.h"
#include "ir/graph.h"

namespace trtmend {

wire::Message encode_model(const Model& model, const PlaceExternal& place = {});
/// A NodeProto in which subgraphs are empty, for questions about the node alone.
wire::Message encode_bare_node(const Node& node);
/// Its attributes alone, for comparing nodes.
wire::Message encode_attributes(const Node& node);

}  // namespace trtmend
