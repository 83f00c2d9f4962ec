#include "pipeline/job.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/interface.h"
#include "io/model_file.h"
#include "io/numpy_file.h"
#include "precision/loop_results.h"
#include "rewrite/expose.h"
#include "system/parallel.h"
#include "verify/interfaces.h"
#include "verify/weightless.h"

namespace trtmend {
namespace {

constexpr const char* format_key = "trtmend.format";
constexpr const char* profile_key = "trtmend.profile";
constexpr const char* target_key = "trtmend.target";
constexpr const char* guard_key = "trtmend.guard";
constexpr const char* current_format = "1";
constexpr size_t most_drawn_findings = 200;

void check_format(const Model& model, const fs::path& path) {
    const std::string* format = model.find_metadata(format_key);
    if (format == nullptr || *format == current_format) return;
    throw bad_input(
        "{} was repaired by a later trtmend (format {}). Upgrade trtmend, or start from the original model.",
        path.string(), *format);
}

void check_sample_in_profile(const Sample& sample, const Profile& profile) {
    if (const auto breach = outside_profile(sample, profile))
        throw bad_input("in {}, {}. Widen the profile, or leave that input out.", sample.origin, *breach);
}

std::vector<InterfaceChange> interface_changes(const Model& before, const Model& after) {
    std::vector<InterfaceChange> changes;
    const auto collect = [&](const Values& old_values, const Values& new_values, bool is_input) {
        for (size_t i = 0; i < old_values.size(); ++i) {
            const DataType from = old_values[i]->declared.type;
            const DataType to = new_values.at(i)->declared.type;
            if (new_values[i]->name != old_values[i]->name)
                throw std::logic_error("a repair renamed '" + old_values[i]->name + "'");
            if (from != to) changes.push_back({old_values[i]->name, is_input, from, to});
        }
    };
    collect(before.inputs(), after.inputs(), true);
    collect(before.graph.outputs, after.graph.outputs, false);
    return changes;
}

/// A library holds the name of each of its plugins as a C string. Looking for that needs no TensorRT, and runs none of
/// its code.
std::set<std::string> operators_of_plugins(const Request& request, const Model& model) {
    std::set<std::string> used;
    for (const Node* node : all_nodes(model.graph)) used.insert(node->op);
    std::set<std::string> provided;
    for (const std::string& name : request.assumed_plugins) {
        if (!used.contains(name))
            throw bad_input(
                "--assume-plugin names '{}', but {} has no such operator. Give the operator's type, without its "
                "domain.",
                name, request.model.string());
        provided.insert(name);
    }
    for (const fs::path library : request.builder_settings.plugins) {
        // The builder may yet find it on the system's search path.
        if (!library.has_parent_path() && !fs::exists(library)) continue;
        const Bytes code = map_file(library);
        std::ranges::copy_if(used, std::inserter(provided, provided.end()),
                             [&](const std::string& op) { return contains(code.view, '\0' + op + '\0'); });
    }
    return provided;
}

void expose_tensors(Model& model, const std::vector<std::string>& names, std::vector<std::string>& added) {
    const Analysis facts(model);
    const Values values = own_values(model.graph);
    for (const std::string& name : names) {
        const auto value = std::ranges::find(values, name, &Value::name);
        if (value == values.end() || !can_expose(**value, facts)) {
            throw bad_input(
                "--expose names '{}', which is no computed tensor at the top level of the repaired model. Give the "
                "name that a report printed, with the flags of that run.",
                name);
        }
        if (!(*value)->is_output()) added.push_back(name);
        expose(**value, facts);
    }
}

}  // namespace

VerificationReport with_saved_input(Verification result, const fs::path& name) {
    VerificationReport checked{std::move(result)};
    if (!checked.result.failing_sample) return checked;
    // Never over an earlier one, which may be among this run's inputs.
    for (int number = 1; checked.saved_input.empty() || fs::exists(checked.saved_input); ++number) {
        checked.saved_input =
            fs::path(name).replace_extension(number == 1 ? ".mismatch.npz" : fmt::format(".mismatch{}.npz", number));
    }
    try {
        write_npz(checked.result.failing_sample->inputs, checked.saved_input);
    } catch (const Error&) {
        checked.saved_input.clear();  // The verdict matters more than the file.
    }
    return checked;
}

Profile guarded_profile(const Model& model) {
    const std::string* profile = model.find_metadata(profile_key);
    return profile != nullptr && model.find_metadata(guard_key) != nullptr ? profile_from_json(*profile) : Profile{};
}

Job::Job(const Request& request, Report::Command command, const Profile& recorded)
    : report{command}, request_(request) {
    report.model = request.model;
    step("reading " + request.model.string());
    in_parallel(command == Report::Command::Verify ? 1 : 2,
                [&](size_t copy) { (copy == 0 ? original_ : unmended_) = load_model(request.model); });
    check_format(*original_, request.model);
    fits_in_memory_ = memory_to_run(*original_) <= request.verify_options.memory.value_or(available_memory());
    const auto may_be_shape_tensor = [](const Value* input) {
        return is_integer(input->declared.type) && !has_dynamic_shape(*input);
    };
    if (std::ranges::any_of(original_->inputs(), may_be_shape_tensor))
        shape_inputs_ = shape_tensor_inputs(*original_, Analysis(*original_));
    samples_ = read_samples(request.inputs, *original_);
    calibration_samples_ = read_samples(request.calibration_inputs, *original_);
    if (samples_.empty()) samples_ = calibration_samples_;
    bind_shapes(recorded);
    if (request.page.empty()) return;
    check_destination(request.page, "--report");
    if (is_same_file(request.page, request.other_model))
        throw bad_input("--report would overwrite {}. Give it another name.", request.other_model.string());
}

void Job::bind_shapes(const Profile& recorded) {
    Profile typed = request_.shapes.empty() ? recorded : parse_profile(request_.shapes);
    // A repaired model remembers what the user typed for it.
    if (const std::string* own = original_->find_metadata(profile_key); own != nullptr && typed.empty())
        typed = profile_from_json(*own);
    // TensorRT may see a shape tensor where the analysis does not.
    for (const Value* input : original_->inputs()) {
        const auto entry = typed.find(input->name);
        if (entry != typed.end() && names_values(entry->second, *input)) shape_inputs_.insert(input);
    }
    Profile& profile = assumptions_.profile = bind_profile(typed, *original_, shape_inputs_);

    for (const auto& [name, allowed] : guarded_profile(*original_)) {
        const InputRange& asked = profile.try_emplace(name, allowed).first->second;
        if (allowed.contains(asked.min) && allowed.contains(asked.max)) continue;
        throw bad_input(
            "{} was repaired for '{}' from {} to {}, and fails outside that. Repair the original model with the wider "
            "profile.",
            request_.model.string(), name, join(allowed.min, "x"), join(allowed.max, "x"));
    }
    for (const Sample& sample : samples_) check_sample_in_profile(sample, profile);
    for (const Sample& sample : calibration_samples_) check_sample_in_profile(sample, profile);
    assumptions_.tied_names = tied_dimension_names(*original_, profile, samples_);
}

void Job::step(std::string_view text) const {
    if (request_.progress.on_step) request_.progress.on_step(text);
}

void Job::check_destination(const fs::path& path, std::string_view flag) const {
    if (fs::is_directory(path) || !path.has_filename())
        throw bad_input("{} is a folder. Give {} the name of a file.", path.string(), flag);
    if (fs::exists(path) && !fs::is_regular_file(path))
        throw bad_input("{} is a device or a pipe. Give {} the name of a file.", path.string(), flag);
    std::vector<fs::path> sources = original_->source_files;
    for (const Sample& sample : samples_) sources.emplace_back(sample.origin);
    for (const Sample& sample : calibration_samples_) sources.emplace_back(sample.origin);
    for (const fs::path& source : sources) {
        if (!is_same_file(path, source) && !is_same_file(external_data_path(path), source)) continue;
        throw bad_input("writing {} would overwrite {}, and trtmend never changes its inputs. Give {} another name.",
                        path.string(), source.string(), flag);
    }
    const ScratchFolder proves_that_it_is_writable(path);
}

void Job::require_shape_values() const {
    for (const Value* input : original_->inputs()) {
        if (request_.shapes.empty() || !shape_inputs_.contains(input) || assumptions_.profile.contains(input->name))
            continue;
        throw bad_input(
            "'{}' is a shape tensor: its values set a size, so the profile needs them. Add its values to each shape "
            "flag, as in {}:{}.",
            input->name, input->name, join(Ints(declared_size(*input), 64), "x"));
    }
}

Mending Job::apply_rules(Model& model, size_t most_repairs, const MendOptions& options) const {
    const Target& target = report.target.value().target;
    Mending mending = trtmend::mend(model, target, assumptions_, *rules_, most_repairs, request_.bounds, options);
    model.set_metadata(format_key, current_format);
    model.set_metadata(target_key, target.id());
    model.set_metadata(profile_key, profile_to_json(assumptions_.profile));
    if (mending.is_guarded) model.set_metadata(guard_key, "1");
    return mending;
}

std::unique_ptr<Model> Job::mended_copy(Mending& mending, size_t most_repairs) {
    auto model = in_opset_for(request_.precision, unmended_ ? std::move(unmended_) : load_model(request_.model));
    mending = apply_rules(*model, most_repairs, options_);
    return model;
}

void Job::mend(const TargetChoice& target, const std::vector<Rule>& rules) {
    step("looking for faults");
    report.target = target;
    if (request_.wants_static_shapes) report.target->target = target.target.with_static_shapes();
    report.target->target = report.target->target.with_plugins(operators_of_plugins(request_, *original_));
    report.target->target = report.target->target.with_nms(request_.nms);
    check_precision();
    if (request_.nms == NmsChoice::Plugin && !nms_plugin_of(target.target))
        throw bad_input("{} comes with no NMS plugin. Drop --nms plugin.", target.target.name());
    rules_ = &rules;
    options_.ignored = report.ignored_rules = request_.ignored_rules;
    report.selected_rules = request_.selected_rules;
    for (const Rule& rule : rules) {
        const std::string code(rule.code);
        if (!report.selected_rules.empty() && !report.selected_rules.contains(code)) options_.ignored.insert(code);
    }
    options_.most_sketches = request_.page.empty() ? 0 : most_drawn_findings;
    escalate({});
}

void Job::escalate(std::vector<Escalation> escalations) {
    options_.escalations = std::move(escalations);
    Mending mending;
    mended_ = mended_copy(mending, SIZE_MAX);
    exact_.reset();
    first_guard_node_ = mending.first_guard_node;
    report.added_outputs.clear();
    if (!mending.unused_bounds.empty()) {
        throw bad_input("--bound names '{}', which needs no bound for this target. {}", mending.unused_bounds[0],
                        mending.bounds.empty() ? "Leave it out, or add --static-shapes."
                                               : "Run 'trtmend check' without it to see the names.");
    }
    if (request_.nms == NmsChoice::Plugin) {
        const auto plugins = std::ranges::count(mended_->graph.nodes, nms_plugin_domain, &Node::domain);
        report.nms_plugin = {nms_plugin_of(report.target.value().target).value(), static_cast<size_t>(plugins)};
    }
    report.bounds = std::move(mending.bounds);
    report.padding = report.padded_outputs = read_padding(*mended_);
    report.padding.erase(report.padding.begin(), report.padding.begin() + std::ssize(read_padding(*original_)));
    for (const Value* output : mended_->graph.outputs | std::views::drop(original_->graph.outputs.size()))
        report.added_outputs.push_back(output->name);
    report.repair_count = mending.repaired_findings();
    report.findings = std::move(mending.findings);
    report.is_guarded = mending.is_guarded;
    report.interface_changes = interface_changes(*original_, *mended_);
    repairs_ = std::move(mending.repairs);
}

std::vector<Node*> Job::exact_nodes() const {
    std::vector<Node*> nodes = all_nodes(exact_model().graph);
    std::erase_if(nodes, [&](const Node* node) { return node->id >= first_guard_node_; });
    return nodes;
}

Verifier& Job::verifier() {
    if (!verifier_) verifier_ = std::make_unique<Verifier>(request_.model, request_.verify_options);
    return *verifier_;
}

void Job::complete_profile(bool may_run) {
    space_ = std::make_unique<InputSpace>(*original_, assumptions_, shape_inputs_);
    const auto runs_on = [this](const Sample& sample) {
        step("looking for the smallest sizes that work");
        return !verifier().reference().load_failure().empty() || verifier().reference().runs_on(sample);
    };
    report.profile =
        trtmend::complete_profile(*space_, samples_, may_run && fits_in_memory_ ? RunsOn(runs_on) : RunsOn());
}

bool Job::changes_model() const {
    const auto is_new_output = [&](const std::string& name) {
        return std::ranges::count(original_->graph.outputs, name, &Value::name) == 0;
    };
    return !repairs_.empty() || std::ranges::any_of(request_.exposed, is_new_output) ||
           (request_.precision.is_reduced() && !read_precision(*original_).is_reduced());
}

void Job::save(const fs::path& path) const {
    save_model(changes_model() ? *mended_ : *read_model(request_.model), path);
}

/// Each repair keeps the model's meaning on its own, so the first one after which the sample differs is at fault.
std::string Job::find_culprit(const Sample& sample) {
    const ScratchFolder scratch;
    size_t good = 0;
    size_t bad = repairs_.size();
    while (bad - good > 1) {
        const size_t middle = (good + bad) / 2;
        Mending ignored;
        save_model(*mended_copy(ignored, middle), scratch / "partial.onnx");
        const ModelCandidate partial(scratch / "partial.onnx", verifier().reference(),
                                     request_.verify_options.tolerance);
        (verifier().agrees_on(*partial, sample) ? good : bad) = middle;
    }
    const auto index = repairs_[bad - 1].finding;
    if (!index) return "the guard of the profile";
    const Finding& finding = report.findings[*index];
    return fmt::format("{} at {}, which {}", finding.rule->code, finding.place(), finding.outcome);
}

Verification Job::compare(const Candidate& candidate) {
    return verifier().verify(candidate, *space_, report.profile.value().profile, samples_);
}

Verification Job::compare_model(Verifier& verifier, const fs::path& candidate, const Precision& asked) {
    return verifier.verify(candidate, asked, *space_, report.profile.value().profile, samples_);
}

Verification Job::compare_without_weights(const fs::path& candidate, const Precision& asked) {
    const ScratchFolder scratch;
    const auto original = load_model(request_.model);
    const auto other = load_model(candidate);
    const size_t left_out = cut_shared_weights(*original, *other);
    save_model(*original, scratch / "original.onnx");
    save_model(*other, scratch / "other.onnx");
    Verifier verifier(scratch / "original.onnx", request_.verify_options);
    Verification result = compare_model(verifier, scratch / "other.onnx", asked);
    result.outputs.resize(std::min(result.outputs.size(), original_->graph.outputs.size()));
    result.left_out_nodes = left_out;
    return result;
}

bool Job::verify(const fs::path& candidate, const fs::path& name) {
    step("verifying in ONNX Runtime");
    // The repairs of `fix --fp16` are verified before anything is narrowed.
    const Precision asked = report.command == Report::Command::Verify ? request_.precision : Precision{};
    const auto compare_both = [&]() -> Verification {
        if (std::string text = interface_difference(*original_, *load_model(candidate), assumptions_.profile);
            !text.empty())
            return {.verdict = Verification::Verdict::Different, .detail = std::move(text)};
        return fits_in_memory_ ? compare_model(verifier(), candidate, asked)
                               : compare_without_weights(candidate, asked);
    };
    VerificationReport& checked = report.verification.emplace(with_saved_input(compare_both(), name));
    const Verification& result = checked.result;
    for (const AppliedRepair& repair : repairs_) {
        const bool is_exercised =
            std::ranges::all_of(repair.homes, [&](size_t home) { return result.visited.contains(home); });
        if (!is_exercised && repair.finding && std::ranges::count(checked.unexercised, *repair.finding) == 0)
            checked.unexercised.push_back(*repair.finding);
    }
    if (result.failing_sample && !repairs_.empty() && fits_in_memory_)
        checked.culprit = find_culprit(*result.failing_sample);
    if (result.verdict != Verification::Verdict::Equal) report.exit_code = ExitCode::Failed;
    return result.verdict == Verification::Verdict::Equal;
}

bool Job::deliver(const fs::path& path) {
    const ScratchFolder stage(path);
    const fs::path staged = stage / path.filename();
    const bool narrows = request_.precision.is_reduced() && changes_model() && !read_precision(*original_).is_reduced();
    const bool has_more_steps = narrows || (changes_model() && !request_.exposed.empty());
    const auto steps = has_more_steps ? std::make_unique<ScratchFolder>(path) : nullptr;
    const fs::path exact = steps ? *steps / "exact.onnx" : staged;
    save(exact);
    const bool is_rewritten = !repairs_.empty() || mended_->opset() != original_->opset();
    if (request_.verifies && is_rewritten && !verify(exact, path)) return false;
    if (steps) {
        const std::optional<fs::path> latest = narrows ? narrow(exact, path) : exact;
        if (!latest) return false;
        exact_ = std::exchange(mended_, load_model(*latest));
        expose_tensors(*mended_, request_.exposed, report.added_outputs);
        if (narrows && read_precision(*mended_).half &&
            report.target.value().target.limit("half-rounds-around-loops") != nullptr)
            report.precision.value().loop_results = inner_loop_results(*mended_);
        save_model(*mended_, staged);
    }
    publish_model(stage, path);
    report.other_model = path;
    return true;
}

BuildJob Job::build_job(const fs::path& model, const fs::path& engine) const {
    const auto dequantizes = [](const Node* node) { return node->is("DequantizeLinear"); };
    return {model,
            engine,
            report.profile.value().profile,
            request_.builder_settings,
            std::ranges::any_of(all_nodes(this->model().graph), dequantizes),
            read_precision(this->model()).half.has_value()};
}

bool Job::has_open_errors() const { return std::ranges::any_of(report.findings, &Finding::is_open_error); }

}  // namespace trtmend
