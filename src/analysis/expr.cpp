// The polynomial form of Expr. Its other operations are in expr_functions.cpp.

#include "analysis/expr.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "ir/graph.h"

namespace trtmend {
namespace {

int64_t checked_add(int64_t a, int64_t b) {
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum)) throw ExprOverflow();
    return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product)) throw ExprOverflow();
    return product;
}

bool atom_before(const AtomPtr& a, const AtomPtr& b) { return *a < *b; }

std::strong_ordering compare_factors(const Term& a, const Term& b) {
    return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                                  b.factors.end(),
                                                  [](const AtomPtr& x, const AtomPtr& y) { return *x <=> *y; });
}

std::vector<Term> combined(std::vector<Term> terms) {
    std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
    std::vector<Term> result;
    for (Term& term : terms) {
        if (!result.empty() && compare_factors(result.back(), term) == 0) {
            result.back().coefficient = checked_add(result.back().coefficient, term.coefficient);
        } else {
            result.push_back(std::move(term));
        }
    }
    std::erase_if(result, [](const Term& term) { return term.coefficient == 0; });
    return result;
}

void collect_symbols(const Expr& expr, std::vector<const Symbol*>& symbols) {
    for (const Term& term : expr.terms()) {
        for (const AtomPtr& atom : term.factors) {
            if (atom->kind == Atom::Kind::Symbol) symbols.push_back(&atom->symbol);
            for (const Expr& operand : atom->operands) collect_symbols(operand, symbols);
        }
    }
}

std::string atom_text(const Atom& atom) {
    std::vector<std::string> parts;
    parts.reserve(atom.operands.size());
    for (const Expr& operand : atom.operands) parts.push_back(operand.text());
    const auto grouped = [&](size_t i) {
        return parts[i].find_first_of("+-*") == std::string::npos ? parts[i] : "(" + parts[i] + ")";
    };
    switch (atom.kind) {
        case Atom::Kind::Symbol:
            return atom.symbol.name();
        case Atom::Kind::FloorDiv:
            return fmt::format("floor({}/{})", grouped(0), grouped(1));
        case Atom::Kind::Min:
            return "min(" + join(parts, ",") + ")";
        case Atom::Kind::Max:
            return "max(" + join(parts, ",") + ")";
        case Atom::Kind::IsNonNegative:
            return "(" + parts[0] + ">=0)";
        case Atom::Kind::IsZero:
            return "(" + parts[0] + "==0)";
        case Atom::Kind::Select:
            break;
    }
    return fmt::format("({} ? {} : {})", parts[0], parts[1], parts[2]);
}

AtomPtr atom_of(const Symbol& symbol) {
    constexpr size_t longest_chain = 200;
    Atom atom{.bounds = symbol.bounds, .symbol = symbol};
    for (std::optional<Expr>* link : {&atom.symbol.definition, &atom.symbol.at_most}) {
        if (*link && (*link)->depth() >= longest_chain) link->reset();
        if (*link) atom.depth = std::max(atom.depth, (*link)->depth() + 1);
    }
    return std::make_shared<const Atom>(std::move(atom));
}

}  // namespace

Expr::Expr(const Symbol& symbol) : Expr(atom_of(symbol)) {}

Expr::Expr(const AtomPtr& atom) : Expr(0, {Term{1, {atom}}}) {}

Expr::Expr(int64_t offset, std::vector<Term> terms) : offset_(offset), bounds_{offset, offset} {
    terms = combined(std::move(terms));
    for (const Term& term : terms) {
        Interval product{term.coefficient, term.coefficient};
        for (const AtomPtr& atom : term.factors) product = product * atom->bounds;
        bounds_ = bounds_ + product;
    }
    if (terms.empty()) return;
    if (bounds_.is_point() && bounds_.is_bounded()) {
        offset_ = bounds_.lo;
    } else {
        terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
    }
}

const std::vector<Term>& Expr::terms() const {
    static const std::vector<Term> none;
    return terms_ ? *terms_ : none;
}

const Atom* Expr::as_atom() const {
    const auto& all = terms();
    return offset_ == 0 && all.size() == 1 && all[0].coefficient == 1 && all[0].factors.size() == 1
               ? all[0].factors[0].get()
               : nullptr;
}

const Symbol* Expr::as_symbol() const {
    const Atom* atom = as_atom();
    return atom != nullptr && atom->kind == Atom::Kind::Symbol ? &atom->symbol : nullptr;
}

size_t Expr::depth() const {
    size_t deepest = 0;
    for (const Term& term : terms()) {
        for (const AtomPtr& atom : term.factors) deepest = std::max(deepest, atom->depth);
    }
    return deepest;
}

