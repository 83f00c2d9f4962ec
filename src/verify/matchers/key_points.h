#pragma once

#include "verify/matchers/dense.h"

namespace trtmend {

/// Whether it holds several points for each object: x and y, and perhaps a confidence.
bool holds_key_points(const Tensor& tensor);

/// Each coordinate is judged as a dense value. What is measured is the distance, against the size of the object.
class KeyPoints : public Dense {
public:
    KeyPoints(Tensor expected, Tensor actual, const Tolerance& tolerance)
        : Dense(std::move(expected), std::move(actual), tolerance, {}) {}

    void measure(Measurements& measured) const override;
};

}  // namespace trtmend
