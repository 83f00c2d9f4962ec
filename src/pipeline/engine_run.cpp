#include "pipeline/engine_run.h"

#include <algorithm>

#include "analysis/interface.h"
#include "io/numpy_file.h"
#include "system/process.h"
#include "verify/generator.h"

namespace trtmend {
namespace {

constexpr Seconds time_limit{600};

/// How long a run takes may depend on the data, so a real input is better, if it has the usual sizes.
std::vector<Sample> samples_to_time(const Job& job) {
    const Profile& profile = job.report.profile.value().profile;
    Profile usual = profile;
    for (auto& entry : usual) entry.second.min = entry.second.max = entry.second.opt;
    const auto is_usual = [&](const Sample& sample) { return !outside_profile(sample, usual); };
    if (const auto given = std::ranges::find_if(job.samples(), is_usual); given != job.samples().end()) return {*given};
    Generator generator(job.space(), profile);
    std::vector<Sample> samples{
        generator.make(generator.at(&InputRange::opt), 0, "a generated input at the usual sizes")};
    if (!job.samples().empty()) samples.push_back(job.samples()[0]);
    return samples;
}

}  // namespace

bool may_use_tf32(const Installation& installation, const BuilderSettings& settings) {
    return environment_variable("NVIDIA_TF32_OVERRIDE") != "0" && (!settings.no_tf32 || installation.release.is_rtx);
}

Candidate engine_candidate(const Job& job, Runner& engine, const Profile& profile, bool has_tf32) {
    const Model& model = job.model();
    const Request& request = job.request();
    const Precision found = precision_in(model, Analysis(model));
    // The original's own int8 rounding is on both sides of the comparison.
    const bool is_quantized = found.has_int8 && read_precision(model).has_int8;
    const Precision asked = job.report.command == Report::Command::Verify ? request.precision : Precision{};
    const Precision used = together({found.half, is_quantized}, asked);
    const Arithmetic arithmetic{used, has_tf32, true, used.has_int8};
    const std::vector<PaddedAxis> padding = read_padding(model);
    return {.runner = engine,
            .tolerance = request.verify_options.tolerance.for_arithmetic(arithmetic, request.precision),
            .padding = job.report.target || !padding.empty() ? std::optional(padding) : std::nullopt,
            .engine_profile = &profile,
            .calibration = read_calibration(model)};
}

RunReport run_engine(Job& job, EngineSession& engine, const Candidate& candidate, const fs::path& name) {
    RunReport run{.gpu = engine.gpu()};
    if (job.request().verifies) {
        job.step("comparing the engine with the original");
        run.verification = with_saved_input(job.compare(candidate), name);
    }
    save_outputs(job, engine);
    if (run.differs()) return run;
    job.step("timing the engine");
    for (const Sample& sample : samples_to_time(job)) {
        run.latency = engine.latency(sample.inputs);
        run.timed_on = sample.origin;
        if (run.latency) break;
    }
    return run;
}

void save_outputs(const Job& job, Runner& runner) {
    const fs::path& folder = job.request().saved_outputs;
    if (folder.empty()) return;
    fs::create_directories(folder);
    for (size_t i = 0; i < job.samples().size(); ++i) {
        const fs::path file = folder / fmt::format("outputs{}.npz", i);
        job.check_destination(file, "--save-outputs");
        const RunResult result = runner.run(job.samples()[i].inputs, time_limit);
        if (!result.ok()) {
            fs::remove(file);
            continue;
        }
        const ScratchFolder stage(file);
        write_npz(result.outputs, stage / file.filename());
        stage.publish(file.filename());
    }
}

}  // namespace trtmend
