// Bitwise operators by arithmetic, four bits at a time.

#include <bit>
#include <cmath>

#include "decompose/recipe.h"

namespace trtmend {
namespace {

constexpr int64_t base = 16;
/// The highest digit keeps the sign, so digits run from -8 to 15.
constexpr int64_t lowest_digit = -base / 2;
constexpr int64_t digit_values = base - lowest_digit;

/// Narrower and unsigned types come here once they have been widened.
Formula signed_operand(Recipe& r, size_t input) {
    const Formula x = r.in(input);
    if (x.type() != DataType::Int32 && x.type() != DataType::Int64) Recipe::refuse("");
    return x;
}

Formula table_of(Recipe& r, DataType type) {
    Ints results;
    for (int64_t a = lowest_digit; a < base; ++a) {
        for (int64_t b = lowest_digit; b < base; ++b) {
            const int64_t joined = r.subject.is("BitwiseAnd") ? a & b : a | b;
            results.push_back(r.subject.is("BitwiseXor") ? a ^ b : joined);
        }
    }
    return r.of(r.constant(Tensor::of_integers(type, {std::ssize(results)}, results)), type);
}

/// The modulus, if the operand is a scalar mask of the lowest bits.
std::optional<int64_t> modulus_of_mask(const Facts& mask) {
    const int64_t value = mask.rank() == 0 ? mask.scalar().value_or(0).constant().value_or(0) : 0;
    const bool is_mask = value > 0 && value < INT32_MAX && std::has_single_bit(static_cast<uint64_t>(value) + 1);
    return is_mask ? std::optional(value + 1) : std::nullopt;
}

Values combine(Recipe& r) {
    Formula a = signed_operand(r, 0);
    Formula b = signed_operand(r, 1);
    for (const size_t side : {0, 1}) {
        if (const auto modulus = r.subject.is("BitwiseAnd") ? modulus_of_mask(r.known(side)) : std::nullopt)
            return {floor_mod(r.in(1 - side), a.like(static_cast<double>(*modulus)))};
    }
    const Range range = hull(r.known(0).range, r.known(1).range);
    const Formula table = table_of(r, a.type());
    const auto look_up = [&](const Formula& x, const Formula& y) {
        return table.gather(x * digit_values + y - static_cast<double>(lowest_digit * (digit_values + 1)));
    };
    std::vector<Formula> digits;
    for (int bits = 4;
         bits < bits_of(a.type()) && !range.within(Range::between(-std::exp2(bits - 1), std::exp2(bits - 1)));
         bits += 4) {
        const Formula x = floor_mod(a, a.like(base));
        const Formula y = floor_mod(b, b.like(base));
        digits.push_back(look_up(x, y));
        a = (a - x) / base;
        b = (b - y) / base;
    }
    Formula result = look_up(a, b);
    for (; !digits.empty(); digits.pop_back()) result = result * base + digits.back();
    return {result};
}

/// BitShift has no signed form, so exporters cast an int32 to uint64 and back. What is cast back is the same as after a
/// division that rounds down, for which a target needs no 64 bits.
void shift_without_widening(Recipe& r, int64_t amount) {
    const Node* widening = r.subject.input(0)->producer;
    if (widening == nullptr || !widening->is("Cast") || r.facts[widening->input(0)].type != DataType::Int32) return;
    if (r.in(0).type() != DataType::UInt64 || r.subject.text("direction", "") != "RIGHT" || amount > 30) return;
    const Formula x = r.of(widening->input(0), DataType::Int32);
    const Formula power = x.like(std::exp2(amount));
    const Formula shifted = (x - floor_mod(x, power)) / power;
    for (const Use& use : std::vector(r.subject.output()->uses)) {
        const DataType to = use.node->is("Cast") ? r.facts[use.node->output()].type : DataType::Undefined;
        if (is_integer(to) && bits_of(to) <= 32) use.node->set_input(0, shifted);
    }
}

/// In the operand's own unsigned type, which another rule then widens.
Values shift(Recipe& r) {
    const Formula x = r.in(0);
    const int64_t bits = bits_of(x.type());
    if (!is_unsigned(x.type())) Recipe::refuse("it shifts a signed type");
    Ints powers;
    for (int64_t i = 0; i < bits; ++i) powers.push_back(static_cast<int64_t>(uint64_t{1} << static_cast<uint64_t>(i)));
    const auto apply = [&](const Formula& power) {
        return r.subject.text("direction", "") == "LEFT" ? x * power : x / power;
    };
    if (const auto fixed = r.known(1).constant();
        fixed && fixed->dims.empty() && fixed->real_at(0) < static_cast<double>(bits)) {
        shift_without_widening(r, fixed->integer_at(0));
        return {apply(r.of(r.scalar(x.type(), powers.at(fixed->integer_at(0))), x.type()))};
    }
    const Formula is_within = r.in(1) < static_cast<double>(bits);
    const Formula amount = r.in(1).to(DataType::Int32);
    const Formula table = r.of(r.constant(Tensor::of_integers(x.type(), {bits}, powers)), x.type());
    return {apply(table.gather(where(is_within, amount, 0))) * is_within.to(x.type())};
}

}  // namespace

void add_bitwise_recipes(Decompositions& all) {
    all.add({"BitShift"}, shift);
    all.add({"BitwiseAnd", "BitwiseOr", "BitwiseXor"}, combine);
    all.add({"BitwiseNot"}, [](Recipe& r) -> Values { return {-1.0 - signed_operand(r, 0)}; });
}

}  // namespace trtmend
