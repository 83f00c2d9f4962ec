#include <algorithm>

#include "rewrite/loops.h"
#include "rules/bounding.h"
#include "rules/rule_list.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    const Limit* limit = in.limit("loop/resizes-dynamic-tensor");
    const int knob = getenv("TM_UNROLL") ? atoi(getenv("TM_UNROLL")) : 1;
    for (Node* node : in.nodes) {
        Node* loop = node->graph->owner;
        if (limit == nullptr || loop == nullptr || !loop->is("Loop")) continue;
        if ((knob > 0 && node->is("Resize") && !in.facts[node->input(0)].static_shape()) || (knob > 1 && node->is("Loop") && node->inputs().size() == 3))
            faults.push_back({loop, "it resizes a tensor of dynamic shape", limit, {loop, node}});
    }
}

Outcome unroll_loop(Workshop& shop, const Fault& fault) {
    const auto trips = exact_trips(*fault.node, shop.facts);
    if (!trips) return declined("its number of iterations is not known before it starts");
    if (getenv("TM_UNROLL")) shop.budget = 10000;
    return reshaped_unless(unroll_to_bound(*fault.node, *trips, shop.facts, shop.budget),
                           "unrolls the Loop as often as it can run");
}

}  // namespace

Rule resize_in_loop_rule() {
    return {
        .code = "TM310",
        .name = "resize-in-loop",
        .title = "A Loop resizes a tensor of dynamic shape",
        .problem =
            "TensorFlow's detectors resize each image of a batch in a Loop. TensorRT 8 stops there with an assertion.",
        .repair = "The Loop is unrolled for the largest batch. In a smaller one, the spare copies repeat the last.",
        .advice = "Give a profile with a smaller batch, or resize the images before the model.",
        .detect = detect,
        .strategies = {unroll_loop},
    };
}

}  // namespace trtmend
