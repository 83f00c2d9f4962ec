#pragma once

#include <map>

#include "reduce/specimen.h"

namespace trtmend {

/// Makes the inputs and constants that take the place of removed nodes.
class Cutter {
public:
    explicit Cutter(Specimen& specimen) : specimen_(specimen), facts_(specimen.analyse()) {}

    const Analysis& facts() const { return facts_; }
    /// Keeps those whose results are read and have no stand-in. `nodes` are in the model's order.
    void remove(const std::vector<Node*>& nodes);
    /// Makes the readers of a value, also its graph's outputs, read another.
    static void redirect(Value& old, Value* fresh);
    Value* add_input(const std::string& name, const Facts& like);

private:
    bool has_stand_in(const Value& value) const;
    Value* stand_in(const Value& value);
    int64_t size_at(const Expr& size, Ints InputRange::* end) const;

    Specimen& specimen_;
    Analysis facts_;
    std::map<Expr, std::string> dimension_names_;
};

}  // namespace trtmend
