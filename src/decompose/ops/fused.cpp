// What ONNX Runtime's optimizer has fused, taken apart again.

#include "base/text.h"
#include "decompose/shared.h"

namespace trtmend {
namespace {

Formula optional(Recipe& r, size_t input) { return r.has(input) ? r.in(input) : Formula(); }

Values biased_gelu(Recipe& r) { return {gelu(r.has(1) ? r.in(0) + r.in(1) : r.in(0), r.subject.op == "FastGelu")}; }

Values quick_gelu(Recipe& r) { return {r.in(0) * (r.in(0) * r.subject.real("alpha", 1.702F)).op("Sigmoid")}; }

Values skip_normalization(Recipe& r) {
    const bool centres = r.subject.op == "SkipLayerNormalization";
    const size_t bias = centres ? 4 : 3;
    const Formula sum = r.has(bias) ? r.in(0) + r.in(1) + r.in(bias) : r.in(0) + r.in(1);
    return {layer_norm(r, sum, r.shape(0).size(), centres, r.in(2), centres ? optional(r, 3) : Formula(),
                       r.subject.real("epsilon", 1e-12F)),
            nullptr, nullptr, sum};
}

Values embed_and_normalize(Recipe& r) {
    const Shape& tokens = r.shape(0, 2);
    Formula sum = r.in(2).gather(r.in(0)) + r.in(3).gather(r.has(8) ? r.in(8) : r.count_to(tokens[1]));
    if (r.has(1)) sum = sum + r.in(4).gather(r.in(1));
    const Formula lengths =
        r.has(7) ? where(is_equal(r.in(7), 1), r.in(7), 0).sum(1) : r.in(0).like(0).expand({tokens[0]});
    return {layer_norm(r, sum, 3, true, r.in(5), r.in(6), r.subject.real("epsilon", 1e-12F)), lengths, sum};
}

Values fused_product(Recipe& r) {
    const auto operand = [&](size_t input, const char* swaps, const char* swaps_batch) {
        const size_t rank = r.shape(input).size();
        const Formula x = r.flag(swaps_batch) && rank > 2 ? r.in(input).move_axis(rank, 0, rank - 2) : r.in(input);
        return r.flag(swaps) && rank > 1 ? x.move_axis(rank, rank - 1, rank - 2) : x;
    };
    const Formula a = operand(0, "transA", "transBatchA");
    return {matmul(a, operand(1, "transB", "transBatchB")) * r.subject.real("alpha", 1)};
}

Formula activated(Recipe& r, const Formula& x) {
    const std::string name = r.subject.text("activation", "Identity");
    const auto* listed = r.subject.find<std::vector<float>>("activation_params");
    const auto parameter = [&](size_t index, const char* attribute, float fallback) {
        return listed != nullptr && index < listed->size() ? (*listed)[index] : r.subject.real(attribute, fallback);
    };
    if (is_one_of(name, {"Identity", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"})) return x.op(name);
    if (name == "LeakyRelu") return x.op(name, {}, {{"alpha", parameter(0, "activation_alpha", 0.01F)}});
    if (name == "HardSigmoid")
        return x.op(
            name, {},
            {{"alpha", parameter(0, "activation_alpha", 0.2F)}, {"beta", parameter(1, "activation_beta", 0.5F)}});
    if (name != "Clip" || listed == nullptr || listed->size() != 2) Recipe::refuse("its activation has no rewrite");
    return x.op(name, {x.like((*listed)[0]), x.like((*listed)[1])});
}

Values fused_layer(Recipe& r) {
    Attributes attributes = r.subject.attributes;
    std::erase_if(attributes, [](const auto& entry) { return entry.first.starts_with("activation"); });
    const Formula result = r.in(0).op(r.subject.op == "FusedConv" ? "Conv" : "Gemm",
                                      r.has(2) ? Values{r.in(1), r.in(2)} : Values{r.in(1)}, attributes);
    return {activated(r, r.has(3) ? result + r.in(3) : result)};
}

}  // namespace

void add_fused_recipes(Decompositions& all) {
    all.add({"com.microsoft.BiasGelu", "com.microsoft.FastGelu", "com.microsoft.Gelu"}, biased_gelu);
    all.add({"com.microsoft.EmbedLayerNormalization"}, embed_and_normalize);
    all.add({"com.microsoft.FusedConv", "com.microsoft.FusedGemm"}, fused_layer);
    all.add({"com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul"}, fused_product);
    all.add({"com.microsoft.QuickGelu"}, quick_gelu);
    all.add({"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"},
            skip_normalization);
}

}  // namespace trtmend
