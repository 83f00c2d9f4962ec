#pragma once

#include "io/tensor_codec.h"
#include "ir/graph.h"

namespace trtmend {

wire::Message encode_model(const Model& model, const PlaceExternal& place = {});
/// A NodeProto in which subgraphs are empty, for questions about the node alone.
wire::Message encode_bare_node(const Node& node);
/// The TypeProto of a sequence of such tensors.
std::string encode_sequence_type(DataType type);
/// Its attributes alone, for comparing nodes.
wire::Message encode_attributes(const Node& node);

}  // namespace trtmend
