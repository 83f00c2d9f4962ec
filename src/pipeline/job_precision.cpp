// The steps of a Job for --fp16, --bf16 and --int8.

#include "pipeline/job.h"

namespace trtmend {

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

const std::vector<Sample>& Job::realistic_samples() {
    if (!samples_.empty()) return samples_;
    if (generated_samples_.empty()) generated_samples_ = verifier().generate(*space_, report.profile.value().profile);
    return generated_samples_;
}

bool Job::narrow(const fs::path& source, const fs::path& destination, const fs::path& name) {
    const std::vector<Sample>& tuning = calibration_samples_.empty() ? realistic_samples() : calibration_samples_;
    PrecisionReport& narrowed = report.precision.emplace();
    size_t trials = 0;
    const auto passes = [&](const fs::path& model, const Precision& precision) {
        step(fmt::format("choosing what can be {}: trial {}", precision.text(), ++trials));
        // The other half is left for other inputs, and for what the trial's rounding does not foresee.
        Tolerance tolerance = request_.verify_options.tolerance;
        tolerance.share = share_for(precision) / 2;
        tolerance.unpaired_share /= 2;
        return verifier().verify(*ModelCandidate(model, tolerance), tuning).verdict == Verification::Verdict::Equal;
    };
    step("measuring the ranges of the tensors");
    const bool can_run = !tuning.empty() && verifier().reference().load_failure().empty();
    if (can_run) narrowed.types = trtmend::narrow(source, destination, request_.precision, tuning, passes);
    if (can_run && !fs::exists(destination)) return true;

    step("verifying in ONNX Runtime");
    const ModelCandidate candidate(can_run ? destination : source, request_.verify_options.tolerance);
    const Verification& result =
        narrowed.verification.emplace(with_saved_input(compare(*candidate, true), name)).result;
    if (result.verdict != Verification::Verdict::Equal) report.exit_code = ExitCode::Failed;
    return result.verdict == Verification::Verdict::Equal;
}

}  // namespace trtmend
