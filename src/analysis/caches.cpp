#include "analysis/caches.h"

#include <algorithm>
#include <set>

#include "analysis/analysis.h"
#include "base/error.h"
#include "base/text.h"
#include "contract/contract.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

/// For an attention that keeps a cache itself: the output to which it copies this operand, if that is a past.
const Value* present_of(const Use& use) {
    const std::string op = qualified_op(*use.node);
    size_t first = op == "com.microsoft.GroupQueryAttention" ? 3 : 4;
    if (op == "com.microsoft.MultiHeadAttention") first = 6;
    const size_t count = op == "com.microsoft.Attention" ? 1 : 2;
    const bool is_past = op.ends_with("Attention") && use.index >= first && use.index < first + count;
    return is_past ? use.node->output(1 + use.index - first) : nullptr;
}

bool only_moves(const Use& use) {
    const Node& node = *use.node;
    return node.is("Concat") ||
           (use.index == 0 && node.domain.empty() &&
            (is_view(node) || is_one_of(node.op, {"Cast", "Expand", "Gather", "Slice", "Split", "Tile", "Transpose"})));
}

/// The value and all that its entries are moved to, also out of the branches of an If.
std::vector<const Value*> places_of(const Value& start, bool passes_concat) {
    std::vector<const Value*> found{&start};
    std::set<const Value*> seen{&start, nullptr};
    const auto add = [&](const Value* value) {
        if (seen.insert(value).second) found.push_back(value);
    };
    for (size_t done = 0; done < found.size();) {
        const Value& value = *found[done++];
        for (const Use& use : value.uses) {
            if (only_moves(use) && (passes_concat || !use.node->is("Concat")))
                std::ranges::for_each(use.node->outputs(), add);
        }
        const Node* owner = value.graph->owner;
        for (size_t i = 0; owner != nullptr && owner->is("If") && i < value.graph->outputs.size(); ++i) {
            if (value.graph->outputs[i] == &value) add(owner->output(i));
        }
    }
    return found;
}

/// Exporters put a scale between the keys and their product.
bool is_attended(const Value* value) {
    return std::ranges::any_of(value->uses, [](const Use& use) {
        const auto multiplies = [](const Use& one) {
            return sums_products(*one.node) || one.node->op.ends_with("Attention");
        };
        const bool scales = use.node->is("Mul") || use.node->is("Div");
        return multiplies(use) || (scales && std::ranges::any_of(use.node->output()->uses, multiplies));
    });
}

bool are_declared_alike(const Value& input, const Value& output) {
    const auto& own = input.declared.shape;
    const auto& other = output.declared.shape;
    return own && input.declared.type == output.declared.type && (!other || own->size() == other->size());
}

/// The node at which an input grows, and the output that it then becomes.
struct Growth {
    Use use;
    const Value* output;
};

std::optional<Growth> growth_of(const Value& input) {
    for (const Value* place : places_of(input, false)) {
        for (const Use& use : place->uses) {
            const bool appends = use.node->is("Concat") && use.index == 0 && use.node->inputs().size() == 2;
            const Value* grown = appends ? use.node->output() : present_of(use);
            if (grown == nullptr) continue;
            const std::vector<const Value*> later = places_of(*grown, true);
            const auto output = std::ranges::find_if(
                later, [&](const Value* one) { return one->is_model_output() && are_declared_alike(input, *one); });
            if (output != later.end() && (!appends || std::ranges::any_of(later, is_attended)))
                return Growth{use, *output};
        }
    }
    return std::nullopt;
}

