#include "rules/sketch.h"

#include <algorithm>
#include <map>
#include <set>

namespace trtmend {
namespace {

using Role = Sketch::Role;

constexpr size_t most_nodes = 16;
constexpr size_t most_neighbours = 3;
constexpr size_t longest_size = 10;

class Sketcher {
public:
    explicit Sketcher(const Analysis& facts) : facts_(facts) {}

    Sketch sketch;

    bool has(const Node* node) const { return boxes_.contains(node); }
    size_t size() const { return nodes_.size(); }

    void add(const Node* node, Role role) {
        if (node->graph == nullptr || !boxes_.try_emplace(node, sketch.boxes.size()).second) return;
        nodes_.push_back(node);
        sketch.boxes.push_back(
            {qualified_op(*node), role == Role::New ? "" : display_name(*node), role, place_of(*node->graph)});
    }

    void pass_over(const Node* from, const Node* to, size_t count) {
        sketch.arrows.push_back({boxes_.at(from), boxes_.at(to), counted(count, "more node")});
    }

    Sketch finish() {
        for (const Node* node : nodes_) join_to_neighbours(*node);
        return std::move(sketch);
    }

private:
    static std::string place_of(const Graph& graph) {
        if (graph.owner == nullptr) return "";
        const char* part = "body";
        if (graph.owner->is("If")) part = &graph == &graph.owner->branch(true) ? "then branch" : "else branch";
        return fmt::format("{} of {}", part, describe(*graph.owner));
    }

    std::string type_of(const Value* value) const {
        const Facts& known = facts_[value];
        if (known.type == DataType::Undefined) return "";
        if (!known.shape) return name_of(known.type);
        std::vector<std::string> dims;
        for (const Expr& dim : *known.shape) dims.push_back(dim.text().size() > longest_size ? "?" : dim.text());
        return fmt::format("{}[{}]", name_of(known.type), join(dims, ","));
    }

    size_t box_of(const Value* value) {
        const auto [entry, is_new] = tensors_.try_emplace(value, sketch.boxes.size());
        if (is_new) sketch.boxes.push_back({"", value->name, Role::Tensor});
        return entry->second;
    }

    void join_to_neighbours(const Node& node) {
        const size_t box = boxes_.at(&node);
        const Role role = sketch.boxes[box].role;
        const auto is_worth_naming = [&](const Value* input) {
            const bool is_inner = role == Role::New && input->producer != nullptr && input->producer->is_new;
            return role != Role::Context && !is_inner && !input->constant();
        };
        std::set<const Value*> seen;
        size_t loose = 0;
        for (const Value* input : node.inputs()) {
            if (input == nullptr || !seen.insert(input).second) continue;
            if (has(input->producer)) {
                sketch.arrows.push_back({boxes_.at(input->producer), box, type_of(input)});
            } else if (is_worth_naming(input) && ++loose <= most_neighbours) {
                sketch.arrows.push_back({box_of(input), box, type_of(input)});
            }
        }
        for (const Value* output : node.outputs()) {
            if (output == nullptr || !output->is_output()) continue;
            if (output->is_model_output()) sketch.arrows.push_back({box, box_of(output), type_of(output)});
            if (has(node.graph->owner)) sketch.arrows.push_back({box, boxes_.at(node.graph->owner), type_of(output)});
        }
    }

