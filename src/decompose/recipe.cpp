#include "decompose/recipe.h"

#include <fmt/format.h>

namespace trtmend {

Formula Recipe::in(size_t input) {
    if (!has(input)) refuse(fmt::format("it lacks its input {}", input));
    if (!is_numeric(known(input).type))
        refuse(fmt::format("'{}' is not known to hold plain numbers", subject.input(input)->name));
    return of(subject.input(input), known(input).type);
}

const Shape& Recipe::shape(size_t input, size_t rank) const {
    if (shape(input).size() != rank) refuse(fmt::format("its input {} does not have rank {}", input, rank));
    return shape(input);
}

Shape Recipe::entries(size_t input) const {
    const auto exprs = known(input).integers();
    if (!exprs) refuse(fmt::format("its input {} has no formula", input));
    return *exprs;
}

Ints Recipe::constants(size_t input) const {
    const auto tensor = known(input).constant();
    if (!tensor) refuse(fmt::format("its input {} is not a constant", input));
    return tensor->integers();
}

int64_t Recipe::listed(const char* attribute, size_t index, int64_t fallback) const {
    const Ints values = subject.integers(attribute);
    return index < values.size() ? values[index] : fallback;
}

Formula Recipe::size(const Expr& expr, DataType type) {
    if (expr.is_constant()) return of(nullptr, type).like(static_cast<double>(expr.offset()));
    return of(squeeze(compute(expr), {0})).to(type);
}

Formula Recipe::from_front(const Formula& indices, size_t input, const Expr& length) {
    const Formula wide = indices.to(DataType::Int64);
    return known(input).range.lo >= 0 ? wide : trtmend::where(wide < 0, wide + size(length), wide);
}

}  // namespace trtmend
