#include "verify/detections.h"

#include "report/report.h"
#include "support.h"

namespace trtmend {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Tensor floats(Ints dims, const std::vector<double>& values) {
    return Tensor::of_reals(DataType::Float, std::move(dims), values);
}

/// Box i is [i, i, i, i], and its label is i.
Tensors detections(const std::vector<double>& scores, const Ints& order) {
    std::vector<double> corners;
    for (const int64_t box : order) corners.insert(corners.end(), 4, static_cast<double>(box));
    const int64_t count = std::ssize(order);
    return {{"a", floats({count, 4}, corners)},
            {"b", floats({count}, scores)},
            {"c", Tensor::of_integers(DataType::Int64, {count}, order)}};
}

Ints aligned_labels(const std::vector<double>& scores, const Ints& order) {
    const Tensors expected = detections(scores, {0, 1, 2});
    Tensors actual = detections(scores, order);
    Detections::find(expected).value().align(actual);
    return actual.at("c").integers();
}

TEST(Detections, OnlyNearTiesMaySwap) {
    EXPECT_THAT(aligned_labels({0.9, 0.5001, 0.5}, {0, 2, 1}), ElementsAre(0, 1, 2));
    EXPECT_THAT(aligned_labels({0.9, 0.51, 0.5}, {0, 2, 1}), ElementsAre(0, 2, 1));
    EXPECT_THAT(aligned_labels({0.9, 0.5001, 0.5}, {1, 0, 2}), ElementsAre(1, 0, 2));
}

TEST(Detections, AnErrorInOneScoreDoesNotKeepOthersFromSwapping) {
    const Tensors expected = detections({0.9, 0.5001, 0.5}, {0, 1, 2});
    Tensors actual = detections({0.9005, 0.5001, 0.5}, {0, 2, 1});
    Detections::find(expected).value().align(actual);
    EXPECT_THAT(actual.at("c").integers(), ElementsAre(0, 1, 2));
    EXPECT_NEAR(actual.at("b").real_at(0), 0.9005, 1e-6) << "the error is left for the comparison";
}

TEST(Detections, UnsortedScoresAreNoDetections) {
    EXPECT_FALSE(Detections::find(detections({0.5, 0.9, 0.1}, {0, 1, 2})));
}

/// Of twenty masks, the first `moved` become `mask`. The others are off by `error`, and the original's by `noise`.
size_t forgiven(size_t moved, const std::pair<double, double>& mask, double box_error, double error = 0,
                double noise = 0) {
    constexpr int64_t count = 20;
    const auto outputs = [&](size_t changed, double off) {
        std::vector<double> boxes(4 * count, 1);
        std::vector<double> masks;
        for (size_t i = 0; i < count; ++i) {
            boxes[4 * i] += i < changed || off > 0 ? box_error : 0;
            masks.push_back(i < changed ? mask.first : 1);
            masks.push_back(i < changed ? mask.second : off);
        }
        return Tensors{{"boxes", floats({count, 4}, boxes)},
                       {"masks", floats({count, 1, 2}, masks)},
                       {"scores", floats({count}, std::vector(count, 0.5))}};
    };
    const Tensors expected = outputs(0, 0);
    Tensors actual = outputs(moved, error);
    return Detections::find(expected).value().forgive_jumps(outputs(0, noise), actual, {});
}

TEST(Detections, AFewMasksMayMoveWhereRoundingMovedTheirBoxes) {
    EXPECT_EQ(forgiven(1, {0, 1}, 1e-6), 1);
    EXPECT_EQ(forgiven(2, {0, 1}, 1e-6), 0) << "too many";
    EXPECT_EQ(forgiven(1, {0, 1}, 0), 0) << "the box is the same";
    EXPECT_EQ(forgiven(1, {0, 0}, 1e-6), 0) << "the mask is gone";
}

TEST(Detections, MasksWithinTheToleranceDoNotCountAsMoved) {
    EXPECT_EQ(forgiven(1, {0, 1}, 1e-6, 0.005, 0.001), 1);
    EXPECT_EQ(forgiven(1, {0, 1}, 1e-6, 0.005, 0.0001), 0) << "all twenty are outside it";
}

TEST(Padding, IsTrimmedByTheContract) {
    const auto outputs = [](int64_t count) {
        return Tensors{{"y", floats({2, 3}, {1, 2, 0, 3, 4, 0})},
                       {"n", Tensor::of_integers(DataType::Int32, {1}, {count})}};
    };
    const std::vector<PaddedAxis> padding{{"y", 1, "n"}};
    Tensors two = outputs(2);
    EXPECT_THAT(trim_padding(two, padding), IsEmpty());
    EXPECT_THAT(two.at("y").dims, ElementsAre(2, 2));
    EXPECT_EQ(two.at("y").real_at(2), 3);
    Tensors one = outputs(1);
    EXPECT_THAT(trim_padding(one, padding), HasSubstr("is not zero"));
    Tensors four = outputs(4);
    EXPECT_THAT(trim_padding(four, padding), HasSubstr("outside its axis"));
}

std::string report_with_threshold(const std::string& threshold) {
    const ScratchFolder scratch;
    const std::string text = fmt::format(R"(g (float[1,8,4] boxes, float[1,1,8] logits) => (int64[K,3] kept)
        <int64[1] most = {{4}}, float[1] overlap = {{0.5}}, float[1] least = {{{}}}> {{
            scores = Sigmoid(logits)  kept = NonMaxSuppression(boxes, scores, most, overlap, least) }})",
                                         threshold);
    return to_text(fix({.model = write_text_model(scratch, text), .target = "rtx", .other_model = scratch / "o.onnx"}));
}

TEST(Detections, TheReportSaysWhenThereWereNone) {
    EXPECT_THAT(report_with_threshold("2"), HasSubstr("No input produced a detection"));
    EXPECT_THAT(report_with_threshold("0.5"), testing::Not(HasSubstr("No input produced a detection")));
}

}  // namespace
}  // namespace trtmend
