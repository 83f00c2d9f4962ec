#include <cmath>

#include "contract/engine_contract.h"
#include "io/shape_spec.h"
#include "report/embedded_schema.h"
#include "report/json_parts.h"
#include "report/layers.h"
#include "trtmend/version.h"
#include "verify/budget.h"

namespace trtmend {
namespace {

constexpr int report_format = 1;

Json node_json(const NodeRef& node) {
    return {{"name", node.name}, {"op", node.op}, {"inside", node.inside}, {"source", or_null(node.source)}};
}

Json finding_json(const Finding& finding, size_t group) {
    const Json chain = nodes_json(finding.chain);
    const bool is_open = finding.status == Finding::Status::Open;
    return {
        {"code", finding.rule->code},
        {"rule", finding.rule->name},
        {"severity", word_for(finding.severity, "error", "warning")},
        {"group", group},
        {"title", finding.rule->title},
        {"summary", finding.summary},
        {"cause", finding.cause ? node_json(*finding.cause) : Json()},
        {"victim", chain.empty() ? Json() : chain.back()},
        {"chain", chain},
        {"tensor", or_null(finding.tensor)},
        {"tensorrt_message", or_null(finding.tensorrt_message)},
        {"silent", finding.is_silent},
        {"evidence", or_null(finding.evidence)},
        {"uncovered_by_repair", finding.is_uncovered},
        {"status", word_for(finding.status, "open", "repaired", "gone")},
        {"repair", finding.status == Finding::Status::Repaired ? Json(finding.outcome) : Json()},
        {"relies_on_profile", finding.relies_on_profile},
        {"why_no_repair",
         is_open ? Json(finding.outcome.empty() ? "trtmend has no exact rewrite for this" : finding.outcome) : Json()},
        {"advice", is_open ? Json(finding.rule->advice) : Json()},
    };
}

Json finite_or_null(double value) { return std::isfinite(value) ? Json(value) : Json(); }

Json figure_json(const Figure& figure) {
    return {{"output", figure.output},
            {"measure", name_of(figure.measure)},
            {"value", finite_or_null(figure.value)},
            {"limit", figure.limit},
            {"exceeded", figure.is_over_budget}};
}

Json comparison_json(const VerificationReport& checked) {
    const Verification& result = checked.result;
    Json errors = Json::object();
    Json ties = Json::object();
    for (const auto& output : result.outputs) {
        errors[output.name] = finite_or_null(output.largest_error);
        ties[output.name] = output.ties;
    }
    Json figures = Json::array();
    for (const Figure& figure : result.figures) figures.push_back(figure_json(figure));
    Json unverified = Json::object();
    for (const Unverified& one : result.unverified)
        unverified[one.output] = word_for(one.reason, "constant", "not_finite", "empty", "unstable", "random");
    const std::optional<Budget>& budget = result.tolerance.budget;
    return {
        {"verdict", word_for(result.verdict, "equal", "different", "could_not_verify")},
        {"detail", or_null(result.detail)},
        {"given_inputs", result.given},
        {"generated_inputs", result.generated},
        {"decoding_steps", result.decoding_steps},
        {"dropped_inputs", result.dropped},
        {"ran_out_of_time", result.ran_out_of_time},
        {"overflowed_inputs", result.overflowed},
        {"moved_by_a_pixel", result.moved_by_a_pixel},
        {"found_no_detection", result.found_no_detection},
        {"stood_in_for", result.stood_in_for},
        {"left_out_nodes", result.left_out_nodes},
        {"largest_errors", errors},
        {"untaken_branches", result.untaken_branches},
        {"unexercised_findings", checked.unexercised},
        {"repair_at_fault", or_null(checked.culprit)},
        {"saved_input", or_null(checked.saved_input.string())},
        {"tolerance_share", budget ? limit_of(Measure::Channel, *budget) : 0},
        {"detections", result.detections},
        {"unpaired_detections", result.unpaired_detections},
        {"noisy_inputs", result.noisy},
        {"beyond_calibration", result.beyond_calibration},
        {"arithmetic", result.tolerance.arithmetic.text()},
        {"ties", ties},
        {"budget", figures},
        {"unverified_outputs", unverified},
    };
}

Json verification_json(const Report& report) {
    if (report.command == Report::Command::Check) return {};
    if (!report.verification) return {{"verdict", report.repairs_original() ? "skipped" : "not_needed"}};
    return comparison_json(*report.verification);
}

Json precision_json(const PrecisionReport& precision) {
    Json types = Json::array();
    for (const PrecisionChoice& narrowed : precision.types) {
        Json kept = Json::array();
        for (const PrecisionChoice::Kept& one : narrowed.kept) {
            kept.push_back(
                {{"name", one.name},
                 {"op", one.op},
                 {"reason", word_for(one.reason, "range", "integers", "error", "untried", "target", "flag")}});
        }
        types.push_back({{"type", name_of(narrowed.type)},
                         {"products", narrowed.products},
                         {"wide_sums", narrowed.wide_sums},
                         {"kept", kept},
                         {"others_in_float", narrowed.others}});
    }
    Json speedups = Json::array();
    for (const AppliedSpeedup& one : precision.speedups)
        speedups.push_back({{"name", one.name}, {"places", one.places}});
    return {{"types", types},
            {"speedups", speedups},
            {"loop_results", precision.loop_results},
            {"verification", precision.verification ? comparison_json(*precision.verification) : Json()}};
}

Json divergence_json(const Divergence& found) {
    const bool is_known = !found.tensor.empty();
    return {{"tensor", or_null(found.tensor)},
            {"node", or_null(found.node)},
            {"op", or_null(found.op)},
            {"type", is_known ? Json(name_of(found.type)) : Json()},
            {"shape", is_known ? Json(found.dims) : Json()},
            {"difference", or_null(found.difference)},
            {"untried_tensors", found.untried},
            {"builds", found.builds},
            {"expose", found.cure}};
}

Json run_json(const RunReport& run) {
    return {
        {"not_run", or_null(run.not_run)},
        {"gpu", or_null(run.gpu)},
        {"verification", run.verification ? comparison_json(*run.verification) : Json()},
        {"latency_ms", run.latency ? Json(1000 * run.latency->count()) : Json()},
        {"timed_on", run.latency ? Json(run.timed_on) : Json()},
        {"layers", layers_json(run.layers)},
        {"dropped_tf32", run.dropped_tf32},
        {"divergence", run.divergence ? divergence_json(*run.divergence) : Json()},
        {"cure", run.cure ? retry_json(*run.cure) : Json()},
        {"latency_before_cure_ms", run.latency_before_cure ? Json(1000 * run.latency_before_cure->count()) : Json()},
        {"wrong_engine", or_null(run.wrong_engine.string())},
        {"unverified_engine", or_null(run.unverified_engine.string())}};
}

Json entrants_json(const std::vector<Entrant>& entrants) {
    Json all = Json::array();
    for (const Entrant& one : entrants) {
        all.push_back({{"precision", one.name},
                       {"chosen", one.is_chosen},
                       {"failure", or_null(one.failure)},
                       {"latency_ms", one.latency ? Json(1000 * one.latency->count()) : Json()},
                       {"replay_latency_ms", one.replay_latency ? Json(1000 * one.replay_latency->count()) : Json()},
                       {"error", one.error ? figure_json(*one.error) : Json()}});
    }
    return all;
}

Json plugin_json(const PluginReport& used) {
    return {{"op", used.plugin.op}, {"nodes", used.nodes}, {"most_candidates", used.plugin.most_candidates}};
}

Json padding_json(const std::vector<PaddedAxis>& padding) {
    Json all = Json::array();
    for (const PaddedAxis& one : padding)
        all.push_back({{"output", one.output}, {"axis", one.axis}, {"count", one.count}});
    return all;
}

Json bounds_json(const std::vector<BoundReport>& bounds) {
    Json all = Json::array();
    for (const BoundReport& bound : bounds) {
        all.push_back(
            {{"name", bound.name},
             {"size", bound.size},
             {"proven", bound.is_proven},
             {"largest_tensor_bytes", bound.largest_tensor_bytes ? Json(*bound.largest_tensor_bytes) : Json()}});
    }
    return all;
}

Json target_json(const TargetChoice& choice) {
    return {{"id", choice.target.id()},
            {"name", choice.target.name()},
            {"chosen_by", word_for(choice.reason, "flag", "installed", "default")},
            {"measured", choice.target.is_measured()}};
}

Json profile_json(const WorkingProfile& working) {
    return {{"basis", word_for(working.basis, "typed", "inputs", "smallest")},
            {"inputs", Json::parse(profile_to_json(working.profile))},
            {"wider_flags", shape_flags(working.wider)}};
}

Json engine_json(const EngineReport& engine) {
    return {{"path", or_null(engine.path.string())},
            {"failure", or_null(engine.failure)},
            {"builder", engine.builder.name()},
            {"runtime", runtime_for(engine)},
            {"gpu_problem", or_null(engine.gpu_problem)},
            {"remedies", or_null(engine.remedies.string())},
            {"log", engine.log.string()},
            {"seconds", engine.time.count()},
            {"error", engine.error ? error_json(*engine.error) : Json()}};
}

Json next_steps_json(const NextSteps& steps) {
    Json options = Json::object();
    for (const auto& [key, value] : steps.provider_options) options[key] = value;
    Json commands = Json::array();
    for (const auto& [releases, text] : steps.commands) commands.push_back({{"releases", releases}, {"command", text}});
    return {{"command", steps.command}, {"provider_options", options}, {"commands", commands}};
}

Json result_json(const Report& report) {
    Json changes = Json::array();
    for (const InterfaceChange& change : report.interface_changes) {
        changes.push_back({{"name", change.name},
                           {"kind", change.is_input ? "input" : "output"},
                           {"from", name_of(change.from)},
                           {"to", name_of(change.to)}});
    }
    Json json = envelope(report.exit_code);
    json.update({
        {"command", word_for(report.command, "check", "fix", "verify", "build")},
        {"model", report.model.string()},
        {"target", report.target ? target_json(*report.target) : Json()},
        {"findings", findings_json(report.findings)},
        {"repairs", report.repair_count},
        {"guarded", report.is_guarded},
        {"interface_changes", changes},
        {"added_outputs", report.added_outputs},
        {"padding", padding_json(report.padding)},
        {"bounds", bounds_json(report.bounds)},
        {"profile", report.profile ? profile_json(*report.profile) : Json()},
        {"verification", verification_json(report)},
        {"output", or_null(report.other_model.string())},
        {"engine", report.engine ? engine_json(*report.engine) : Json()},
        {"precision", report.precision ? precision_json(*report.precision) : Json()},
        {"nms_plugin", report.nms_plugin ? plugin_json(*report.nms_plugin) : Json()},
        {"run", report.run ? run_json(*report.run) : Json()},
        {"triton", or_null(report.triton.string())},
        {"next_steps", report.next_steps ? next_steps_json(*report.next_steps) : Json()},
        {"retry", report.retry ? retry_json(*report.retry) : Json()},
        {"ignored", report.ignored_rules},
        {"selected", report.selected_rules},
        {"padded_outputs", padding_json(report.padded_outputs)},
        {"notes", report.notes},
        {"contract", report.contract ? Json::parse(contract_to_json(*report.contract)) : Json()},
        {"triton_backend", or_null(word_for(report.triton_backend, "", "tensorrt", "python", "python-cpu"))},
        {"deepstream", or_null(report.deepstream.string())},
        {"weight_files", report.weight_files},
        {"other_files", report.other_files},
        {"entrants", entrants_json(report.entrants)},
        {"text", to_text(report)},
    });
    return json;
}

Json result_json(const Error& error) {
    Json json = envelope(error.code());
    json["error"] = error.what();
    return json;
}

}  // namespace

Json nodes_json(const std::vector<NodeRef>& nodes) {
    Json all = Json::array();
    for (const NodeRef& node : nodes) all.push_back(node_json(node));
    return all;
}

Json findings_json(const std::vector<Finding>& findings) {
    Json all(findings.size(), Json());
    const auto groups = group_findings(findings);
    for (size_t group = 0; group < groups.size(); ++group) {
        for (const size_t index : groups[group]) all[index] = finding_json(findings[index], group);
    }
    return all;
}

Json envelope(ExitCode code) {
    return {{"format", report_format}, {"trtmend", trtmend_version}, {"exit_code", static_cast<int>(code)}};
}

std::string to_json(const Report& report) { return dump(result_json(report)); }

std::string to_json(const Error& error) { return dump(result_json(error)); }

std::string to_json(const Checks& checks) {
    Json reports = Json::array();
    for (const auto& [model, result] : checks.entries) {
        reports.push_back(std::visit([](const auto& one) { return result_json(one); }, result));
        reports.back()["model"] = model.string();
    }
    Json json = envelope(checks.exit_code);
    json.update({{"command", "check"}, {"reports", reports}});
    return dump(json);
}

std::string_view json_schema() { return embedded::report_schema; }

}  // namespace trtmend
