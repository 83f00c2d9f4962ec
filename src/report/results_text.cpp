#include "report/results_text.h"

#include <algorithm>
#include <array>

#include "report/failures_text.h"
#include "report/layers.h"

namespace trtmend {
namespace {

void add_agreement(Page& page, const Report& report, const VerificationReport& checked, const std::string& success) {
    const Verification& result = checked.result;
    std::string inputs = counted(result.generated, "generated input");
    if (result.decoding_steps > 0)
        inputs += fmt::format(", among them {} of decoding", counted(result.decoding_steps, "step"));
    if (result.given > 0)
        inputs = result.generated > 0 ? fmt::format("{} given and {}", result.given, inputs)
                                      : counted(result.given, "given input");
    if (result.dropped > 0) inputs += fmt::format(" ({} more dropped: the original fails on them)", result.dropped);
    page.line("{} on {}. Largest error:", success, inputs);
    double worst_cache = 0;
    for (const auto& output : result.outputs) {
        if (result.caches.contains(output.name)) {
            worst_cache = std::max(worst_cache, output.largest_error);
            continue;
        }
        page.line("  {}: {:.3g}{}", output.name, output.largest_error,
                  output.ties > 0 ? fmt::format(", with {} that rounding decides", counted(output.ties, "tie")) : "");
        for (const Figure& figure : result.figures) {
            if (figure.output == output.name && (figure.value > 0 || figure.measure != Measure::Entries))
                page.line("    {}", figure.text());
        }
    }
    if (!result.caches.empty()) page.line("  {}: {:.3g}", counted(result.caches.size(), "cache"), worst_cache);
    if (result.unpaired_detections > 0)
        page.line("{} of {} found a partner; the errors are those of the pairs.",
                  result.detections - result.unpaired_detections, counted(result.detections, "detection"));
    if (result.noisy > 0)
        page.line("{} could not be compared, since the outputs depend on random numbers or on ties.",
                  counted(result.noisy, "input"));
    if (!result.stood_in_for.empty())
        page.line(
            "That was piece by piece: ONNX Runtime cannot run {}, so it compared what goes in, and fed noise to "
            "what follows.",
            Page::listed(result.stood_in_for));
    if (result.left_out_nodes > 0)
        page.line(
            "That was of the REPAIRED REGIONS ALONE, since the model does not fit in memory: {} with unchanged "
            "weights gave way to noise, once what goes into each was compared.",
            counted(result.left_out_nodes, "node"));
    if (result.found_no_detection)
        page.line("No input produced a detection, so this proves little. Give real inputs with --inputs.");
    if (result.moved_by_a_pixel > 0)
        page.line("Rounding moved {} of the masks or key points by a pixel.", result.moved_by_a_pixel);
    if (result.overflowed > 0)
        page.line("{} exceeded an assumed bound, and could not be compared.",
                  counted(result.overflowed, "generated input"));
    if (result.ran_out_of_time) page.line("The time budget ended the verification early; --verify-seconds raises it.");
    if (!result.untaken_branches.empty()) page.line("No input took {}.", Page::listed(result.untaken_branches));
    std::vector<std::string> unexercised;
    unexercised.reserve(checked.unexercised.size());
    for (const size_t index : checked.unexercised)
        unexercised.push_back(
            fmt::format("{} at {}", report.findings[index].rule->code, report.findings[index].place()));
    if (!unexercised.empty())
        page.line("Repairs that no input fully exercised: {}. Add such inputs with --inputs.",
                  Page::listed(unexercised));
}

std::string within(const Verification& result) {
    const std::string arithmetic = result.tolerance.arithmetic.text();
    return arithmetic != "fp32" ? fmt::format(" within the rounding of {}", arithmetic) : "";
}

std::string next_step(const Verification& result) {
    if (result.unverified.empty()) return "Give real inputs with --inputs or sizes with --shapes";
    switch (result.unverified[0].reason) {
        case Unverified::Reason::Unstable:
            return "Give inputs on which it is steady with --inputs";
        case Unverified::Reason::Random:
            return "Give inputs that turn the randomness off with --inputs";
        default:
            return "Agreement on that proves nothing. Give real inputs that make it vary with --inputs";
    }
}

void add_narrowed(Page& page, const PrecisionChoice& narrowed) {
    constexpr std::array labels{"range", "integers", "error", "untried", "target", "flag"};
    constexpr std::array reasons{"their values do not fit",
                                 "they count or index",
                                 "the outputs would move too far",
                                 "each moves the outputs more than those, so they were not tried with them",
                                 "the target lacks them in this type",
                                 "--layerPrecisions says so"};
    page.line("In {}: {} of {} convolutions and matrix products.{}", name_of(narrowed.type), narrowed.products,
              narrowed.products + narrowed.kept.size(), narrowed.kept.empty() ? "" : " The rest stay as they were:");
    if (narrowed.wide_sums > 0)
        page.field("sums",
                   fmt::format("{} of those add up in FP32, since FP16 would lose too much", narrowed.wide_sums));
    for (size_t reason = 0; reason < labels.size(); ++reason) {
        std::vector<std::string> names;
        for (const PrecisionChoice::Kept& kept : narrowed.kept) {
            if (static_cast<size_t>(kept.reason) == reason) names.push_back(fmt::format("{} '{}'", kept.op, kept.name));
        }
        if (!names.empty())
            page.field(labels.at(reason), fmt::format("{} ({})", Page::listed(names), reasons.at(reason)));
    }
}

void add_expose_flags(Page& page, const std::vector<std::string>& tensors) {
    std::string flags;
    for (const std::string& name : tensors) flags += " " + shell_word("--expose=" + name);
    page.line(" {}", flags);
}

void add_divergence(Page& page, const Divergence& found) {
    if (!found.tensor.empty()) {
        page.line("The {} tensor that differs from ONNX Runtime, after {}:",
                  found.untried == 0 ? "first" : "earliest known", counted(found.builds, "more build"));
        page.field("tensor", fmt::format("'{}', {}{}", found.tensor, name_of(found.type), dims_text(found.dims)));
        page.field("node", fmt::format("{} '{}'", found.op, found.node));
        page.field("values", "it " + found.difference);
    }
    if (!found.cure.empty()) {
        page.line(
            "TensorRT fuses something wrongly: with more outputs the engine is right on that input. Build again with:");
        add_expose_flags(page, found.cure);
    } else if (found.untried > 0) {
        page.line("{} before it could not be tried; --max-rebuilds allows more builds.",
                  counted(found.untried, "tensor"));
    }
}

}  // namespace

void add_comparison(Page& page, const Report& report, const VerificationReport& checked, const std::string& subject,
                    const std::string& success) {
    const Verification& result = checked.result;
    if (result.verdict == Verification::Verdict::CouldNotVerify) {
        page.line("COULD NOT VERIFY: {}", result.detail);
        page.line("{}{}.", next_step(result),
                  report.target && (!report.precision || report.run) ? ", or take the risk with --no-verify" : "");
    } else if (result.verdict == Verification::Verdict::Different) {
        page.line("MISMATCH: {} differs from {}: {}", subject, report.model.string(), result.detail);
        page.field("at fault", checked.culprit);
        page.field("input", checked.saved_input.string());
    } else {
        add_agreement(page, report, checked, success + within(result));
    }
    for (const std::string& sentence : result.beyond_calibration)
        page.line("WARNING: {}. Calibrate on inputs like those that it will get.", sentence);
}

void add_precision(Page& page, const Report& report) {
    const PrecisionReport& precision = report.precision.value();
    page.gap();
    for (const PrecisionChoice& narrowed : precision.types) add_narrowed(page, narrowed);
    std::vector<std::string> speedups;
    speedups.reserve(precision.speedups.size());
    for (const AppliedSpeedup& one : precision.speedups)
        speedups.push_back(fmt::format("{} in {}", one.name, counted(one.places, "place")));
    if (!speedups.empty()) page.line("Rewritten for speed: {}.", join(speedups, ", "));
    if (!precision.verification) return;
    if (!precision.types.empty()) {
        std::vector<std::string> others;
        for (const auto& [op, count] : precision.types.back().others) others.push_back(fmt::format("{} {}", count, op));
        if (!others.empty()) page.line("Also in float: {}.", join(others, ", "));
    }
    add_comparison(page, report, *precision.verification, "the narrowed model", "Verified");
    const Verification& result = precision.verification->result;
    if (result.given == 0 && result.generated > 0 && result.tolerance.arithmetic.precision.half == DataType::Float16)
        page.line(
            "Without samples, FP16 is kept to what holds large inputs, such as pixels up to 255. Real ones with "
            "--inputs may allow more.");
    if (precision.loop_results.empty()) return;
    page.line(
        "TensorRT 8 may round the floats around a loop to FP16 too, so its engine counts only once it is compared. If "
        "it differs, "
        "drop --fp16. Where TensorRT fuses the loop with little else, this is enough:");
    add_expose_flags(page, precision.loop_results);
}

void add_run(Page& page, const Report& report) {
    const RunReport& run = report.run.value();
    if (!run.not_run.empty()) {
        page.line("The engine was built but NOT RUN ({}). On its GPU, check it with 'trtmend verify MODEL ENGINE'.",
                  run.not_run);
        return;
    }
    page.gap();
    if (run.dropped_tf32) page.line("With TF32 the engine differed from the original, so it was built with --noTF32.");
    if (run.cure && !run.differs()) add_cures(page, *run.cure, true);
    if (!run.verification) {
        page.line("The engine was NOT COMPARED with the original: --no-verify.");
    } else {
        add_comparison(page, report, *run.verification, "the engine",
                       fmt::format("On the {}, the engine matches the original", run.gpu));
    }
    if (run.divergence && run.differs()) add_divergence(page, *run.divergence);
    if (run.cure && run.differs()) add_cures(page, *run.cure, false);
    if (run.differs() && run.verification->result.is_over_budget() &&
        !run.verification->result.tolerance.arithmetic.precision.is_reduced())
        page.line("To turn TF32 off on any TensorRT, set NVIDIA_TF32_OVERRIDE=0 while you build and run the engine.");
    if (run.differs() && report.command == Report::Command::Verify)
        page.line("If it was built with --fp16, --int8 or another precision, add that flag.");
    if (run.differs()) return;
    if (run.latency) page.line("Latency: {:.3f} ms on {}, without copies.", 1000 * run.latency->count(), run.timed_on);
    if (run.latency && run.latency_before_cure)
        page.line("The wrong engine took {:.3f} ms.", 1000 * run.latency_before_cure->count());
    if (!run.layers.empty()) add_layers(page, run.layers, report.lists_layers);
    if (!run.latency && !run.timed_on.empty()) page.line("It could not be timed: it fails on {}.", run.timed_on);
}

}  // namespace trtmend
