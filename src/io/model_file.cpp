#include "io/model_file.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/unicode.h"
#include "io/libonnx.h"
#include "io/model_decoder.h"
#include "io/model_encoder.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

constexpr int oldest_opset = 7;
constexpr int newest_opset = 25;
/// The first opset with Where and ConstantOfShape, which repairs need.
constexpr int oldest_working_opset = 9;
constexpr size_t smallest_external_tensor = 1024;
constexpr size_t external_alignment = 64;

/// A GraphDef begins with a node and a SavedModel with its schema's version and a graph, where ONNX has other fields.
bool is_from_tensorflow(std::string_view bytes) {
    const bool has_its_start = bytes.starts_with("\x0a") || bytes.starts_with("\x08\x01\x12");
    const std::string_view start = bytes.substr(0, 1 << 16);
    return has_its_start && (contains(start, "Placeholder") || contains(start,
                                                                        "\x05"
                                                                        "dtype"));
}

/// Names the files that are most often mistaken for a model.
std::optional<std::string_view> recognise(std::string_view bytes) {
    const std::string start = lowercase(trim(bytes.substr(0, 256)));
    if (bytes.empty()) return "it is empty. Export or download it again";
    if (start.starts_with("version https://git-lfs"))
        return "it is a Git LFS pointer. Fetch the real file with 'git lfs pull'";
    if (start.starts_with("<!doctype") || start.starts_with("<html"))
        return "it is a web page. Download the file itself";
    if (bytes.starts_with("PK") || bytes.starts_with("\x80\x02")) {
        return "it is a zip archive or a PyTorch checkpoint. Unpack it, or export it with torch.onnx.export";
    }
    if (bytes.starts_with("\x89HDF") || bytes.substr(0, 8).ends_with("TFL3") || is_from_tensorflow(bytes))
        return "it is a model of TensorFlow, Keras or TensorFlow Lite. Convert it with tf2onnx";
    if (bytes.size() > 8 && bytes.substr(4).starts_with(std::string_view("\0\0\0\0{\"", 6)))
        return "it is a safetensors file, which holds only weights. Export the model that loads it";
    if (bytes.substr(0, 8).ends_with("ORTM"))
        return "it is in the ORT format, which only ONNX Runtime reads. Give the .onnx file that it was made from";
    if (bytes.starts_with("\x1f\x8b")) return "it is compressed with gzip. Unpack it";
    if (bytes.starts_with("ptrt") || bytes.starts_with("ftrt"))
        return "it is a TensorRT engine. Give the model that it was built from";
    if (start.starts_with("<") && contains(start, "ir_version"))
        return "it is in ONNX's text syntax. Give it the ending .onnxtxt";
    return std::nullopt;
}

class ExternalFiles {
public:
    explicit ExternalFiles(fs::path model) : model_(std::move(model)) {}

    Bytes fetch(const ExternalData& data) {
        const fs::path relative = fs::path(data.location).lexically_normal();
        if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
            throw bad_input(
                "{} keeps weights in '{}', outside its own folder. Save the model again with its data beside it.",
                model_.string(), data.location);
        }
        fs::path path = model_.parent_path() / relative;
        // A link to a model need not have the model's data beside it.
        if (!fs::exists(path) && fs::exists(fs::canonical(model_).parent_path() / relative))
            path = fs::canonical(model_).parent_path() / relative;
        if (!files_.contains(path)) {
            if (!fs::exists(path)) {
                throw bad_input("{} keeps its weights in {}, which is missing. Copy that file along with the model.",
                                model_.string(), path.string());
            }
            files_[path] = map_file(path);
        }
        const Bytes& file = files_[path];
        if (data.offset > file.view.size() || data.length > file.view.size() - data.offset) {
            throw bad_input("{} is too short for the weights that {} expects in it. Copy it again.", path.string(),
                            model_.string());
        }
        return file.part(file.view.substr(data.offset, data.length));
    }

    std::vector<fs::path> paths() const {
        std::vector<fs::path> all{model_};
        for (const auto& entry : files_) all.push_back(entry.first);
        return all;
    }

private:
    fs::path model_;
    std::map<fs::path, Bytes> files_;
};

Error invalid_model(const fs::path& path, std::string_view reason) {
    return bad_input("{} is not a valid ONNX model: {}. Export or download it again.", path.string(), reason);
}

