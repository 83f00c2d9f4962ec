#include <span>

#include "recovery/recoveries.h"
#include "search/wrong_tensor.h"
#include "stages/check.h"

namespace trtmend {
namespace {

constexpr size_t most_earlier_runs = 8;
constexpr size_t most_earlier_compilations = 2;

/// Stands in for an engine that has run already.
struct Recording : Runner {
    RunResult result;
    RunResult run(const Tensors& /*inputs*/, Seconds /*time_limit*/) override { return result; }
};

/// The first input gets those behind it, since a check runs generated inputs in another order, and repeats some.
std::span<const Sample> inputs_before(const Sample& sample, std::span<const Sample> all) {
    const auto place = static_cast<size_t>(std::ranges::find(all, sample.origin, &Sample::origin) - all.begin());
    const auto others = place == 0 && !all.empty() ? all.subspan(1) : all.first(place);
    return others.first(std::min(others.size(), most_earlier_runs));
}

std::optional<Divergence> divergence_on(const BuildContext& context, const Attempt& attempt, const Sample& sample) {
    const Installation& installation = context.builder.installation;
    const BuildSpec& wrong = attempt.built.spec;
    const Model& model = *attempt.prepared.model;
    Recording recording;
    const Candidate candidate = engine_candidate(context.source(), &model, recording, wrong.profile,
                                                 may_use_tf32(installation, wrong.settings));
    std::span<const Sample> earlier;
    bool can_specialize = false;
    bool specializes = false;
    const auto replay = [&](const BuildSpec& spec) -> Probe {
        EngineRunner engine(installation, spec);
        if (!engine.load_failure().empty()) return {{.failure = engine.load_failure()}};
        can_specialize = engine.specialized() != nullptr;
        Runner& runner = specializes && can_specialize ? *engine.specialized() : engine;
        for (const Sample& other : earlier) runner.run(other.inputs, engine_time_limit);
        recording.result = runner.run(sample.inputs, engine_time_limit);
        return {recording.result, context.baseline.verifier().agrees_on(candidate, sample)};
    };
    Probe first = replay(wrong);
    // Some faults show only after a run on another input. If none shows, any probe would pass for a cure.
    if (first.is_cured) {
        earlier = inputs_before(sample, context.baseline.realistic_inputs());
        first = replay(wrong);
    }
    if (first.is_cured && can_specialize) {
        specializes = true;
        earlier = earlier.first(std::min(earlier.size(), most_earlier_compilations));
        first = replay(wrong);
    }
    if (first.is_cured || !first.result.ok()) return std::nullopt;

    const auto probe = [&](const fs::path& exposed) -> Probe {
        BuildSpec spec = wrong;
        spec.model = exposed;
        spec.engine = context.paths.engine;
        const Built built = build_engine(context.builder, spec, *attempt.log, context.request().progress,
                                         "looking for the first wrong tensor");
        if (built.is_refused()) return {{.failure = built.report.failure}};
        return replay(built.spec);
    };
    // The other half of the builds and of the time is for a cure.
    const SearchBudget budget{(context.request().most_rebuilds - attempt.rebuilds + 1) / 2,
                              Clock::now() + (context.deadline - Clock::now()) / 2};
    return find_wrong_tensor(model, sample, first.result.outputs, candidate.tolerance, budget, probe);
}

}  // namespace

/// Looks for the first wrong tensor, and for tensors that make the engine right when they are outputs.
Attempt locate_mismatch(const BuildContext& context, Attempt attempt) {
    const Verification* mismatch = attempt.mismatch();
    // In an engine that is only too coarse, no one tensor is wrong.
    if (mismatch == nullptr || mismatch->is_over_budget() || attempt.rebuilds >= context.request().most_rebuilds)
        return attempt;
    try {
        attempt.run.value().divergence = divergence_on(context, attempt, mismatch->failing_sample.value());
    } catch (const CannotRun&) {
        return attempt;  // The mismatch stands, though its place stays unknown.
    }
    if (attempt.run->divergence) attempt.rebuilds += attempt.run->divergence->builds;
    return attempt;
}

}  // namespace trtmend
