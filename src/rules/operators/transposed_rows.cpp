#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

/// The Add that alone reads the product, and gives each column a constant.
Node* bias_behind(const Node& product) {
    Node* add = only_reader(*product.output());
    if (add == nullptr || !add->is("Add")) return nullptr;
    const auto bias = weights_of(other_operand(*add, *product.output()));
    return bias && bias->dims.size() <= 1 ? add : nullptr;
}

void detect_transposed_rows(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("transposed-rows-from-one");
    for (Node* node : in.nodes) {
        if (limit == nullptr || !node->is("MatMul") || bias_behind(*node) == nullptr) continue;
        const Node* maker = source_of_copy(node->input(0))->producer;
        const auto& shape = in.facts[node->input(0)].shape;
        const auto weights = weights_of(node->input(1));
        if (maker == nullptr || !maker->is("Transpose") || maker->integers("perm") != Ints{1, 0, 2} || !shape ||
            !weights || weights->dims.size() != 2)
            continue;
        const Interval rows = shape->at(1).bounds();
        // Before opset 14, a Reshape cannot restore an empty axis there.
        if (!rows.contains(1) || rows.hi == 1 || (rows.lo == 0 && in.model.opset() < 14)) continue;
        faults.push_back({.node = node,
                          .summary = fmt::format("its rows come from {}, and after a run with one row the target may "
                                                 "get the others wrong",
                                                 describe(*maker)),
                          .limit = limit,
                          .severity = Severity::Warning});
    }
}

/// The bias is added before the axes are restored, or TensorRT would drop both Reshapes.
Outcome multiply_as_matrix(RepairContext& context, const Fault& fault) {
    Node& product = *fault.node;
    Node* add = bias_behind(product);
    if (add == nullptr) return declined();
    Value* x = product.input(0);
    Emitter e(*add);
    Value* rows = e.op("Flatten", {x}, {{"axis", int64_t{2}}});
    Value* result = e.add(e.op("MatMul", {rows, product.input(1)}), other_operand(*add, *product.output()));
    replace_node(*add, {e.reshape_to(result, known_shape(context.facts, add->output()))});
    return repaired("multiplies all rows as one matrix");
}

}  // namespace

Rule transposed_rows_rule() {
    return {
        .code = "TM131",
        .name = "transposed-rows",
        .title = "A linear layer behind a Transpose may go wrong when the batch grows from one",
        .problem =
            "A linear layer reads a tensor whose first two axes have just been swapped, as in PyTorch's "
            "MultiheadAttention with batch_first. After a run with a batch of one, TensorRT-RTX 1.6 on Hopper can "
            "compute only the first entry of a larger batch rightly.",
        .repair = "The layer works on one matrix of all rows, which takes another kernel.",
        .advice = "Build for one batch size, with --shapes.",
        .detect = detect_transposed_rows,
        .strategies = {multiply_as_matrix},
    };
}

}  // namespace trtmend
