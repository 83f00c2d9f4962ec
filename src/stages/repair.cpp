#include "stages/repair.h"

#include "base/error.h"
#include "bound/nms_plugin.h"
#include "precision/conversion.h"
#include "rewrite/constant_branches.h"
#include "rules/user_names.h"

namespace trtmend {
namespace {

constexpr size_t most_drawn_findings = 200;

/// A library holds the name of each of its plugins as a C string. Looking for that needs no TensorRT, and runs none of
/// its code.
std::set<std::string> operators_of_plugins(const Request& request, const Model& model) {
    std::set<std::string> used;
    for (const Node* node : all_nodes(model.graph)) used.insert(node->op);
    std::set<std::string> provided;
    for (const std::string& name : request.assumed_plugins) {
        if (!used.contains(name))
            throw bad_input(
                "--assume-plugin names '{}', but {} has no such operator. Give the operator's type, without its "
                "domain.",
                name, request.model.string());
        provided.insert(name);
    }
    std::vector<std::string> libraries = request.builder_settings.plugins;
    for (const TrtexecFlag& flag : request.builder_settings.more_flags) {
        if (flag.name == "dynamicPlugins") libraries.push_back(flag.value);
    }
    for (const fs::path library : libraries) {
        // The builder may yet find it on the system's search path.
        if (!library.has_parent_path() && !fs::exists(library)) continue;
        const Bytes code = map_file(library);
        std::ranges::copy_if(used, std::inserter(provided, provided.end()),
                             [&](const std::string& op) { return contains(code.view, '\0' + op + '\0'); });
    }
    return provided;
}

void check_precision(const Source& source, const Target& target) {
    const Precision& asked = source.request.precision;
    if (!asked.is_reduced()) {
        if (!source.calibration_samples.empty())
            throw bad_input("--calibration-inputs needs --int8, --fp8, --int4, --fp16 or --bf16.");
        return;
    }
    const Precision& own = source.contract.precision;
    if (own.is_reduced() && own != asked) {
        throw bad_input("{} has been narrowed to {} already. Start from the original model.",
                        source.file.path().string(), own.text());
    }
    if (asked.half == DataType::BFloat16 && target.limit("type/bfloat16") != nullptr)
        throw bad_input("{} lacks BF16, which came with 9.0. Use --fp16, or name a later --target.", target.name());
    if (asked.has_int8 && !quantizes_to(target, DataType::Int8))
        throw bad_input("{} cannot take int8 from the graph, which needs 8.0. Use --fp16.", target.name());
    if (const auto type = asked.quantized(); type && !quantizes_to(target, *type))
        throw bad_input("{} lacks {}. Use --fp16, or name a later --target.", target.name(), name_of(*type));
    if (asked.has_int8 && !own.is_reduced() && source.samples.empty()) {
        if (!source.cached_scales.empty())
            throw bad_input("only real inputs can show that the scales of --calib are right. Give some with --inputs.");
        throw bad_input(
            "--int8 takes its scales from real inputs, and generated ones would give wrong scales. Give some with "
            "--inputs.");
    }
}

}  // namespace

std::vector<Node*> Repaired::unguarded_nodes() const {
    std::vector<Node*> nodes = all_nodes(model->graph);
    std::erase_if(nodes, [&](const Node* node) { return node->id >= log.first_guard_node; });
    return nodes;
}

RepairPlan plan_repairs(const Source& source, const Target& target, const std::vector<Rule>& rules) {
    const Request& request = source.request;
    source.step("looking for faults");
    const Target sized = request.wants_static_shapes ? target.with_static_shapes() : target;
    RepairPlan plan{sized.with_plugins(operators_of_plugins(request, source.model())).with_nms(request.nms), &rules};
    if (!request.triton.empty()) plan.target = plan.target.with_separate_buffers();
    check_precision(source, plan.target);
    if (request.nms == NmsChoice::Plugin && !nms_plugin_of(target))
        throw bad_input("{} comes with no NMS plugin. Drop --nms plugin.", target.name());
    for (const Rule& rule : rules) {
        const auto names_it = [&](const std::string& code) { return rule.answers_to(code); };
        const bool is_selected =
            request.selected_rules.empty() || std::ranges::any_of(request.selected_rules, names_it);
        if (!is_selected || std::ranges::any_of(request.ignored_rules, names_it))
            plan.options.ignored.emplace(rule.code);
    }
    plan.options.most_sketches = request.page.empty() ? 0 : most_drawn_findings;
    // These flags name nodes and tensors that a speedup might merge away.
    const bool names_layers = !request.layers.empty() || !source.cached_scales.empty() || !request.exposed.empty();
    if (request.allows_speedups && !names_layers) plan.speedups = SpeedupChoice::ForTarget;
    return plan;
}

Repaired repair(const Source& source, const RepairPlan& plan) {
    std::unique_ptr<Model> model = source.model().clone();
    if (!source.request.constants.empty()) inline_constant_branches(*model);
    Repaired repaired = repair(source, plan, in_opset_for(source.request.precision, plan.target, std::move(model)));
    const RepairLog& log = repaired.log;
    if (!log.unused_bounds.empty() && plan.most_repairs == SIZE_MAX) {
        throw bad_input("--bound names '{}', which needs no bound for this target. {}", log.unused_bounds[0],
                        log.bounds.empty() ? "Leave it out, or add --static-shapes."
                                           : "Run 'trtmend check' without it to see the names.");
    }
    return repaired;
}

Repaired repair(const Source& source, const RepairPlan& plan, std::unique_ptr<Model> model) {
    RepairLog log = apply_rules(*model, plan.target, source.assumptions, *plan.rules, plan.most_repairs,
                                source.request.bounds, plan.options);
    use_names_of(source.model(), log.findings);
    Contract contract = read_contract(*model);
    contract.is_repaired = true;
    contract.target = plan.target.id();
    contract.profile = source.assumptions.profile;
    contract.is_guarded |= log.is_guarded;
    write_contract(*model, contract);
    return {plan, std::move(model), std::move(log)};
}

}  // namespace trtmend
