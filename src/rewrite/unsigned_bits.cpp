#include "rewrite/unsigned_bits.h"

#include "base/text.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"

namespace trtmend {
namespace {

class Unsigned {
public:
    Unsigned(Node& node, DataType carrier) : e_(node), carrier_(carrier), zero_(e_.scalar(carrier, 0)) {}

    Value* compute(const Node& node) {
        Value* a = node.input(0);
        Value* b = node.input(1);
        if (node.is("Div")) return divide(a, b);
        if (node.is("Mod")) return e_.sub(a, e_.mul(divide(a, b), b));
        if (node.is("Less") || node.is("GreaterOrEqual"))
            return node.is("Less") ? is_less(a, b) : e_.negate(is_less(a, b));
        if (node.is("Greater") || node.is("LessOrEqual"))
            return node.is("Greater") ? is_less(b, a) : e_.negate(is_less(b, a));
        for (size_t i = 1; i < node.inputs().size(); ++i) {
            b = node.input(i);
            a = e_.where(node.is("Min") ? is_less(b, a) : is_less(a, b), b, a);
        }
        return a;
    }

private:
    Value* has_top_bit(Value* x) { return e_.is_less(x, zero_); }

    Value* is_less(Value* a, Value* b) {
        Value* lower = e_.is_less(a, b);
        Value* is_b_high = has_top_bit(b);
        return e_.choose_bool(has_top_bit(a), e_.both(is_b_high, lower), e_.either(is_b_high, lower));
    }

    /// Half the dividend has no top bit. Twice its quotient is at most one too low.
    Value* divide(Value* a, Value* b) {
        Value* one = e_.scalar(carrier_, 1);
        Value* two = e_.scalar(carrier_, 2);
        Value* lowest = e_.extreme(carrier_, false);
        Value* is_high = has_top_bit(a);
        Value* top_bit = e_.where(is_high, lowest, zero_);
        Value* half = e_.sub(e_.div(e_.sub(a, top_bit), two), e_.div(top_bit, two));
        Value* rough = e_.where(has_top_bit(b), zero_, e_.mul(e_.div(half, b), two));
        return e_.where(is_less(e_.sub(a, e_.mul(rough, b)), b), rough, e_.add(rough, one));
    }

    Emitter e_;
    DataType carrier_;
    Value* zero_;
};

}  // namespace

bool has_unsigned_form(const Node& node) {
    return is_one_of(node.op, {"Div", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod"});
}

void treat_as_unsigned(Node& node, DataType carrier) { replace_node(node, {Unsigned(node, carrier).compute(node)}); }

}  // namespace trtmend
