#pragma once

#include <memory>

#include "ir/graph.h"
#include "system/files.h"

namespace trtmend {

/// Whether the name says that the file is in ONNX's text syntax.
bool is_text_model(const fs::path& path);

/// The model as the file has it. Weights stay mapped on disk.
std::unique_ptr<Model> read_model(const fs::path& path);

/// The form that the analysis and the rules work on: local functions inlined, opset 9 or later, every standard node
/// checked against its schema.
std::unique_ptr<Model> load_model(const fs::path& path);

/// A model together with the file that holds it. ONNX Runtime and TensorRT take the file and all else takes the model,
/// so that no file is read twice. Copies share both.
class ModelFile {
public:
    explicit ModelFile(fs::path path);
    /// Saves the model and reads it back, so that a check of it covers the writing too. The file lies beside
    /// `neighbour` or else in the temporary folder, and goes with the last copy.
    static ModelFile temporary(const Model& model, const fs::path& neighbour = {});
    /// The same for a file that only ONNX Runtime reads, in the form that it loads fastest.
    static ModelFile for_runtime(const Model& model);

    /// A changed model under this one's path, although the file does not hold it.
    ModelFile with_edits(std::unique_ptr<Model> edited) const;
    bool has_edits() const { return has_edits_; }

    const fs::path& path() const { return path_; }
    /// As load_model() gives it.
    const std::shared_ptr<const Model>& model() const { return model_; }
    /// As read_model() gives it.
    const Model& as_written() const { return *as_written_; }

private:
    static ModelFile saved_in(std::shared_ptr<const ScratchFolder> folder, const Model& model, size_t largest_file);

    std::shared_ptr<const ScratchFolder> folder_;
    fs::path path_;
    std::shared_ptr<const Model> as_written_;
    std::shared_ptr<const Model> model_;
    bool has_edits_ = false;
};

constexpr size_t largest_protobuf = 2'000'000'000;
/// For a file that only ONNX Runtime reads. It maps external weights, and copies the others twice.
constexpr size_t largest_file_to_parse = size_t{1} << 25U;

/// Where save_model() puts the weights of a model that is too large for one file.
fs::path external_data_path(const fs::path& model_path);

/// Of the file that it was read from, with its external data.
size_t bytes_on_disk(const Model& model);

/// Not atomic: write into a ScratchFolder, and call publish_model().
void save_model(const Model& model, const fs::path& path, size_t largest_file = largest_protobuf);
/// Moves the model of this file name into place. At every moment `path` is the earlier model or the new one, whole.
void publish_model(const ScratchFolder& stage, const fs::path& path);

}  // namespace trtmend
