#include "pipeline/building.h"

#include "pipeline/engine_run.h"
#include "pipeline/logged_build.h"

namespace trtmend {
namespace {

constexpr Seconds probe_time_limit{600};

class Building {
public:
    Building(Job& job, const Builder& builder, const BuildJob& wanted, const fs::path& log)
        : job_(job), builder_(builder), destination_(wanted.engine), stage_(destination_), staged_(wanted), log_(log) {
        staged_.engine = stage_ / destination_.filename();
        // So that a rebuild is quick, and chooses the same kernels.
        const Installation& found = builder.installation;
        if (staged_.settings.timing_cache.empty() && found.is_python && !found.release.is_rtx &&
            found.release.at_least(8, 0))
            staged_.settings.timing_cache = scratch_ / "timings";
        job.report.engine = EngineReport{found, log};
    }

    bool run() {
        EngineReport& engine = job_.report.engine.value();
        const auto start = Clock::now();
        BuildResult result = build(staged_, "building");
        engine.failure = std::move(result.failure);
        engine.error = std::move(result.error);
        engine.time = Clock::now() - start;
        if (engine.failure.empty()) job_.report.run = run_and_examine();
        log_.close();
        if (!engine.failure.empty()) return false;

        RunReport& run = job_.report.run.value();
        if (run.differs()) {
            run.wrong_engine = wrong_engine_path(destination_);
            fs::rename(staged_.engine, run.wrong_engine);
            engine.failure = "the engine differs from the original";
            return false;
        }
        if (run.is_unverified()) {
            run.unverified_engine = unverified_engine_path(destination_);
            fs::rename(staged_.engine, run.unverified_engine);
            engine.failure = "the engine could not be verified";
            return false;
        }
        stage_.publish(destination_.filename());
        engine.path = destination_;
        return true;
    }

private:
    BuildResult build(const BuildJob& one, std::string_view purpose) {
        const Progress& progress = job_.request().progress;
        const BuildWatcher watcher{
            .on_log_line =
                [&](std::string_view line) {
                    log_.write(std::string(line) + "\n");
                    if (progress.on_builder_log) progress.on_builder_log(line);
                },
            .on_phase =
                [&](std::string_view phase) {
                    job_.step(fmt::format("{} with {}: {}", purpose, builder_.installation.name(), phase));
                },
            .on_tick =
                [&] {
                    log_.flush();
                    if (progress.on_tick) progress.on_tick();
                },
        };
        watcher.on_phase("starting");
        return logged_build(builder_, one, watcher);
    }

    Candidate candidate_for(Runner& runner, const BuildJob& one) const {
        return engine_candidate(job_, runner, staged_.profile, may_use_tf32(builder_.installation, one.settings));
    }

    RunReport run_and_examine() {
        if (!job_.request().runs_engine) return {.not_run = "--skipInference"};
        RunReport run;
        try {
            run = run_built(staged_);
            if (run.differs()) examine(run);
        } catch (const CannotCompare& reason) {
            if (!run.differs()) run = {.verification = VerificationReport{{.detail = reason.what()}}};
        } catch (const CannotRun& reason) {
            if (!run.differs()) run = {.not_run = reason.what()};
        }
        return run;
    }

    RunReport run_built(const BuildJob& one) {
        job_.step("loading the engine");
        EngineSession engine(builder_.installation, one.engine, one.settings);
        if (engine.load_failure().empty()) return run_engine(job_, engine, candidate_for(engine, one), destination_);
        // TensorRT-RTX builds for its own GPUs on any machine.
        if (builder_.installation.release.is_rtx)
            throw CannotRun("it does not load on this GPU: " + engine.load_failure());
        return {.gpu = engine.gpu(),
                .verification = VerificationReport{{.verdict = Verification::Verdict::Different,
                                                    .detail = "it does not load: " + engine.load_failure()}}};
    }

    void examine(RunReport& run) {
        size_t rebuilds = job_.request().most_rebuilds;
        if (!run.verification.value().result.failing_sample) return;
        const Arithmetic arithmetic = run.verification->result.tolerance.arithmetic;
        if (rebuilds > 0 && arithmetic.has_tf32 && !arithmetic.precision.is_reduced() &&
            !builder_.installation.release.is_rtx) {
            --rebuilds;
            retry_without_tf32(run);
        }
        // In an engine that is only too coarse, no one tensor is wrong.
        const Verification& result = run.verification.value().result;
        if (result.failing_sample && !result.is_over_budget() && rebuilds > 0)
            run.divergence = locate(*result.failing_sample, rebuilds);
    }

    /// The tolerance of TF32 is too wide to find a fault with, and TF32 may be the fault.
    void retry_without_tf32(RunReport& run) {
        const ScratchFolder stage(destination_);
        BuildJob exact = staged_;
        exact.settings.no_tf32 = true;
        exact.engine = stage / destination_.filename();
        if (!build(exact, "building again without TF32").failure.empty()) return;
        if (const fs::path& input = run.verification.value().saved_input; !input.empty()) fs::remove(input);
        run.verification->saved_input.clear();
        run = run_built(exact);
        run.dropped_tf32 = true;
        fs::rename(exact.engine, staged_.engine);
        staged_.settings = exact.settings;
    }

    /// Stands in for an engine that has run already.
    struct Recording : Runner {
        RunResult result;
        RunResult run(const Tensors& /*inputs*/, Seconds /*time_limit*/) override { return result; }
    };

    RunResult run_once(const BuildJob& one, const Sample& sample) const {
        EngineSession engine(builder_.installation, one.engine, one.settings);
        if (!engine.load_failure().empty()) return {.failure = engine.load_failure()};
        return engine.run(sample.inputs, probe_time_limit);
    }

    std::optional<Divergence> locate(const Sample& sample, size_t most_builds) {
        const RunResult wrong = run_once(staged_, sample);
        if (!wrong.ok()) return std::nullopt;
        Recording recording;
        const Candidate candidate = candidate_for(recording, staged_);
        const auto probe = [&](const fs::path& model) -> Probe {
            BuildJob exposed = staged_;
            exposed.model = model;
            exposed.engine = scratch_ / "exposed.engine";
            if (std::string failure = build(exposed, "looking for the first wrong tensor").failure; !failure.empty())
                return {{.failure = std::move(failure)}};
            recording.result = run_once(exposed, sample);
            return {recording.result, job_.verifier().agrees_on(candidate, sample)};
        };
        return find_divergence(staged_.model, sample, wrong.outputs, candidate.tolerance, most_builds, probe);
    }

    Job& job_;
    const Builder& builder_;
    fs::path destination_;
    ScratchFolder stage_;
    ScratchFolder scratch_;
    BuildJob staged_;
    OutputFile log_;
};

}  // namespace

fs::path wrong_engine_path(const fs::path& engine) {
    return fs::path(engine).replace_extension(".mismatch" + engine.extension().string());
}

fs::path unverified_engine_path(const fs::path& engine) {
    return fs::path(engine).replace_extension(".unverified" + engine.extension().string());
}

bool build_and_run(Job& job, const Builder& builder, const BuildJob& wanted, const fs::path& log) {
    return Building(job, builder, wanted, log).run();
}

}  // namespace trtmend
