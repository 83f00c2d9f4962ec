#include "reduce/passes.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/loops.h"
#include "rewrite/subgraphs.h"

namespace trtmend {
namespace {

using Edits = Pass::Edits;

/// A smaller tensor is more likely a setting than a weight.
constexpr size_t smallest_weight = 17;
constexpr int64_t largest_small_size = 4;
constexpr size_t largest_small_tensor = 1024;

/// The edit of a node is skipped if an earlier one has removed it.
template <typename Wanted, typename Edit>
Edits for_nodes(const Specimen& specimen, Wanted is_wanted, Edit edit) {
    Edits edits;
    for (Node* node : all_nodes(specimen.model->graph)) {
        if (!is_wanted(*node)) continue;
        edits.emplace_back([node, edit](Cutter& cutter) {
            if (node->graph != nullptr) edit(*node, cutter);
        });
    }
    return edits;
}

Edits dead_code(Specimen& specimen, Forger& /*forger*/) {
    return {[&specimen](Cutter&) { remove_dead_code(*specimen.model); }};
}

Edits constant_nodes(Specimen& specimen, Forger& /*forger*/) {
    const auto is_movable = [](const Node& node) {
        return node.is("Constant") && node.output()->constant() && !node.output()->is_output();
    };
    return for_nodes(specimen, is_movable, [&specimen](Node& node, Cutter&) {
        const Value& value = *node.output();
        replace_uses(*node.output(), add_initializer(*specimen.model, value.name, value.constant().value()));
        node.graph->remove(node);
    });
}

Edits nodes(Specimen& specimen, Forger& /*forger*/) {
    return for_nodes(
        specimen, [](const Node&) { return true; }, [](Node& node, Cutter& cutter) { cutter.remove({&node}); });
}

/// Unlike a cut, this keeps what depends on what.
Edits detours(Specimen& specimen, Forger& /*forger*/) {
    const auto has_one_result = [](const Node& node) {
        return std::ranges::count_if(node.outputs(), is_used) == 1 && !node.inputs().empty();
    };
    return for_nodes(specimen, has_one_result, [](Node& node, Cutter& cutter) {
        const auto result = std::ranges::find_if(node.outputs(), is_used);
        if (result == node.outputs().end()) return;
        const Facts& wanted = cutter.facts()[*result];
        const auto misfit = [&](const Value* input) {
            const Facts& facts = cutter.facts()[input];
            return std::tuple(facts.type != wanted.type || facts.is_sequence != wanted.is_sequence,
                              facts.rank() != wanted.rank(), facts.origin != wanted.origin,
                              facts.shape != wanted.shape);
        };
        Value* best = std::ranges::min(node.inputs(), {}, misfit);
        if (best == nullptr || std::get<0>(misfit(best))) return;
        Cutter::redirect(**result, best);
        node.graph->remove(node);
    });
}

Edits control_flow(Specimen& specimen, Forger& /*forger*/) {
    Edits edits;
    for (Node* node : all_nodes(specimen.model->graph)) {
        for (const bool condition : {true, false}) {
            if (!node->is("If") && !(node->is("Loop") && condition)) continue;
            edits.emplace_back([node, condition, &specimen](Cutter&) {
                size_t budget = 0;
                if (node->is("If")) inline_branch(*node, condition);
                if (node->is("Loop")) unroll(*node, 1, budget);
                tidy(*specimen.model);
            });
        }
    }
    return edits;
}

Edits carried_values(Specimen& specimen, Forger& /*forger*/) {
    Edits edits;
    for (Node* loop : all_nodes(specimen.model->graph)) {
        for (size_t i = 0; loop->is("Loop") && i < carried_count(*loop); ++i) {
            edits.emplace_back([loop, i](Cutter&) {
                const auto erase = [](Values values, size_t index) {
                    values.erase(values.begin() + static_cast<std::ptrdiff_t>(index));
                    return values;
                };
                Graph& body = loop->subgraph("body");
                if (loop->outputs().size() == 1) return;
                Cutter::redirect(*body.inputs[i + 2], loop->input(i + 2));
                if (loop->output(i) != nullptr) Cutter::redirect(*loop->output(i), loop->input(i + 2));
                body.inputs = erase(body.inputs, i + 2);
                body.outputs = erase(body.outputs, i + 1);
                loop->set_inputs(erase(loop->inputs(), i + 2));
                loop->set_outputs(erase(loop->outputs(), i));
            });
        }
    }
    return edits;
}

Edits outputs(Specimen& specimen, Forger& /*forger*/) {
    Edits edits;
    Model& model = *specimen.model;
    for (Value* output : model.graph.outputs) {
        edits.emplace_back([&model, output](Cutter&) {
            std::erase(model.graph.outputs, output);
            remove_dead_code(model);
        });
    }
    return edits;
}

Edits operands(Specimen& specimen, Forger& /*forger*/) {
    Edits edits;
    for (Node* node : all_nodes(specimen.model->graph)) {
        const bool is_variadic = is_one_of(node->op, {"Concat", "Sum", "Min", "Max", "Mean", "SequenceConstruct"});
        for (size_t i = 0; is_variadic && i < node->inputs().size(); ++i) {
            edits.emplace_back([node, i](Cutter&) {
                Values rest = node->inputs();
                rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
                if (!rest.empty()) node->set_inputs(rest);
            });
        }
    }
    return edits;
}

Tensor with_size_replaced(const Tensor& tensor, int64_t from, int64_t to, bool in_values, Forger& forger) {
    Ints dims = tensor.dims;
    std::ranges::replace(dims, from, to);
    if (dims != tensor.dims) return forger.like(tensor, dims);
    if (!in_values || !is_integer(tensor.type) || tensor.size() >= smallest_weight) return tensor;
    Ints numbers = tensor.integers();
    std::ranges::replace(numbers, from, to);
    return numbers == tensor.integers() ? tensor : Tensor::of_integers(tensor.type, dims, numbers);
}

/// Wherever the size occurs, since equal sizes mostly have to stay equal.
void replace_size(Specimen& specimen, int64_t from, int64_t to, bool in_values, Forger& forger) {
    for (Tensor* tensor : tensors_in(*specimen.model))
        *tensor = with_size_replaced(*tensor, from, to, in_values, forger);
    for (Value* input : specimen.model->inputs()) {
        const auto entry = specimen.profile.find(input->name);
        for (size_t axis = 0; input->declared.shape && axis < input->declared.shape->size(); ++axis) {
            DeclaredDim& dim = (*input->declared.shape)[axis];
            if (dim.size != from) continue;
            dim.size = to;
            if (entry != specimen.profile.end() && !entry->second.holds_values)
                entry->second.min.at(axis) = entry->second.opt.at(axis) = entry->second.max.at(axis) = to;
        }
    }
    for (Node* node : all_nodes(specimen.model->graph)) {
        for (const char* key : {"group", "hidden_size"}) {
            if (node->integer(key, 0) == from) node->set(key, to);
        }
    }
}

Edits sizes(Specimen& specimen, Forger& forger) {
    std::set<int64_t> all;
    for (const Tensor* tensor : tensors_in(*specimen.model)) all.insert(tensor->dims.begin(), tensor->dims.end());
    for (const Value* input : specimen.model->inputs()) {
        for (const DeclaredDim& dim : input->declared.shape.value_or(std::vector<DeclaredDim>{}))
            all.insert(dim.size.value_or(0));
    }
    Edits edits;
    for (const int64_t from : all) {
        // The search starts from the end, so with the boldest.
        for (const int64_t to : std::set<int64_t, std::greater<>>{from / 2, from / 16, 2}) {
            for (const bool in_values : {false, true}) {
                if (to < 2 || from <= largest_small_size) continue;
                edits.emplace_back(
                    [=, &specimen, &forger](Cutter&) { replace_size(specimen, from, to, in_values, forger); });
            }
        }
    }
    return edits;
}

Edits large_constants(Specimen& specimen, Forger& /*forger*/) {
    Edits edits;
    for (const Graph* graph : all_graphs(specimen.model->graph)) {
        for (Value* value : graph->initializers) {
            if (value->initializer.value().bytes.view.size() <= largest_small_tensor) continue;
            edits.emplace_back([value](Cutter& cutter) {
                Cutter::redirect(*value, cutter.add_input(value->name, cutter.facts()[value]));
            });
        }
    }
    return edits;
}

template <typename Wanted>
Edits forged(Specimen& specimen, Forger& forger, Wanted is_wanted) {
    Edits edits;
    for (Tensor* tensor : tensors_in(*specimen.model)) {
        if (is_wanted(*tensor) && forger.is_original(*tensor))
            edits.emplace_back([tensor, &forger](Cutter&) { *tensor = forger.like(*tensor, tensor->dims); });
    }
    return edits;
}

Edits weights(Specimen& specimen, Forger& forger) {
    return forged(specimen, forger, [](const Tensor& tensor) {
        return tensor.size() >= smallest_weight && tensor.type != DataType::Int64 && tensor.type != DataType::Int32;
    });
}

Edits constants(Specimen& specimen, Forger& forger) {
    return forged(specimen, forger, [](const Tensor&) { return true; });
}

Edits constants_as_ones(Specimen& specimen, Forger& forger) {
    Edits edits;
    for (Tensor* tensor : tensors_in(*specimen.model)) {
        if (!is_numeric(tensor->type) || !forger.is_original(*tensor)) continue;
        edits.emplace_back([tensor](Cutter&) {
            *tensor = Tensor::of_integers(DataType::Int64, tensor->dims, Ints(tensor->size(), 1)).cast(tensor->type);
        });
    }
    return edits;
}

Edits attributes(Specimen& specimen, Forger& forger) {
    Edits edits;
    for (Node* node : all_nodes(specimen.model->graph)) {
        for (const auto& entry : node->attributes) {
            if (is_telling(*node, entry.first, entry.second, forger))
                edits.emplace_back([node, key = entry.first](Cutter&) { node->erase(key); });
        }
    }
    return edits;
}

}  // namespace

const std::vector<Pass>& opening_passes() {
    static const std::vector<Pass> passes{{"weights", weights}, {"Constant nodes", constant_nodes}};
    return passes;
}

const std::vector<Pass>& shrinking_passes() {
    static const std::vector<Pass> passes{
        {"unused nodes", dead_code},
        {"nodes", nodes},
        {"outputs", outputs},
        {"unused nodes", dead_code},
        {"Ifs and Loops", control_flow, true},
        {"carried values", carried_values},
        {"detours", detours},
        {"operands", operands},
        {"Constant nodes", constant_nodes},
        {"sizes", sizes, true},
    };
    return passes;
}

const std::vector<Pass>& closing_passes() {
    static const std::vector<Pass> passes{{"large constants", large_constants},
                                          {"constants", constants},
                                          {"constants", constants_as_ones},
                                          {"attributes", attributes}};
    return passes;
}

void keep_around(Specimen& specimen, const std::set<std::string>& names, size_t depth) {
    std::vector<Node*> others = all_nodes(specimen.model->graph);
    std::vector<Node*> front;
    std::ranges::copy_if(others, std::back_inserter(front),
                         [&](const Node* node) { return names.contains(display_name(*node)); });
    std::unordered_set<const Node*> kept;
    for (size_t step = 0; step <= depth && !front.empty(); ++step) {
        for (Node* node : std::exchange(front, {})) {
            if (node == nullptr || !kept.insert(node).second) continue;
            for (const Graph* inner : node->subgraphs())
                std::ranges::copy(all_nodes(*inner), std::inserter(kept, kept.end()));
            for (const Value* input : values_read_by(*node)) front.push_back(input->producer);
        }
    }
    for (const Node* node : std::vector(kept.begin(), kept.end())) {
        for (const Node* owner = node->graph->owner; owner != nullptr; owner = owner->graph->owner) kept.insert(owner);
    }
    std::erase_if(others, [&](const Node* node) { return kept.contains(node); });
    Cutter(specimen).remove(others);
}

}  // namespace trtmend
