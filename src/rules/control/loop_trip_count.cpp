#include "rules/rule_list.h"

namespace trtmend {
namespace {

void inspect(const Inspection& in, Node* loop, Faults& faults) {
    const Graph& body = loop->subgraph("body");
    const auto count = in.facts[loop->input(0)].scalar();
    // The parser takes a constant this large for no count at all.
    const bool has_count = loop->input(0) != nullptr && !(count && count->constant() >= INT32_MAX);
    const bool may_stop_early = in.facts[body.outputs[0]].scalar() != 1;
    const bool has_scan_outputs = body.outputs.size() + 1 > body.inputs.size();
    const bool reads_iteration = !body.inputs[0]->uses.empty();

    size_t kind = 0;
    const auto report = [&](bool applies, std::string_view key, const char* summary,
                            Severity severity = Severity::Error) {
        const Limit* limit = applies ? in.limit(key) : nullptr;
        if (limit != nullptr)
            faults.push_back({.node = loop, .summary = summary, .limit = limit, .operand = kind, .severity = severity});
        ++kind;
    };
    report(has_scan_outputs && !has_count, "loop/scan-needs-count",
           "it has scan outputs but no trip count, so the target cannot know their length");
    report(has_scan_outputs && has_count && may_stop_early, "loop/scan-ignores-early-exit",
           "if it stops early, the target still gives its scan outputs the full trip count as their length",
           Severity::Warning);
    report(reads_iteration && !has_count, "loop/iteration-number-needs-count",
           "its body reads the iteration number, which the target defines only with a trip count");
    report(reads_iteration, "loop/no-iteration-number",
           "its body reads the iteration number, which the target does not define");
    report(may_stop_early, "loop/ignores-condition", "the target ignores the condition that its body computes");
}

void detect(const Inspection& in, Faults& faults) {
    for (Node* node : in.nodes) {
        if (node->is("Loop")) inspect(in, node, faults);
    }
}

}  // namespace

Rule loop_trip_count_rule() {
    return {
        .code = "TM306",
        .name = "loop-trip-count",
        .title = "The target cannot tell how often a Loop runs",
        .problem =
            "TensorRT sizes a Loop's scan outputs by its trip count. Without one, releases up to 10.10 silently use "
            "1024, and later ones refuse. TensorFlow's loops have a condition instead of a count.",
        .advice = "Write the loop as `for i in range(n)` without a break, or unroll it; then export again.",
        .detect = detect,
    };
}

}  // namespace trtmend
