#include "stages/check.h"

#include "analysis/interface.h"
#include "search/bisection.h"
#include "stages/layer_times.h"
#include "verify/generator.h"
#include "verify/interfaces.h"
#include "verify/weightless.h"

namespace trtmend {
namespace {

Verification check_without_weights(const Baseline& baseline, const Model& candidate, const Precision& asked) {
    const Source& source = baseline.source;
    const auto original = source.model().clone();
    const auto other = candidate.clone();
    const size_t left_out = cut_shared_weights(*original, *other);
    Verifier verifier(ModelFile::for_runtime(*original), source.request.verify_options);
    Verification result =
        verifier.verify(ModelFile::for_runtime(*other), asked, baseline.space, baseline.profile(), source.samples);
    result.outputs.resize(std::min(result.outputs.size(), source.model().graph.outputs.size()));
    result.left_out_nodes = left_out;
    return result;
}

/// Each repair keeps the model's meaning on its own, so the first one after which the sample differs is at fault.
std::string faulty_repair(const Baseline& baseline, const Repaired& repaired, const Sample& sample) {
    const auto is_good_after = [&](size_t count) {
        RepairPlan plan = repaired.plan;
        plan.most_repairs = count;
        const ModelFile file = ModelFile::for_runtime(*repair(baseline.source, plan).model);
        const ModelCandidate partial(file, baseline.verifier().reference(),
                                     baseline.source.request.verify_options.tolerance);
        return baseline.verifier().agrees_on(*partial, sample);
    };
    const RepairLog& log = repaired.log;
    const auto index = log.repairs[first_bad_step(log.repairs.size(), is_good_after)].finding;
    if (!index) return "the guard of the profile, or the marks of an overflow";
    const Finding& finding = log.findings[*index];
    return fmt::format("{} at {}, which {}", finding.rule->code, finding.place(), finding.outcome);
}

/// Each profile has kernels of its own. The result is the first failure, or else that of the profile in use.
Verification check_each_profile(const Baseline& baseline, EngineRunner& engine, Candidate candidate) {
    const Source& source = baseline.source;
    const size_t count = source.profiles.size();
    Verification result;
    for (size_t step = 1; step <= count && (step == 1 || result.verdict == Verification::Verdict::Equal); ++step) {
        const size_t index = (source.request.used_profile + step) % count;
        Profile profile = source.profiles[index];
        profile.insert(baseline.profile().begin(), baseline.profile().end());
        std::vector<Sample> samples = source.samples;
        std::erase_if(samples, [&](const Sample& sample) { return outside_profile(sample, profile).has_value(); });
        engine.prefer_profile(index);
        candidate.engine_profile = &profile;
        result = baseline.verifier().verify(candidate, baseline.space, profile, samples,
                                            source.request.verify_options.time_budget / count);
    }
    return result;
}

}  // namespace

Verification check_model(const Baseline& baseline, const ModelFile& candidate, const Precision& asked) {
    const Source& source = baseline.source;
    source.step("verifying in ONNX Runtime");
    std::string difference = interface_difference(source.model(), *candidate.model(), source.assumptions.profile);
    if (!difference.empty()) return {.verdict = Verification::Verdict::Different, .detail = std::move(difference)};
    if (!source.fits_in_memory) return check_without_weights(baseline, *candidate.model(), asked);
    return baseline.verifier().verify(candidate, asked, baseline.space, baseline.profile(), source.samples);
}

VerificationReport check_repairs(const Baseline& baseline, const Repaired& repaired, const ModelFile& saved) {
    VerificationReport checked{check_model(baseline, saved, {})};
    const Verification& result = checked.result;
    for (const AppliedRepair& one : repaired.log.repairs) {
        const bool is_exercised =
            std::ranges::all_of(one.homes, [&](size_t home) { return result.visited.contains(home); });
        if (!is_exercised && one.finding && std::ranges::count(checked.unexercised, *one.finding) == 0)
            checked.unexercised.push_back(*one.finding);
    }
    if (result.failing_sample && repaired.is_changed() && baseline.source.fits_in_memory)
        checked.culprit = faulty_repair(baseline, repaired, *result.failing_sample);
    return checked;
}

Candidate engine_candidate(const Source& source, const Model* built_from, Runner& engine, const Profile& profile,
                           bool has_tf32) {
    const Request& request = source.request;
    const Model& model = built_from != nullptr ? *built_from : source.model();
    const Contract contract = read_contract(model);
    const Precision found = precision_in(model, Analysis(model));
    // The original's own quantization is on both sides of the comparison.
    const Precision own = found.with_quantized(in_both(found, contract.precision).quantized());
    const bool is_all_in_graph = built_from != nullptr && !request.builder_settings.uses_dla();
    const Precision used = together(own, is_all_in_graph ? Precision{} : request.precision);
    const Arithmetic arithmetic{used, has_tf32, true, used.is_calibrated()};
    const bool knows_padding = built_from != nullptr || !contract.padding.empty();
    return {.runner = engine,
            .tolerance = request.verify_options.tolerance.for_arithmetic(arithmetic, request.precision),
            .padding = knows_padding ? std::optional(contract.padding) : std::nullopt,
            .engine_profile = &profile,
            .calibration = contract.calibration};
}

std::vector<Sample> samples_to_time(const Baseline& baseline) {
    const std::vector<Sample>& given = baseline.source.samples;
    const Profile& profile = baseline.profile();
    Profile usual = profile;
    for (auto& entry : usual) entry.second.min = entry.second.max = entry.second.opt;
    const auto is_usual = [&](const Sample& sample) { return !outside_profile(sample, usual); };
    if (const auto found = std::ranges::find_if(given, is_usual); found != given.end()) return {*found};
    std::vector<Sample> samples{usual_input(baseline.space, profile)};
    if (!given.empty()) samples.push_back(given[0]);
    return samples;
}

RunReport check_engine(const Baseline& baseline, EngineRunner& engine, const Candidate& candidate) {
    const Source& source = baseline.source;
    RunReport run{.gpu = engine.gpu()};
    if (source.request.verifies) {
        source.step("comparing the engine with the original");
        run.verification = {source.profiles.empty() ? baseline.verifier().verify(candidate, baseline.space,
                                                                                 baseline.profile(), source.samples)
                                                    : check_each_profile(baseline, engine, candidate)};
    }
    // A cure's cost is told against the wrong engine's time. One that hangs or crashes has none.
    constexpr Seconds limit_for_wrong_engine{10};
    if (run.differs()) {
        const auto& sample = run.verification.value().result.failing_sample;
        if (!sample || !engine.run(sample->inputs, limit_for_wrong_engine).ok()) return run;
    }
    source.step("timing the engine");
    for (const Sample& sample : samples_to_time(baseline)) {
        run.latency = engine.latency(sample.inputs);
        run.timed_on = sample.origin;
        if (!run.latency) continue;
        if (!run.differs()) run.layers = explain_layers(source.model(), engine.layer_times(sample.inputs));
        break;
    }
    return run;
}

}  // namespace trtmend
