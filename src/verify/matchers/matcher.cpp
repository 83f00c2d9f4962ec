#include "verify/matchers/matcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace trtmend {
namespace {

template <typename Real>
float distance(Real a, Real b) {
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    return std::isfinite(a) && std::isfinite(b) ? static_cast<float>(std::abs(a - b)) : INFINITY;
}

Ints position_of(size_t flat, const Ints& dims) {
    Ints position(dims.size());
    for (size_t axis = dims.size(); axis-- > 0; flat /= dims[axis])
        position[axis] = static_cast<int64_t>(flat % dims[axis]);
    return position;
}

}  // namespace

void TieRate::observe(size_t ties, float gain) {
    rate_ = std::max(rate_, static_cast<double>(ties) / gain);
    if (gain == 1) calm_ = std::max(calm_, ties);
}

bool TieRate::explains(size_t ties) const {
    constexpr double deviations = 4;
    return static_cast<double>(ties) <= (2 * rate_) + (deviations * (std::sqrt(rate_) + 1));
}

std::vector<float> floats_of(const Tensor& tensor) {
    std::vector<float> values(tensor.size());
    if (tensor.type == DataType::Float && !values.empty()) {
        std::memcpy(values.data(), tensor.bytes.view.data(), values.size() * sizeof(float));
    } else {
        for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(tensor.real_at(i));
    }
    return values;
}

std::vector<float> distances(const Tensor& a, const Tensor& b) {
    std::vector<float> result = floats_of(a);
    if (a.type == DataType::Float && b.type == DataType::Float) {
        for (size_t i = 0; i < result.size(); ++i) {
            float other = 0;
            std::memcpy(&other, b.bytes.view.data() + (i * sizeof other), sizeof other);
            result[i] = distance(result[i], other);
        }
    } else {
        for (size_t i = 0; i < result.size(); ++i) result[i] = distance(a.real_at(i), b.real_at(i));
    }
    return result;
}

std::string describe_difference(const Tensor& expected, const Tensor& actual, size_t wrong, size_t example) {
    return fmt::format("differs in {} of {} elements: at {} it is {:.8g}, not {:.8g}", wrong, expected.size(),
                       dims_text(position_of(example, expected.dims)), actual.real_at(example),
                       expected.real_at(example));
}

}  // namespace trtmend
