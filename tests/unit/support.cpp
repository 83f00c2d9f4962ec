#include "support.h"

#include <algorithm>

#include "io/model_file.h"

namespace trtmend {

fs::path source_path(const std::string& relative) { return fs::path(TRTMEND_SOURCE_DIR) / relative; }

std::vector<fs::path> files_below(const fs::path& folder, std::string_view ending) {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
        if (entry.path().extension() == ending) files.push_back(entry.path());
    }
    std::ranges::sort(files);
    return files;
}

fs::path write_text_model(const ScratchFolder& scratch, const std::string& text, const std::string& name) {
    write_file(scratch / name,
               (contains(text, "ir_version") ? "" : R"(<ir_version: 8, opset_import: ["" : 17]> )") + text);
    return scratch / name;
}

std::unique_ptr<Model> model_from_text(const std::string& text) {
    const ScratchFolder scratch;
    return load_model(write_text_model(scratch, text));
}

Value* value_named(const Model& model, const std::string& name) {
    for (const Graph* graph : all_graphs(model.graph)) {
        for (Value* value : own_values(*graph)) {
            if (value->name == name) return value;
        }
    }
    throw std::out_of_range("no value is named " + name);
}

Fixture::Fixture(fs::path file) : path(std::move(file)) {
    const Bytes text = map_file(path);
    for (const std::string& line : split(is_text_model(path) ? text.view : "", '\n')) {
        const size_t colon = line.find(": ");
        if (line.starts_with("# ") && colon != std::string::npos)
            header[line.substr(2, colon - 2)] = line.substr(colon + 2);
    }
}

std::vector<std::string> Fixture::words(const std::string& key) const {
    return header.contains(key) ? split(header.at(key), ' ') : std::vector<std::string>{};
}

ShapeFlags Fixture::shapes() const {
    const auto ends = words("shapes");
    return ends.empty() ? ShapeFlags{} : ShapeFlags{ends.at(0), ends.at(1), ends.at(2)};
}

}  // namespace trtmend
