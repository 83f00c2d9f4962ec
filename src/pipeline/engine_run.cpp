#include "pipeline/engine_run.h"

#include <algorithm>

#include "analysis/interface.h"
#include "io/numpy_file.h"
#include "verify/generator.h"

namespace trtmend {
namespace {

constexpr Seconds time_limit{600};

/// What a user's own model has, as well as what trtmend has given it.
Precision precision_in(const Model& model) {
    Precision precision = read_precision(model);
    const Analysis facts(model);
    for (const Node* node : all_nodes(model.graph)) {
        const DataType type = facts[node->output()].type;
        precision.has_int8 |= node->is("QuantizeLinear");
        if (is_float(type) && bits_of(type) == 16 && precision.half != DataType::BFloat16) precision.half = type;
    }
    return precision;
}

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

Tolerance engine_tolerance(const Model& model, const Request& request, const BuilderSettings& settings) {
    Tolerance tolerance = request.verify_options.tolerance;
    tolerance.share = std::max(share_for(precision_in(model)), settings.no_tf32 ? 0 : tf32_share);
    return tolerance;
}

RunReport run_engine(Job& job, EngineSession& engine, const Candidate& candidate, const fs::path& name) {
    RunReport run{.gpu = engine.gpu()};
    if (job.request().verifies) {
        job.step("comparing the engine with the original");
        const bool is_narrowed = read_precision(job.model()).is_reduced() || job.request().precision.is_reduced();
        run.verification = with_saved_input(job.compare(candidate, is_narrowed), name);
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
