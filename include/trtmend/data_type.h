#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace trtmend {

/// ONNX's element types, by their numbers. Types without a name here pass through untouched.
enum class DataType : int32_t {
    Undefined = 0,
    Float = 1,
    UInt8 = 2,
    Int8 = 3,
    UInt16 = 4,
    Int16 = 5,
    Int32 = 6,
    Int64 = 7,
    String = 8,
    Bool = 9,
    Float16 = 10,
    Double = 11,
    UInt32 = 12,
    UInt64 = 13,
    Complex64 = 14,
    Complex128 = 15,
    BFloat16 = 16,
    /// With four bits of exponent, which is the kind that TensorRT has.
    Float8 = 17,
    UInt4 = 21,
    Int4 = 22,
};

inline constexpr double largest_fp16 = 65504;

/// The name in ONNX's text syntax: "float", "uint8".
std::string name_of(DataType type);
/// 0 for strings and unknown types.
int bits_of(DataType type);
bool is_float(DataType type);
/// 8 to 64 bits; not bool.
bool is_integer(DataType type);
bool is_unsigned(DataType type);
/// A float, an integer or a bool: the types whose elements Tensor can read and write.
bool is_numeric(DataType type);

}  // namespace trtmend
