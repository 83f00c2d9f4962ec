#include "verify/runnable.h"

#include <algorithm>
#include <unordered_set>

#include "io/model_file.h"
#include "ir/walk.h"
#include "rewrite/edit.h"
#include "verify/instrument.h"
#include "verify/stand_ins.h"

namespace trtmend {
namespace {

/// Later IR versions only add types that ONNX Runtime would refuse anyway.
constexpr int64_t newest_runnable_ir = 13;

/// TensorRT takes two nodes of one name, and ONNX Runtime does not.
bool rename_twins(Model& model) {
    std::unordered_set<std::string_view> names;
    const auto is_twin = [&](const Node* node) { return !node->name.empty() && !names.insert(node->name).second; };
    const bool has_twins = std::ranges::any_of(model.graph.nodes, is_twin);
    if (has_twins) finish_editing(model);
    return has_twins;
}

/// The attribute only allows a kernel to round the activations, as far as to int8, and is no part of the meaning.
bool compute_packed_products_exactly(Model& model) {
    bool has_changed = false;
    for (Node* node : all_nodes(model.graph)) has_changed |= is_packed_product(*node) && node->erase("accuracy_level");
    return has_changed;
}

}  // namespace

bool prepare_for_runtime(Model& model, RandomNumbers numbers) {
    bool has_changed = model.ir_version > newest_runnable_ir;
    model.ir_version = std::min(model.ir_version, newest_runnable_ir);
    has_changed |= rename_twins(model);
    has_changed |= compute_packed_products_exactly(model);
    has_changed |= spell_out_plugins(model);
    has_changed |= emulate_halves(model);
    has_changed |= !stand_in_for_custom_operators(model).empty();
    has_changed |= numbers == RandomNumbers::Fixed && fix_random_numbers(model);
    has_changed |= shield_top_k(model);
    return has_changed;
}

fs::path runnable(const ModelFile& file, const fs::path& copy, std::optional<DataType> half) {
    const auto loaded = file.model()->clone();
    if (half) emulate_halves(*loaded, *half);
    // ONNX Runtime follows no link out of the model's folder, and Hugging Face's cache is made of such links.
    const auto is_link = [](const fs::path& path) { return fs::is_symlink(path); };
    const bool has_linked_data = loaded->source_files.size() > 1 && std::ranges::any_of(loaded->source_files, is_link);
    const bool is_in_file = !is_text_model(file.path()) && !file.has_edits();
    if (!prepare_for_runtime(*loaded) && is_in_file && !has_linked_data && !half) return file.path();
    save_model(*loaded, copy, largest_file_to_parse);
    return copy;
}

}  // namespace trtmend
