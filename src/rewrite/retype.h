#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.h"
#include "rewrite/emitter.h"

namespace trtmend {

/// Values of one type that must change type together, because nodes other than Cast join them.
struct Web {
    DataType type = DataType::Undefined;
    /// Both in the order of the file.
    Values values;
    std::vector<Node*> nodes;

    static Web around(Value& seed, const Analysis& facts);
    bool contains(const Value* value) const;
};

std::vector<Web> webs_of(const Model& model, const Analysis& facts, DataType type);

/// Converts the web's constants and declarations. Casts and arithmetic are the caller's business.
void change_storage(const Web& web, DataType carrier);

/// The value that an integer type narrower than `carrier` would hold for `x`.
Value* wrap_around(Emitter& e, Value* x, DataType narrow, DataType carrier);

/// Converts these operands from `type` to float and the node's results back. Indices, as TopK has them, stay.
void compute_in_float(Node& node, const std::vector<size_t>& operands, DataType type);

}  // namespace trtmend
