#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "system/files.h"

namespace trtmend {

/// One tensor for each of a model's inputs.
struct Sample {
    /// A file's path, or how the sample was generated.
    std::string origin;
    Tensors inputs;
};

/// Reads `--inputs`, and converts each array to its input's type.
///
/// An .npz is one sample. For a model with one input, so is each .npy; with several, the .npy files of one folder make
/// one sample and are named after the inputs. A folder stands for the files and folders in it.
std::vector<Sample> read_samples(const std::vector<fs::path>& paths, const Model& model);

/// "'image', 'size'".
std::string input_names(const Model& model);
/// "[batch,3,?,?]".
std::string declared_shape_text(const Value& value);
/// Whether the declaration of an input allows these dimensions.
bool fits_declaration(const Value& input, const Ints& dims);

}  // namespace trtmend
