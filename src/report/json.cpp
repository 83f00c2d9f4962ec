#include <nlohmann/json.hpp>

#include <array>
#include <cmath>

#include "base/version.h"
#include "report/report.h"

namespace trtmend {
namespace {

using Json = nlohmann::ordered_json;

constexpr int report_format = 1;

/// The names of an enum's members, in their order.
template <typename Enum, typename... Names>
const char* word_for(Enum member, Names... names) {
    return std::array<const char*, sizeof...(Names)>{names...}.at(static_cast<size_t>(member));
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

Json node_json(const NodeRef& node) {
    return {{"name", node.name}, {"op", node.op}, {"inside", node.inside}, {"source", or_null(node.source)}};
}

Json finding_json(const Finding& finding, size_t group) {
    Json chain = Json::array();
    for (const NodeRef& node : finding.chain) chain.push_back(node_json(node));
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

Json findings_json(const std::vector<Finding>& findings) {
    Json all(findings.size(), Json());
    const auto groups = group_findings(findings);
    for (size_t group = 0; group < groups.size(); ++group) {
        for (const size_t index : groups[group]) all[index] = finding_json(findings[index], group);
    }
    return all;
}

Json verification_json(const Report& report) {
    if (report.command == Report::Command::Check) return {};
    if (!report.verification) return {{"verdict", report.repair_count > 0 ? "skipped" : "not_needed"}};
    const VerificationReport& checked = *report.verification;
    const Verification& result = checked.result;
    Json errors = Json::object();
    for (const auto& output : result.outputs)
        errors[output.name] = std::isfinite(output.largest_error) ? Json(output.largest_error) : Json();
    return {
        {"verdict", word_for(result.verdict, "equal", "different", "could_not_verify")},
        {"detail", or_null(result.detail)},
        {"given_inputs", result.given},
        {"generated_inputs", result.generated},
        {"dropped_inputs", result.dropped},
        {"ran_out_of_time", result.ran_out_of_time},
        {"overflowed_inputs", result.overflowed},
        {"moved_by_a_pixel", result.moved_by_a_pixel},
        {"found_no_detection", result.found_no_detection},
        {"stood_in_for", result.stood_in_for},
        {"largest_errors", errors},
        {"untaken_branches", result.untaken_branches},
        {"unexercised_findings", checked.unexercised},
        {"repair_at_fault", or_null(checked.culprit)},
        {"saved_input", or_null(checked.saved_input.string())},
    };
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
            {"runtime", runtime_for(engine.builder)},
            {"log", engine.log.string()},
            {"seconds", engine.time.count()}};
}

Json next_steps_json(const NextSteps& steps) {
    Json options = Json::object();
    for (const auto& [key, value] : steps.provider_options) options[key] = value;
    return {{"command", steps.command}, {"provider_options", options}};
}

Json envelope(ExitCode code) {
    return {{"format", report_format}, {"trtmend", trtmend_version}, {"exit_code", static_cast<int>(code)}};
}

}  // namespace

std::string to_json(const Report& report) {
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
        {"next_steps", report.next_steps ? next_steps_json(*report.next_steps) : Json()},
    });
    return dump(json);
}

std::string to_json(const Error& error) {
    Json json = envelope(error.code());
    json["error"] = error.what();
    return dump(json);
}

}  // namespace trtmend
