#include "verify/tolerance.h"

#include <algorithm>

#include "ir/walk.h"

namespace trtmend {
namespace {

float step_of(std::optional<DataType> type) {
    if (type == DataType::BFloat16) return bf16_step;
    return type == DataType::Float16 ? fp16_step : 0;
}

}  // namespace

std::string Arithmetic::text() const {
    if (!has_tf32) return precision.text();
    return precision.is_reduced() ? precision.text() + ",tf32" : "tf32";
}

float Arithmetic::step_for(DataType type) const {
    return std::max({fp32_step, step_of(precision.half), step_of(type)});
}

NoiseSettings Arithmetic::noise(size_t run) const {
    const size_t pair = run / 2;
    const bool is_by_position = pair != 0 && pair != 2;
    const auto flag = [](bool is_set) { return is_set ? 1.0F : 0.0F; };
    return {.seed = static_cast<float>(is_by_position ? 2 * pair : run),
            .gain = (pair == 0 ? 1 : loudest_gain) * (run % 2 == 0 ? 1.0F : -1.0F),
            .is_by_position = flag(is_by_position),
            .half_step = step_of(precision.half),
            .is_on_gpu = flag(is_on_gpu),
            .has_tf32 = flag(has_tf32),
            .has_int8 = flag(precision.has_int8),
            .has_fp8 = flag(precision.has_fp8),
            .has_int4 = flag(precision.has_int4),
            .has_clipping = flag(has_clipping)};
}

Budget Budget::of(const Precision& asked) {
    if (asked.quantized()) return {Level::Int8};
    return {asked.half == DataType::BFloat16 ? Level::Bf16 : Level::Fp16};
}

Tolerance Tolerance::for_arithmetic(const Arithmetic& used, const Precision& asked) const {
    Tolerance tolerance{rtol, atol, used, std::nullopt, limits};
    if (used.precision.is_reduced()) {
        tolerance.budget = Budget::of(asked);
    } else if (used.has_tf32) {
        // Nobody asked for TF32, and TensorRT-RTX cannot do without it. This only stops what it ruins.
        tolerance.budget = {Budget::Level::Int8};
    }
    if (tolerance.budget) tolerance.budget->limits = limits;
    return tolerance;
}

Precision together(const Precision& a, const Precision& b) {
    return {step_of(a.half) >= step_of(b.half) ? a.half : b.half, a.has_int8 || b.has_int8, a.has_fp8 || b.has_fp8,
            a.has_int4 || b.has_int4};
}

Precision in_both(const Precision& a, const Precision& b) {
    return {a.half == b.half ? a.half : std::nullopt, a.has_int8 && b.has_int8, a.has_fp8 && b.has_fp8,
            a.has_int4 && b.has_int4};
}

Precision precision_in(const Model& model, const Analysis& facts) {
    Precision precision;
    for (const Node* node : all_nodes(model.graph)) {
        const DataType type = facts[node->output()].type;
        precision = together(precision, {step_of(type) > 0 ? std::optional(type) : std::nullopt});
        if (node->is("QuantizeLinear")) (type == DataType::Float8 ? precision.has_fp8 : precision.has_int8) = true;
        precision.has_int4 |= node->is("DequantizeLinear") && facts[node->input(0)].type == DataType::Int4;
    }
    return precision;
}

}  // namespace trtmend
