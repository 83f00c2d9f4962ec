// A wider carrier holds the true value, and is wrapped after each operator that may overflow.
// A carrier of the same width (uint64 in int64) holds the same bits: sums and products are right as they are, but
// whatever compares or divides needs another form, or a proof that the top bit is clear.

#include "rewrite/widen.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/unsigned_bits.h"

namespace trtmend {
namespace {

enum class Treatment {
    /// Only moves or matches elements.
    Moves,
    Orders,
    /// Orders or moves, but has no integer form in ONNX or its runtimes.
    OrdersAsFloat,
    Divides,
    Overflows,
    /// Keeps within the type, but needs an integer carrier.
    CombinesBits,
    Converts,
    Unknown,
};

Treatment treatment_of(const Node& node) {
    const std::string& op = node.op;
    if (!node.domain.empty()) return Treatment::Unknown;
    if (op.starts_with("Scatter"))
        return node.text("reduction", "none") == "none" ? Treatment::Moves : Treatment::Unknown;
    if (op == "Resize")
        return node.text("mode", "nearest") == "nearest" ? Treatment::OrdersAsFloat : Treatment::Unknown;
    if (is_one_of(op, {"BitwiseAnd", "BitwiseOr", "BitwiseXor"})) return Treatment::CombinesBits;
    if (op == "Cast") return Treatment::Converts;
    if (is_one_of(op, {"Compress",
                       "Concat",
                       "Constant",
                       "ConstantOfShape",
                       "Equal",
                       "Expand",
                       "Flatten",
                       "Gather",
                       "GatherElements",
                       "GatherND",
                       "Identity",
                       "If",
                       "Loop",
                       "NonZero",
                       "Pad",
                       "Reshape",
                       "ReverseSequence",
                       "Scan",
                       "Shape",
                       "Size",
                       "Slice",
                       "Split",
                       "Squeeze",
                       "Tile",
                       "Transpose",
                       "Trilu",
                       "Unsqueeze",
                       "Where"})) {
        return Treatment::Moves;
    }
    if (is_one_of(op, {"ArgMax", "ArgMin", "Clip", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min",
                       "ReduceMax", "ReduceMin", "Relu", "Sign", "TopK"})) {
        return Treatment::Orders;
    }
    if (is_one_of(op, {"MaxPool", "DepthToSpace", "SpaceToDepth"})) return Treatment::OrdersAsFloat;
    if (is_one_of(op, {"Div", "Mod", "Abs", "Range"})) return Treatment::Divides;
    if (is_one_of(op, {"Add", "Sub", "Mul", "Neg", "BitwiseNot", "CumSum", "MatMul", "ReduceSum", "ReduceProd"}))
        return Treatment::Overflows;
    return Treatment::Unknown;
}

/// For an unsigned type in int64. ONNX Runtime 1.24 gets these operators wrong for values from 2^31 to 2^32.
void compare_with_where(Node& node) {
    Emitter e(node);
    Value* result = node.input(0);
    const auto keep = [&](bool smaller, Value* x) {
        result = e.where(e.op(smaller ? "Less" : "Greater", {x, result}), x, result);
    };
    if (node.is("Sign")) keep(true, e.scalar(DataType::Int64, 1));
    for (size_t i = 1; i < node.inputs().size(); ++i) {
        if (node.input(i) != nullptr) keep(node.is("Min") || (node.is("Clip") && i == 2), node.input(i));
    }
    replace_node(node, {result});
}

class Widener {
public:
    Widener(Web web, const Analysis& facts, const WideningOptions& options)
        : web_(std::move(web)),
          facts_(facts),
          options_(options),
          carrier_(carrier_for(web_, options)),
          integer_(carrier_ == DataType::Float ? DataType::Int32 : carrier_) {}

    Refusal obstacle() const {
        for (const Node* node : web_.nodes) {
            if (treatment_of(*node) == Treatment::Unknown)
                return fmt::format("{} has no exact form in {}", describe(*node), name_of(carrier_));
            if (node->op.starts_with("Reduce") && !options_.reduces_exactly &&
                !facts_[node->output()].range.within(exact_integers(DataType::Float))) {
                return fmt::format("the target would round the result of {}", describe(*node));
            }
            if (!is_exact(*node)) {
                return fmt::format("at {} the values are not known to fit {}", describe(*node),
                                   name_of(options_.has_int64 ? carrier_ : DataType::Int32));
            }
        }
        return std::nullopt;
    }

    void apply() {
        change_storage(web_, carrier_);
        for (Node* node : web_.nodes) adapt(*node);
        for (Value* value : options_.keeps_interface ? web_.values : Values{}) {
            if (value->is_model_input()) {
                restore_input(*value);
            } else if (value->is_model_output() && value->producer != nullptr) {
                restore_output(*value);
            }
        }
    }

private:
    bool holds_bits_only() const { return bits_of(carrier_) == bits_of(web_.type); }
    bool fits(const Value* value, DataType type) const {
        // 2^63 - 1 rounds up to 2^63 as a double, so the top end is not trusted.
        return facts_[value].range.within(Range::of(type)) && facts_[value].range.hi < 0x1p63;
    }
    bool is_true_value(const Value* value) const {
        return !holds_bits_only() || fits(value, options_.has_int64 ? carrier_ : DataType::Int32);
    }
    bool has_true_operands(const Node& node) const {
        return std::ranges::all_of(node.inputs(),
                                   [&](const Value* x) { return !web_.contains(x) || is_true_value(x); });
    }
    bool holds_all_bits() const { return options_.has_int64 || carrier_ != DataType::Int64; }
    bool may_have_wrapped(const Value* value) const { return Range::of(web_.type).within(facts_[value].range); }

