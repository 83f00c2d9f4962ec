#include <algorithm>

#include "report/report.h"

namespace trtmend {
namespace {

constexpr size_t most_names_listed = 6;
constexpr size_t longest_chain_shown = 8;

std::string listed(std::vector<std::string> names) {
    if (names.size() > most_names_listed) {
        const size_t rest = names.size() - most_names_listed + 1;
        names.resize(most_names_listed - 1);
        names.push_back(fmt::format("and {} more", rest));
    }
    return join(names, ", ");
}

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

std::string shell_words(std::vector<std::string> words) {
    for (std::string& word : words) word = shell_word(word);
    return join(words, " ");
}

std::string byte_size(int64_t bytes) {
    constexpr double kibi = 1024;
    const double kibibytes = static_cast<double>(bytes) / kibi;
    return kibibytes < kibi ? fmt::format("{:.1f} KiB", kibibytes) : fmt::format("{:.1f} MiB", kibibytes / kibi);
}

class TextReport {
public:
    explicit TextReport(const Report& report) : report_(report) {}

    std::string render() {
        if (report_.target) add_findings(*report_.target);
        if (report_.target) add_changes();
        if (report_.command != Report::Command::Check) add_verification();
        if (report_.command == Report::Command::Check) add_check_advice();
        if (report_.command == Report::Command::Fix || report_.command == Report::Command::Build) add_files();
        if (report_.engine) add_engine(*report_.engine);
        if (report_.next_steps) add_next_steps(*report_.next_steps);
        if (report_.profile && (report_.engine || report_.next_steps)) add_guessed_shapes(*report_.profile);
        return printable(text_);
    }

private:
    template <typename... Args>
    void line(fmt::format_string<Args...> format, Args&&... args) {
        text_ += replace_all(fmt::format(format, std::forward<Args>(args)...), "\n", " ") + "\n";
    }
    void field(std::string_view label, std::string_view value) {
        if (!value.empty()) line("  {:<10} {}", fmt::format("{}:", label), value);
    }
    void gap() {
        if (!text_.empty() && !text_.ends_with("\n\n")) text_ += "\n";
    }
    template <typename Predicate>
    size_t count(Predicate predicate) const {
        return std::ranges::count_if(report_.findings, predicate);
    }

    void add_findings(const TargetChoice& choice) {
        const size_t errors = count([](const Finding& finding) { return finding.severity == Severity::Error; });
        const size_t warnings = report_.findings.size() - errors;
        const char* reason = "";
        if (choice.reason == TargetChoice::Reason::Installed) reason = " (installed here)";
        if (choice.reason == TargetChoice::Reason::Default) reason = " (choose one with --target)";
        line("{}, for {}{}: {}{}", report_.model.string(), choice.target.name(), reason,
             errors == 0 ? "no errors" : counted(errors, "error"),
             warnings == 0 ? "" : ", " + counted(warnings, "warning"));
        for (const auto& group : group_findings(report_.findings)) add_group(group);
    }

    void add_group(const std::vector<size_t>& group) {
        const Finding& finding = report_.findings[group[0]];
        gap();
        line("{} {}: {}{}", finding.severity == Severity::Error ? "error" : "warning", finding.rule->code,
             finding.rule->title, group.size() > 1 ? fmt::format(" ({} times)", group.size()) : "");
        field("cause", finding.cause ? finding.cause->text() + ": " + finding.summary : finding.summary);
        if (finding.cause) field("inside", join(finding.cause->inside, " > "));
        if (finding.cause) field("source", finding.cause->source);
        if (finding.chain.size() > (finding.cause ? 1 : 0)) field("chain", chain_text(finding.chain));
        field("TensorRT", finding.is_silent && finding.tensorrt_message.empty()
                              ? "builds it without a word, and computes something else"
                              : finding.tensorrt_message);
        std::vector<std::string> others;
        for (size_t i = 1; i < group.size(); ++i) others.push_back(report_.findings[group[i]].place());
        field("also", listed(others));

        const char* label = report_.command == Report::Command::Check ? "repair" : "repaired";
        if (finding.status == Finding::Status::Repaired)
            field(label, finding.outcome + (finding.relies_on_profile ? " (within the profile)" : ""));
        if (finding.status == Finding::Status::GoneWithAnotherRepair) field(label, "goes away with another repair");
        if (finding.status != Finding::Status::Open) return;
        if (finding.severity == Severity::Error || !finding.outcome.empty()) {
            field("no repair", finding.outcome.empty() ? "trtmend has no exact rewrite for this" : finding.outcome);
        }
        field("to do", finding.rule->advice);
    }

