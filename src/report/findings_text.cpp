#include "report/findings_text.h"

#include <fmt/ranges.h>

#include "report/report.h"

namespace trtmend {
namespace {

constexpr size_t longest_chain_shown = 8;

void add_group(Page& page, const std::vector<Finding>& findings, const std::vector<size_t>& group, bool is_planned) {
    const Finding& finding = findings[group[0]];
    page.gap();
    page.line("{} {}: {}{}", finding.severity == Severity::Error ? "error" : "warning", finding.rule->code,
              finding.rule->title, group.size() > 1 ? fmt::format(" ({} times)", group.size()) : "");
    page.field("cause", finding.cause ? finding.cause->text() + ": " + finding.summary : finding.summary);
    if (finding.cause) page.field("inside", join(finding.cause->inside, " > "));
    if (finding.cause) page.field("source", finding.cause->source);
    if (finding.chain.size() > (finding.cause ? 1 : 0)) page.field("chain", chain_text(finding.chain));
    page.field("TensorRT", finding.is_silent && finding.tensorrt_message.empty()
                               ? "builds it without a word, and computes something else"
                               : finding.tensorrt_message);
    std::vector<std::string> others;
    std::set<std::string> named{finding.place()};
    for (const size_t index : group) {
        if (named.insert(findings[index].place()).second) others.push_back(findings[index].place());
    }
    page.field("also", Page::listed(others));

    const char* label = is_planned ? "repair" : "repaired";
    if (finding.status == Finding::Status::Repaired)
        page.field(label, finding.outcome + (finding.relies_on_profile ? " (within the profile)" : ""));
    if (finding.status == Finding::Status::GoneWithAnotherRepair) page.field(label, "goes away with another repair");
    if (finding.status != Finding::Status::Open) return;
    if (finding.severity == Severity::Error || !finding.outcome.empty()) {
        page.field("no repair", finding.outcome.empty() ? "trtmend has no exact rewrite for this" : finding.outcome);
    }
    page.field("to do", finding.rule->advice);
}

}  // namespace

std::string chain_text(const std::vector<NodeRef>& chain) {
    std::vector<std::string> links;
    links.reserve(chain.size());
    for (size_t i = 0; i < chain.size(); ++i)
        links.push_back(i == 0 || i + 1 == chain.size() ? chain[i].text() : chain[i].op);
    if (links.size() > longest_chain_shown) {
        links.erase(links.begin() + 4, links.end() - 3);
        links[3] = "...";
    }
    return join(links, " -> ");
}

std::vector<std::string> unchecked_rules(const Report& report) {
    const auto listed = [](const std::set<std::string>& codes) { return fmt::to_string(fmt::join(codes, ", ")); };
    std::vector<std::string> sentences;
    if (!report.selected_rules.empty())
        sentences.push_back("NOT LOOKED FOR, by --select: all but " + listed(report.selected_rules));
    if (!report.ignored_rules.empty())
        sentences.push_back("NOT LOOKED FOR, by --ignore: " + listed(report.ignored_rules));
    return sentences;
}

void add_finding_groups(Page& page, const std::vector<Finding>& findings, bool is_planned) {
    for (const auto& group : group_findings(findings)) add_group(page, findings, group, is_planned);
}

}  // namespace trtmend
