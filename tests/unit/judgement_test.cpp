// The noisy runs are scripted here, so that each test says just what evidence there is.

#include "verify/judgement.h"

#include <fmt/ranges.h>

#include <cmath>
#include <random>
#include <set>

#include "support.h"
#include "verify/matchers/rankings.h"
#include "verify/reference.h"
#include "verify/trimming.h"

namespace trtmend {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Tensor floats(Ints dims, const std::vector<double>& values) {
    return Tensor::of_reals(DataType::Float, std::move(dims), values);
}

Tensors vector_of(const std::vector<double>& values) { return {{"y", floats({std::ssize(values)}, values)}}; }

std::string mismatch(const Tensors& expected, const Tensors& noisy, const Tensors& actual,
                     const Tolerance& tolerance = {}) {
    std::vector<OutputTraits> outputs;
    for (const auto& entry : expected) outputs.push_back({.name = entry.first, .selector = expected.size() - 1});
    return Judgement(outputs, expected, actual, tolerance, [&](const NoiseSettings&) { return RunResult{noisy}; })
        .mismatch();
}

TEST(Dense, TheToleranceIsWhatTheNoiseHasShown) {
    const Tensors expected = vector_of({1000, 0, NAN});
    const Tensors actual = vector_of({1000, 1e-4, NAN});
    EXPECT_THAT(mismatch(expected, expected, actual), HasSubstr("at [1]"));
    EXPECT_THAT(mismatch(expected, vector_of({1000.1, 0, NAN}), actual), HasSubstr("at [1]"));
    EXPECT_THAT(mismatch(expected, vector_of({1000, 5e-5, NAN}), actual), IsEmpty());
}

TEST(Dense, TheUsersToleranceOverridesButExcusesNoNanOrShape) {
    const Tensors expected = vector_of({1, 0, NAN});
    const Tensors actual = vector_of({1, 5e-4, NAN});
    EXPECT_THAT(mismatch(expected, expected, actual, {.atol = 1e-3}), IsEmpty());
    EXPECT_THAT(mismatch(expected, actual, actual, {.atol = 1e-4}), HasSubstr("at [1]"));
    EXPECT_THAT(mismatch(expected, expected, vector_of({1, 0, 0}), {.atol = 1e3}), HasSubstr("at [2]"));
    EXPECT_THAT(mismatch(expected, expected, vector_of({1, 0}), {.atol = 1e3}), HasSubstr("shape"));
}

TEST(Dense, OneEntryMayBeFurtherOffThanAllTogether) {
    const auto ramp = [](double first_error, double other_errors) {
        std::vector<double> values{first_error};
        for (int i = 1; i < 100; ++i) values.push_back(i + other_errors);
        return vector_of(values);
    };
    EXPECT_THAT(mismatch(ramp(0, 0), ramp(1e-3, 1e-3), ramp(4e-3, 0)), IsEmpty());
    EXPECT_THAT(mismatch(ramp(0, 0), ramp(1e-3, 1e-3), ramp(4e-3, 4e-3)), HasSubstr("as a whole"));
}

TEST(Dense, AnEntryTakesTheNoiseOfARowThatMovesFarMoreThanTheOthers) {
    constexpr size_t width = 64;
    // The noise leaves the first entry of each row nearly in place.
    const auto tokens = [](double first_row, double other_rows, double first_entry = 0) {
        std::vector<double> values(16 * width);
        for (size_t i = 0; i < values.size(); ++i)
            values[i] = std::sin(i) + (i % width == 0 ? other_rows / 100 : i < width ? first_row : other_rows);
        values[0] += first_entry;
        return Tensors{{"y", floats({16, width}, values)}};
    };
    EXPECT_THAT(mismatch(tokens(0, 0), tokens(0.1, 1e-3), tokens(0, 0, 0.05)), IsEmpty());
    EXPECT_THAT(mismatch(tokens(0, 0), tokens(0.1, 1e-3), tokens(0, 0, 0.3)), HasSubstr("at [0,0]"));
    EXPECT_THAT(mismatch(tokens(0, 0), tokens(0.1, 0.1), tokens(0, 0, 0.05)), HasSubstr("at [0,0]"));
}

TEST(Dense, LouderRunsTellTheNoiseWhereTheCalmOnesChangeTheShape) {
    const Tensors expected = vector_of({1, 2, 3, 4});
    const auto noisy = [](const NoiseSettings& noise) {
        return RunResult{std::abs(noise.gain) == 1 ? vector_of({1, 2, 3}) : vector_of({1.04, 2.04, 3.04, 4.04})};
    };
    const auto judge = [&](double error) {
        return Judgement({{.name = "y"}}, expected, vector_of({1 + error, 2 + error, 3 + error, 4 + error}), {}, noisy);
    };
    const Judgement honest = judge(0.005);
    EXPECT_THAT(honest.mismatch(), IsEmpty());
    EXPECT_EQ(honest["y"].ties, 0);
    EXPECT_THAT(judge(0.07).mismatch(), HasSubstr("differs"));
}

TEST(Dense, AFewHugeEntriesDoNotHideThatNoiseScramblesTheRest) {
    const auto wave = [](double phase, size_t spike) {
        std::vector<double> values(100);
        for (size_t i = 0; i < values.size(); ++i)
            values[i] = i == spike ? 1e6 : std::sin(phase + static_cast<double>(i));
        return vector_of(values);
    };
    const auto judge = [&](const Tensors& noisy, const Tensors& actual) {
        return Judgement({{.name = "y"}}, wave(0, 0), actual, {},
                         [&](const NoiseSettings&) { return RunResult{noisy}; })["y"];
    };
    EXPECT_TRUE(judge(wave(2, 30), wave(2, 60)).is_unstable);
    EXPECT_THAT(judge(wave(2, 30), wave(2, 60)).mismatch, IsEmpty());
    EXPECT_THAT(judge(wave(2, 30), vector_of(std::vector<double>(100, 1e4))).mismatch, HasSubstr("differs"));
    // Noise that scrambles only the small entries, or moves only the huge ones, excuses nothing.
    EXPECT_THAT(judge(wave(2, 0), wave(4, 60)).mismatch, HasSubstr("differs"));
    EXPECT_THAT(judge(wave(0, 30), wave(4, 60)).mismatch, HasSubstr("differs"));
}

TEST(Dense, OnlyAGpuMayFlushASubnormalNumberThatIsScaledUpAgain) {
    const ScratchFolder scratch;
    Reference reference(ModelFile(write_text_model(scratch, R"(g (float[2] x) => (float[2] y)
        <float down = {1e-20}, float up = {1e20}> { tiny = Mul(x, down) y = Mul(tiny, up) })")));
    const Sample sample{"a test", {{"x", floats({2}, {1e-20, 1e-10})}}};
    const Tensors expected = reference.run(sample, shortest_time_limit, false).outputs;
    const auto noisy = [&](const NoiseSettings& noise) {
        return reference.run_with_noise(sample, noise, shortest_time_limit, false);
    };
    const auto judge = [&](const std::vector<double>& actual, bool is_on_gpu) {
        const Tolerance tolerance{.arithmetic = {.is_on_gpu = is_on_gpu}};
        return Judgement(reference.outputs, expected, vector_of(actual), tolerance, noisy).mismatch();
    };
    EXPECT_THAT(judge({0, 1e-10}, true), IsEmpty());
    EXPECT_THAT(judge({0, 1e-10}, false), HasSubstr("at [0]"));
    EXPECT_THAT(judge({0, 0}, true), HasSubstr("at [1]"));
}

/// A patch embedding as TensorRT-RTX computes it: the sum is rounded to FP16 after the three colours of each pixel.
TEST(Dense, ASumInFp16HasTheErrorOfItsPartialSums) {
    constexpr int64_t patches = 200;
    constexpr int64_t pixels = 256;
    constexpr int64_t channels = 32;
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
    std::vector<double> x(patches * 3 * pixels);
    std::vector<double> w(channels * 3 * pixels);
    for (double& value : x) value = std::uniform_real_distribution()(random);
    // The first channel is a thousand times smaller than the others.
    for (size_t i = 0; i < w.size(); ++i) w[i] = std::normal_distribution()(random) * (i < 3 * pixels ? 1e-3 : 1);
    std::vector<double> sums(patches * channels);
    for (size_t i = 0; i < sums.size(); ++i) {
        for (size_t pixel = 0; pixel < pixels; ++pixel) {
            for (size_t k = pixel; k < 3 * pixels; k += pixels)
                sums[i] += x[(i / channels * 3 * pixels) + k] * w[(i % channels * 3 * pixels) + k];
            sums[i] = Tensor::of_reals(DataType::Float16, {}, {sums[i]}).real_at(0);
        }
    }
    const ScratchFolder scratch;
    Reference reference(
        ModelFile(write_text_model(scratch, fmt::format(R"(g (float[200,3,16,16] x) => (float[200,32,1,1] y)
        <float[32,3,16,16] w = {{{:.9f}}}> {{ y = Conv(x, w) }})",
                                                        fmt::join(w, ", ")))));
    const Sample sample{"a test", {{"x", floats({patches, 3, 16, 16}, x)}}};
    const Tensors expected = reference.run(sample, shortest_time_limit, false).outputs;
    const auto noisy = [&](const NoiseSettings& noise) {
        return reference.run_with_noise(sample, noise, shortest_time_limit, true);
    };
    const auto judge = [&](bool is_on_gpu) {
        const Tolerance tolerance{.arithmetic = {.precision = {DataType::Float16}, .is_on_gpu = is_on_gpu}};
        return Judgement(reference.outputs, expected, {{"y", floats({patches, channels, 1, 1}, sums)}}, tolerance,
                         noisy)
            .mismatch();
    };
    EXPECT_THAT(judge(true), IsEmpty());
    EXPECT_THAT(judge(false), HasSubstr("differs"));
    // What the other channels are allowed is a fault in the small one.
    sums[0] += 0.01;
    EXPECT_THAT(judge(true), HasSubstr("at [0,0,0,0]"));
}

TEST(Indices, AWiderIntegerMustHoldTheSameValue) {
    const Tensors wrapped{{"y", Tensor::of_integers(DataType::UInt8, {1}, {4})}};
    EXPECT_THAT(mismatch(wrapped, wrapped, {{"y", Tensor::of_integers(DataType::Int32, {1}, {4})}}), IsEmpty());
    EXPECT_THAT(mismatch(wrapped, wrapped, {{"y", Tensor::of_integers(DataType::Int32, {1}, {260})}}),
                HasSubstr("260"));
}

/// Detection i has a box at 100 i, a falling score, and the label i. Its mask is a square at `corners[i]`, if any.
Tensors detections(const Ints& which, const Ints& corners = {}) {
    constexpr int64_t side = 8;
    std::vector<double> boxes;
    std::vector<double> scores;
    std::vector<double> masks;
    for (const int64_t i : which) {
        const auto place = static_cast<double>(i);
        boxes.insert(boxes.end(), {100 * place, 0, (100 * place) + 50, 50});
        scores.push_back(0.9 - (0.1 * place));
        for (int64_t at = 0; !corners.empty() && at < side * side; ++at)
            masks.push_back(at / side < 4 && at % side >= corners[i] && at % side < corners[i] + 4 ? 1 : 0);
    }
    const int64_t count = std::ssize(which);
    Tensors outputs{{"a", floats({count, 4}, boxes)},
                    {"b", floats({count}, scores)},
                    {"c", Tensor::of_integers(DataType::Int64, {count}, which)}};
    if (!corners.empty()) outputs["d"] = floats({count, 1, side, side}, masks);
    return outputs;
}

TEST(Detections, OnlyWhatNoiseSwapsMaySwap) {
    const Tensors expected = detections({0, 1, 2, 3});
    EXPECT_THAT(mismatch(expected, detections({0, 1, 3, 2}), detections({0, 1, 3, 2})), IsEmpty());
    EXPECT_THAT(mismatch(expected, detections({0, 1, 3, 2}), detections({1, 0, 2, 3})), HasSubstr("order"));
}

TEST(Detections, OnlyWhatNoiseDropsOrAddsMayGoOrCome) {
    const Tensors expected = detections({0, 1, 2, 3});
    EXPECT_THAT(mismatch(expected, detections({0, 1, 2}), detections({0, 1, 2})), IsEmpty());
    EXPECT_THAT(mismatch(expected, detections({0, 1, 2}), detections({1, 2, 3})), HasSubstr("lacks 1 of 4"));
    EXPECT_THAT(mismatch(expected, detections({0, 1, 2, 3, 4}), detections({0, 1, 2, 3, 4})), IsEmpty());
    EXPECT_THAT(mismatch(expected, detections({0, 1, 2, 3, 4}), detections({0, 1, 2, 3, 5})),
                HasSubstr("no counterpart"));
}

TEST(Detections, ATiedRowThatComesPushesOutTheLastIfThatIsTiedToo) {
    const Tensors expected = detections({0, 1, 2, 3});
    const Tensors actual = detections({0, 1, 4, 2});
    EXPECT_THAT(mismatch(expected, detections({3, 0, 4, 2}), actual), IsEmpty());
    EXPECT_THAT(mismatch(expected, detections({0, 4, 2, 3}), actual), HasSubstr("lacks 1 of 4"));
    EXPECT_THAT(mismatch(expected, detections({3, 0, 5, 2}), actual), HasSubstr("no counterpart"));
    EXPECT_THAT(mismatch(expected, detections({3, 0, 4, 2}), detections({0, 1, 2})), HasSubstr("lacks 1 of 4"));
    // An empty row pushes nothing out.
    Tensors emptied = detections({0, 1, 2, 3});
    emptied["a"] = floats({4, 4}, {0, 0, 50, 50, 100, 0, 150, 50, 200, 0, 250, 50, 0, 0, 0, 0});
    const std::vector<float> scores = floats_of(emptied["b"]);
    emptied["b"] = floats({4}, {scores[0], scores[1], scores[2], 0});
    EXPECT_THAT(mismatch(expected, detections({3, 0, 4, 2}), emptied), HasSubstr("lacks 1 of 4"));
    EXPECT_THAT(mismatch(expected, detections({3, 0, 4, 2}), detections({0, 1, 4, 3})), HasSubstr("lacks 1 of 4"));
}

TEST(Detections, ARowMayGoWhereNoiseGivesItsPlaceToANeighbour) {
    const Tensors expected = detections({0, 1, 2, 3});
    Tensors noisy = expected;
    noisy["a"] = floats({4, 4}, {0, 0, 50, 50, 105, 0, 155, 50, 200, 0, 250, 50, 300, 0, 350, 50});
    EXPECT_THAT(mismatch(expected, noisy, detections({0, 2, 3})), IsEmpty());
    EXPECT_THAT(mismatch(expected, noisy, detections({0, 1, 3})), HasSubstr("lacks 1 of 4"));
}

TEST(Detections, ARowMayGoThatNoiseTakesHalfwayWhereItLosesOthers) {
    const auto shifted = [](double second, double last) {
        Tensors outputs = detections({0, 1, 2, 3});
        std::vector<double> boxes;
        for (const double left : {3.0, 100 + second, 203.0, 300 + last})
            boxes.insert(boxes.end(), {left, 0, left + 50, 50});
        outputs["a"] = floats({4, 4}, boxes);
        return outputs;
    };
    const Tensors expected = detections({0, 1, 2, 3});
    EXPECT_THAT(mismatch(expected, shifted(12, 50), detections({0, 2, 3})), IsEmpty());
    EXPECT_THAT(mismatch(expected, shifted(3, 50), detections({0, 2, 3})), HasSubstr("lacks 1 of 4"));
    EXPECT_THAT(mismatch(expected, shifted(12, 3), detections({0, 2, 3})), HasSubstr("lacks 1 of 4"));
}

TEST(Detections, AnEmptyRowGivesWayToATiedOne) {
    const auto filled_up = [](const Ints& which) {
        Tensors outputs = detections(which);
        outputs.erase("c");
        for (auto& [name, tensor] : outputs) {
            const std::vector<float> own = floats_of(tensor);
            std::vector<double> values(own.begin(), own.end());
            values.resize(values.size() / which.size() * 4);
            tensor = floats(name == "a" ? Ints{4, 4} : Ints{4}, values);
        }
        return outputs;
    };
    EXPECT_THAT(mismatch(filled_up({0, 1, 2}), filled_up({0, 1, 3}), filled_up({0, 1, 2, 3})), IsEmpty());
    EXPECT_THAT(mismatch(filled_up({0, 1, 2}), filled_up({0, 1, 3}), filled_up({0, 1, 2, 4})),
                HasSubstr("no counterpart"));
}

TEST(Detections, AnotherLabelMakesAnotherDetection) {
    const Tensors expected = detections({0, 1, 2});
    Tensors actual = expected;
    actual["c"] = Tensor::of_integers(DataType::Int64, {3}, {0, 1, 1});
    EXPECT_THAT(mismatch(expected, expected, actual), HasSubstr("lacks 1 of 3"));
}

TEST(Masks, OneMayMoveOnlyIfNoiseMovesThatOne) {
    const Ints all{0, 1, 2};
    const Tensors expected = detections(all, {1, 1, 1});
    const Tensors noisy = detections(all, {1, 1, 2});
    EXPECT_THAT(mismatch(expected, noisy, detections(all, {1, 1, 0})), IsEmpty());
    EXPECT_THAT(mismatch(expected, noisy, detections(all, {2, 1, 1})), HasSubstr("mask 0"));
}

TEST(Pairing, FindsEveryPartnerAmongManyAndEqualPoints) {
    constexpr size_t count = 50'000;
    std::vector<Point> points;
    points.reserve(count);
    for (size_t i = 0; i < count; ++i) points.push_back({i < count / 2 ? 0 : static_cast<double>(i), 1});
    std::vector<Point> others(points.rbegin(), points.rend() - 1);
    for (Point& point : others) point[1] += 0.01;
    const std::vector<size_t> partners = pair_up(points, others, 0.1);
    EXPECT_EQ(std::ranges::count(partners, unpaired), 1);
    EXPECT_EQ(std::set(partners.begin(), partners.end()).size(), count);
    EXPECT_EQ(partners.back(), 0);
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

TEST(Rankings, ScoresThatAGpuFlushesToZeroDecideNothing) {
    const auto changed_rows = [](float best) {
        Measurements measured;
        measure_rankings({1, 3}, {1}, {0, best, 0}, {0, 0, 0}, fp32_step, measured);
        return measured.rates.at(Measure::Top1).decisions;
    };
    EXPECT_EQ(changed_rows(1e-40F), 0U);
    EXPECT_EQ(changed_rows(1e-30F), 1U);
}

}  // namespace
}  // namespace trtmend
