#include "engine/triton.h"

#include <algorithm>
#include <cctype>

#include "analysis/interface.h"
#include "base/error.h"
#include "base/text.h"
#include "io/model_file.h"

namespace trtmend {
namespace {

constexpr std::string_view own_mark = "# Written by trtmend.";
constexpr const char* config_file = "config.pbtxt";
constexpr const char* script_file = "build_engine.sh";
constexpr const char* model_file = "repaired.onnx";
constexpr const char* engine_file = "1/model.plan";

/// For protobuf's text format.
std::string quoted_name(std::string_view name) {
    std::string text = "\"";
    for (const unsigned char letter : name) {
        const bool is_plain = std::isprint(letter) != 0 && letter != '"' && letter != '\\';
        text += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\{:03o}", letter);
    }
    return text + "\"";
}

/// The type that the engine has, which may be narrower than the model's.
std::string type_in_engine(DataType type, const Target& target) {
    if (type == DataType::Float || type == DataType::Double) return "TYPE_FP32";
    if (type == DataType::Float16) return "TYPE_FP16";
    if (type == DataType::BFloat16) return "TYPE_BF16";
    std::string name = type == DataType::Int64 && target.limit("narrowed/int64") != nullptr ? "int32" : name_of(type);
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
    return "TYPE_" + name;
}

struct Port {
    const Value* value;
    bool is_input;
    DataType type;
    Shape shape;
    bool holds_sizes;
};

/// Triton batches if every input and output starts with the same axis, and that may be 1. Zero otherwise.
int64_t largest_batch(const std::vector<Port>& ports) {
    const auto starts_with_batch = [&](const Port& port) {
        return !port.holds_sizes && !port.shape.empty() && port.shape[0] == ports[0].shape[0];
    };
    if (!std::ranges::all_of(ports, starts_with_batch)) return 0;
    const Interval batch = ports[0].shape[0].bounds();
    return batch.lo == 1 && batch.hi > 1 ? batch.hi : 0;
}

std::string entry_for(const Port& port, bool is_batched, const Target& target) {
    if (port.shape.empty()) {
        throw bad_input(
            "'{}' is a scalar, and Triton takes none. Give it the shape [1] in the model, or drop --triton.",
            port.value->name);
    }
    Ints dims;
    for (size_t axis = is_batched ? 1 : 0; axis < port.shape.size(); ++axis)
        dims.push_back(port.shape[axis].constant().value_or(-1));
    return fmt::format("{} {{\n  name: {}\n  data_type: {}\n  dims: [{}]\n{}{}}}\n", port.is_input ? "input" : "output",
                       quoted_name(port.value->name), type_in_engine(port.type, target),
                       dims.empty() ? "1" : join(dims, ", "), dims.empty() ? "  reshape { shape: [] }\n" : "",
                       port.holds_sizes ? "  is_shape_tensor: true\n" : "");
}

}  // namespace

TritonFolder::TritonFolder(const fs::path& repository, const fs::path& model) : path_(repository / model.stem()) {
    if (fs::exists(repository) && !fs::is_directory(repository))
        throw bad_input("{} is a file. Give --triton the name of a folder.", repository.string());
    if (!fs::exists(path_) || (fs::is_directory(path_) && fs::is_empty(path_))) return;
    if (fs::exists(path_ / config_file) && map_file(path_ / config_file).view.starts_with(own_mark)) return;
    throw bad_input("{} exists, and trtmend would overwrite it. Give --triton another folder.", path_.string());
}

std::vector<fs::path> TritonFolder::files() const {
    return {path_ / config_file, path_ / script_file, path_ / model_file, path_ / engine_file};
}

std::string TritonFolder::config_for(const Model& model, const Profile& profile, const Target& target) const {
    const Analysis facts(model, {profile, tied_dimension_names(model, profile, {}), true});
    std::vector<Port> ports;
    const auto add = [&](const Value* value, bool is_input) {
        if (!facts[value].shape)
            throw bad_input("the rank of '{}' is not known, and Triton needs it. Drop --triton.", value->name);
        const bool holds_sizes = is_input && profile.contains(value->name) && profile.at(value->name).holds_values;
        ports.push_back({value, is_input, facts[value].type, facts[value].shape.value(), holds_sizes});
    };
    for (const Value* input : model.inputs()) add(input, true);
    for (const Value* output : model.graph.outputs) add(output, false);

    const int64_t batch = largest_batch(ports);
    std::string config = fmt::format(
        "{} Remove this line if you edit the file, and trtmend will not overwrite it.\n"
        "name: {}\nplatform: \"tensorrt_plan\"\nmax_batch_size: {}\n",
        own_mark, quoted_name(path_.filename().string()), batch);
    for (const Port& port : ports) config += entry_for(port, batch > 0, target);
    if (batch > 0)
        config += "# If no entry of a batch affects another, Triton may merge requests:\n# dynamic_batching {}\n";
    return config;
}

void TritonFolder::publish(const fs::path& name, std::string_view contents) const {
    fs::create_directories((path_ / engine_file).parent_path());
    const ScratchFolder stage(path_ / name);
    write_file(stage / name.filename(), contents);
    stage.publish(name.filename());
}

void TritonFolder::write_engine(const std::string& config, const fs::path& engine) const {
    publish(config_file, config);
    publish(engine_file, map_file(engine).view);
}

void TritonFolder::write_recipe(const std::string& config, BuildJob job, Release release) const {
    publish(config_file, config);
    const ScratchFolder stage(path_ / model_file);
    save_model(*read_model(job.model), stage / model_file);
    stage.publish(model_file);
    // An earlier engine would not fit the new configuration.
    fs::remove(path_ / engine_file);

    job.model = model_file;
    job.engine = engine_file;
    for (std::string& library : job.settings.plugins) {
        if (fs::exists(library)) library = fs::absolute(library).string();
    }
    publish(script_file, fmt::format("#!/bin/sh\n# Run this where Triton runs, with the TensorRT that it uses.\n"
                                     "cd \"$(dirname \"$0\")\" && mkdir -p 1 && exec {} \"$@\"\n",
                                     trtexec_command(job, release)));
    fs::permissions(path_ / script_file, fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                    fs::perm_options::add);
}

}  // namespace trtmend
