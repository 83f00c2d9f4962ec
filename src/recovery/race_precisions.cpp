#include <algorithm>
#include <deque>

#include "base/error.h"
#include "engine/engine_runner.h"
#include "precision/conversion.h"
#include "recovery/recoveries.h"
#include "search/search.h"
#include "system/deadline.h"

namespace trtmend {
namespace {

/// A coarser engine must be this much faster, since two timings of one engine differ about as much.
constexpr double least_gain = 1.03;

struct RaceEntry {
    Precision precision;
    bool spares_attention = false;
};

Entrant result_of(const Attempt& attempt, std::string name) {
    Entrant entrant{std::move(name), attempt.built.report.failure};
    if (!attempt.run) return entrant;
    entrant.latency = attempt.run->latency;
    if (!attempt.run->verification) return {entrant.name, attempt.run->not_run};
    const Verification& result = attempt.run->verification->result;
    if (!attempt.run->matches()) entrant.failure = result.detail;
    const auto worst =
        std::ranges::max_element(result.figures, {}, [](const Figure& one) { return one.value / (one.limit + 1e-30); });
    if (worst != result.figures.end()) entrant.error = *worst;
    return entrant;
}

/// Builds and checks one engine for each precision, from the finest on, and keeps the fastest so far.
class PrecisionRace : public SearchPolicy {
public:
    PrecisionRace(BuildContext context, Attempt first)
        : best(std::move(first)), context_(std::move(context)), plan_(best.prepared.repaired.plan) {
        const Source& source = context_.source();
        const Precision half{source.request.precision.half};
        entrants.push_back(result_of(best, source.request.precision.text()));
        entries_.emplace_back();
        for (const DataType type : {DataType::Int8, DataType::Float8, DataType::Int4}) {
            const Precision precision = half.with_quantized(type);
            if (precision != source.request.precision && quantizes_to(plan_.target, type) &&
                (!precision.is_calibrated() || !source.samples.empty()))
                entries_.push_back({precision});
        }
        plan_.is_judged_on_engine = true;
    }

    Attempt best;
    std::vector<Entrant> entrants;
    size_t winner = 0;

    bool has_next() const override { return !entries_.empty(); }

    bool try_next() override {
        const RaceEntry entry = entries_.front();
        entries_.pop_front();
        const std::string name = entry.precision.text() + (entry.spares_attention ? ", except attention" : "");
        // This stays if the time runs out meanwhile.
        entrants.push_back({name, "the time ran out; --retry-seconds allows more"});
        try {
            run(entry, name);
        } catch (const OutOfTime&) {
            throw;
        } catch (const Error& error) {
            entrants.back().failure = error.what();
        }
        return true;
    }

private:
    void run(const RaceEntry& entry, const std::string& name) {
        Source source = context_.source();
        source.request.precision = entry.precision;
        source.request.saved_outputs.clear();
        const Progress shown = source.request.progress;
        source.request.progress.on_step = [&](std::string_view text) { shown.step(fmt::format("{}: {}", name, text)); };
        const Baseline baseline(source, true);
        RepairPlan plan = plan_;
        plan.keeps_attention_unquantized = entry.spares_attention;
        Prepared prepared = prepare(baseline, repair(source, plan), context_.paths.model);
        if (const std::string obstacle = obstacle_in(prepared, entry); !obstacle.empty()) {
            entrants.back().failure = obstacle;
            return;
        }
        if (!entry.spares_attention && quantizes_attention(*prepared.model))
            entries_.push_front({entry.precision, true});
        const BuildContext own{baseline, context_.builder, context_.destinations, context_.paths, context_.settings};
        Attempt attempt = attempt_build(own, std::move(prepared), best.log);
        const Entrant& entrant = entrants.back() = result_of(attempt, name);
        if (!entrant.failure.empty() || !entrant.latency) return;
        const Entrant& leader = entrants[winner];
        const double gain = entry.precision.is_reduced() ? least_gain : 1;
        if (leader.failure.empty() && leader.latency && *entrant.latency * gain > *leader.latency) return;
        best = std::move(attempt);
        winner = entrants.size() - 1;
    }

    static std::string obstacle_in(const Prepared& prepared, const RaceEntry& entry) {
        const auto& lowered = prepared.lowered;
        if (entry.precision.quantized() && lowered && !lowered->report.types.empty() &&
            lowered->report.types[0].products == 0)
            return "no product can have that type within the budget";
        if (prepared.model && !prepared.has_open_errors()) return "";
        const auto& checked = lowered ? lowered->report.verification : prepared.verification;
        return checked && !checked->is_equal() ? checked->result.detail : "the target cannot take the converted model";
    }

    static bool quantizes_attention(const Model& model) {
        return std::ranges::any_of(model.graph.nodes, [](const Node* node) {
            const Node* maker = node->is("QuantizeLinear") ? node->input(0)->producer : nullptr;
            const auto is_softmax = [](const Value* x) {
                return x != nullptr && x->producer != nullptr && x->producer->is("Softmax");
            };
            return maker != nullptr && (maker->is("Softmax") || std::ranges::any_of(maker->inputs(), is_softmax));
        });
    }

    BuildContext context_;
    RepairPlan plan_;
    std::deque<RaceEntry> entries_;
};

}  // namespace

/// For `--best`, builds the other precisions too, and returns the fastest engine that is within its budget.
Attempt race_precisions(const BuildContext& context, Attempt attempt) {
    if (!context.races) return attempt;
    PrecisionRace race(context, std::move(attempt));
    search(race, {.deadline = context.deadline});
    Attempt best = std::move(race.best);
    if (race.winner > 0) {
        best.prepared = deploy_model(context.destinations, best.prepared, context.paths.model);
        if (!context.request().saved_outputs.empty()) {
            EngineRunner engine(context.builder.installation, best.built.spec);
            save_outputs(context.source(), context.destinations, engine);
        }
    }
    race.entrants[race.winner].is_chosen = race.entrants[race.winner].failure.empty();
    best.entrants = std::move(race.entrants);
    return best;
}

}  // namespace trtmend
