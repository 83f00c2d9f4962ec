#include <ranges>

#include "deploy/reduction_files.h"
#include "explain/blame.h"
#include "recovery/recoveries.h"
#include "recovery/remedy_trial.h"
#include "reduce/oracles.h"
#include "reduce/signature.h"
#include "rewrite/scheduling.h"
#include "rules/finding.h"
#include "search/search.h"
#include "system/deadline.h"

namespace trtmend {
namespace {

/// An error that points at more nodes is first traced to fewer by a reduction.
constexpr size_t most_suspects = 8;
/// Where even that leaves more, the model would be rewritten blindly.
constexpr size_t largest_region = 256;

/// A model that the builder refuses.
struct Refused {
    RepairPlan plan;
    /// As the builder got it.
    std::shared_ptr<const Model> model;
    BuildSpec spec;
    LoggedError error;
    bool is_by_parser = false;
    Seconds time{};
    Sites sites;
    NodeNames blamed;
    /// Whether those are few enough, or all of one kind, so that the remedies can go to them at once.
    bool has_suspects = false;
    Signature signature;

    explicit Refused(const Attempt& attempt)
        : plan(attempt.prepared.repaired.plan),
          model(attempt.prepared.model),
          spec(attempt.built.spec),
          error(attempt.built.report.error.value()),
          is_by_parser(attempt.built.report.failure.starts_with(parser_refusal)),
          time(attempt.built.report.time),
          sites(attempt.prepared.repaired),
          signature(names_in(*attempt.prepared.repaired.model)) {
        const Blame found = blame(*attempt.prepared.repaired.model, error);
        blamed = names_of(found.nodes);
        has_suspects = blamed.size() <= (found.basis == BlameBasis::Kind ? largest_region : most_suspects);
    }

    bool has_error_of(const Refused& other) const {
        return signature.of(other.signature.of(error.text)) == signature.of(other.signature.of(other.error.text));
    }

    /// Those of these nodes to whose kind the blame has moved on, for the same cause.
    NodeNames whose_like_is_blamed(const std::vector<NodeRef>& nodes, const Refused& next) const {
        NodeNames fresh = next.error.cause == error.cause && next.has_suspects ? next.blamed : NodeNames{};
        std::erase_if(fresh, [&](const std::string& name) { return blamed.contains(name); });
        const std::vector<size_t> alike = sites.ids_of(fresh, true);
        NodeNames found;
        for (const NodeRef& node : nodes) {
            if (std::ranges::find_first_of(alike, sites.ids_of({node.name}, false)) != alike.end())
                found.insert(node.name);
        }
        return found;
    }

    Escalation escalation(const Remedy& remedy, const NodeNames& names, bool takes_their_like) const {
        return {&remedy, sites.ids_of(names, takes_their_like), error.text};
    }
};

/// A search in depth: a remedy stays if it changes the error, and goes again if nothing cures the new one.
class RemedySearch : public SearchPolicy {
public:
    RemedySearch(const BuildContext& context, const Attempt& refusal)
        : report{.first_failure = refusal.built.report.failure},
          context_(context),
          first_(std::make_shared<Refused>(refusal)) {
        plan_for(first_);
    }

    RetryReport report;
    /// The first attempt that the builder accepts. Its model and its log are in place.
    std::optional<Attempt> cured;

    bool has_next() const override { return !cured && !steps_.empty(); }

    bool try_next() override {
        const Step step = std::move(steps_.back());
        steps_.pop_back();
        if (step.remedy == nullptr) {
            plan_for_region(step.refused);
            return false;
        }
        const std::optional<Retry> retry = try_remedy(step);
        if (retry) report.retries.push_back(*retry);
        return retry.has_value();
    }

    void leave_reduced_model() {
        if (!report.why_not_reduced.empty()) return;
        const Deadline deadline(context_.deadline);
        const auto start = Clock::now();
        try {
            const Installation& found = context_.builder.installation;
            const ReductionFiles files(context_.request(), context_.destinations, *first_->model,
                                       context_.paths.reduced_model(), context_.request().engine, "--saveEngine",
                                       found.name(), posted_command(first_->spec, found.release));
            const ReduceTask task = task_for(*first_, context_.deadline);
            if (!reduced_) reduced_ = reduce_model(task);
            report.reduction = files.finish(task, *reduced_, start);
        } catch (const Error& error) {
            report.why_not_reduced = error.what();
        }
    }

private:
    using Refusal = std::shared_ptr<const Refused>;

    struct Step {
        Refusal refused;
        /// Null for the step that looks for the region of the error.
        const Remedy* remedy = nullptr;
        NodeNames suspects;
        /// The remedy also goes to every node of a suspect's kind.
        bool takes_their_like = false;
    };

    void plan_for(const Refusal& refused) {
        if (!refused->error.cause->may_lie_in_graph()) return;
        steps_.push_back({refused});
        // This remedy needs no place, so it comes before the long search for one.
        if (refused->blamed.empty() && !refused->is_by_parser) {
            std::vector<Node*> loops = all_nodes(refused->model->graph);
            std::erase_if(loops, [](const Node* node) { return !runs_as_loop(*node); });
            steps_.push_back({refused, find_remedy("order-loops"), names_of(loops)});
        }
        if (refused->has_suspects) plan_remedies(refused, refused->blamed);
    }

