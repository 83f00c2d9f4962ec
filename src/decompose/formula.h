#pragma once

#include "rewrite/emitter.h"

namespace trtmend {

/// A value and its type, with operators that emit nodes: `where(x < 0, -x, x) * 2`. A number takes the other side's
/// type.
class Formula {
public:
    Formula() = default;
    Formula(Emitter& emitter, Value* value, DataType type) : e_(&emitter), value_(value), type_(type) {}

    operator Value*() const { return value_; }  // NOLINT(google-explicit-constructor)
    bool is_set() const { return value_ != nullptr; }
    DataType type() const { return type_; }

    /// A scalar of the same type.
    Formula like(double number) const;
    /// An operator whose first operand this is, and whose result has its type.
    Formula op(const std::string& name, const Values& others = {}, Attributes attributes = {}) const;
    Formula compare(const std::string& name, const Formula& other) const;
    Formula to(DataType wanted) const;

    Formula reshape(const Shape& shape) const { return with(e_->reshape_to(value_, shape)); }
    Formula flatten() const { return with(e_->reshape(value_, {-1})); }
    Formula expand(const Shape& shape) const { return with(e_->expand_to(value_, shape)); }
    Formula transpose(const Ints& order) const { return with(e_->transpose(value_, order)); }
    Formula move_axis(size_t rank, size_t from, size_t to) const { return with(e_->move_axis(value_, rank, from, to)); }
    Formula unsqueeze(const Ints& axes) const { return axes.empty() ? *this : with(e_->unsqueeze(value_, axes)); }
    Formula squeeze(const Ints& axes) const { return with(e_->squeeze(value_, axes)); }
    /// Appends axes of length one, so that the first axis of a tensor of rank `own` lands on `axis` of `rank`.
    Formula along(size_t axis, size_t rank, size_t own = 1) const;
    Formula gather(Value* indices, size_t axis = 0) const { return with(e_->gather(value_, indices, axis)); }
    /// Drops that axis.
    Formula at(int64_t index, size_t axis = 0) const { return gather(e_->integer(index), axis); }
    Formula slice(size_t axis, const Expr& start, const Expr& end) const;
    Formula reduce(const std::string& name, size_t axis, bool keeps_axis = false) const;
    Formula sum(size_t axis) const { return reduce("ReduceSum", axis); }
    Formula join(Value* other, size_t axis) const;

    /// This where the condition holds, or is not set.
    Formula only_if(const Formula& condition, const Formula& otherwise) const;

private:
    Formula with(Value* value) const { return {*e_, value, type_}; }

    Emitter* e_ = nullptr;
    Value* value_ = nullptr;
    DataType type_ = DataType::Undefined;
};

inline Formula where(const Formula& condition, const Formula& a, const Formula& b) { return a.only_if(condition, b); }
inline Formula operator+(const Formula& a, const Formula& b) { return a.op("Add", {b}); }
inline Formula operator-(const Formula& a, const Formula& b) { return a.op("Sub", {b}); }
inline Formula operator*(const Formula& a, const Formula& b) { return a.op("Mul", {b}); }
inline Formula operator/(const Formula& a, const Formula& b) { return a.op("Div", {b}); }
inline Formula operator+(const Formula& a, double b) { return b == 0 ? a : a + a.like(b); }
inline Formula operator-(const Formula& a, double b) { return b == 0 ? a : a - a.like(b); }
inline Formula operator*(const Formula& a, double b) { return b == 1 ? a : a * a.like(b); }
inline Formula operator/(const Formula& a, double b) { return b == 1 ? a : a / a.like(b); }
inline Formula operator-(double a, const Formula& b) { return b.like(a) - b; }
inline Formula operator-(const Formula& a) { return 0.0 - a; }
inline Formula operator<(const Formula& a, const Formula& b) { return a.compare("Less", b); }
inline Formula operator>(const Formula& a, const Formula& b) { return b < a; }
inline Formula operator<(const Formula& a, double b) { return a < a.like(b); }
inline Formula operator>(const Formula& a, double b) { return a.like(b) < a; }
inline Formula is_equal(const Formula& a, const Formula& b) { return a.compare("Equal", b); }
inline Formula is_equal(const Formula& a, double b) { return is_equal(a, a.like(b)); }
inline Formula operator!(const Formula& a) { return a.op("Not"); }
/// A condition that is not set stands for "true".
Formula operator&(const Formula& a, const Formula& b);
inline Formula operator|(const Formula& a, const Formula& b) { return a.op("Or", {b}); }
inline Formula differ(const Formula& a, const Formula& b) { return (a | b) & !(a & b); }

inline Formula where(const Formula& condition, const Formula& a, double b) { return where(condition, a, a.like(b)); }
/// A NaN becomes `low`, so the result is a safe index.
Formula clamp(const Formula& x, const Formula& low, const Formula& high);
/// For integers and a positive divisor; never negative.
Formula floor_mod(const Formula& x, const Formula& divisor);
inline Formula matmul(const Formula& a, const Formula& b) { return a.op("MatMul", {b}); }
inline Formula floor(const Formula& x) { return x.op("Floor"); }
inline Formula abs(const Formula& x) { return x.op("Abs"); }

}  // namespace trtmend
