#include "verify/runnable.h"

#include <algorithm>

#include "bound/nms_plugin.h"
#include "io/model_file.h"
#include "verify/instrument.h"
#include "verify/stand_ins.h"

namespace trtmend {
namespace {

/// Later IR versions only add types that ONNX Runtime would refuse anyway.
constexpr int64_t newest_runnable_ir = 13;

}  // namespace

bool prepare_for_runtime(Model& model, Noise noise) {
    bool has_changed = model.ir_version > newest_runnable_ir;
    model.ir_version = std::min(model.ir_version, newest_runnable_ir);
    has_changed |= spell_out_nms_plugins(model);
    has_changed |= emulate_halves(model);
    has_changed |= !stand_in_for_custom_operators(model).empty();
    has_changed |= noise == Noise::Fixed && fix_noise(model);
    has_changed |= shield_top_k(model);
    return has_changed;
}

fs::path runnable(const fs::path& model, const fs::path& copy) {
    const auto loaded = load_model(model);
    if (!prepare_for_runtime(*loaded) && !is_text_model(model)) return model;
    save_model(*loaded, copy);
    return copy;
}

}  // namespace trtmend
