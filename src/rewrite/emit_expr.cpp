// Expr back into nodes, with only the operators that every TensorRT allows in a shape tensor.

#include <algorithm>

#include "rewrite/emitter.h"

namespace trtmend {

Value* Emitter::condition(const Expr& truth) {
    const Atom* atom = truth.as_atom();
    if (atom != nullptr && atom->kind == Atom::Kind::IsZero)
        return op("Equal", {compute(atom->operands[0]), ints({0})});
    if (atom != nullptr && atom->kind == Atom::Kind::IsNonNegative)
        return op("Greater", {compute(atom->operands[0]), ints({-1})});
    return op("Greater", {compute(truth), ints({0})});
}

Value* Emitter::compute(const Atom& atom) {
    const auto operand = [&](size_t index) { return compute(atom.operands[index]); };
    switch (atom.kind) {
        case Atom::Kind::Symbol: {
            const Symbol& symbol = atom.symbol;
            if (Value* given = read_symbol ? read_symbol(symbol) : nullptr) return given;
            // Its source may hold other elements that follow from data, and TensorRT would take this one for such.
            if (symbol.definition && symbol.origin < Origin::Data) return compute(*symbol.definition);
            Value* index = ints({static_cast<int64_t>(symbol.index)});
            if (symbol.part == Symbol::Part::Dimension) return op("Gather", {op("Shape", {symbol.source}), index});
            return op("Gather", {reshape(cast(symbol.source, DataType::Int64), {-1}), index});
        }
        case Atom::Kind::FloorDiv: {
            Value* quotient = div(operand(0), operand(1));
            if (atom.operands[0].bounds().lo >= 0) return quotient;
            // Div rounds towards zero.
            return where(op("Less", {operand(0), mul(quotient, operand(1))}), sub(quotient, ints({1})), quotient);
        }
        case Atom::Kind::IsZero:
            return where(op("Equal", {operand(0), ints({0})}), ints({1}), ints({0}));
        case Atom::Kind::IsNonNegative:
            return where(op("Less", {operand(0), ints({0})}), ints({0}), ints({1}));
        case Atom::Kind::Select:
            return where(condition(atom.operands[0]), operand(1), operand(2));
        case Atom::Kind::Min:
        case Atom::Kind::Max:
            break;
    }
    const bool is_min = atom.kind == Atom::Kind::Min;
    Value* best = operand(0);
    for (size_t i = 1; i < atom.operands.size(); ++i) {
        // Min and Max take integers only from opset 12, and the model may yet be lowered to 11.
        best = where(op(is_min ? "Less" : "Greater", {best, operand(i)}), best, operand(i));
    }
    return best;
}

Value* Emitter::compute(const Expr& expr) {
    if (const auto known = computed_.find(expr); known != computed_.end()) return known->second;
    if (const Atom* atom = expr.as_atom()) return computed_[expr] = compute(*atom);
    Value* sum = expr.offset() != 0 || expr.is_constant() ? ints({expr.offset()}) : nullptr;
    for (const Term& term : expr.terms()) {
        const bool subtracts = term.coefficient == -1 && sum != nullptr;
        Value* product = term.coefficient == 1 || subtracts ? nullptr : ints({term.coefficient});
        for (const AtomPtr& factor : term.factors) {
            Value* value = compute(Expr(factor));
            product = product != nullptr ? mul(product, value) : value;
        }
        sum = sum != nullptr ? op(subtracts ? "Sub" : "Add", {sum, product}) : product;
    }
    return computed_[expr] = sum;
}

Value* Emitter::restate(const Facts& facts) {
    if (const auto known = facts.constant()) return constant(*known);
    Value* fresh = compute(facts.integers().value());
    if (facts.rank() == 0) fresh = squeeze(fresh, {0});
    return facts.type != DataType::Int64 ? cast(fresh, facts.type) : fresh;
}

Value* Emitter::compute(const std::vector<Expr>& exprs) {
    if (const auto values = constants_of(exprs)) return ints(*values);
    Values parts;
    for (const Expr& expr : exprs) parts.push_back(compute(expr));
    return concat(parts);
}

}  // namespace trtmend
