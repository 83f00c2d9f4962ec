#include "analysis/changes.h"

#include <algorithm>
#include <bit>

namespace trtmend {
namespace {

class Digest {
public:
    size_t value = 0;

    void add(uint64_t number) { value = std::rotl((value ^ number) * 0x9e3779b97f4a7c15, 29) + 1; }
    void add(int64_t number) { add(static_cast<uint64_t>(number)); }
    void add(float number) { add(uint64_t{std::bit_cast<uint32_t>(number)}); }
    void add(std::string_view text) { add(std::hash<std::string_view>()(text)); }
    void add(const EncodedAttribute& attribute) { add(attribute.bytes); }

    template <typename T>
    void add(const std::vector<T>& list) {
        add(list.size());
        for (const T& one : list) add(one);
    }

    void add(const Tensor& tensor) {
        add(static_cast<uint64_t>(tensor.type));
        add(tensor.dims);
        if (Facts::reads_values_of(tensor)) add(tensor.bytes.view);
    }

    void add(const Value* one) { add(one != nullptr ? one->id : SIZE_MAX); }

    void add_declared(const Values& values) {
        add(values);
        for (const Value* one : values) {
            if (one == nullptr) continue;
            add(static_cast<uint64_t>(one->declared.type));
            add(one->declared.shape ? one->declared.shape->size() : SIZE_MAX);
            for (size_t axis = 0; one->declared.shape && axis < one->declared.shape->size(); ++axis)
                add((*one->declared.shape)[axis].size.value_or(-1));
            if (one->initializer) add(*one->initializer);
        }
    }

    void add(const Graph* graph) {
        add(graph->id);
        add_declared(graph->inputs);
        add_declared(graph->initializers);
        add(graph->outputs);
        for (const Node* node : graph->nodes) add(*node);
    }

    void add(const Node& node) {
        add(node.id);
        add(node.op);
        if (!node.domain.empty()) add(node.domain);
        add(node.inputs());
        add_declared(node.outputs());
        for (const auto& [key, attribute] : node.attributes) {
            add(key);
            add(attribute.index());
            std::visit([this](const auto& held) { this->add(held); }, attribute);
        }
    }
};

class Identity {
public:
    bool operator()(const Range& a, const Range& b) const {
        const auto bits = [](double end) { return std::bit_cast<uint64_t>(end); };
        return bits(a.lo) == bits(b.lo) && bits(a.hi) == bits(b.hi) && a.may_be_nan == b.may_be_nan;
    }

    bool operator()(const Element& a, const Element& b) {
        return (*this)(a.range, b.range) && (*this)(a.exact, b.exact);
    }

    bool operator()(const Expr& a, const Expr& b) {
        return a.offset() == b.offset() && a.bounds() == b.bounds() &&
               (&a.terms() == &b.terms() || (*this)(a.terms(), b.terms()));
    }

    bool operator()(const Term& a, const Term& b) {
        return a.coefficient == b.coefficient && (*this)(a.factors, b.factors);
    }

    bool operator()(const AtomPtr& a, const AtomPtr& b) {
        if (a == b) return true;
        const Symbol& x = a->symbol;
        const Symbol& y = b->symbol;
        return --steps_ > 0 && a->kind == b->kind && a->bounds == b->bounds && x.source == y.source &&
               x.part == y.part && x.index == y.index && x.bounds == y.bounds && x.origin == y.origin &&
               (*this)(a->operands, b->operands) && (*this)(x.at_most, y.at_most) &&
               (*this)(x.definition, y.definition);
    }

    template <typename T>
    bool operator()(const std::vector<T>& a, const std::vector<T>& b) {
        return std::ranges::equal(a, b, std::ref(*this));
    }

    template <typename T>
    bool operator()(const std::optional<T>& a, const std::optional<T>& b) {
        return a && b ? (*this)(*a, *b) : !a && !b;
    }

private:
    /// Definitions share parts, so following all of them could take exponential time.
    int steps_ = 2000;
};

}  // namespace

size_t fingerprint(const Node& node) {
    Digest digest;
    digest.add(node);
    return digest.value;
}

size_t fingerprint(const Tensor& tensor) {
    Digest digest;
    digest.add(tensor);
    return digest.value;
}

bool are_identical(const Facts& a, const Facts& b) {
    Identity same;
    return a.type == b.type && a.is_sequence == b.is_sequence && a.origin == b.origin && same(a.range, b.range) &&
           same(a.shape, b.shape) && same(a.elements, b.elements);
}

}  // namespace trtmend
