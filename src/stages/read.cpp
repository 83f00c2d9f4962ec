#include "stages/read.h"

#include <algorithm>

#include "analysis/interface.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/trtexec_flags.h"
#include "io/axis_sizes.h"
#include "precision/layer_types.h"
#include "rewrite/constant_branches.h"
#include "rewrite/edit.h"
#include "samples/reader.h"
#include "stages/adapt.h"
#include "stages/fixed_caches.h"
#include "stages/precision_flags.h"
#include "system/machine.h"
#include "verify/decoder_sizes.h"
#include "verify/weightless.h"

namespace trtmend {
namespace {

std::vector<std::string> names_of(const Values& values) {
    std::vector<std::string> names;
    for (const Value* value : values) names.push_back(value->name);
    return names;
}

std::set<const Value*> find_shape_inputs(const Model& model, const Profile& typed) {
    const auto may_be_shape_tensor = [](const Value* input) {
        return is_integer(input->declared.type) && !has_dynamic_shape(*input);
    };
    std::set<const Value*> found;
    if (std::ranges::any_of(model.inputs(), may_be_shape_tensor)) found = shape_tensor_inputs(model, Analysis(model));
    // TensorRT may see a shape tensor where the analysis does not.
    for (const Value* input : model.inputs()) {
        const auto entry = typed.find(input->name);
        if (entry != typed.end() && names_values(entry->second, *input)) found.insert(input);
    }
    return found;
}

/// Refuses sizes that the model's guard would refuse, and takes the guard's range for an input that has none.
Profile within_guard(Profile profile, const Source& source) {
    for (const auto& [name, allowed] : source.contract.guarded_profile()) {
        const InputRange& asked = profile.try_emplace(name, allowed).first->second;
        if (allowed.contains(asked.min) && allowed.contains(asked.max)) continue;
        throw bad_input(
            "{} was repaired for '{}' from {} to {}, and fails outside that. Repair the original model with the wider "
            "profile.",
            source.file.path().string(), name, join(allowed.min, "x"), join(allowed.max, "x"));
    }
    return profile;
}

/// One for each `--profile`, or else just one. The shape flags win over `--sizes`.
std::vector<Profile> typed_profiles(Source& source, const Profile& recorded) {
    const Request& request = source.request;
    const Model& model = source.model();
    // A wildcard passes over the inputs that need no entry.
    Values dynamic = model.inputs();
    std::erase_if(dynamic, [](const Value* input) { return !has_dynamic_shape(*input); });
    source.partial_sizes = with_implied_sizes(model, parse_axis_sizes(request.shapes.sizes, model));
    std::vector<Profile> profiles;
    for (const ShapeFlags& flags : request.profiles.empty() ? std::vector{request.shapes} : request.profiles) {
        Profile& profile =
            profiles.emplace_back(parse_profile(flags, names_of(dynamic.empty() ? model.inputs() : dynamic)));
        profile.merge(whole_entries(source.partial_sizes, model));
        if (flags.min.empty() != flags.max.empty() || (!flags.min.empty() && (flags.opt + flags.shapes).empty()))
            source.notes.emplace_back("As in trtexec, a missing shape flag has taken the sizes of the next one.");
    }
    if (request.shapes.empty() && request.profiles.empty()) profiles = {recorded};
    // A repaired model remembers what the user typed for it.
    if (profiles[0].empty() && source.partial_sizes.empty()) profiles = {source.contract.profile};
    for (const auto& entry : profiles[0]) source.partial_sizes.erase(entry.first);
    if (request.used_profile >= profiles.size())
        throw bad_input("--useProfile={} names no --profile. They are counted from 0.", request.used_profile);
    return profiles;
}

void read_samples(Source& source, const Model& model, const Profile& typed) {
    const Request& request = source.request;
    AxisRanges sizes = axis_ranges(typed);
    sizes.insert(source.partial_sizes.begin(), source.partial_sizes.end());
    const std::vector<std::string> order = names_of(source.model().inputs());
    SampleReader reader(model, order, sizes, request.sample_options);
    source.samples = reader.read(request.inputs);
    source.calibration_samples = reader.read(request.calibration_inputs);
    // As in trtexec, those files have the sizes of --shapes.
    for (auto& [name, axes] : axis_ranges(parse_profile({.shapes = request.shapes.shapes}, order))) sizes[name] = axes;
    SampleReader of_lists(model, order, sizes, request.sample_options);
    for (const std::string& list : request.input_lists) source.samples.push_back(of_lists.read_listed(list));
    if (source.samples.empty()) source.samples = source.calibration_samples;
    for (const SampleReader* one : {&reader, &of_lists}) {
        source.other_files.insert(source.other_files.end(), one->files.begin(), one->files.end());
        source.notes.insert(source.notes.end(), one->notes.begin(), one->notes.end());
    }
}

/// Returns whether the model has changed.
bool apply_flags(Source& source, Model& model) {
    const Request& request = source.request;
    source.formats = parse_io_formats(request.input_formats, model.inputs(), "--inputIOFormats");
    source.formats.merge(parse_io_formats(request.output_formats, model.graph.outputs, "--outputIOFormats"));
    source.other_files = set_inputs(model, request.constants);
    const bool has_widened = widen_named_nodes(model, LayerTypes(request.layers));
    const Retyping retyping = retype_interface(model, source.formats);
    source.narrowed_outputs = retyping.narrowed;
    if (!retyping.kept.empty()) {
        source.notes.push_back(
            fmt::format("The type of '{}' is unchanged, since the format names another kind of type.",
                        join(retyping.kept, "', '")));
    }
    return !request.constants.empty() || has_widened || retyping.has_changed;
}

/// The flags may still name an input that `--set` has removed.
void drop_constants(Source& source, const Model& model, std::vector<Profile>& profiles) {
    const std::vector<std::string> left = names_of(model.inputs());
    for (const std::string& name : names_of(source.model().inputs())) {
        if (std::ranges::count(left, name) > 0) continue;
        for (Profile& profile : profiles) profile.erase(name);
        source.partial_sizes.erase(name);
        source.contract.profile.erase(name);
    }
}

/// Returns whether the model has changed.
bool use_fixed_caches(Source& source, Model& model, std::vector<Profile>& profiles) {
    // An If on a constant would hide how the caches flow.
    if (!source.request.constants.empty()) inline_constant_branches(model);
    if (!fix_cache_lengths(model, hull_of(profiles, source.request.used_profile))) return false;
    source.contract.fixed_caches = read_contract(model).fixed_caches;
    const FixedCaches& fixed = source.contract.fixed_caches.value();
    for (Profile& profile : profiles) fit_to_fixed_caches(fixed, profile);
    for (auto* samples : {&source.samples, &source.calibration_samples}) {
        for (Sample& sample : *samples) fit_to_fixed_caches(fixed, sample);
    }
    source.notes.push_back(fmt::format(
        "The caches and their masks have the length {}. Give '{}', from 0 to {}, to say how many tokens they hold.",
        fixed.length(), cached_tokens_input, fixed.most_tokens));
    return true;
}

void check_sizes_of(const Sample& sample, const Source& source, const std::vector<Profile>& profiles) {
    const auto holds_it = [&](const Profile& profile) { return !outside_profile(sample, profile); };
    if (std::ranges::none_of(profiles, holds_it)) {
        throw bad_input("in {}, {}. Widen the profile, or leave that input out.", sample.origin,
                        outside_profile(sample, profiles[0]).value());
    }
    for (const auto& [name, axes] : source.partial_sizes) {
        const Ints& dims = sample.inputs.at(name).dims;
        for (const auto& [axis, range] : axes) {
            if (dims.at(axis) >= range.min && dims.at(axis) <= range.max) continue;
            throw bad_input("in {}, '{}' has the shape {}, outside --sizes. Widen them, or leave that input out.",
                            sample.origin, name, join(dims, "x"));
        }
    }
}

void bind_profiles(Source& source, std::vector<Profile> profiles) {
    const Model& model = source.model();
    const size_t used = source.request.used_profile;
    source.shape_inputs = find_shape_inputs(model, hull_of(profiles, used));
    for (Profile& profile : profiles) profile = within_guard(bind_profile(profile, model, source.shape_inputs), source);
    for (const auto* samples : {&source.samples, &source.calibration_samples}) {
        for (const Sample& sample : *samples) check_sizes_of(sample, source, profiles);
    }
    std::set<std::string> tied = tied_dimension_names(model, profiles[0], source.samples);
    for (const Profile& profile : profiles) {
        const std::set<std::string> own = tied_dimension_names(model, profile, source.samples);
        std::erase_if(tied, [&](const std::string& name) { return !own.contains(name); });
    }
    source.assumptions = {hull_of(profiles, used), std::move(tied)};
    if (profiles.size() > 1) source.profiles = std::move(profiles);
}

}  // namespace

ModelFile open_model(const Request& request) {
    request.progress.step("reading " + request.model.string());
    return ModelFile(request.model);
}

Source read_source(const Request& request, const ModelFile& file, const Profile& recorded) {
    const Model& given = *file.model();
    Source source{request, file, read_contract(given)};
    source.fits_in_memory = memory_to_run(given) <= request.verify_options.memory.value_or(available_memory());
    std::vector<Profile> profiles = typed_profiles(source, recorded);

    const auto lacks_rank = [](const Value* input) { return !input->declared.shape; };
    const bool may_change = !request.constants.empty() || !(request.input_formats + request.output_formats).empty() ||
                            !request.layers.empty() || request.wants_fixed_caches ||
                            std::ranges::any_of(given.inputs(), lacks_rank);
    std::unique_ptr<Model> copy = may_change ? given.clone() : nullptr;
    bool has_changed = copy && apply_flags(source, *copy);
    if (copy) drop_constants(source, *copy, profiles);
    const Profile typed = hull_of(profiles, request.used_profile);
    has_changed |= copy && declare_ranks(*copy, typed, {});
    read_samples(source, copy ? *copy : given, typed);
    has_changed |= copy && declare_ranks(*copy, {}, source.samples);
    has_changed |= request.wants_fixed_caches && use_fixed_caches(source, *copy, profiles);
    source.request.wants_static_shapes |= source.contract.fixed_caches.has_value();
    if (has_changed) {
        tidy(*copy);
        finish_editing(*copy);
        source.file = file.with_edits(std::move(copy));
    }
    bind_profiles(source, std::move(profiles));
    settle_precision(source);
    return source;
}

void settle_profiles(Source& source, Release release) {
    const Request& request = source.request;
    if (!source.profiles.empty()) return require_flag({"profile", "0"}, release);
    // trtexec's shape flags stand for exactly one profile, and Triton's configuration has one.
    const ShapeFlags& flags = request.shapes;
    const bool is_free = !flags.sizes.empty() && (flags.min + flags.opt + flags.max + flags.shapes).empty();
    if (!is_free || !request.profiles.empty() || !request.triton.empty() || !release.at_least(8, 6)) return;
    std::vector<Profile> profiles = prompt_and_step(source.model(), source.assumptions.profile);
    if (profiles.size() == 1) return;
    // The profile to time is the one that has the usual sizes.
    const auto is_usual = [&](const auto& entry) { return profiles[0].at(entry.first).opt == entry.second.opt; };
    source.request.used_profile = std::ranges::all_of(source.assumptions.profile, is_usual) ? 0 : 1;
    source.profiles = std::move(profiles);
}

void require_shape_values(const Source& source) {
    if (source.request.shapes.empty() && source.request.profiles.empty()) return;
    for (const Value* input : source.model().inputs()) {
        if (!source.shape_inputs.contains(input) || source.assumptions.profile.contains(input->name)) continue;
        throw bad_input(
            "'{}' is a shape tensor: its values set a size, so the profile needs them. Add its values to each shape "
            "flag, as in {}:{}.",
            input->name, input->name, join(Ints(declared_size(*input), 64), "x"));
    }
}

}  // namespace trtmend