std::string plain_text(std::string_view bytes) {
    std::string plain = TextDecoder().decode(bytes);
    // ONNX's parser recurses at each bracket.
    constexpr size_t brackets_per_level = 4;
    size_t depth = 0;
    for (const char c : plain) {
        if (c == '{' || c == '(') ++depth;
        if ((c == '}' || c == ')') && depth > 0) --depth;
        if (depth > brackets_per_level * limits::nesting) throw too_deep();
    }
    // The parser ends a comment only at a line feed.
    if (!contains(plain, "\n")) std::ranges::replace(plain, '\r', '\n');
    return plain;
}

std::optional<std::string> subgraph_mismatch(const Node& node) {
    const size_t outputs = node.outputs().size();
    if (node.is("If") &&
        (node.branch(true).outputs.size() != outputs || node.branch(false).outputs.size() != outputs)) {
        return "its branches do not have its number of outputs";
    }
    if (node.is("Loop")) {
        const Graph& body = node.subgraph("body");
        const bool fits = body.inputs.size() == node.inputs().size() && body.outputs.size() == outputs + 1 &&
                          outputs + 2 >= body.inputs.size();
        if (!fits) return "its body does not fit its inputs and outputs";
    }
    return std::nullopt;
}

/// What a schema looks at.
std::string form_of(const Node& node) {
    std::string form = qualified_op(node);
    for (const Values* values : {&node.inputs(), &node.outputs()}) {
        form += '\0';
        for (const Value* value : *values) form += value != nullptr ? 'x' : '-';
    }
    for (const auto& [key, value] : node.attributes) {
        const auto* encoded = std::get_if<EncodedAttribute>(&value);
        form.append(1, '\0').append(key).append(1, static_cast<char>(value.index()));
        if (encoded != nullptr) form += encoded->bytes;
    }
    return form;
}

void check_structure(const Model& model) {
    if (model.graph.outputs.empty()) throw wire::Malformed("it has no outputs");
    std::unordered_set<std::string> forms;
    for (const Node* node : all_nodes(model.graph)) {
        auto violation = forms.insert(form_of(*node)).second ? libonnx::schema_violation(*node) : std::nullopt;
        if (!violation) violation = subgraph_mismatch(*node);
        if (violation) throw wire::Malformed(describe(*node) + " is malformed: " + *violation);
    }
}

/// Checks a model, and returns it in the form that load_model() promises. Null if it has that form already.
std::unique_ptr<Model> working_form(const Model& written, const fs::path& path) {
    try {
        auto changed = written.functions.empty() ? nullptr : libonnx::inline_functions(written);
        const Model& inlined = changed ? *changed : written;
        if (inlined.opset() <= newest_opset) check_structure(inlined);
        if (!inlined.opsets.contains("")) return changed;
        // The converter would drop the batch axis of opset 8's Scan from the model's inputs.
        const auto is_scan = [](const Node* node) { return node->is("Scan"); };
        if (inlined.opset() < oldest_working_opset && std::ranges::none_of(all_nodes(inlined.graph), is_scan)) {
            if (auto converted = libonnx::convert_opset(inlined, oldest_working_opset)) return converted;
        }
        if (inlined.opset() < oldest_opset || inlined.opset() > newest_opset) {
            throw bad_input("{} has opset {}; trtmend reads {} to {}. Export it with opset 17, say.", path.string(),
                            inlined.opset(), oldest_opset, newest_opset);
        }
        return changed;
    } catch (const wire::Malformed& error) {
        throw invalid_model(path, error.what());
    }
}

wire::Message with_external_data(const Model& model, const fs::path& location,
                                 const std::function<void(std::string_view)>& write) {
    size_t end = 0;
    return encode_model(model, [&](const Tensor& tensor) -> std::optional<ExternalData> {
        const std::string_view bytes = tensor.bytes.view;
        if (bytes.size() < smallest_external_tensor) return std::nullopt;
        const size_t gap = -end % external_alignment;
        write(std::string(gap, '\0'));
        write(bytes);
        end += gap + bytes.size();
        return ExternalData{location.string(), end - bytes.size(), bytes.size()};
    });
}

void write_message(const wire::Message& message, const fs::path& path) {
    OutputFile file(path);
    message.write_to([&](std::string_view piece) { file.write(piece); });
    file.close();
}

}  // namespace

