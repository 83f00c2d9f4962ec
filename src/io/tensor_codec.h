#pragma once

#include <functional>
#include <optional>
#include <string>

#include "io/wire.h"
#include "ir/graph.h"

namespace trtmend {

/// Where a tensor's bytes lie outside the model's message.
struct ExternalData {
    std::string location;
    size_t offset = 0;
    size_t length = 0;
};

using FetchExternal = std::function<Bytes(const ExternalData&)>;
/// Returns nothing to keep the tensor inside the message.
using PlaceExternal = std::function<std::optional<ExternalData>(const Tensor&)>;

struct NamedTensor {
    std::string name;
    Tensor tensor;
};

/// The tensor shares `message`'s storage where the encoding allows.
NamedTensor decode_tensor(const Bytes& message, const FetchExternal& fetch = {});
wire::Message encode_tensor(std::string_view name, const Tensor& tensor, const PlaceExternal& place = {});

std::pair<std::string, std::string> decode_entry(std::string_view message);
wire::Message encode_entry(std::string_view key, std::string_view value);

}  // namespace trtmend
