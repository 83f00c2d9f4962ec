#include "stages/lower.h"

#include "precision/conversion.h"
#include "verify/generator.h"
#include "verify/runnable.h"

namespace trtmend {
namespace {

/// The rest of the budget is left for other inputs, and for what a trial does not foresee. It rounds exactly as a
/// quantized engine does, and only roughly as one in half precision. Only for TensorRT-RTX's FP16 has it been measured
/// to come close.
double part_for_trials(const Precision& tried, const Target& target) {
    if (tried.quantized()) return tried.half ? 0.9 : 0.8;
    return tried.half == DataType::Float16 && std::ranges::all_of(target.releases(), &Release::is_rtx) ? 0.8 : 0.5;
}

/// Without real samples, FP16 must hold those of the wide inputs that the model accepts.
std::optional<std::vector<Sample>> inputs_to_hold(const Baseline& baseline, const ModelFile& exact) {
    const Source& source = baseline.source;
    if (!source.samples.empty() || source.request.precision.half != DataType::Float16) return std::nullopt;
    std::vector<Sample> wide = wide_inputs(baseline.space, baseline.profile());
    const Seconds time_limit = std::max(source.request.verify_options.time_budget / wide.size(), shortest_time_limit);
    const ScratchFolder scratch;
    OrtRunner session(runnable(exact, scratch / "runnable.onnx"), Optimize::No, bytes_on_disk(source.model()));
    std::erase_if(wide, [&](const Sample& sample) { return !session.run(sample.inputs, time_limit).ok(); });
    return wide;
}

Conversion choose_types(const Baseline& baseline, const RepairPlan& plan, const ModelFile& exact, const Model& model,
                        const std::vector<Sample>& tuning) {
    const Source& source = baseline.source;
    Verifier& verifier = baseline.verifier();
    source.step("measuring the ranges of the tensors");
    const auto wide = inputs_to_hold(baseline, exact);
    // The ranges inside a Loop or an If are not measured.
    const bool hides_ranges = wide && source.model().graph_count() > 1;
    size_t trials = 0;
    const auto try_out = [&](const ModelFile& file, const Precision& precision) {
        source.step(fmt::format("choosing what can be {}: trial {}", precision.text(), ++trials));
        // Beside a quantized type, a GPU's own rounding is nothing. Without it, the last verification needs the same
        // noisy runs of the original as the trials, and finds them done.
        const bool is_quantized = precision.quantized().has_value();
        const ModelCandidate trial(file, verifier.reference(), source.request.verify_options.tolerance,
                                   is_quantized ? source.request.precision : precision);
        Candidate candidate = *trial;
        candidate.tolerance.arithmetic.is_on_gpu = !is_quantized;
        candidate.tolerance.budget = {Budget::of(source.request.precision).level,
                                      part_for_trials(precision, plan.target), candidate.tolerance.limits};
        const BudgetTrial result = verifier.try_out(candidate, tuning);
        const bool overflows = result.passes && hides_ranges && !verifier.stays_finite(candidate, *wide);
        return overflows ? BudgetTrial{} : result;
    };
    const auto verifies = [&](const ModelFile& file) {
        const ModelCandidate trial(file, verifier.reference(), source.request.verify_options.tolerance,
                                   source.request.precision);
        return verifier.try_out(*trial, tuning).passes;
    };
    size_t ranked = 0;
    const auto error_of = [&](const ModelFile& file, const Precision& precision) {
        source.step(fmt::format("ranking what can be {}: group {}", precision.text(), ++ranked));
        const ModelCandidate trial(file, verifier.reference(), {}, precision);
        return verifier.error_on(*trial, tuning.at(0));
    };
    const PrecisionWishes wishes{LayerTypes(source.request.layers), source.only_for_named,    source.cached_scales,
                                 plan.keeps_attention_unquantized,  plan.is_judged_on_engine, plan.is_scout};
    return convert_precision(model, source.request.precision, plan.target, tuning, wide, {try_out, verifies, error_of},
                             wishes);
}

/// The conversion renames nodes, so a fault that was left open is known again only by its kind.
bool are_open_alike(const Finding& a, const Finding& b) {
    return a.status == Finding::Status::Open && b.status == Finding::Status::Open && a.rule == b.rule &&
           a.severity == b.severity && a.is_silent == b.is_silent;
}

Lowered repair_converted(const Source& source, const Repaired& repaired, const Model& converted,
                         const fs::path& destination) {
    source.step("looking for faults in the converted model");
    RepairPlan plan = repaired.plan;
    plan.options.escalations.clear();
    // These rewrite the whole model with the profile's facts, and so would remove its guard.
    for (const Rule& rule : *plan.rules) {
        if (rule.comes_last) plan.options.ignored.emplace(rule.code);
    }
    // The rules must see what TensorRT's parser will, which is the file.
    const ModelFile file = ModelFile::temporary(converted, destination);
    const Repaired again = repair(source, plan, file.model()->clone());
    Lowered lowered{.report = {.repair_count = again.log.repaired_findings()}, .is_guarded = again.log.is_guarded};
    for (Finding finding : again.log.findings) {
        const auto is_alike = [&](const Finding& old) { return are_open_alike(old, finding); };
        if (std::ranges::any_of(repaired.log.findings, is_alike)) continue;
        finding.summary = fmt::format("in {}, {}", source.request.precision.text(), finding.summary);
        lowered.findings.push_back(std::move(finding));
    }
    if (std::ranges::any_of(lowered.findings, &Finding::makes_engine_wrong)) return lowered;
    lowered.file = again.is_changed() ? ModelFile::temporary(*again.model, destination) : file;
    return lowered;
}

}  // namespace

Lowered lower_precision(const Baseline& baseline, const Repaired& repaired, const ModelFile& exact,
                        const fs::path& destination) {
    const Source& source = baseline.source;
    const std::vector<Sample>& tuning =
        source.calibration_samples.empty() ? baseline.realistic_inputs() : source.calibration_samples;
    const RepairPlan& plan = repaired.plan;
    Lowered lowered{exact};
    bool is_sped_up = false;
    const auto without_speedups = [&] {
        Repaired plain = repaired;
        plain.plan.speedups = SpeedupChoice::None;
        return lower_precision(baseline, plain, exact, destination);
    };
    // If the original does not run, the verification below says why.
    if (!tuning.empty() && baseline.verifier().reference().load_failure().empty()) {
        const auto model = exact.model()->clone();
        // A speedup could undo a remedy.
        const SpeedupChoice choice = plan.options.escalations.empty() ? plan.speedups : SpeedupChoice::None;
        auto applied = speed_up(*model, choice, plan.target, source.request.precision, baseline.profile());
        is_sped_up = !applied.empty();
        Conversion conversion = choose_types(baseline, plan, exact, *model, tuning);
        if (conversion.model) lowered = repair_converted(source, repaired, *conversion.model, destination);
        lowered.is_untried = plan.is_judged_on_engine;
        if (conversion.model) lowered.report.speedups = std::move(applied);
        lowered.report.types = std::move(conversion.types);
        if (!conversion.model || plan.is_scout) return lowered;
        if (!lowered.file) return is_sped_up ? without_speedups() : lowered;
    }
    source.step("verifying in ONNX Runtime");
    lowered.report.verification = {baseline.verifier().verify(*lowered.file, source.request.precision, baseline.space,
                                                              baseline.profile(), source.samples)};
    if (lowered.report.verification->is_equal()) return lowered;
    if (plan.is_judged_on_engine) {
        Repaired careful = repaired;
        careful.plan.is_judged_on_engine = false;
        return lower_precision(baseline, careful, exact, destination);
    }
    if (is_sped_up && lowered.report.verification->result.verdict == Verification::Verdict::Different)
        return without_speedups();
    lowered.file.reset();
    return lowered;
}

}  // namespace trtmend
