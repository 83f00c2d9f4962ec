#include "stages/inspect.h"

#include "io/shape_spec.h"
#include "rules/finding.h"
#include "rules/user_names.h"
#include "verify/generator.h"
#include "verify/narrow_types.h"

namespace trtmend {
namespace {

/// In other models a run may fail for the values of a generated input, which says nothing of real ones.
bool fails_only_for_sizes(const InputSpace& space, const std::string& failure) {
    const auto is_float_input = [](const Value* input) { return is_float(input->declared.type); };
    const auto is_sized_by_values = [&](const Value* value) {
        return space.facts[value].shape && space.facts[value].shape_origin() > Origin::InputDims;
    };
    const auto is_integer_data = [&](const Value* value) {
        return is_integer(space.facts[value].type) && space.facts[value].origin > Origin::InputDims;
    };
    const Values values = own_values(space.model.graph);
    return !contains(failure, "allocate") && space.model.graph_count() == 1 &&
           std::ranges::all_of(space.model.inputs(), is_float_input) &&
           std::ranges::none_of(values, is_sized_by_values) && std::ranges::none_of(values, is_integer_data);
}

/// ONNX Runtime may also lack a kernel for a model that is right.
bool blames_the_model(const std::string& load_failure) {
    return contains(load_failure, "InferenceError]") || contains(load_failure, "Type Error");
}

bool may_run(const Source& source) { return source.request.verifies && source.fits_in_memory; }

/// No repair may rest on sizes that the user did not type. But the engine is built for them, so what TensorRT would get
/// wrong there is a fault.
std::vector<Finding> faults_at_guessed_sizes(const Baseline& baseline, const Repaired& repaired) {
    if (baseline.sizes().basis == WorkingProfile::Basis::Typed) return {};
    const RepairPlan& plan = repaired.plan;
    std::vector<Finding> errors;
    for (Finding& finding :
         find_faults(*repaired.model, plan.target, {baseline.profile()}, *plan.rules, plan.options.ignored)) {
        const auto is_known = [&](const Finding& old) {
            return old.rule == finding.rule && old.status == Finding::Status::Open;
        };
        if (!finding.is_silent || finding.rule->may_stay_a_warning || std::ranges::any_of(errors, is_known) ||
            std::ranges::any_of(repaired.log.findings, is_known))
            continue;
        finding.severity = Severity::Error;
        finding.outcome = "a repair needs the sizes as flags: " + shell_command(shape_flags(baseline.profile()));
        errors.push_back(std::move(finding));
    }
    return errors;
}

/// `type` is int64 or double, which the target computes in 32 bits.
std::optional<Finding> loss_by_narrowing(const Baseline& baseline, const Repaired& repaired, DataType type) {
    const Source& source = baseline.source;
    const bool is_int64 = type == DataType::Int64;
    const NarrowedType narrowed(type, is_int64 && repaired.plan.target.limit("reduces-integers-as-float") != nullptr);
    // A repair may have taken an overflow away, or have made floats of the doubles.
    const bool tries_repaired = is_int64 && repaired.is_changed();
    const Model& model = tries_repaired ? *repaired.model : source.model();
    std::optional<NarrowedType::Loss> loss;
    for (const Sample& sample : source.samples) loss = loss ? loss : narrowed.loss_in(model, sample);
    const auto may_matter = [&] {
        return tries_repaired ? narrowed.may_matter(model, Analysis(model, source.assumptions))
                              : narrowed.may_matter(model, baseline.space.facts);
    };
    if (!loss && may_run(source) && may_matter()) {
        source.step(fmt::format("trying the model without {}", name_of(type)));
        // Large values would make any smooth function lose digits, so doubles get realistic ones.
        loss = narrowed.loss_on(tries_repaired ? ModelFile::for_runtime(model) : source.file,
                                is_int64 ? source.samples : baseline.realistic_inputs(),
                                is_int64 ? wide_inputs(baseline.space, baseline.profile()) : std::vector<Sample>(),
                                source.request.verify_options.time_budget);
    }
    if (!loss) return std::nullopt;
    Finding finding{
        .summary = loss->summary, .tensor = loss->tensor, .is_silent = true, .evidence = "a run in ONNX Runtime"};
    const Values values = own_values(model.graph);
    const auto value = std::ranges::find(values, loss->tensor, &Value::name);
    if (value != values.end() && (*value)->producer != nullptr) {
        finding.cause = refer_to(*(*value)->producer);
        finding.chain = {*finding.cause};
    }
    return finding;
}

std::optional<Finding> failure_to_run(const Baseline& baseline) {
    const Source& source = baseline.source;
    source.step("trying the model in ONNX Runtime");
    Reference& reference = baseline.verifier().reference();
    if (!reference.stood_in_for.empty()) return std::nullopt;
    if (const std::string failure = reference.load_failure(); !failure.empty()) {
        if (!blames_the_model(failure)) return std::nullopt;
        return Finding{.summary = "ONNX Runtime refuses the model: " + failure};
    }
    const Seconds time_limit = std::max(source.request.verify_options.time_budget, shortest_time_limit);
    const Sample sample = source.samples.empty() ? usual_input(baseline.space, baseline.profile()) : source.samples[0];
    const RunResult result = reference.run(sample, time_limit, !source.samples.empty());
    const bool has_died = result.failure.starts_with("ONNX Runtime ");
    if (result.ok() || has_died || sample.inputs.size() < source.model().inputs().size() ||
        (source.samples.empty() && !fails_only_for_sizes(baseline.space, result.failure)))
        return std::nullopt;
    return Finding{.summary = fmt::format("the model fails on {}: {}", sample.origin, result.failure)};
}

}  // namespace

Repaired inspect(const Baseline& baseline, Repaired repaired, bool runs_unchanged_model) {
    const auto add_all = [&](std::vector<Finding> findings) {
        use_names_of(baseline.source.model(), findings);
        std::ranges::move(findings, std::back_inserter(repaired.log.findings));
    };
    const auto add = [&](const std::string& code, std::optional<Finding> finding) {
        if (!finding) return;
        finding->rule = find_rule(code);
        add_all({std::move(*finding)});
    };
    const auto looks_for = [&](const std::string& code) { return !repaired.plan.options.ignored.contains(code); };
    add_all(faults_at_guessed_sizes(baseline, repaired));
    if (repaired.makes_engine_wrong()) return repaired;
    if (looks_for("TM403") && repaired.plan.target.limit("narrowed/int64") != nullptr)
        add("TM403", loss_by_narrowing(baseline, repaired, DataType::Int64));
    if (looks_for("TM402")) add("TM402", loss_by_narrowing(baseline, repaired, DataType::Double));
    if (looks_for("TM110") && runs_unchanged_model && may_run(baseline.source) && !repaired.is_changed())
        add("TM110", failure_to_run(baseline));
    return repaired;
}

}  // namespace trtmend