    const Analysis& facts_;
    std::vector<const Node*> nodes_;
    std::map<const Node*, size_t> boxes_;
    std::map<const Value*, size_t> tensors_;
};

/// The nodes that compute what an If or a Loop returns.
void add_results_inside(Sketcher& sketcher, const Node& node) {
    for (const Graph* inner : node.subgraphs()) {
        for (const Value* output : inner->outputs) {
            if (output->producer != nullptr && sketcher.size() < most_nodes)
                sketcher.add(output->producer, Role::Chain);
        }
    }
}

}  // namespace

Footprint::Footprint(const Fault& fault) : chain(fault.chain.begin(), fault.chain.end()) {
    if (chain.empty() && fault.node != nullptr) chain.push_back(fault.node);
    Values results = chain.empty() ? Values{fault.value} : chain.back()->outputs();
    std::erase(results, nullptr);
    for (const Value* result : results) {
        if (result->is_model_output()) outputs.push_back(result->name);
        for (const Use& use : result->uses) {
            if (readers.size() < most_neighbours) readers.push_back(use.node);
        }
    }
}

Sketch sketch_before(const Fault& fault, const Analysis& facts) {
    const Footprint footprint(fault);
    const std::vector<const Node*>& chain = footprint.chain;
    Sketcher sketcher(facts);
    const size_t skipped = std::max(chain.size(), most_nodes) - most_nodes;
    for (size_t i = 0; i < chain.size(); ++i) {
        const Role inner_role = i + 1 == chain.size() ? Role::Victim : Role::Chain;
        if (i < most_nodes / 2 || i >= most_nodes / 2 + skipped)
            sketcher.add(chain[i], chain[i] == fault.node ? Role::Cause : inner_role);
    }
    if (skipped > 0) sketcher.pass_over(chain[most_nodes / 2 - 1], chain[most_nodes / 2 + skipped], skipped);
    if (fault.node != nullptr) add_results_inside(sketcher, *fault.node);
    for (const Node* reader : footprint.readers) sketcher.add(reader, chain.empty() ? Role::Chain : Role::Context);
    return sketcher.finish();
}

/// A large repair is drawn from its results backwards, as far as there is room.
Sketch sketch_after(const Footprint& footprint, const Model& model, const Analysis& facts) {
    const auto is_new = [&](const Node* node) {
        return std::ranges::any_of(footprint.made,
                                   [&](const auto& ids) { return ids.first <= node->id && node->id < ids.second; });
    };
    std::vector<const Node*> open(footprint.chain.rbegin(), footprint.chain.rend());
    open.insert(open.end(), footprint.readers.begin(), footprint.readers.end());
    std::erase_if(open, [](const Node* node) { return node->graph == nullptr; });
    for (const Value* output : model.graph.outputs) {
        if (output->producer != nullptr && std::ranges::count(footprint.outputs, output->name) > 0)
            open.push_back(output->producer);
    }
    std::vector<const Node*> made;
    std::ranges::copy_if(all_nodes(model.graph), std::back_inserter(made),
                         [&](const Node* node) { return is_new(node) && !node->is("Constant"); });
    // One repair may serve many faults. New nodes are named after the node that they stand for.
    const auto is_for_another = [&](const Node* node) {
        return std::ranges::none_of(footprint.chain,
                                    [&](const Node* link) { return node->name.starts_with(link->name + "/"); });
    };
    if (!std::ranges::all_of(made, is_for_another)) std::erase_if(made, is_for_another);

    Sketcher sketcher(facts);
    const auto is_drawn = [&](const Node* node) { return sketcher.has(node); };
    for (size_t i = 0; sketcher.size() < most_nodes; ++i) {
        if (i == open.size()) {
            const auto next = std::ranges::find_if_not(made.rbegin(), made.rend(), is_drawn);
            if (next == made.rend()) break;
            open.push_back(*next);
        }
        const Node* node = open[i];
        const Role old_role = std::ranges::count(footprint.readers, node) > 0 ? Role::Context : Role::Chain;
        sketcher.add(node, is_new(node) ? Role::New : old_role);
        for (const Value* input : node->inputs()) {
            const Node* producer = input != nullptr && !input->constant() ? input->producer : nullptr;
            if (producer != nullptr && is_new(producer) && std::ranges::count(open, producer) == 0)
                open.push_back(producer);
        }
    }
    sketcher.sketch.omitted = std::ranges::count_if(made, std::not_fn(is_drawn));
    return sketcher.finish();
}

}  // namespace trtmend
