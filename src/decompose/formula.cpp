#include "decompose/formula.h"

#include <numeric>

namespace trtmend {

Formula Formula::like(double number) const {
    return with(is_float(type_) ? e_->real(number, type_) : e_->scalar(type_, static_cast<int64_t>(number)));
}

Formula Formula::op(const std::string& name, const Values& others, Attributes attributes) const {
    Values operands{value_};
    operands.insert(operands.end(), others.begin(), others.end());
    return with(e_->op(name, operands, std::move(attributes)));
}

Formula Formula::compare(const std::string& name, const Formula& other) const {
    return {*e_, e_->op(name, {value_, other}), DataType::Bool};
}

Formula Formula::to(DataType wanted) const {
    return wanted == type_ ? *this : Formula(*e_, e_->cast(value_, wanted), wanted);
}

Formula Formula::along(size_t axis, size_t rank, size_t own) const {
    Ints later(rank - axis - own);
    std::iota(later.begin(), later.end(), own);
    return unsqueeze(later);
}

Formula Formula::slice(size_t axis, const Expr& start, const Expr& end) const {
    return with(e_->slice(value_, axis, start, end));
}

Formula Formula::reduce(const std::string& name, size_t axis, bool keeps_axis) const {
    return with(e_->reduce(name, value_, static_cast<int64_t>(axis), keeps_axis));
}

Formula Formula::join(Value* other, size_t axis) const {
    return with(e_->concat({value_, other}, static_cast<int64_t>(axis)));
}

Formula Formula::only_if(const Formula& condition, const Formula& otherwise) const {
    return condition.is_set() ? with(e_->choose(type_, condition, value_, otherwise)) : *this;
}

Formula operator&(const Formula& a, const Formula& b) {
    if (!a.is_set() || !b.is_set()) return a.is_set() ? a : b;
    return a.op("And", {b});
}

Formula clamp(const Formula& x, const Formula& low, const Formula& high) {
    const Formula raised = where(low < x, x, low);
    return where(raised < high, raised, high);
}

Formula floor_mod(const Formula& x, const Formula& divisor) {
    const Formula rest = x - x / divisor * divisor;
    return where(rest < 0, rest + divisor, rest);
}

}  // namespace trtmend
