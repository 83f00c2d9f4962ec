#include "rewrite/expose.h"

namespace trtmend {

bool can_expose(const Value& value, const Analysis& facts) {
    const Facts& known = facts[&value];
    const bool has_plain_type = known.type == DataType::Float || known.type == DataType::Float16 ||
                                known.type == DataType::Int32 || known.type == DataType::Int64 ||
                                known.type == DataType::Bool;
    return value.producer != nullptr && !value.constant() && value.graph->owner == nullptr && has_plain_type &&
           !known.is_sequence;
}

void expose(Value& value, const Analysis& facts) {
    if (value.is_output()) return;
    const auto rank = facts[&value].rank();
    value.declared.set(facts[&value].type, rank ? std::optional(std::vector<DeclaredDim>(*rank)) : std::nullopt);
    value.graph->outputs.push_back(&value);
}

}  // namespace trtmend
