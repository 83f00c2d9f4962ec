#include "rules/rule_list.h"

namespace trtmend {

Rule builder_refusal_rule() {
    return {
        .code = "TM501",
        .name = "builder-refusal",
        .title = "The builder refuses a node in which no rule finds a fault",
        .problem = "No table knows every bug of the builder. Only `build` reports this, after a real refusal.",
        .repair =
            "`build` finds the region, tries exact rewrites on it one by one, verifies each, and builds again: see "
            "[when TensorRT still fails](failures.md#retries).",
        .advice = "Post the reduced model and the report that `build` leaves to NVIDIA, and to trtmend.",
        .detect = [](const Inspection&, Faults&) {},
    };
}

}  // namespace trtmend
