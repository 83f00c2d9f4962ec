#include "rewrite/emitter.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("loop/needs-state");
    if (limit == nullptr) return;
    for (Node* node : in.nodes) {
        if (node->is("Scan") && node->integer("num_scan_inputs", 0) == std::ssize(node->subgraph("body").inputs))
            faults.push_back({node, "it carries nothing from one step to the next", limit});
    }
}

Values led_by(Value* first, Values rest) {
    rest.insert(rest.begin(), first);
    return rest;
}

Outcome add_idle_state(Workshop& shop, const Fault& fault) {
    constexpr int first_opset_without_batch = 9;
    if (shop.model.opset() < first_opset_without_batch) return declined("opset 8's Scan has a batch axis");
    Node& scan = *fault.node;
    Graph& body = scan.subgraph("body");
    Value& state = body.add_value("trtmend_idle_state");
    Value* next = Emitter::at_end(body).op("Neg", {&state});
    for (Value* value : {&state, next}) value->declared.set(DataType::Float, std::vector<DeclaredDim>());
    body.inputs = led_by(&state, body.inputs);
    body.outputs = led_by(next, body.outputs);
    scan.set_inputs(led_by(Emitter(scan).real(0), scan.inputs()));
    scan.set_outputs(led_by(&scan.graph->add_value("trtmend_last_idle_state"), scan.outputs()));
    return repaired_at({&scan}, "lets it carry a number that nothing reads");
}

}  // namespace

Rule stateless_scan_rule() {
    return {
        .code = "TM311",
        .name = "stateless-scan",
        .title = "A Scan has no state",
        .problem = "The parser names the loop after a Scan's first state, and fails without a reason if there is none.",
        .repair = "The Scan gets a state that nothing reads.",
        .advice = "Export with opset 9 or later.",
        .detect = detect,
        .strategies = {add_idle_state},
    };
}

}  // namespace trtmend
