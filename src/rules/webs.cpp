#include "rules/webs.h"

#include <algorithm>

namespace trtmend {

Fault fault_of(const Web& web, std::string_view problem, const Limit* limit, Node* blamed) {
    const auto computed = std::ranges::find_if(web.values, [](const Value* value) { return !value->constant(); });
    Value* first = computed != web.values.end() ? *computed : web.values.front();
    const char* role = first->is_model_input() ? "the input " : "";
    Fault fault{.node = first->producer,
                .summary = fmt::format("{}'{}' is {}{}", role, first->name, name_of(web.type), problem),
                .limit = limit,
                .value = first};
    if (blamed != nullptr && blamed != fault.node) {
        fault.chain = {fault.node, blamed};
        std::erase(fault.chain, nullptr);
    }
    return fault;
}

bool is_plain_data(const Web& web) {
    return std::ranges::none_of(web.nodes,
                                [](const Node* node) { return !node->domain.empty() || is_quantized(*node); });
}

}  // namespace trtmend
