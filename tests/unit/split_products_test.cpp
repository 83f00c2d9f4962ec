#include "rewrite/split_products.h"

#include <bit>
#include <cmath>

#include "io/model_file.h"
#include "ir/walk.h"
#include "rewrite/edit.h"
#include "rewrite/emitter.h"
#include "rewrite/expose.h"
#include "runtime/ort_runner.h"
#include "support.h"

namespace trtmend {
namespace {

double as_tf32(double value) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 13U << 13U);
}

/// The sum of the model's products of single numbers, each with its operands cut to TF32.
double products_in_tf32(const Model& model, const Tensors& inputs) {
    const auto probed = model.clone();
    const Analysis facts(*probed);
    std::vector<Node*> products = all_nodes(probed->graph);
    std::erase_if(products, [](const Node* node) { return !node->is("MatMul"); });
    for (const Node* node : products) {
        if (can_expose(*node->input(0), facts)) expose(*node->input(0), facts);
    }
    const ModelFile file = ModelFile::temporary(*probed);
    Tensors known = OrtRunner(file.path(), Optimize::No).run(inputs, Seconds(60)).outputs;
    known.insert(inputs.begin(), inputs.end());
    double sum = 0;
    for (const Node* node : products)
        sum +=
            as_tf32(known.at(node->input(0)->name).real_at(0)) * as_tf32(node->input(1)->constant().value().real_at(0));
    return sum;
}

TEST(SplitProducts, RegainWhatTf32Drops) {
    const auto plain =
        model_from_text("g (float[1,1] x) => (float[1,1] y) <float[1,1] w = {0.7321}> { y = MatMul(x, w) }");
    const auto split = plain->clone();
    SizeEstimates sizes(*split, {});
    split_product(*split->graph.nodes.front(), sizes);
    finish_editing(*split);
    for (const float x : {1.2345F, -987.654F, 3.3e-20F, 7.7e20F}) {
        const Tensors inputs{{"x", Tensor::of_reals(DataType::Float, {1, 1}, {x})}};
        const double exact = static_cast<double>(x) * 0.7321F;
        EXPECT_GT(std::abs(products_in_tf32(*plain, inputs) / exact - 1), 1e-4) << x;
        EXPECT_LT(std::abs(products_in_tf32(*split, inputs) / exact - 1), 2e-6) << x;
    }
}

TEST(SplitProducts, KeepAConvolutionInOneKernel) {
    const Tensors inputs{{"x", Tensor::of_reals(DataType::Float, {1, 4, 1}, {1.2345, -6.789, 0.4321, 98.76})}};
    const auto result_of = [&](const Model& model) {
        return OrtRunner(ModelFile::temporary(model).path(), Optimize::No).run(inputs, Seconds(60)).outputs.at("y");
    };
    for (const auto& [op, dims] : {std::pair("Conv", "2,4,1"), std::pair("Conv <group = 2>", "4,2,1"),
                                   std::pair("Conv <group = 4>", "8,1,1"), std::pair("ConvTranspose", "4,2,1")}) {
        const auto plain = model_from_text(fmt::format(
            "g (float[1,4,1] x) => (float[1,?,1] y) <float[{}] w = {{0.7321, 1.1, -2.3, 3.7, 0.9, 5.3, 1.7, "
            "-4.1}}> {{ y = {}(x, w) }}",
            dims, op));
        const auto split = plain->clone();
        SizeEstimates sizes(*split, {});
        split_product(*split->graph.nodes.front(), sizes);
        finish_editing(*split);
        EXPECT_EQ(std::ranges::count_if(split->graph.nodes, [](const Node* node) { return sums_products(*node); }), 1);
        const Tensor wanted = result_of(*plain);
        const Tensor got = result_of(*split);
        ASSERT_EQ(got.dims, wanted.dims) << op;
        for (size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got.real_at(i) / wanted.real_at(i), 1, 2e-6) << op;
    }
}

TEST(SplitProducts, GiveAConvolutionChannelsInFours) {
    const auto model = model_from_text(
        "g (float[1,3,1] x) => (float[1,1,1] y) <float[1,3,1] w = {0.7321, 1.1, -2.3}> { y = Conv(x, w) }");
    SizeEstimates sizes(*model, {});
    split_product(*model->graph.nodes.front(), sizes);
    finish_editing(*model);
    const Node& conv = **std::ranges::find(model->graph.nodes, "Conv", &Node::op);
    EXPECT_EQ(Analysis(*model)[conv.input(0)].shape.value().at(1), 12);
    const Tensors inputs{{"x", Tensor::of_reals(DataType::Float, {1, 3, 1}, {1.2345, -6.789, 98.76})}};
    const RunResult result = OrtRunner(ModelFile::temporary(*model).path(), Optimize::No).run(inputs, Seconds(60));
    EXPECT_NEAR(result.outputs.at("y").real_at(0), (0.7321 * 1.2345) - (1.1 * 6.789) - (2.3 * 98.76), 1e-4);
}

TEST(SplitProducts, LieSideBySideWhereTheResultIsSmall) {
    const auto waves = [](const Ints& dims) {
        std::vector<double> entries(element_count(dims).value());
        for (size_t i = 0; i < entries.size(); ++i) entries[i] = std::sin(static_cast<double>(i * i));
        return Tensor::of_reals(DataType::Float, dims, entries);
    };
    const auto result_of = [&](const Model& model) {
        return OrtRunner(ModelFile::temporary(model).path(), Optimize::No)
            .run({{"x", waves({2, 128, 5, 4})}}, Seconds(60))
            .outputs.at("y");
    };
    for (const auto& [batch, groups] : {std::pair("2", 6), std::pair("N", 1)}) {
        const auto plain = model_from_text(fmt::format(
            "g (float[{},128,5,4] x) => (float[?,3,?,?] y) <float[3] b = {{1, -2, 3}}> {{ y = Conv <pads = [1,0,1,1], "
            "strides = [2,1]> (x, b, b) }}",
            batch));
        Node& conv = *plain->graph.nodes.front();
        conv.set_input(1, Emitter(conv).constant(waves({3, 128, 3, 3})));
        finish_editing(*plain);
        const auto split = plain->clone();
        SizeEstimates sizes(*split, {});
        split_product(split->node(conv.id), sizes);
        finish_editing(*split);
        const std::vector<Node*> nodes = all_nodes(split->graph);
        EXPECT_EQ((*std::ranges::find(nodes, "Conv", &Node::op))->integer("group", 1), groups);
        const Tensor wanted = result_of(*plain);
        const Tensor got = result_of(*split);
        ASSERT_EQ(got.dims, wanted.dims);
        for (size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got.real_at(i), wanted.real_at(i), 1e-4);
    }
}

}  // namespace
}  // namespace trtmend
