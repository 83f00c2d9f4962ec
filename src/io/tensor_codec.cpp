#include "io/tensor_codec.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/onnx_fields.h"
#include "system/files.h"

namespace trtmend {
namespace {

constexpr size_t smallest_weight = 1 << 16;

size_t byte_size(const NamedTensor& named) {
    const auto count = element_count(named.tensor.dims);
    if (!count || *count > INT64_MAX / 256) {
        throw wire::Malformed(
            fmt::format("the tensor '{}' has the shape {}", named.name, dims_text(named.tensor.dims)));
    }
    return ((*count * bits_of(named.tensor.type)) + 7) / 8;
}

ExternalData external_data_of(const Metadata& entries, size_t length) {
    ExternalData data{.length = length};
    for (const auto& [key, value] : entries) {
        if (key == "location") data.location = value;
        if (key != "offset") continue;
        const auto offset = parse_integer(value);
        if (!offset || *offset < 0) throw wire::Malformed("a tensor's offset is '" + value + "'");
        data.offset = *offset;
    }
    return data;
}

/// In the varint lists, one entry holds one element, or one byte of a type narrower than that.
Bytes pack(const Ints& entries, DataType type) {
    std::string bytes;
    const size_t width = std::clamp(bits_of(type) / 8, 1, 8);
    for (const int64_t& entry : entries) bytes.append(reinterpret_cast<const char*>(&entry), width);
    return Bytes::own(std::move(bytes));
}

Bytes concatenate(const Bytes& message, const std::vector<std::string_view>& runs) {
    if (runs.size() == 1) return message.part(runs[0]);
    std::string bytes;
    for (const std::string_view run : runs) bytes += run;
    return Bytes::own(std::move(bytes));
}

}  // namespace

NamedTensor decode_tensor(const Bytes& message, const FetchExternal& fetch) {
    NamedTensor named;
    Tensor& tensor = named.tensor;
    std::vector<std::string_view> runs;
    Ints varints;
    Metadata external;
    bool is_external = false;
    for (const wire::Field& f : wire::fields_of(message.view)) {
        switch (f.number) {
            case field::tensor::name:
                named.name = f.text();
                break;
            case field::tensor::dims:
                f.append_to(tensor.dims);
                break;
            case field::tensor::type:
                tensor.type = static_cast<DataType>(f.integer);
                break;
            case field::tensor::strings:
                tensor.strings.push_back(f.text());
                break;
            case field::tensor::external:
                external.push_back(decode_entry(f.payload));
                break;
            case field::tensor::location:
                is_external = f.integer == 1;
                break;
            case field::tensor::raw:
            case field::tensor::floats:
            case field::tensor::doubles:
                runs.push_back(f.payload);
                break;
            case field::tensor::int32s:
            case field::tensor::int64s:
            case field::tensor::uint64s:
                f.append_to(varints);
                break;
            default:
                break;
        }
    }
    if (tensor.dims.size() > limits::rank) throw too_many_axes();
    const size_t expected = byte_size(named);
    if (tensor.type == DataType::String && tensor.strings.size() != tensor.size())
        throw wire::Malformed(
            fmt::format("the tensor '{}' does not hold as many strings as its shape needs", named.name));
    if (tensor.type != DataType::String && bits_of(tensor.type) == 0) {
        throw wire::Malformed(
            fmt::format("the tensor '{}' has the unknown type {}", named.name, static_cast<int>(tensor.type)));
    }
    if (is_external && fetch) {
        tensor.bytes = fetch(external_data_of(external, expected));
    } else {
        tensor.bytes = varints.empty() ? concatenate(message, runs) : pack(varints, tensor.type);
    }
    if (tensor.bytes.view.size() != expected) {
        throw wire::Malformed(fmt::format("the tensor '{}' holds {} bytes where its shape needs {}", named.name,
                                          tensor.bytes.view.size(), expected));
    }
    if (message.view.size() >= smallest_weight) let_go_of(message.view);
    return named;
}

wire::Message encode_tensor(std::string_view name, const Tensor& tensor, const PlaceExternal& place) {
    wire::Message message;
    for (const int64_t dim : tensor.dims) message.integer(field::tensor::dims, dim);
    message.integer(field::tensor::type, static_cast<int64_t>(tensor.type));
    for (const std::string& text : tensor.strings) message.text(field::tensor::strings, text);
    if (!name.empty()) message.text(field::tensor::name, name);
    if (tensor.type == DataType::String) return message;
    if (const auto data = place ? place(tensor) : std::nullopt) {
        message.message(field::tensor::external, encode_entry("location", data->location))
            .message(field::tensor::external, encode_entry("offset", std::to_string(data->offset)))
            .message(field::tensor::external, encode_entry("length", std::to_string(data->length)))
            .integer(field::tensor::location, 1);
    } else {
        message.bytes(field::tensor::raw, tensor.bytes);
    }
    return message;
}

std::pair<std::string, std::string> decode_entry(std::string_view message) {
    std::pair<std::string, std::string> entry;
    for (const wire::Field& f : wire::fields_of(message)) {
        if (f.number == field::entry::key) entry.first = f.text();
        if (f.number == field::entry::value) entry.second = f.text();
    }
    return entry;
}

wire::Message encode_entry(std::string_view key, std::string_view value) {
    return wire::Message().text(field::entry::key, key).text(field::entry::value, value);
}

}  // namespace trtmend
