#include "io/samples.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "io/numpy_file.h"

namespace trtmend {
namespace {

bool has_ending(const fs::path& path, std::string_view ending) {
    return lowercase(path.extension().string()) == ending;
}

void collect_files(const fs::path& path, std::vector<fs::path>& files) {
    if (!fs::is_directory(path)) {
        files.push_back(path);
        return;
    }
    std::vector<fs::path> found;
    for (auto entry = fs::recursive_directory_iterator(path); entry != fs::recursive_directory_iterator(); ++entry) {
        const bool is_hidden = entry->path().filename().string().starts_with('.');
        if (is_hidden) entry.disable_recursion_pending();
        if (!is_hidden && (has_ending(*entry, ".npz") || has_ending(*entry, ".npy"))) found.push_back(*entry);
    }
    if (found.empty())
        throw bad_input("{} holds no .npz or .npy file. Save inputs with numpy.savez(path, **inputs).", path.string());
    std::ranges::sort(found);
    files.insert(files.end(), found.begin(), found.end());
}

/// A file name cannot hold every character of an input's name, so '_' may stand for ':' and '/'.
std::string as_file_name(const std::string& name) { return replace_all(replace_all(name, ":", "_"), "/", "_"); }

const Tensor& array_for(const Value& input, const Sample& sample, const Model& model) {
    if (sample.inputs.contains(input.name)) return sample.inputs.at(input.name);
    if (sample.inputs.contains(as_file_name(input.name))) return sample.inputs.at(as_file_name(input.name));
    if (sample.inputs.size() == 1 && model.inputs().size() == 1) return sample.inputs.begin()->second;
    std::vector<std::string> names;
    for (const auto& entry : sample.inputs) names.push_back("'" + entry.first + "'");
    throw bad_input("{} has no array for the input '{}'. It holds {}; the model needs {}.", sample.origin, input.name,
                    names.empty() ? "nothing" : join(names, ", "), input_names(model));
}

Tensor convert_for(const Value& input, const Tensor& array, const std::string& origin) {
    const DataType type = input.declared.type;
    if (!is_numeric(type))
        throw bad_input("the input '{}' is not a numeric tensor, so --inputs cannot feed it.", input.name);
    if (!fits_declaration(input, array.dims)) {
        throw bad_input("in {}, '{}' has the shape {}, but the model takes {}. Save it in that shape.", origin,
                        input.name, dims_text(array.dims), declared_shape_text(input));
    }
    Tensor converted = array.cast(type);
    for (size_t i = 0, count = is_float(type) || type == array.type ? 0 : array.size(); i < count; ++i) {
        if (converted.real_at(i) == array.real_at(i)) continue;
        throw bad_input("in {}, '{}' holds {}, which the input's type {} cannot. Save it as {}.", origin, input.name,
                        array.real_at(i), name_of(type), name_of(type));
    }
    return converted;
}

}  // namespace

std::vector<Sample> read_samples(const std::vector<fs::path>& paths, const Model& model) {
    std::vector<fs::path> files;
    for (const fs::path& path : paths) collect_files(path, files);

    std::vector<Sample> samples;
    std::map<fs::path, size_t> sample_of_folder;
    for (const fs::path& file : files) {
        if (!has_ending(file, ".npy")) {
            samples.push_back({file.string(), read_npz(file)});
            continue;
        }
        const Tensor array = decode_npy(map_file(file), file.string());
        if (model.inputs().size() == 1) {
            samples.push_back({file.string(), {{file.stem().string(), array}}});
            continue;
        }
        const fs::path folder = file.has_parent_path() ? file.parent_path() : ".";
        if (sample_of_folder.try_emplace(folder, samples.size()).second) samples.push_back({folder.string()});
        samples[sample_of_folder[folder]].inputs[file.stem().string()] = array;
    }
    for (Sample& sample : samples) {
        Tensors inputs;
        for (const Value* input : model.inputs()) {
            inputs[input->name] = convert_for(*input, array_for(*input, sample, model), sample.origin);
        }
        sample.inputs = std::move(inputs);
    }
    return samples;
}

std::string input_names(const Model& model) {
    std::vector<std::string> names;
    for (const Value* input : model.inputs()) names.push_back("'" + input->name + "'");
    return join(names, ", ");
}

std::string declared_shape_text(const Value& value) {
    if (!value.declared.shape) return "any shape";
    std::vector<std::string> dims;
    for (const DeclaredDim& dim : *value.declared.shape) {
        const std::string name = dim.name.empty() ? "?" : dim.name;
        dims.push_back(dim.size ? std::to_string(*dim.size) : name);
    }
    return "[" + join(dims, ",") + "]";
}

bool fits_declaration(const Value& input, const Ints& dims) {
    const auto fits = [](const DeclaredDim& declared, int64_t dim) { return declared.size.value_or(dim) == dim; };
    return !input.declared.shape || std::ranges::equal(*input.declared.shape, dims, fits);
}

}  // namespace trtmend
