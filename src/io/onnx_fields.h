#pragma once

#include <cstdint>

// The field numbers of onnx.proto that trtmend reads or writes.

namespace trtmend::field {

namespace model {
constexpr uint32_t ir_version = 1, graph = 7, opset = 8, metadata = 14, function = 25;
}
namespace opset {
constexpr uint32_t domain = 1, version = 2;
}
namespace entry {
constexpr uint32_t key = 1, value = 2;
}
namespace graph {
constexpr uint32_t node = 1, name = 2, initializer = 5, input = 11, output = 12, value_info = 13,
                   sparse_initializer = 15;
}
namespace node {
constexpr uint32_t input = 1, output = 2, name = 3, op = 4, attribute = 5, doc = 6, domain = 7, metadata = 9;
}
namespace attribute {
constexpr uint32_t name = 1, real = 2, integer = 3, text = 4, tensor = 5, graph = 6, reals = 7, integers = 8, texts = 9,
                   kind = 20;
enum class Kind { Undefined, Real, Integer, Text, Tensor, Graph, Reals, Integers, Texts, Tensors, Graphs };
}  // namespace attribute
namespace value_info {
constexpr uint32_t name = 1, type = 2;
}
namespace type {
constexpr uint32_t tensor = 1, sequence = 4, element_type = 1, shape = 2, dim = 1, dim_size = 1, dim_name = 2;
}
namespace tensor {
constexpr uint32_t dims = 1, type = 2, floats = 4, int32s = 5, strings = 6, int64s = 7, name = 8, raw = 9, doubles = 10,
                   uint64s = 11, external = 13, location = 14;
}

}  // namespace trtmend::field
