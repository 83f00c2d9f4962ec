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

constexpr size_t largest_protobuf = 2'000'000'000;

/// Where save_model() puts the weights of a model that is too large for one file.
fs::path external_data_path(const fs::path& model_path);

/// Of the file that it was read from, with its external data.
size_t bytes_on_disk(const Model& model);

/// Not atomic: write into a ScratchFolder, and call publish_model().
void save_model(const Model& model, const fs::path& path, size_t largest_file = largest_protobuf);
/// Moves the model of this file name into place. At every moment `path` is the earlier model or the new one, whole.
void publish_model(const ScratchFolder& stage, const fs::path& path);

}  // namespace trtmend