    void plan_remedies(const Refusal& refused, const NodeNames& suspects) {
        for (const Remedy& remedy : all_remedies() | std::views::reverse) {
            const auto refuser = refused->is_by_parser ? Remedy::Helps::Parser : Remedy::Helps::Builder;
            if (!suspects.empty() && remedy.helps <= refuser) steps_.push_back({refused, &remedy, suspects});
        }
    }

    /// The region is what the error cannot do without. Half of the time that is left stays for the remedies.
    void plan_for_region(const Refusal& refused) {
        try {
            Reduced reduced = reduce_model(task_for(*refused, Clock::now() + (context_.deadline - Clock::now()) / 2));
            const NodeNames& region = reduced.original_nodes;
            const bool is_tried = refused->has_suspects && std::ranges::includes(refused->blamed, region);
            if (!is_tried && region.size() <= largest_region) plan_remedies(refused, region);
            if (refused == first_) reduced_ = std::move(reduced);
        } catch (const Error& error) {
            if (refused == first_) report.why_not_reduced = error.what();
        }
    }

    std::optional<Retry> try_remedy(const Step& step) {
        const Refused& refused = *step.refused;
        const auto trial =
            trials_.apply(refused.plan, refused.escalation(*step.remedy, step.suspects, step.takes_their_like));
        if (!trial) return std::nullopt;
        return trial->prepared ? build(step, *trial->prepared, trial->retry) : trial->retry;
    }

    Retry build(const Step& step, const Prepared& prepared, Retry retry) {
        // The first refusal's log stays unless this build succeeds.
        const ScratchFolder log_stage(context_.paths.log);
        const auto log = std::make_shared<OutputFile>(log_stage / context_.paths.log.filename());
        Attempt attempt = attempt_build(context_, prepared, log);
        if (attempt.run) {
            retry.result = attempt.run->differs() ? Retry::Result::Differs : Retry::Result::Built;
            if (attempt.run->is_unverified()) {
                retry.result = Retry::Result::NotVerified;
                retry.detail = attempt.run->verification.value().result.detail;
            }
            attempt.prepared = deploy_model(context_.destinations, prepared, context_.paths.model);
            context_.destinations.publish(log_stage, context_.paths.log);
            cured = std::move(attempt);
            return retry;
        }
        const Refused& refused = *step.refused;
        const Refusal next = std::make_shared<Refused>(attempt);
        const bool is_same = next->has_error_of(refused);
        // An error may also name a bystander, such as the first node of a fused group, wherever it is.
        const bool has_moved =
            !std::ranges::includes(refused.blamed, next->blamed) &&
            std::ranges::all_of(next->blamed, [&](const std::string& name) { return refused.sites.contains(name); });
        retry.result = is_same && !has_moved ? Retry::Result::SameError : Retry::Result::OtherError;
        if (retry.result == Retry::Result::SameError) return retry;
        retry.detail = next->error.text;
        // The same error may have moved to the next node of its kind, and one build for each would take too long.
        const bool has_like = refused.escalation(*step.remedy, step.suspects, true).nodes.size() >
                              next->plan.options.escalations.back().nodes.size();
        if (is_same && has_like) {
            steps_.push_back({step.refused, step.remedy, step.suspects, true});
            return retry;
        }
        plan_for(next);
        if (step.takes_their_like) return retry;
        // An error that quotes shapes has other words at each node.
        const NodeNames again = refused.whose_like_is_blamed(retry.nodes, *next);
        if (!again.empty()) steps_.push_back({step.refused, step.remedy, again, true});
        return retry;
    }

    ReduceTask task_for(const Refused& refused, Clock::time_point deadline) const {
        const Progress& progress = context_.request().progress;
        return {.model = *refused.model,
                .profile = refused.spec.profile,
                .symptom = symptom_of(refused.error),
                .suspects = refused.blamed,
                .oracle = builder_oracle(context_.builder, refused.spec, progress),
                .trial_limit = trial_limit_after(refused.time),
                .deadline = deadline,
                .on_improvement = [](const Reduced&) {},
                .on_step = [&](std::string_view text) { progress.step(fmt::format("locating the error: {}", text)); }};
    }

    const BuildContext& context_;
    const Refusal first_;
    /// The last is tried first.
    std::vector<Step> steps_;
    RemedyTrials trials_{context_};
    std::optional<Reduced> reduced_;
};

}  // namespace

/// Tries stronger repairs where the builder refuses a model that the rules have passed. If none helps, it leaves a
/// reduced model.
Attempt retry_refusal(const BuildContext& context, Attempt attempt) {
    const Request& request = context.request();
    const auto& error = attempt.built.report.error;
    if (request.most_retries == 0 || !error || !error->cause->may_lie_in_graph() || attempt.prepared.has_open_errors())
        return attempt;
    if (request.other_model.empty()) context.destinations.claim_derived(context.paths.model, request.engine, "-o");

    RemedySearch policy(context, attempt);
    policy.report.ran_out_of_budget = search(policy, {request.most_retries, context.deadline}).ran_out_of_budget;
    if (policy.cured) {
        attempt = std::move(*policy.cured);
    } else {
        policy.leave_reduced_model();
    }
    attempt.retry = std::move(policy.report);
    return attempt;
}

}  // namespace trtmend
