#include "io/model_file.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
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
        const fs::path path = model_.parent_path() / relative;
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

/// Editors on Windows add a byte order mark, and PowerShell's `>` writes UTF-16.
std::string_view plain_text(std::string_view text, const fs::path& path) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
        throw bad_input("{} is saved as UTF-16. Save it as UTF-8.", path.string());
    }
    return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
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

}  // namespace

bool is_text_model(const fs::path& path) {
    return is_one_of(lowercase(path.extension().string()), {".onnxtxt", ".onnxtext"});
}

std::unique_ptr<Model> read_model(const fs::path& path) {
    const Bytes file = map_file(path);
    ExternalFiles external(path);
    try {
        const Bytes encoded = is_text_model(path) ? Bytes::own(libonnx::parse_text(plain_text(file.view, path))) : file;
        auto model = decode_model(encoded, [&](const ExternalData& data) { return external.fetch(data); });
        model->source_files = external.paths();
        return model;
    } catch (const wire::Malformed& error) {
        const auto guess = is_text_model(path) && !file.view.empty() ? std::nullopt : recognise(file.view);
        if (guess) throw bad_input("{} is not an ONNX model: {}.", path.string(), *guess);
        throw invalid_model(path, error.what());
    }
}

std::unique_ptr<Model> load_model(const fs::path& path) {
    auto model = read_model(path);
    try {
        if (!model->functions.empty()) model = libonnx::inline_functions(*model);
        if (model->opset() <= newest_opset) check_structure(*model);
        // The converter would drop the batch axis of opset 8's Scan from the model's inputs.
        const bool has_scan =
            std::ranges::any_of(all_nodes(model->graph), [](const Node* node) { return node->is("Scan"); });
        if (model->opsets.contains("") && model->opset() < oldest_working_opset && !has_scan) {
            if (auto converted = libonnx::convert_opset(*model, oldest_working_opset)) model = std::move(converted);
        }
        if (model->opsets.contains("") && (model->opset() < oldest_opset || model->opset() > newest_opset)) {
            throw bad_input("{} has opset {}; trtmend reads {} to {}. Export it with opset 17, say.", path.string(),
                            model->opset(), oldest_opset, newest_opset);
        }
    } catch (const wire::Malformed& error) {
        throw invalid_model(path, error.what());
    }
    return model;
}

fs::path external_data_path(const fs::path& model_path) { return model_path.string() + ".data"; }

void save_model(const Model& model, const fs::path& path, size_t largest_file) {
    wire::Message message = encode_model(model);
    if (message.size() > largest_file) {
        const fs::path data_path = external_data_path(path);
        OutputFile data(data_path);
        size_t end = 0;
        message = encode_model(model, [&](const Tensor& tensor) -> std::optional<ExternalData> {
            const std::string_view bytes = tensor.bytes.view;
            if (bytes.size() < smallest_external_tensor) return std::nullopt;
            const size_t gap = -end % external_alignment;
            data.write(std::string(gap, '\0'));
            data.write(bytes);
            end += gap + bytes.size();
            return ExternalData{data_path.filename().string(), end - bytes.size(), bytes.size()};
        });
        data.close();
    }
    OutputFile file(path);
    message.write_to([&](std::string_view piece) { file.write(piece); });
    file.close();
}

}  // namespace trtmend
