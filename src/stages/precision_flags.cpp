#include "stages/precision_flags.h"

#include "base/error.h"
#include "base/text.h"
#include "engine/model_types.h"
#include "precision/calibration_cache.h"
#include "precision/layer_types.h"

namespace trtmend {
namespace {

void settle_layers(Source& source) {
    Precision& precision = source.request.precision;
    const LayerTypes layers(source.request.layers);
    if (const std::vector<std::string> unmatched = layers.unmatched(source.model()); !unmatched.empty()) {
        source.notes.push_back(fmt::format("No node of the model is called '{}', so that type was given to none.",
                                           join(unmatched, "', '")));
    }
    const Precision named = layers.lowest();
    if (!precision.half) source.only_for_named.half = precision.half = named.half;
    if (!precision.has_int8) source.only_for_named.has_int8 = precision.has_int8 = named.has_int8;
}

void settle_int8(Source& source) {
    Request& request = source.request;
    const bool asks_for_int8 = request.precision.has_int8 || request.wants_best;
    if (asks_for_int8 && fs::exists(request.calibration_cache)) {
        source.cached_scales = read_calibration_cache(request.calibration_cache);
        source.other_files.push_back(request.calibration_cache);
    } else if (!request.calibration_cache.empty()) {
        source.notes.push_back(fmt::format("--calib had no effect, since {}.",
                                           asks_for_int8 ? "its file does not exist" : "it needs --int8"));
    }
    if (!asks_for_int8 || source.contract.precision.is_reduced()) return;
    const bool has_samples = !source.samples.empty();
    if (types_in(source.model()).is_quantized && (!has_samples || request.wants_best)) {
        request.precision.has_int8 = false;
        source.notes.emplace_back("The model is quantized already, so its own Q/DQ nodes decide what is int8.");
    } else if (request.builder_settings.uses_dla()) {
        request.precision.has_int8 = false;
        source.notes.emplace_back(
            "The engine is not int8, since trtmend writes Q/DQ nodes, which a DLA does not take.");
    } else if (request.precision.half || (request.only_allows_int8 && source.cached_scales.empty())) {
        // As in trtexec, these flags only allow their types. Without samples, a wider one still serves.
        request.precision.has_int8 = has_samples;
        if (!has_samples) source.notes.emplace_back("Nothing is int8, since its scales need samples (--inputs).");
    }
}

/// In trtexec these two only allow what the model has, so a line with them must not fail for want of samples.
void settle_fp8_and_int4(Source& source) {
    Precision& precision = source.request.precision;
    if (!precision.has_fp8 && !precision.has_int4) return;
    if (!source.contract.precision.is_reduced() && types_in(source.model()).is_quantized) {
        precision.has_fp8 = precision.has_int4 = false;
        source.notes.emplace_back("The model is quantized already, so --fp8 and --int4 add nothing to its Q/DQ nodes.");
    } else if (precision.has_fp8 && source.samples.empty() && !source.contract.precision.has_fp8) {
        precision.has_fp8 = false;
        source.notes.emplace_back("--fp8 had no effect, since its scales need samples (--inputs).");
    }
    if (!precision.has_fp8 && !precision.has_int4) return;
    if (!precision.half) precision.half = DataType::Float16;
    precision = precision.with_quantized(precision.quantized());
}

}  // namespace

void settle_precision(Source& source) {
    Request& request = source.request;
    Precision& precision = request.precision;
    // A DLA computes in nothing wider, so trtexec turns FP16 on for it too.
    const bool uses_dla = request.builder_settings.uses_dla();
    if ((request.wants_best && !precision.half) || uses_dla) precision.half = DataType::Float16;
    if (request.wants_best && source.contract.precision.is_reduced()) precision = source.contract.precision;
    if (!request.layers.empty()) settle_layers(source);
    settle_int8(source);
    settle_fp8_and_int4(source);
    if (uses_dla && !request.layers.empty()) {
        throw bad_input(
            "on a DLA, TensorRT chooses each layer's type itself. Drop --layerPrecisions and --layerOutputTypes, and "
            "send the layers that need FP32 to the GPU with --layerDeviceTypes.");
    }
}

}  // namespace trtmend
