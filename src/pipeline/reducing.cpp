#include "pipeline/reducing.h"

#include <algorithm>

#include "io/model_file.h"
#include "io/numpy_file.h"
#include "pipeline/choices.h"
#include "pipeline/oracles.h"

namespace trtmend {
namespace {

constexpr Seconds no_limit{1e7};

std::string without_folders(const std::string& word) {
    const size_t slash = word.rfind('/');
    if (slash == std::string::npos) return word;
    const size_t equals = word.starts_with('-') ? word.find('=') : std::string::npos;
    return word.substr(0, equals < slash ? equals + 1 : 0) + word.substr(slash + 1);
}

/// What the four kinds of reduction differ in.
struct Quest {
    Oracle oracle;
    std::string builder;
    ReductionFiles::Command command;
    /// Why there is nothing to reduce, if the model has no symptom.
    std::string otherwise;
    std::set<std::string> suspects;
};

Quest quest_for_finding(Job& job) {
    const Request& request = job.request();
    const std::string& code = request.reduce_options.finding;
    job.mend(choose_target(request), all_rules());
    const Target& target = job.report.target.value().target;
    const auto found = std::ranges::find(job.report.findings, code, [](const Finding& one) { return one.rule->code; });
    if (found == job.report.findings.end()) {
        throw bad_input("{} has no {} for {}. 'trtmend check' lists its findings.", request.model.string(), code,
                        target.name());
    }
    Quest quest{finding_oracle(*found, job)};
    quest.command = [id = target.id(), &request](const Profile& profile) {
        std::vector<std::string> words = shape_flags(request.shapes.empty() ? Profile{} : profile);
        words.insert(words.begin(), {"trtmend", "check", posted_model_name, "--target=" + id});
        if (request.wants_static_shapes) words.emplace_back("--static-shapes");
        return shell_command(words);
    };
    quest.otherwise = "the finding needs the model's local functions, and goes when they are inlined";
    for (const NodeRef& node : found->chain) quest.suspects.insert(node.name);
    return quest;
}

Quest quest_for_command(const Request& request) {
    const std::vector<std::string>& test = request.reduce_options.test;
    return {command_oracle(test, request.progress), "", [&test](const Profile& profile) {
                std::vector<std::string> words = test;
                std::ranges::transform(words, words.begin(), without_folders);
                return shell_command(command_for(words, posted_model_name, profile));
            }};
}

Quest quest_for_builder(const Job& job, const Builder& builder) {
    const Request& request = job.request();
    const Installation& found = builder.installation;
    check_settings(request.builder_settings, found.release);
    const BuildJob like = job.build_job("", "");
    if (request.reduce_options.keeps_mismatch) {
        return {mismatch_oracle(builder, request), found.name(), posted_command(like, found.release),
                fmt::format("{} builds no engine from it that differs on generated inputs. Without --mismatch, reduce "
                            "keeps a refusal",
                            found.name())};
    }
    return {builder_oracle(builder, like, request.progress), found.name(), posted_command(like, found.release),
            fmt::format("{} builds it. Give the flags with which it fails, or say what else to keep: --mismatch, "
                        "--finding CODE or --test COMMAND",
                        found.name())};
}

}  // namespace

Seconds trial_limit_after(Seconds taken) { return Seconds(60) + taken * 10; }

std::set<std::string> names_of(const std::vector<Node*>& nodes) {
    std::set<std::string> names;
    for (const Node* node : nodes) names.insert(display_name(*node));
    return names;
}

ReductionFiles::Command posted_command(const BuildJob& like, Release release) {
    return [like, release](const Profile& profile) {
        BuildJob job = like;
        job.model = posted_model_name;
        job.engine = "model.engine";
        job.profile = profile;
        job.settings.timing_cache.clear();
        std::ranges::transform(job.settings.plugins, job.settings.plugins.begin(), without_folders);
        return trtexec_command(job, release);
    };
}

ReductionFiles::ReductionFiles(const Job& job, fs::path output, std::string builder, Command command)
    : job_(job), output_(std::move(output)), builder_(std::move(builder)), command_(std::move(command)) {
    if (lowercase(output_.extension().string()) != ".onnx")
        throw bad_input("the reduced model is a binary one. Give -o a name that ends in .onnx.");
    for (const fs::path& path : {output_, beside(".md"), beside(".npz")}) job.check_destination(path, "-o");
}

void ReductionFiles::save(const Reduced& reduced) const {
    const ScratchFolder stage(output_);
    save_model(*reduced.specimen.model, stage / output_.filename());
    write_file(stage / beside(".md").filename(), bug_report(reduced, {builder_, command_(reduced.specimen.profile)}));
    if (reduced.symptom.input) write_npz(reduced.symptom.input->inputs, stage / beside(".npz").filename());
    publish_model(stage, output_);
}

Reduction ReductionFiles::finish(const ReduceTask& task, const Reduced& reduced, Clock::time_point start) const {
    job_.step("confirming the error on the saved file");
    const Profile& profile = reduced.specimen.profile;
    save(reduced);
    return {.model = job_.request().model,
            .output = output_,
            .bug_report = beside(".md"),
            .saved_input = reduced.symptom.input ? beside(".npz") : "",
            .error = reduced.symptom.text,
            .before = ModelSize::of(task.model),
            .after = ModelSize::of(*reduced.specimen.model),
            .profile = profile,
            .naming = reduced.naming,
            .constants = reduced.constants,
            .trials = reduced.trials + 1,
            .is_minimal = reduced.is_minimal,
            .is_confirmed = has_same_error(task, output_, profile),
            .time = Clock::now() - start};
}

Reduction reduce(const Request& request) {
    const auto start = Clock::now();
    const ReduceOptions& options = request.reduce_options;
    Job job(request, Report::Command::Check);
    job.complete_profile(true);
    const Profile& profile = job.report.profile.value().profile;
    const bool needs_builder = options.finding.empty() && options.test.empty();
    const auto builder = needs_builder ? choose_builder(request, named_target(request)) : nullptr;
    Quest quest;
    if (!options.finding.empty()) {
        quest = quest_for_finding(job);
    } else {
        quest = builder ? quest_for_builder(job, *builder) : quest_for_command(request);
    }
    const fs::path output = !request.other_model.empty() ? request.other_model
                                                         : request.model.filename().replace_extension(".reduced.onnx");
    const ReductionFiles files(job, output, quest.builder, quest.command);

    job.step("trying the whole model");
    const auto model = load_model(request.model);
    // A copy, since a command of the user's may write to what it is given.
    const ScratchFolder scratch;
    save_model(*read_model(request.model), scratch / "model.onnx");
    const auto first_trial = Clock::now();
    const auto symptom = quest.oracle(scratch / "model.onnx", profile, options.trial_limit.value_or(no_limit));
    if (!symptom) throw bad_input("there is nothing to reduce in {}: {}.", request.model.string(), quest.otherwise);
    if (quest.suspects.empty())
        quest.suspects = names_of(blame(*model, {.text = symptom->text, .context = symptom->context}).nodes);

    const ReduceTask task{
        .model = *model,
        .profile = profile,
        .symptom = *symptom,
        .suspects = quest.suspects,
        .oracle = quest.oracle,
        .trial_limit = options.trial_limit.value_or(trial_limit_after(Clock::now() - first_trial)),
        .deadline = start + std::chrono::duration_cast<Clock::duration>(options.time_budget),
        .on_improvement = [&](const Reduced& reduced) { files.save(reduced); },
        .on_step = [&](std::string_view step) { job.step(step); },
    };
    Reduction reduction = files.finish(task, reduce_model(task), start);
    ++reduction.trials;
    return reduction;
}

}  // namespace trtmend
