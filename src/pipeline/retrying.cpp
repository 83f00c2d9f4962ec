#include "pipeline/retrying.h"

#include <algorithm>

#include "io/model_encoder.h"
#include "io/model_file.h"
#include "pipeline/building.h"
#include "pipeline/oracles.h"
#include "pipeline/reducing.h"
#include "reduce/signature.h"
#include "rules/finding.h"

namespace trtmend {
namespace {

/// An error that points at more nodes is first narrowed down by a reduction.
constexpr size_t most_suspects = 8;
/// Where even that leaves more, the model would be rewritten blindly.
constexpr size_t largest_region = 256;

using Names = std::set<std::string>;

/// A model that the builder refuses.
struct Refused {
    struct Site {
        size_t id = 0;
        /// The same for nodes that differ only in their operands.
        std::string kind;
    };

    std::vector<Escalation> escalations;
    BuildJob job;
    LoggedError error;
    bool is_by_parser = false;
    Seconds time{};
    std::map<std::string, Site> sites;
    Names blamed;
    Signature signature;

    Refused(const Job& source, std::vector<Escalation> steps, BuildJob built)
        : escalations(std::move(steps)),
          job(std::move(built)),
          error(source.report.engine.value().error.value()),
          is_by_parser(source.report.engine->failure.starts_with(parser_refusal)),
          time(source.report.engine->time),
          blamed(names_of(blame(source.exact_model(), error).nodes)),
          signature(names_in(source.exact_model())) {
        for (const Node* node : source.exact_nodes()) {
            sites[display_name(*node)] = {
                node->id,
                fmt::format(
                    "{} {} {}", qualified_op(*node), node->graph->owner != nullptr,
                    node->subgraphs().empty() && !node->is("Constant") ? encode_attributes(*node).flatten() : "")};
        }
    }

    bool has_error_of(const Refused& other) const {
        return signature.of(other.signature.of(error.text)) == signature.of(other.signature.of(other.error.text));
    }

    Escalation escalation(const Remedy& remedy, const Names& names, bool takes_their_like) const {
        std::set<std::string> kinds;
        for (const auto& [name, site] : sites) {
            if (takes_their_like && names.contains(name)) kinds.insert(site.kind);
        }
        Escalation step{&remedy, {}, error.text};
        for (const auto& [name, site] : sites) {
            if (names.contains(name) || kinds.contains(site.kind)) step.nodes.push_back(site.id);
        }
        return step;
    }
};

/// A search in depth: a remedy stays if it changes the error, and goes again if nothing cures the new one.
class Retrying {
public:
    Retrying(Job& job, const Builder& builder, const BuildJob& wanted, fs::path repaired)
        : job_(job),
          builder_(builder),
          first_report_(job.report),
          first_(job, {}, wanted),
          repaired_(std::move(repaired)),
          deadline_(Clock::now() + std::chrono::duration_cast<Clock::duration>(job.request().retry_budget)) {
        report_.first_failure = job.report.engine.value().failure;
    }

    bool run() {
        if (!cure(first_)) {
            leave_reduced_model();
            job_.report = first_report_;
        }
        job_.report.retry = std::move(report_);
        return !job_.report.engine.value().path.empty();
    }

private:
    bool has_budget() {
        report_.ran_out_of_budget |= report_.retries.size() >= job_.request().most_retries || Clock::now() > deadline_;
        return !report_.ran_out_of_budget;
    }

    bool cure(const Refused& refused) {
        if (!refused.error.cause->may_lie_in_graph()) return false;
        const bool is_narrow = refused.blamed.size() <= most_suspects;
        if (is_narrow && try_remedies(refused, refused.blamed)) return true;
        if (!has_budget()) return false;
        const Names region = locate(refused);
        if (is_narrow && std::ranges::includes(refused.blamed, region)) return false;
        return region.size() <= largest_region && try_remedies(refused, region);
    }

    bool try_remedies(const Refused& refused, const Names& suspects) {
        return !suspects.empty() && std::ranges::any_of(all_remedies(), [&](const Remedy& remedy) {
            return (remedy.helps_parser || !refused.is_by_parser) && has_budget() &&
                   try_remedy(refused, remedy, suspects, false);
        });
    }

