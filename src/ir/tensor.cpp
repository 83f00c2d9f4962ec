#include "trtmend/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "base/text.h"

namespace trtmend {
namespace {

template <typename T>
T load(const Tensor& tensor, size_t index) {
    T value;
    std::memcpy(&value, tensor.bytes.view.data() + (index * sizeof value), sizeof value);
    return value;
}

template <typename T>
void append(std::string& bytes, T value, size_t size = sizeof(T)) {
    bytes.append(reinterpret_cast<const char*>(&value), size);
}

int64_t truncate(double value) {
    constexpr double limit = 0x1p63;
    if (std::isnan(value)) return 0;
    return value >= limit ? INT64_MAX : static_cast<int64_t>(std::max(value, -limit));
}

void append_real(std::string& bytes, DataType type, double value) {
    switch (type) {
        case DataType::Double:
            return append(bytes, value);
        case DataType::Float:
            return append(bytes, static_cast<float>(value));
        case DataType::Float16:
            return append(bytes, static_cast<_Float16>(value));
        case DataType::BFloat16: {
            const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
            const uint32_t to_nearest_even = std::isnan(value) ? 0 : 0x7fffU + ((bits >> 16U) & 1U);
            return append(bytes, static_cast<uint16_t>((bits + to_nearest_even) >> 16U));
        }
        case DataType::Bool:
            return append(bytes, value != 0);
        default:
            return append(bytes, truncate(value), bits_of(type) / 8);
    }
}

// Without the processor's own instruction, a model's weights take a second. Both versions give the same results.
#ifdef __x86_64__
[[gnu::target_clones("arch=x86-64-v3", "default")]]
#endif
void round_to_halves(const char* floats, size_t count, char* halves) {
    for (size_t i = 0; i < count; ++i) {
        float value = 0;
        std::memcpy(&value, floats + (i * sizeof value), sizeof value);
        const auto half = static_cast<_Float16>(value);
        std::memcpy(halves + (i * sizeof half), &half, sizeof half);
    }
}

}  // namespace

std::optional<int64_t> element_count(const Ints& dims) {
    int64_t count = 1;
    for (const int64_t dim : dims) {
        if (dim < 0 || __builtin_mul_overflow(count, dim, &count)) return std::nullopt;
    }
    return count;
}

std::string dims_text(const Ints& dims) { return "[" + join(dims, ",") + "]"; }

Tensor Tensor::of_integers(DataType type, Ints dims, const Ints& values) {
    std::string bytes;
    for (const int64_t value : values) {
        if (is_integer(type)) {
            append(bytes, value, bits_of(type) / 8);
        } else {
            append_real(bytes, type, static_cast<double>(value));
        }
    }
    return {type, std::move(dims), Bytes::own(std::move(bytes))};
}

Tensor Tensor::of_reals(DataType type, Ints dims, const std::vector<double>& values) {
    std::string bytes;
    for (const double value : values) append_real(bytes, type, value);
    return {type, std::move(dims), Bytes::own(std::move(bytes))};
}

int64_t Tensor::integer_at(size_t index) const {
    switch (type) {
        case DataType::Bool:
            return load<uint8_t>(*this, index) != 0 ? 1 : 0;
        case DataType::UInt8:
            return load<uint8_t>(*this, index);
        case DataType::Int8:
            return load<int8_t>(*this, index);
        case DataType::UInt16:
            return load<uint16_t>(*this, index);
        case DataType::Int16:
            return load<int16_t>(*this, index);
        case DataType::UInt32:
            return load<uint32_t>(*this, index);
        case DataType::Int32:
            return load<int32_t>(*this, index);
        case DataType::UInt64:
        case DataType::Int64:
            return load<int64_t>(*this, index);
        default:
            if (!is_float(type)) throw std::logic_error("cannot read elements of type " + name_of(type));
            return truncate(real_at(index));
    }
}

double Tensor::real_at(size_t index) const {
    switch (type) {
        case DataType::Float:
            return load<float>(*this, index);
        case DataType::Double:
            return load<double>(*this, index);
        case DataType::Float16:
            return static_cast<double>(load<_Float16>(*this, index));
        case DataType::BFloat16:
            return std::bit_cast<float>(uint32_t{load<uint16_t>(*this, index)} << 16U);
        case DataType::UInt64:
            return static_cast<double>(load<uint64_t>(*this, index));
        default:
            return static_cast<double>(integer_at(index));
    }
}

Ints Tensor::integers() const {
    Ints values(size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = integer_at(i);
    return values;
}

bool Tensor::has_infinity() const {
    if (!is_float(type)) return false;
    for (size_t i = 0, count = size(); i < count; ++i) {
        if (std::isinf(real_at(i))) return true;
    }
    return false;
}

Tensor Tensor::cast(DataType to) const {
    if (to == type) return *this;
    if (is_integer(type) && is_integer(to)) return of_integers(to, dims, integers());
    if (type == DataType::Float && to == DataType::Float16) {
        std::string halves(size() * sizeof(_Float16), '\0');
        round_to_halves(std::to_address(bytes.view.begin()), size(), halves.data());
        return {to, dims, Bytes::own(std::move(halves))};
    }
    std::string converted;
    for (size_t i = 0, count = size(); i < count; ++i) append_real(converted, to, real_at(i));
    return {to, dims, Bytes::own(std::move(converted))};
}

}  // namespace trtmend