    bool is_exact(const Node& node) const {
        const bool reads_true_values = has_true_operands(node);
        const DataType from = facts_[node.input(0)].type;
        const DataType to = facts_[node.output()].type;
        switch (treatment_of(node)) {
            case Treatment::Moves:
                return true;
            case Treatment::CombinesBits:
                return holds_all_bits() || reads_true_values;
            case Treatment::OrdersAsFloat:
                return facts_[node.input(0)].range.within(exact_integers(DataType::Float));
            case Treatment::Overflows:
                return holds_all_bits() || is_true_value(node.output());
            case Treatment::Converts:
                if (!is_numeric(from) || !is_numeric(to)) return false;
                if (to == web_.type) return !is_float(from) || is_true_value(node.input(0));
                return reads_true_values || is_float(to) || bits_of(to) <= bits_of(web_.type);
            default:
                return reads_true_values || (holds_all_bits() && has_unsigned_form(node));
        }
    }

    void adapt(Node& node) {
        const Treatment treatment = treatment_of(node);
        Value* output = node.output();
        if (treatment == Treatment::Converts) {
            web_.contains(output) ? cast_in(node) : cast_out(node);
        } else if (has_unsigned_form(node) && !has_true_operands(node)) {
            treat_as_unsigned(node, carrier_);
        } else if (treatment == Treatment::OrdersAsFloat && carrier_ != DataType::Float) {
            compute_in_float(node, {0}, carrier_);
        } else if (carrier_ == DataType::Int64 && is_one_of(node.op, {"Min", "Max", "Clip", "Sign"})) {
            compare_with_where(node);
        } else if (treatment == Treatment::Overflows || (treatment == Treatment::Divides && !is_unsigned(web_.type))) {
            if (holds_bits_only() || !may_have_wrapped(output)) return;
            Emitter e = Emitter::after(node);
            e.replace(*output, wrap_around(e, Emitter::detach_output(node), web_.type, carrier_));
        }
    }

    void cast_in(Node& cast) {
        Value* x = cast.input(0);
        const bool wraps = !holds_bits_only() && !web_.contains(x) && !fits(x, web_.type);
        Emitter e(cast);
        const bool via_integer = wraps || is_float(facts_[x].type);
        Value* result = e.cast(x, via_integer ? integer_ : carrier_);
        if (wraps) result = wrap_around(e, result, web_.type, integer_);
        replace_node(cast, {via_integer && carrier_ != integer_ ? e.cast(result, carrier_) : result});
    }

    void cast_out(Node& cast) {
        Value* x = cast.input(0);
        const DataType to = facts_[cast.output()].type;
        Emitter e(cast);
        if (to == carrier_) {
            replace_node(cast, {x});
        } else if (is_float(to) && !is_true_value(x)) {
            Value* period = e.constant(Tensor::of_reals(DataType::Float, {}, {Range::of(web_.type).hi + 1}));
            Value* as_signed = e.cast(x, DataType::Float);
            replace_node(
                cast,
                {e.cast(e.where(e.op("Less", {x, e.scalar(carrier_, 0)}), e.add(as_signed, period), as_signed), to)});
        } else if (carrier_ == DataType::Float && is_integer(to) && !fits(x, to)) {
            // From float, a value that does not fit is undefined; from an integer it wraps.
            cast.set_input(0, e.cast(x, integer_));
        }
    }

    void restore_input(Value& input) {
        input.declared.set(web_.type, input.declared.shape);
        const std::vector<Use> uses = input.uses;
        Emitter e = Emitter::at_start(*input.graph);
        Value* widened = e.cast(&input, DataType::Float);
        if (carrier_ != DataType::Float) widened = e.cast(widened, carrier_);
        for (const Use& use : uses) use.node->set_input(use.index, widened);
    }

    void restore_output(Value& output) {
        output.declared.set(web_.type, output.declared.shape);
        Value* inner = Emitter::intercept(output);
        Emitter e = Emitter::at_end(*output.graph);
        e.replace(output, e.cast(carrier_ == DataType::Float ? inner : e.cast(inner, DataType::Float), web_.type));
    }

    Web web_;
    const Analysis& facts_;
    WideningOptions options_;
    DataType carrier_;
    DataType integer_;
};

}  // namespace

DataType carrier_for(const Web& web, const WideningOptions& options) {
    if (web.type == DataType::UInt64 || (web.type == DataType::UInt32 && options.has_int64)) return DataType::Int64;
    const auto computes = [](const Node* node) {
        return treatment_of(*node) == Treatment::Overflows || treatment_of(*node) == Treatment::Divides ||
               treatment_of(*node) == Treatment::CombinesBits;
    };
    // Float suits an image on its way to a network, and holds 8 bits exactly even in half precision.
    return bits_of(web.type) == 8 && std::ranges::none_of(web.nodes, computes) ? DataType::Float : DataType::Int32;
}

Refusal widen(Web web, const Analysis& facts, const WideningOptions& options) {
    Widener widener(std::move(web), facts, options);
    if (auto obstacle = widener.obstacle()) return obstacle;
    widener.apply();
    return std::nullopt;
}

}  // namespace trtmend