std::optional<Cache> cache_at(const Value& input, const Growth& growth, const Analysis& facts) {
    const Node& node = *growth.use.node;
    const Shape whole = facts[&input].shape.value();
    const Shape old = facts[node.input(growth.use.index)].shape.value_or(Shape{});
    const bool appends = node.is("Concat");
    const Shape fresh = facts[node.input(appends ? 1 : 0)].shape.value_or(Shape{});
    if (old.size() < 2 || fresh.size() < 2) return std::nullopt;
    const int64_t given = appends ? node.integer("axis", 0) : -2;
    const size_t axis = given < 0 ? given + old.size() : given;
    if (axis >= old.size() || (appends && fresh.size() != old.size())) return std::nullopt;
    const Expr& added = fresh[appends ? axis : fresh.size() - 2];
    if (node.input(growth.use.index) == &input && !appends) return Cache{&input, growth.output, axis, added};
    const auto own = std::ranges::find(whole, old[axis]);
    if (own == whole.end() || own->is_constant()) return std::nullopt;
    return Cache{&input, growth.output, own - whole.begin(), added};
}

bool is_empty_in_a_branch(const Value& output, const Analysis& facts) {
    const Node* owner = output.producer;
    return owner != nullptr && owner->is("If") && std::ranges::any_of(owner->subgraphs(), [&](const Graph* branch) {
               const auto& shape = facts[branch->outputs.at(output.output_index())].shape;
               return shape && volume(*shape) == 0;
           });
}

/// Nothing flows from an encoder's cache to its output, so those are paired by their places among the others.
void add_encoder_caches(const Model& model, const Analysis& facts, std::vector<Cache>& caches) {
    const Values inputs = model.inputs();
    const Values& outputs = model.graph.outputs;
    const auto shift_of = [&](const Cache& cache) {
        return (std::ranges::find(inputs, cache.input) - inputs.begin()) -
               (std::ranges::find(outputs, cache.output) - outputs.begin());
    };
    const std::ptrdiff_t shift = shift_of(caches[0]);
    if (std::ranges::any_of(caches, [&](const Cache& cache) { return shift_of(cache) != shift; })) return;
    for (std::ptrdiff_t i = std::max<std::ptrdiff_t>(-shift, 0); i < std::ssize(outputs); ++i) {
        const Value* input = i + shift < std::ssize(inputs) ? inputs[i + shift] : nullptr;
        if (input != nullptr && std::ranges::count(caches, input, &Cache::input) == 0 &&
            are_declared_alike(*input, *outputs[i]) && is_empty_in_a_branch(*outputs[i], facts))
            caches.push_back({input, outputs[i]});
    }
}

/// They do not grow, so only the metadata tells them.
std::vector<Cache> recorded_caches(const Model& model, const FixedCaches& fixed) {
    const auto named = [](const Values& values, const std::string& name, size_t axis) {
        const auto found = std::ranges::find(values, name, &Value::name);
        if (found != values.end() && axis < (*found)->declared.shape.value_or(std::vector<DeclaredDim>(1)).size())
            return *found;
        throw bad_input("the model no longer has '{}' as its fixed caches had it. Start from the original.", name);
    };
    Expr added = fixed.added;
    if (const auto& tokens = fixed.tokens)
        added = Expr(Symbol{named(model.inputs(), tokens->input, tokens->axis),
                            Symbol::Part::Dimension,
                            tokens->axis,
                            {1, fixed.added},
                            Origin::InputDims});
    std::vector<Cache> caches;
    caches.reserve(fixed.caches.size());
    for (const auto& [input, output, axis] : fixed.caches) {
        caches.push_back(
            {named(model.inputs(), input, axis.value_or(0)), named(model.graph.outputs, output, 0), axis, added});
    }
    return caches;
}

}  // namespace

std::vector<Cache> find_caches(const Model& model) {
    if (const auto fixed = read_contract(model).fixed_caches) return recorded_caches(model, *fixed);
    std::vector<Cache> caches;
    // Most models have no such flow, and need not pay for an analysis.
    std::optional<Analysis> facts;
    for (const Value* input : model.inputs()) {
        const auto growth = is_float(input->declared.type) ? growth_of(*input) : std::nullopt;
        if (!growth || std::ranges::count(caches, growth->output, &Cache::output) > 0) continue;
        if (!facts) facts.emplace(model);
        if (const auto cache = cache_at(*input, *growth, *facts)) caches.push_back(*cache);
    }
    if (facts && !caches.empty()) add_encoder_caches(model, *facts, caches);
    return caches;
}

}  // namespace trtmend
