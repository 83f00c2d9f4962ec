#include <algorithm>
#include <array>

#include "report/drawing.h"
#include "report/embedded_style.h"
#include "report/findings_text.h"
#include "report/race.h"
#include "report/report.h"
#include "trtmend/version.h"

namespace trtmend {
namespace {

constexpr size_t most_listed_in_a_group = 200;

std::string tag(const char* kind, std::string_view text) {
    return fmt::format(R"(<span class="tag {}">{}</span>)", kind, escaped(text));
}

std::string row(std::string_view label, std::string_view value) {
    return value.empty() ? "" : fmt::format("<dt>{}</dt><dd>{}</dd>\n", label, escaped(value));
}

/// Whatever comes from a model or a log passes through escaped(), and the page's policy allows no script.
class HtmlReport {
public:
    explicit HtmlReport(const Report& report) : report_(report) {
        std::vector<const Sketch*> sketches;
        for (const Finding& finding : report.findings) {
            for (const Sketch* sketch : {&finding.before, &finding.after}) {
                if (!sketch->boxes.empty()) sketches.push_back(sketch);
            }
        }
        Drawings drawings = draw(sketches);
        problem_ = drawings.problem;
        for (size_t i = 0; i < drawings.images.size(); ++i) images_[sketches[i]] = std::move(drawings.images[i]);
    }

    std::string render() const {
        const std::string name = escaped(report_.model.filename().string());
        std::string page = fmt::format(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>trtmend: {0}</title>\n<style>\n{1}</style>\n</head>\n<body>\n<h1>{0}</h1>\n<p>{2}</p>\n",
            name, embedded::page_style, verdict());
        page += section("Result", Section::Outcome, "");
        if (!report_.entrants.empty()) page += "<h2>Latency against error</h2>\n" + plot_of(report_.entrants) + "\n";
        if (report_.target) page += section("Changes of interface", Section::Changes, "None.");
        page += section("Verification", Section::Verification,
                        report_.command == Report::Command::Check ? "'check' runs nothing; 'fix' and 'build' verify."
                                                                  : "No repaired model was compared.");
        if (report_.target) page += findings();
        return page + "</body>\n</html>\n";
    }

private:
    std::string verdict() const {
        constexpr std::array commands{"check", "fix", "verify", "build"};
        constexpr std::array successes{"No errors", "Done", "Equal", "Built"};
        constexpr std::array failures{"Has errors", "Not repaired", "Not verified", "No engine for the target"};
        const auto index = static_cast<size_t>(report_.command);
        const bool is_done = report_.exit_code == ExitCode::Done;
        return fmt::format(R"({} <span class="quiet">trtmend {} {}{}</span>)",
                           tag(is_done ? "good" : "bad", (is_done ? successes : failures).at(index)), trtmend_version,
                           commands.at(index), report_.target ? ", for " + escaped(report_.target->target.name()) : "");
    }

    std::string section(const char* title, Section part, std::string_view otherwise) const {
        const std::string text(trim(to_text(report_, part)));
        if (text.empty())
            return otherwise.empty() ? "" : fmt::format("<h2>{}</h2>\n<p>{}</p>\n", title, escaped(otherwise));
        return fmt::format("<h2>{}</h2>\n<pre>{}</pre>\n", title, escaped(text));
    }

    std::string findings() const {
        std::string html = fmt::format("<h2>Findings: {}</h2>\n", report_.findings.size());
        for (const std::string& sentence : unchecked_rules(report_))
            html += fmt::format("<p>{}</p>\n", escaped(sentence));
        if (!problem_.empty()) html += fmt::format("<p>{} {}.</p>\n", tag("doubt", "No drawings"), escaped(problem_));
        if (!images_.empty()) {
            html += fmt::format("<p class=\"quiet\">In the drawings: {} {} {}</p>\n", tag("bad", "the cause"),
                                tag("doubt", "what TensorRT blames"), tag("good", "made by the repair"));
        }
        for (const auto& indices : group_findings(report_.findings)) html += group(indices);
        return html;
    }

    std::string group(const std::vector<size_t>& indices) const {
        const Finding& first = report_.findings[indices[0]];
        const bool is_error = first.severity == Severity::Error;
        std::string html = fmt::format("<article>\n<h3>{} {}: {}</h3>\n{}",
                                       tag(is_error ? "bad" : "doubt", is_error ? "error" : "warning"),
                                       first.rule->code, escaped(first.rule->title), finding(first));
        if (indices.size() > 1) {
            html += fmt::format("<details><summary>{} more of this kind</summary>\n", indices.size() - 1);
            for (size_t i = 1; i < std::min(indices.size(), most_listed_in_a_group); ++i)
                html += finding(report_.findings[indices[i]]);
            if (indices.size() > most_listed_in_a_group) html += "<p>--format=json lists the rest.</p>\n";
            html += "</details>\n";
        }
        return html + "</article>\n";
    }

    std::string finding(const Finding& one) const {
        std::string html = "<dl>\n" + row("Cause", one.cause ? one.cause->text() + ": " + one.summary : one.summary);
        if (one.cause) html += row("Inside", join(one.cause->inside, " > ")) + row("Source", one.cause->source);
        if (one.chain.size() > 1) html += row("Chain", chain_text(one.chain));
        html += row("TensorRT", one.is_silent && one.tensorrt_message.empty() ? "builds it, and computes something else"
                                                                              : one.tensorrt_message);
        if (one.status == Finding::Status::Open) {
            html += row("No repair", one.outcome) + row("To do", one.rule->advice);
        } else {
            html += row("Repair", one.status == Finding::Status::Repaired
                                      ? one.outcome + (one.relies_on_profile ? " (within the profile)" : "")
                                      : "goes away with another repair");
        }
        html += "</dl>\n";
        if (!images_.contains(&one.before)) return html;
        return html + "<div class=\"pair\">\n" + figure("Before", one.before) + figure("After", one.after) + "</div>\n";
    }

    std::string figure(const char* caption, const Sketch& sketch) const {
        const auto image = images_.find(&sketch);
        if (image == images_.end()) return "";
        const std::string rest =
            sketch.omitted > 0 ? fmt::format(" ({} not shown)", counted(sketch.omitted, "new node")) : "";
        return fmt::format("<figure><figcaption>{}{}</figcaption>\n{}</figure>\n", caption, rest, image->second);
    }

    const Report& report_;
    std::map<const Sketch*, std::string> images_;
    std::string problem_;
};

}  // namespace

std::string to_html(const Report& report) { return HtmlReport(report).render(); }

}  // namespace trtmend
