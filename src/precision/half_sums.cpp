#include "precision/half_sums.h"

#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "verify/instrument.h"

namespace trtmend {
namespace {

/// A tensor core rounds after every eight terms, and the sum is on average half grown.
constexpr double terms_for_each_full_rounding = 16;

/// How many terms each result adds up. For an Einsum it is a guess.
Value* count_terms(Emitter& e, const Node& product) {
    const auto size_of = [&](Value* x) { return e.op("Size", {x}); };
    const auto length_of = [&](Value* x, int64_t axis) { return e.gather(e.op("Shape", {x}), e.integer(axis)); };
    if (!product.op.starts_with("Conv")) return length_of(product.input(0), product.integer("transA", 0) != 0 ? 0 : -1);
    return e.div(size_of(product.input(1)), length_of(product.input(1), product.is("Conv") ? 0 : 1));
}

}  // namespace

void emulate_half_sums(Model& model, const std::set<size_t>& products) {
    emulate_halves(model);
    for (Node* node : all_nodes(model.graph)) {
        if (!products.contains(node->id)) continue;
        Emitter e = Emitter::after(*node);
        Value& result = *node->output();
        Value* exact = Emitter::detach_output(*node);
        // The error of one rounding serves as noise. That of many grows with the root of their number.
        Value* error = e.sub(e.cast(e.cast(exact, DataType::Float16), DataType::Float), exact);
        Value* roundings = e.div(e.cast(count_terms(e, *node), DataType::Float), e.real(terms_for_each_full_rounding));
        e.replace(result, e.add(exact, e.mul(error, e.op("Sqrt", {roundings}))));
    }
    tidy(model);
    finish_editing(model);
}

}  // namespace trtmend
