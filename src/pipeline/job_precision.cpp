// The steps of a Job for --fp16, --bf16 and --int8.

#include <algorithm>

#include "io/model_file.h"
#include "pipeline/job.h"

namespace trtmend {
namespace {

/// Narrowing renames nodes, so a fault that was left open is known again only by its kind.
bool are_open_alike(const Finding& a, const Finding& b) {
    return a.status == Finding::Status::Open && b.status == Finding::Status::Open && a.rule == b.rule &&
           a.severity == b.severity && a.is_silent == b.is_silent;
}

}  // namespace

void Job::check_precision() const {
    const Precision& asked = request_.precision;
    if (!asked.is_reduced()) {
        if (!calibration_samples_.empty()) throw bad_input("--calibration-inputs needs --int8, --fp16 or --bf16.");
        return;
    }
    const Precision own = read_precision(*original_);
    if (own.is_reduced() && own != asked) {
        throw bad_input("{} has been narrowed to {} already. Start from the original model.", request_.model.string(),
                        own.text());
    }
    const Target& target = report.target.value().target;
    if (asked.half == DataType::BFloat16 && target.limit("type/bfloat16") != nullptr)
        throw bad_input("{} lacks BF16, which came with 9.0. Use --fp16, or name a later --target.", target.name());
    if (asked.has_int8 && target.limit("no-explicit-quantization") != nullptr)
        throw bad_input("{} cannot take int8 from the graph, which needs 8.0. Use --fp16.", target.name());
    if (asked.has_int8 && !own.is_reduced() && samples_.empty()) {
        throw bad_input(
            "--int8 takes its scales from real inputs, and generated ones would give wrong scales. Give some with "
            "--inputs.");
    }
}

std::optional<fs::path> Job::mend_narrowed(const fs::path& source) {
    step("looking for faults in the narrowed model");
    MendOptions options{.ignored = options_.ignored, .most_sketches = options_.most_sketches};
    // Those must not meet a guard.
    for (const Rule& rule : *rules_) {
        if (rule.comes_last) options.ignored.emplace(rule.code);
    }
    const auto model = load_model(source);
    Mending mending = apply_rules(*model, SIZE_MAX, options);
    const size_t repaired = mending.repaired_findings();
    report.precision.value().repair_count = repaired;
    report.repair_count += repaired;
    report.is_guarded |= mending.is_guarded;

    std::erase_if(mending.findings, [&](const Finding& finding) {
        return std::ranges::any_of(report.findings, [&](const Finding& old) { return are_open_alike(old, finding); });
    });
    for (Finding& finding : mending.findings) {
        finding.summary = fmt::format("in {}, {}", request_.precision.text(), finding.summary);
        report.findings.push_back(finding);
        if (finding.is_open_error()) report.exit_code = ExitCode::Failed;
    }
    if (std::ranges::any_of(mending.findings, &Finding::makes_engine_wrong)) return std::nullopt;
    if (mending.repairs.empty()) return source;
    fs::path mended = source.parent_path() / "narrow_mended.onnx";
    save_model(*model, mended);
    return mended;
}

std::optional<fs::path> Job::narrow(const fs::path& source, const fs::path& name) {
    const std::vector<Sample>& realistic =
        samples_.empty() ? verifier().typical_inputs(*space_, report.profile.value().profile) : samples_;
    const std::vector<Sample>& tuning = calibration_samples_.empty() ? realistic : calibration_samples_;
    PrecisionReport& narrowed = report.precision.emplace();
    size_t trials = 0;
    const auto passes = [&](const fs::path& model, const Precision& precision) {
        step(fmt::format("choosing what can be {}: trial {}", precision.text(), ++trials));
        const ModelCandidate trial(model, verifier().reference(), request_.verify_options.tolerance, precision);
        Candidate candidate = *trial;
        candidate.tolerance.arithmetic.is_on_gpu = true;
        // The other half is left for other inputs, and for what the trial's rounding does not foresee.
        candidate.tolerance.budget = {Budget::of(request_.precision).level, 0.5};
        return verifier().passes(candidate, tuning);
    };
    step("measuring the ranges of the tensors");
    const bool can_run = !tuning.empty() && verifier().reference().load_failure().empty();
    std::optional<fs::path> latest = source;
    if (can_run) {
        const fs::path destination = source.parent_path() / "narrow.onnx";
        narrowed.types =
            trtmend::narrow(source, destination, request_.precision, report.target.value().target, tuning, passes);
        if (!fs::exists(destination)) return source;
        latest = mend_narrowed(destination);
    }
    if (!latest) return std::nullopt;

    step("verifying in ONNX Runtime");
    const Verification& result =
        narrowed.verification.emplace(with_saved_input(compare_model(verifier(), *latest, request_.precision), name))
            .result;
    if (result.verdict == Verification::Verdict::Equal) return latest;
    report.exit_code = ExitCode::Failed;
    return std::nullopt;
}

}  // namespace trtmend