size_t Expr::weight() const {
    size_t total = 0;
    for (const Term& term : terms()) {
        for (const AtomPtr& atom : term.factors) total += atom->weight;
    }
    return total;
}

std::vector<const Symbol*> Expr::symbols() const {
    std::vector<const Symbol*> found;
    collect_symbols(*this, found);
    return found;
}

Origin Expr::origin() const {
    Origin origin = Origin::Constant;
    for (const Symbol* symbol : symbols()) origin = std::max(origin, symbol->origin);
    return origin;
}

std::string Expr::text() const {
    std::string result;
    for (const Term& term : terms()) {
        std::vector<std::string> parts;
        if (term.coefficient != 1 && term.coefficient != -1) parts.push_back(std::to_string(term.coefficient));
        for (const AtomPtr& atom : term.factors) parts.push_back(atom_text(*atom));
        if (term.coefficient == -1) result += '-';
        if (term.coefficient > 0 && !result.empty()) result += '+';
        result += join(parts, "*");
    }
    if (result.empty()) return std::to_string(offset_);
    return offset_ == 0 ? result : fmt::format("{}{:+}", result, offset_);
}

std::strong_ordering Expr::operator<=>(const Expr& other) const {
    if (offset_ != other.offset_ || terms_ == other.terms_) return offset_ <=> other.offset_;
    return std::lexicographical_compare_three_way(
        terms().begin(), terms().end(), other.terms().begin(), other.terms().end(), [](const Term& a, const Term& b) {
            return a.coefficient != b.coefficient ? a.coefficient <=> b.coefficient : compare_factors(a, b);
        });
}

std::strong_ordering Atom::operator<=>(const Atom& other) const {
    if (this == &other || kind != other.kind) return kind <=> other.kind;
    if (kind != Kind::Symbol) return operands <=> other.operands;
    const auto place = [](const Symbol& s) { return std::array{s.source->id, static_cast<size_t>(s.part), s.index}; };
    return place(symbol) <=> place(other.symbol);
}

std::string Symbol::name() const {
    if (part == Part::Element) return fmt::format("{}[{}]", source->name, index);
    const auto& declared = source->declared.shape;
    if (source->is_model_input() && declared && index < declared->size() && !(*declared)[index].name.empty())
        return (*declared)[index].name;
    return fmt::format("{}.shape[{}]", source->name, index);
}

Expr operator+(const Expr& a, const Expr& b) {
    std::vector<Term> terms = a.terms();
    terms.insert(terms.end(), b.terms().begin(), b.terms().end());
    return {checked_add(a.offset(), b.offset()), std::move(terms)};
}

Expr operator-(const Expr& a) { return a * -1; }

Expr operator-(const Expr& a, const Expr& b) { return a + -b; }

Expr operator*(const Expr& a, const Expr& b) {
    constexpr size_t most_terms = 1024;
    if (a.terms().size() * b.terms().size() > most_terms) throw ExprOverflow();
    std::vector<Term> terms;
    for (const Term& x : a.terms()) {
        terms.push_back({checked_multiply(x.coefficient, b.offset()), x.factors});
        for (const Term& y : b.terms()) {
            Term& product = terms.emplace_back(checked_multiply(x.coefficient, y.coefficient));
            std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors), atom_before);
        }
    }
    for (const Term& y : b.terms()) terms.push_back({checked_multiply(y.coefficient, a.offset()), y.factors});
    return {checked_multiply(a.offset(), b.offset()), std::move(terms)};
}

std::optional<Expr> exact_div(const Expr& dividend, const Expr& divisor) {
    if (dividend == divisor) return Expr(1);
    if (!divisor.is_constant() && (divisor.offset() != 0 || divisor.terms().size() > 1)) return std::nullopt;
    const Term by = divisor.is_constant() ? Term{divisor.offset(), {}} : divisor.terms()[0];
    if (by.coefficient <= 0) return std::nullopt;

    std::vector<Term> terms = dividend.terms();
    if (dividend.offset() != 0) terms.push_back({dividend.offset(), {}});
    Expr quotient;
    for (const Term& term : terms) {
        if (term.coefficient % by.coefficient != 0 || !std::ranges::includes(term.factors, by.factors, atom_before))
            return std::nullopt;
        Term rest{term.coefficient / by.coefficient, {}};
        std::ranges::set_difference(term.factors, by.factors, std::back_inserter(rest.factors), atom_before);
        quotient = quotient + (rest.factors.empty() ? Expr(rest.coefficient) : Expr(0, {rest}));
    }
    return quotient;
}

}  // namespace trtmend