    void add_changes() {
        const bool is_planned = report_.command == Report::Command::Check;
        gap();
        for (const InterfaceChange& change : report_.interface_changes) {
            const bool same_bits =
                is_unsigned(change.from) && is_integer(change.to) && bits_of(change.from) == bits_of(change.to);
            line("The {} '{}' {} from {} to {}{}.", change.is_input ? "input" : "output", change.name,
                 is_planned ? "would change" : "changes", name_of(change.from), name_of(change.to),
                 same_bits ? ", with the same bits" : "");
        }
        for (const PaddedAxis& padded : report_.padding) {
            line("The output '{}' {} padded with zeros on axis {}; the new output '{}' counts its valid entries.",
                 padded.output, is_planned ? "would be" : "is", padded.axis, padded.count);
        }
        add_bounds();
        if (report_.is_guarded)
            line("A repair holds only within the profile, so outside it the model {} with an error.",
                 is_planned ? "would stop" : "stops");
    }

    /// The assumed ones first, then the costliest.
    void add_bounds() {
        std::vector<BoundReport> bounds = report_.bounds;
        std::ranges::stable_sort(bounds, {}, [](const BoundReport& bound) {
            return std::pair(bound.is_proven, -bound.largest_tensor_bytes.value_or(0));
        });
        if (!bounds.empty()) line("Bounds of the sizes that depend on data:");
        for (size_t i = 0; i < bounds.size(); ++i) {
            const BoundReport& bound = bounds[i];
            if (i >= most_names_listed && bound.is_proven) {
                line("  and {} more, all proven; --format=json lists them", bounds.size() - i);
                break;
            }
            line("  {}: {}, {}{}", bound.name, bound.size, bound.is_proven ? "proven" : "ASSUMED",
                 bound.largest_tensor_bytes ? "; largest tensor " + byte_size(*bound.largest_tensor_bytes) : "");
        }
        if (!bounds.empty() && !bounds[0].is_proven) {
            line(
                "Beyond an assumed bound the results are wrong, and the new output '{}' is true. Check it in every "
                "run; --bound NAME=N sets another bound.",
                overflow_output);
        }
    }

    void add_check_advice() {
        const size_t open = count(&Finding::is_open_error);
        gap();
        if (open > 0) line("{} cannot be repaired.", counted(open, "error"));
        if (report_.repair_count > 0)
            line("'trtmend fix' or 'trtmend build' repairs {}.", open > 0 ? "the rest" : "all errors");
        if (report_.target && !report_.target->target.is_measured())
            line("This rests on TensorRT's published sources and documents; its builder has the last word.");
    }

    void add_verification() {
        if (!report_.verification) {
            if (report_.repair_count > 0 && !report_.other_model.empty())
                line("NOT VERIFIED: --no-verify skipped the comparison with the original.");
            return;
        }
        const VerificationReport& checked = *report_.verification;
        const Verification& result = checked.result;
        if (result.verdict == Verification::Verdict::CouldNotVerify) {
            line("COULD NOT VERIFY: {}", result.detail);
            line("Give real inputs with --inputs or sizes with --shapes{}.",
                 report_.target ? ", or take the risk with --no-verify" : "");
        } else if (result.verdict == Verification::Verdict::Different) {
            line("MISMATCH: {} differs from {}: {}",
                 report_.target ? "the repaired model" : report_.other_model.string(), report_.model.string(),
                 result.detail);
            field("at fault", checked.culprit);
            field("input", checked.saved_input.string());
        } else {
            add_agreement(checked);
        }
    }

