#include <algorithm>
#include <cmath>

#include "analysis/inference.h"
#include "base/text.h"

namespace trtmend {
namespace {

using Operands = std::vector<Element>;
/// One formula serves single elements and, with `exact` absent, a whole tensor's range.
using Formula = std::function<Element(const Operands&)>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Which element of an operand lands at `position` of the broadcast result.
size_t source_position(size_t position, const Ints& result, const Ints& operand) {
    size_t source = 0;
    size_t stride = 1;
    for (size_t from_end = 1; from_end <= operand.size(); ++from_end) {
        const size_t length = result[result.size() - from_end];
        const size_t own_length = operand[operand.size() - from_end];
        if (own_length != 1) source += position % length * stride;
        position /= length;
        stride *= own_length;
    }
    return source;
}

void apply(Inference& n, const Formula& formula) {
    Facts& out = n.out();
    std::vector<const Facts*> inputs;
    Operands ranges;
    for (const Value* value : n.node.inputs()) {
        if (value == nullptr) continue;
        inputs.push_back(&n.analysis()[value]);
        ranges.push_back({.range = inputs.back()->range});
    }
    out.range = formula(ranges).stored_as(out.type).range;

    std::vector<Shape> shapes;
    shapes.reserve(inputs.size());
    for (const Facts* input : inputs) shapes.push_back(n.need(input->shape));
    out.shape = n.broadcast(shapes);

    const auto dims = out.static_shape();
    const int64_t count = dims ? element_count(*dims).value_or(INT64_MAX) : INT64_MAX;
    if (count > most_elements ||
        !std::ranges::all_of(inputs, [](const Facts* input) { return input->elements.has_value(); }))
        return;
    Operands results;
    for (int64_t position = 0; position < count; ++position) {
        Operands operands;
        for (const Facts* input : inputs) {
            operands.push_back(
                n.need(input->elements).at(source_position(position, n.need(dims), n.need(input->static_shape()))));
        }
        results.push_back(formula(operands).stored_as(out.type));
    }
    out.elements = results;
}

/// Applies a function that is written once for both Expr and Range.
template <typename Function>
Element both(const Element& a, const Element& b, Function function) {
    return {a.exact && b.exact ? std::optional<Expr>(function(*a.exact, *b.exact)) : std::nullopt,
            function(a.range, b.range)};
}

template <typename Function>
void fold(Inference& n, Function function) {
    apply(n, [&](const Operands& x) {
        Element result = x[0];
        for (size_t i = 1; i < x.size(); ++i) result = both(result, x[i], function);
        return result;
    });
}

struct Sum {
    Expr operator()(const Expr& a, const Expr& b) const { return recognize_choice(a + b); }
    Range operator()(const Range& a, const Range& b) const { return a + b; }
};

const auto smaller = [](const auto& a, const auto& b) { return min(a, b); };
const auto larger = [](const auto& a, const auto& b) { return max(a, b); };

Element negated(const Element& x) { return {x.exact ? std::optional(-*x.exact) : std::nullopt, -x.range}; }

Element truth(const std::optional<Expr>& exact) {
    return exact ? Element::of(*exact) : Element{.range = Range::between(0, 1)};
}

/// Ranges decide a comparison only where doubles are exact.
bool is_comparable(const Range& range) { return !range.may_be_nan && range.within(exact_integers(DataType::Double)); }

Element is_less(const Element& a, const Element& b, bool or_equal) {
    if (a.exact && b.exact) return truth(or_equal ? less_equal(*a.exact, *b.exact) : less(*a.exact, *b.exact));
    if (!is_comparable(a.range) || !is_comparable(b.range)) return truth({});
    if (or_equal ? a.range.hi <= b.range.lo : a.range.hi < b.range.lo) return truth(1);
    if (or_equal ? a.range.lo > b.range.hi : a.range.lo >= b.range.hi) return truth(0);
    return truth({});
}

Element is_equal(const Element& a, const Element& b) {
    if (a.exact && b.exact) return truth(equal(*a.exact, *b.exact));
    return a.range.hi < b.range.lo || b.range.hi < a.range.lo ? truth(0) : truth({});
}

Element opposite(const Element& x) { return truth(x.exact ? std::optional(1 - *x.exact) : std::nullopt); }

void compare(Inference& n) {
    n.out().type = DataType::Bool;
    const std::string& op = n.node.op;
    apply(n, [&](const Operands& x) {
        if (op == "Equal") return is_equal(x[0], x[1]);
        const size_t smaller_side = op.starts_with("Less") ? 0 : 1;
        return is_less(x[smaller_side], x[1 - smaller_side], op.ends_with("OrEqual"));
    });
}

void logic(Inference& n) {
    apply(n, [&](const Operands& x) {
        const auto& a = x[0].exact;
        const auto& b = x[1].exact;
        if (!a || !b) return truth({});
        if (n.node.op == "Xor") return truth(1 - equal(*a, *b));
        return truth(n.node.op == "And" ? min(*a, *b) : max(*a, *b));
    });
}

/// ONNX divides integers towards zero.
std::optional<Expr> truncating_div(const Element& a, const Element& b) {
    if (!a.exact || !b.exact || !proven(less(0, *b.exact))) return std::nullopt;
    const Expr is_positive = less_equal(0, *a.exact);
    if (proven(is_positive)) return floor_div(*a.exact, *b.exact);
    return select(is_positive, floor_div(*a.exact, *b.exact), -floor_div(-*a.exact, *b.exact));
}

void doubt_divisor(Inference& n) {
    if (!is_float(n.out().type) && n.in(1).range.lo < 1) n.doubt();
}

void divide(Inference& n) {
    doubt_divisor(n);
    apply(n, [&](const Operands& x) {
        const Range range = x[0].range / x[1].range;
        if (!is_float(n.out().type)) return Element{truncating_div(x[0], x[1]), range};
        const auto& dividend = x[0].exact;
        const auto& divisor = x[1].exact;
        return Element{dividend && divisor && proven(less(0, *divisor)) ? exact_div(*dividend, *divisor) : std::nullopt,
                       range};
    });
}

void modulo(Inference& n) {
    doubt_divisor(n);
    const bool truncates = n.node.integer("fmod", 0) != 0;
    apply(n, [&](const Operands& x) {
        if (is_float(n.out().type) || x[1].range.lo < 1) return Element{};
        const double largest = x[1].range.hi - 1;
        if (truncates && x[0].range.lo < 0) return Element{.range = Range::between(-largest, largest)};
        const auto& a = x[0].exact;
        const auto& b = x[1].exact;
        const Range range = Range::between(0, largest);
        if (!a || !b || !a->bounds().is_bounded()) return Element{.range = range};
        // The difference alone would have a far wider interval than a remainder can.
        const Expr remainder = *a - *b * floor_div(*a, *b);
        return Element{Range::of(remainder.bounds()).within(range) ? remainder : min(max(remainder, 0), *b - 1), range};
    });
}

void cast(Inference& n) {
    n.out().type = static_cast<DataType>(n.node.integer("to", 0));
    if (n.node.op == "CastLike") n.out().type = n.in(1).type;
    if (n.node.op == "CastLike" || !is_numeric(n.in(0).type) || !is_numeric(n.out().type)) {
        n.doubt();
        n.out().shape = n.shape(0);
        return;
    }
    apply(n, [&](const Operands& x) {
        if (n.out().type != DataType::Bool || n.in(0).type == DataType::Bool) return x[0];
        return opposite(is_equal(x[0], Element::of(0)));
    });
}

void clip(Inference& n) {
    apply(n, [&](const Operands& x) {
        const auto limit = [&](size_t input, const char* attribute, double none) {
            if (n.has(input)) return input == 1 ? x[1] : x.back();
            const auto* given = n.node.find<float>(attribute);
            return Element{.range = Range::of(given != nullptr ? *given : none)};
        };
        const bool by_attributes = n.opset() < 11;
        const Element raised = n.has(1) || by_attributes ? both(x[0], limit(1, "min", -infinity), larger) : x[0];
        return n.has(2) || by_attributes ? both(raised, limit(2, "max", infinity), smaller) : raised;
    });
}

void where(Inference& n) {
    n.out().type = n.in(1).type;
    apply(n, [](const Operands& x) {
        const auto& condition = x[0].exact;
        if (condition && condition->is_constant()) return x[proven(*condition) ? 1 : 2];
        const auto& a = x[1].exact;
        const auto& b = x[2].exact;
        return Element{condition && a && b ? std::optional(select(*condition, *a, *b)) : std::nullopt,
                       hull(x[1].range, x[2].range)};
    });
}

void round(Inference& n) {
    apply(n, [&](const Operands& x) {
        const auto rounded = [&](double value) {
            if (n.node.op == "Round") return std::nearbyint(value);
            return n.node.op == "Floor" ? std::floor(value) : std::ceil(value);
        };
        return Element{x[0].exact, {rounded(x[0].range.lo), rounded(x[0].range.hi), x[0].range.may_be_nan}};
    });
}

void absolute(Inference& n) {
    apply(n, [](const Operands& x) {
        Element result = both(x[0], negated(x[0]), larger);
        result.range.lo = std::max(result.range.lo, 0.0);
        return result;
    });
}

void keep_shape(Inference& n) {
    // Kernels approximate these functions, and may overshoot a little.
    constexpr double slack = 1e-3;
    if (is_one_of(n.node.op, {"Sigmoid", "HardSigmoid"})) n.out().range = {-slack, 1 + slack};
    if (is_one_of(n.node.op, {"Tanh", "Sin", "Cos", "Erf", "Sign", "Softsign"}))
        n.out().range = {-1 - slack, 1 + slack};
    if (is_one_of(n.node.op, {"IsNaN", "IsInf"})) n.out().type = DataType::Bool;
    n.out().range = n.out().range.stored_as(n.out().type);
    n.out().shape = n.shape(0);
}

}  // namespace

void add_elementwise_rules(OperatorRules& rules) {
    rules.add({"Add", "Sum"}, [](Inference& n) { fold(n, Sum()); });
    rules.add({"Sub"}, [](Inference& n) { fold(n, [](const auto& a, const auto& b) { return a + -b; }); });
    rules.add({"Mul"}, [](Inference& n) { fold(n, [](const auto& a, const auto& b) { return a * b; }); });
    rules.add({"Min"}, [](Inference& n) { fold(n, smaller); });
    rules.add({"Max"}, [](Inference& n) { fold(n, larger); });
    rules.add({"Neg"}, [](Inference& n) { apply(n, [](const Operands& x) { return negated(x[0]); }); });
    rules.add({"Not"}, [](Inference& n) { apply(n, [](const Operands& x) { return opposite(x[0]); }); });
    rules.add({"Relu"},
              [](Inference& n) { apply(n, [](const Operands& x) { return both(x[0], Element::of(0), larger); }); });
    rules.add({"Pow", "Mean", "PRelu", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"},
              [](Inference& n) { apply(n, [](const Operands&) { return Element{}; }); });
    rules.add({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, compare);
    rules.add({"And", "Or", "Xor"}, logic);
    rules.add({"Div"}, divide);
    rules.add({"Mod"}, modulo);
    rules.add({"Cast", "CastLike"}, cast);
    rules.add({"Clip"}, clip);
    rules.add({"Where"}, where);
    rules.add({"Floor", "Ceil", "Round"}, round);
    rules.add({"Abs"}, absolute);
    rules.add({"Acos",     "Acosh", "Asin",       "Asinh", "Atan",           "Atanh",     "Celu",  "Cos",   "Cosh",
               "Elu",      "Erf",   "Exp",        "Gelu",  "HardSigmoid",    "HardSwish", "IsInf", "IsNaN", "LeakyRelu",
               "Log",      "Mish",  "Reciprocal", "Selu",  "Sigmoid",        "Sign",      "Sin",   "Sinh",  "Softplus",
               "Softsign", "Sqrt",  "Tan",        "Tanh",  "ThresholdedRelu"},
              keep_shape);
}

}  // namespace trtmend
