#include <cmath>

#include "rules/rule_list.h"
#include "rules/webs.h"

namespace trtmend {
namespace {

void detect(const Inspection& in, Faults& faults) {
    const Limit* refused = in.limit("type/double");
    for (const Web& web : webs_of(in.model, in.facts, DataType::Double)) {
        faults.push_back(refused != nullptr ? fault_of(web, ", which the target lacks", refused)
                                            : fault_of(web, ", which the target silently computes in float",
                                                       in.limit("narrowed/double")));
        if (refused == nullptr) faults.back().severity = Severity::Warning;
    }
}

bool overflows_float(const Tensor& tensor) {
    for (size_t i = 0, count = tensor.size(); i < count; ++i) {
        if (std::isfinite(tensor.real_at(i)) && std::isinf(static_cast<float>(tensor.real_at(i)))) return true;
    }
    return false;
}

Outcome narrow_to_float(Workshop& shop, const Fault& fault) {
    if (fault.severity == Severity::Warning) return declined();
    const Web web = Web::around(*fault.value, shop.facts);
    if (!shop.knows(web.nodes)) return declined();
    if (!is_plain_data(web)) return declined("it reaches an operator that trtmend does not know");
    for (const Value* value : web.values) {
        if (const auto tensor = value->constant(); tensor && overflows_float(*tensor))
            return declined(fmt::format("'{}' is too large for a float", value->name));
    }
    change_storage(web, DataType::Float);
    for (Node* node : web.nodes) {
        if (node->is("Cast") && web.contains(node->output())) node->set("to", static_cast<int64_t>(DataType::Float));
    }
    return repaired_at(web.nodes,
                       "computes in float, as every later TensorRT does; results are rounded to float's precision");
}

}  // namespace

Rule double_precision_rule() {
    return {
        .code = "TM402",
        .name = "double-precision",
        .title = "The target has no double",
        .problem =
            "No TensorRT computes in double. 7.1 refuses it. Later releases use float instead, for inputs and outputs "
            "too; that is a warning.",
        .repair =
            "For 7.1 the values become float. This is the one repair that rounds, so read the verification's errors.",
        .advice = "Check that float is precise enough here, or convert the model with .float() and export again.",
        .detect = detect,
        .strategies = {narrow_to_float},
    };
}

}  // namespace trtmend