    void add_agreement(const VerificationReport& checked) {
        const Verification& result = checked.result;
        std::string inputs = result.given > 0 ? fmt::format("{} given and ", result.given) : "";
        inputs += counted(result.generated, "generated input");
        if (result.dropped > 0) inputs += fmt::format(" ({} more dropped: the original fails on them)", result.dropped);
        line("Verified in ONNX Runtime on {}. Largest error:", inputs);
        for (const auto& output : result.outputs) line("  {}: {:.3g}", output.name, output.largest_error);
        if (!result.stood_in_for.empty())
            line(
                "That was piece by piece: ONNX Runtime cannot run {}, so it compared what goes in, and fed noise to "
                "what follows.",
                listed(result.stood_in_for));
        if (result.found_no_detection)
            line("No input produced a detection, so this proves little. Give real inputs with --inputs.");
        if (result.moved_by_a_pixel > 0)
            line("Rounding moved {} of the masks or key points by a pixel.", result.moved_by_a_pixel);
        if (result.overflowed > 0)
            line("{} exceeded an assumed bound, and could not be compared.",
                 counted(result.overflowed, "generated input"));
        if (result.ran_out_of_time) line("The time budget ended the verification early; --verify-seconds raises it.");
        if (!result.untaken_branches.empty()) line("No input took {}.", listed(result.untaken_branches));
        std::vector<std::string> unexercised;
        unexercised.reserve(checked.unexercised.size());
        for (const size_t index : checked.unexercised)
            unexercised.push_back(
                fmt::format("{} at {}", report_.findings[index].rule->code, report_.findings[index].place()));
        if (!unexercised.empty())
            line("Repairs that no input fully exercised: {}. Add such inputs with --inputs.", listed(unexercised));
    }

    void add_files() {
        const size_t open = count(&Finding::is_open_error);
        const bool is_built = report_.engine && report_.engine->failure.empty();
        gap();
        if (report_.repair_count == 0 && open == 0) line("No repair was needed.");
        const char* repaired = open > 0 && !is_built ? "PARTLY repaired" : "Repaired";
        if (!report_.other_model.empty())
            line("{} model: {}", report_.repair_count > 0 ? repaired : "Unchanged", report_.other_model.string());
        if (open > 0 && is_built)
            line("The builder took the model in spite of {} that could not be repaired.",
                 counted(open, "predicted error"));
        if (open > 0 && !is_built) line("{} could not be repaired.", counted(open, "error"));
        if (report_.other_model.empty() && !report_.engine)
            line("No {} was written.", report_.command == Report::Command::Build ? "model or engine" : "model");
    }

    void add_engine(const EngineReport& engine) {
        if (!engine.failure.empty()) {
            line("NO ENGINE. With {}, {}", engine.builder.name(), engine.failure);
            line("The whole log is in {}.", engine.log.string());
            return;
        }
        line("Engine: {} (built by {} in {:.1f} s, not run; log in {})", engine.path.string(), engine.builder.name(),
             engine.time.count(), engine.log.string());
        line("It loads in {}.", runtime_for(engine.builder));
    }

    void add_next_steps(const NextSteps& steps) {
        gap();
        line("Next, on the machine that will run the engine:");
        line("  {}", steps.command);
        if (!steps.provider_options.empty()) line("Or give ONNX Runtime's TensorRT provider these options:");
        for (const auto& [key, value] : steps.provider_options) line(R"(  "{}": "{}",)", key, value);
    }

    void add_guessed_shapes(const WorkingProfile& working) {
        if (working.basis == WorkingProfile::Basis::Typed) return;
        gap();
        line("Sizes that you did not give are {}; no repair relies on them:",
             working.basis == WorkingProfile::Basis::Samples ? "those of --inputs" : "the smallest that work");
        for (const auto& [name, range] : working.profile) {
            line("  {}: {}{}{}", name, join(range.min, "x"),
                 range.min == range.max ? "" : " to " + join(range.max, "x"), range.holds_values ? " (values)" : "");
        }
        line("For a wider range, adjust and add:");
        line("  {}", shell_words(shape_flags(working.wider)));
    }

    const Report& report_;
    std::string text_;
};

}  // namespace

std::string to_text(const Report& report) { return TextReport(report).render(); }

}  // namespace trtmend
