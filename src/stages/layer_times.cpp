#include "stages/layer_times.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "ir/walk.h"
#include "precision/products.h"
#include "rules/finding.h"

namespace trtmend {
namespace {

using Kind = LayerTime::Kind;

/// PyTorch's newer exporter records the module, and its older one and TensorFlow put it into the name.
std::string module_of(const Node& node) {
    for (const auto& [key, value] : node.metadata) {
        // The list ends with the operator itself, as in "['', 'layer1', 'layer1.0', 'conv2d']".
        const std::vector<std::string> parts =
            key.ends_with("name_scopes") ? split(value, '\'') : std::vector<std::string>{};
        if (parts.size() >= 5) return parts[parts.size() - 4];
    }
    const size_t last = node.name.rfind('/');
    return last != std::string::npos ? node.name.substr(0, last) : "";
}

/// A generated kernel is named after its steps, as in "__myl_AddReshTran_myl0_6". Each is cut to three letters here.
std::vector<std::string> steps_of(const std::string& layer) {
    constexpr std::string_view mark = "__myl_";
    std::vector<std::string> steps;
    for (size_t i = mark.size(); layer.starts_with(mark) && i < layer.size() && layer[i] != '_'; ++i) {
        if (layer[i] >= 'A' && layer[i] <= 'Z') steps.push_back(layer.substr(i, 3));
    }
    return steps;
}

Kind kind_by_name(const std::string& layer) {
    if (contains(layer, "HostCopy") || contains(layer, "trainStation")) return Kind::HostSync;
    if (contains(layer, "Reformatting") || layer.ends_with(" copy")) return Kind::Reformat;
    const std::vector<std::string> steps = steps_of(layer);
    const auto casts = [](const std::string& step) { return step == "Cas"; };
    const auto moves = [](const std::string& step) {
        return is_one_of(step, {"Cas", "Con", "Mov", "Res", "Sli", "Tra"});
    };
    if (steps.empty() || !std::ranges::all_of(steps, moves)) return Kind::Compute;
    return std::ranges::all_of(steps, casts) ? Kind::Cast : Kind::Reformat;
}

/// A fused attention is one layer, with both of its products and its Softmax.
bool is_part_of_attention(const std::vector<const Node*>& nodes, bool has_attention) {
    const auto lacks_partner = [&](const Node* node) {
        const Node* partner = partner_in_attention(*node);
        return partner != nullptr && std::ranges::count(nodes, partner) == 0;
    };
    const bool has_product = std::ranges::any_of(nodes, [](const Node* node) { return sums_products(*node); });
    if (has_product) return std::ranges::any_of(nodes, lacks_partner);
    return has_attention && std::ranges::any_of(nodes, [](const Node* node) { return node->is("Softmax"); });
}

}  // namespace

std::vector<LayerTime> explain_layers(const Model& original, const std::vector<EngineLayer>& layers) {
    std::map<std::string, const Node*> by_name;
    bool has_attention = false;
    for (const Node* node : layers.empty() ? std::vector<Node*>{} : all_nodes(original.graph)) {
        by_name[display_name(*node)] = node;
        has_attention = has_attention || partner_in_attention(*node) != nullptr;
    }
    std::vector<LayerTime> times;
    for (const EngineLayer& layer : layers) {
        std::vector<const Node*> nodes;
        std::vector<const Node*> unchanged;
        // Without the details, a layer's name still lists some of its nodes.
        const std::string listed = replace_all(layer.name.substr(0, layer.name.rfind("_myl")), " + ", "+");
        for (const std::string& name : layer.nodes.empty() ? split(listed, '+') : layer.nodes) {
            // A node that a repair has made is named after the one that it was made for.
            const auto found = by_name.find(name.substr(0, name.find("/trtmend_")));
            if (found == by_name.end()) continue;
            if (found->first == name) unchanged.push_back(found->second);
            if (std::ranges::count(nodes, found->second) == 0) nodes.push_back(found->second);
        }
        std::ranges::stable_partition(nodes, [](const Node* node) { return sums_products(*node); });
        LayerTime& time = times.emplace_back(layer.name, layer.time, kind_by_name(layer.name));
        if (time.kind == Kind::Compute && is_part_of_attention(unchanged, has_attention))
            time.kind = Kind::UnfusedAttention;
        for (const Node* node : nodes) time.nodes.push_back(refer_to(*node));
        if (!nodes.empty()) time.module = module_of(*nodes[0]);
    }
    return times;
}

}  // namespace trtmend