    bool try_remedy(const Refused& refused, const Remedy& remedy, const Names& suspects, bool takes_their_like) {
        std::vector<Escalation> steps = refused.escalations;
        steps.push_back(refused.escalation(remedy, suspects, takes_their_like));
        job_.step(fmt::format("the builder refuses the model; trying the remedy '{}'", remedy.name));
        const ScratchFolder stage(repaired_);
        const fs::path model = stage / repaired_.filename();
        if (!prepare(steps, model)) return false;

        const fs::path& log = first_report_.engine.value().log;
        const ScratchFolder log_stage(log);
        const BuildJob trial = job_.build_job(model, first_.job.engine);
        build_and_run(job_, builder_, trial, log_stage / log.filename());
        Retry& retry = report_.retries.back();
        if (!job_.report.engine.value().error) {
            const RunReport& run = job_.report.run.value();
            retry.result = run.differs() ? Retry::Result::Differs : Retry::Result::Built;
            if (run.is_unverified()) {
                retry.result = Retry::Result::NotVerified;
                retry.detail = run.verification.value().result.detail;
            }
            publish_model(stage, repaired_);
            log_stage.publish(log.filename());
            job_.report.other_model = repaired_;
            job_.report.engine->log = log;
            return true;
        }
        const Refused next(job_, steps, trial);
        const bool is_same = next.has_error_of(refused);
        const bool has_moved = !next.blamed.empty() && std::ranges::none_of(next.blamed, [&](const std::string& name) {
            return refused.blamed.contains(name) || !refused.sites.contains(name);
        });
        retry.result = is_same && !has_moved ? Retry::Result::SameError : Retry::Result::OtherError;
        if (retry.result == Retry::Result::SameError) return false;
        retry.detail = next.error.text;
        // The same error at the next node of its kind: one build for each would take too long.
        const bool has_like = refused.escalation(remedy, suspects, true).nodes.size() > steps.back().nodes.size();
        if (is_same && has_like && has_budget()) return try_remedy(refused, remedy, suspects, true);
        return cure(next);
    }

    /// Returns whether there is a new, verified model to build.
    bool prepare(const std::vector<Escalation>& steps, const fs::path& model) {
        Retry retry{.remedy = std::string(steps.back().remedy->name), .result = Retry::Result::NotVerified};
        Report& report = job_.report = first_report_;
        report.verification.reset();
        try {
            job_.escalate(steps);
        } catch (const std::exception& error) {
            retry.detail = error.what();
            report_.retries.push_back(retry);
            return false;
        }
        for (const Finding& finding : report.findings) {
            if (finding.rule != &rule_of_remedies() || finding.escalation + 1 != steps.size()) continue;
            retry.nodes.push_back(finding.cause.value());
            if (retry.repair.empty()) retry.repair = finding.outcome;
        }
        if (retry.nodes.empty() || !tried_.insert(digest_of(job_.model())).second) return false;
        const bool is_ready =
            std::ranges::none_of(report.findings, &Finding::makes_engine_wrong) && job_.deliver(model);
        if (!is_ready)
            retry.detail =
                report.verification ? report.verification->result.detail : "TensorRT would compute it wrongly";
        report_.retries.push_back(retry);
        return is_ready;
    }

    static size_t digest_of(const Model& model) {
        size_t digest = 0;
        encode_model(model).write_to(
            [&](std::string_view piece) { digest = digest * 31 + std::hash<std::string_view>()(piece); });
        return digest;
    }

    ReduceTask task_for(const Refused& refused, const Model& model, Clock::time_point deadline) const {
        return {.model = model,
                .profile = refused.job.profile,
                .symptom = symptom_of(refused.error),
                .suspects = refused.blamed,
                .oracle = builder_oracle(builder_, refused.job, job_.request().progress),
                .trial_limit = trial_limit_after(refused.time),
                .deadline = deadline,
                .on_improvement = [](const Reduced&) {},
                .on_step = [this](std::string_view step) { job_.step(fmt::format("locating the error: {}", step)); }};
    }

    /// The nodes that the error cannot do without. Half of the time that is left stays for the remedies.
    Names locate(const Refused& refused) {
        const bool is_first = refused.escalations.empty();
        try {
            const auto model = load_model(refused.job.model);
            Reduced reduced = reduce_model(task_for(refused, *model, Clock::now() + (deadline_ - Clock::now()) / 2));
            Names region = reduced.original_nodes;
            if (is_first) reduced_ = std::move(reduced);
            return region;
        } catch (const Error& error) {
            if (is_first) report_.why_not_reduced = error.what();
            return {};
        }
    }

    void leave_reduced_model() {
        if (!report_.why_not_reduced.empty()) return;
        const auto start = Clock::now();
        try {
            const auto model = load_model(first_.job.model);
            const Installation& found = builder_.installation;
            const ReductionFiles files(job_, fs::path(first_.job.engine).replace_extension(".reduced.onnx"),
                                       found.name(), posted_command(first_.job, found.release));
            const ReduceTask task = task_for(first_, *model, deadline_);
            if (!reduced_) reduced_ = reduce_model(task);
            report_.reduction = files.finish(task, *reduced_, start);
        } catch (const Error& error) {
            report_.why_not_reduced = error.what();
        }
    }

    Job& job_;
    const Builder& builder_;
    const Report first_report_;
    const Refused first_;
    fs::path repaired_;
    Clock::time_point deadline_;
    RetryReport report_;
    std::set<size_t> tried_;
    std::optional<Reduced> reduced_;
};

}  // namespace

bool retry_build(Job& job, const Builder& builder, const BuildJob& wanted, const fs::path& repaired) {
    const auto& error = job.report.engine.value().error;
    if (job.request().most_retries == 0 || job.has_open_errors() || !error || !error->cause->may_lie_in_graph())
        return false;
    return Retrying(job, builder, wanted, repaired).run();
}

}  // namespace trtmend