bool is_text_model(const fs::path& path) {
    return is_one_of(lowercase(path.extension().string()), {".onnxtxt", ".onnxtext"});
}

std::unique_ptr<Model> read_model(const fs::path& path) {
    const Bytes file = map_file(path);
    ExternalFiles external(path);
    try {
        const Bytes encoded = is_text_model(path) ? Bytes::own(libonnx::parse_text(plain_text(file.view))) : file;
        auto model = decode_model(encoded, [&](const ExternalData& data) { return external.fetch(data); });
        model->source_files = external.paths();
        return model;
    } catch (const wire::Malformed& error) {
        const auto guess = is_text_model(path) && !file.view.empty() ? std::nullopt : recognise(file.view);
        if (guess) throw bad_input("{} is not an ONNX model: {}.", path.string(), *guess);
        if (dynamic_cast<const wire::CutOff*>(&error) != nullptr && file.view.starts_with('\x08')) {
            throw bad_input("{} is not a whole ONNX model: it is cut off after {} bytes. Download or copy it again.",
                            path.string(), file.view.size());
        }
        throw invalid_model(path, error.what());
    }
}

std::unique_ptr<Model> load_model(const fs::path& path) {
    auto written = read_model(path);
    auto changed = working_form(*written, path);
    return changed ? std::move(changed) : std::move(written);
}

ModelFile::ModelFile(fs::path path)
    : path_(std::move(path)), as_written_(read_model(path_)), model_(working_form(*as_written_, path_)) {
    if (!model_) model_ = as_written_;
}

ModelFile ModelFile::temporary(const Model& model, const fs::path& neighbour) {
    auto folder = neighbour.empty() ? std::make_shared<ScratchFolder>() : std::make_shared<ScratchFolder>(neighbour);
    return saved_in(std::move(folder), model, largest_protobuf);
}

ModelFile ModelFile::for_runtime(const Model& model) {
    return saved_in(std::make_shared<ScratchFolder>(), model, largest_file_to_parse);
}

ModelFile ModelFile::saved_in(std::shared_ptr<const ScratchFolder> folder, const Model& model, size_t largest_file) {
    save_model(model, *folder / "model.onnx", largest_file);
    ModelFile file(*folder / "model.onnx");
    file.folder_ = std::move(folder);
    return file;
}

ModelFile ModelFile::with_edits(std::unique_ptr<Model> edited) const {
    ModelFile file = *this;
    file.as_written_ = file.model_ = std::move(edited);
    file.has_edits_ = true;
    return file;
}

fs::path external_data_path(const fs::path& model_path) { return model_path.string() + ".data"; }

size_t bytes_on_disk(const Model& model) {
    size_t bytes = 0;
    for (const fs::path& file : model.source_files) bytes += fs::file_size(file);
    return bytes;
}

void save_model(const Model& model, const fs::path& path, size_t largest_file) {
    wire::Message message = encode_model(model);
    if (message.size() > largest_file) {
        const fs::path data_path = external_data_path(path);
        OutputFile data(data_path);
        message = with_external_data(model, data_path.filename(), [&](std::string_view bytes) { data.write(bytes); });
        data.close();
    }
    write_message(message, path);
}

void publish_model(const ScratchFolder& stage, const fs::path& path) {
    const fs::path staged = stage / path.filename();
    const fs::path spare = fs::path(path).replace_filename(staged.parent_path().filename().string() + ".data");
    // Two files cannot be replaced at once. So the new model first goes by a second name of its data, while the first
    // name changes hands.
    std::error_code no_link;
    const bool replaces_data = fs::exists(external_data_path(staged)) && fs::exists(external_data_path(path));
    if (replaces_data) {
        write_message(with_external_data(*read_model(staged), spare.filename(), [](std::string_view) {}),
                      stage / "bridge");
        fs::create_hard_link(external_data_path(staged), spare, no_link);
        if (no_link) fs::remove(stage / "bridge");
    }
    restrict_access(external_data_path(staged), path);
    restrict_access(stage / "bridge", staged);
    restrict_access(stage / "bridge", path);
    const InterruptsHeld until_it_is_in_place;
    if (replaces_data && !no_link) fs::rename(stage / "bridge", path);
    stage.publish(path.filename());
    if (replaces_data) fs::remove(spare);
}

}  // namespace trtmend
