#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "trtmend/aliases.h"
#include "trtmend/precision.h"
#include "trtmend/tensor.h"

namespace trtmend {

struct NoiseSettings;

/// One tensor for each of a model's inputs.
struct Sample {
    /// A file's path, or how the sample was generated.
    std::string origin;
    Tensors inputs;
};

/// What a candidate may compute in. By default, FP32.
struct Arithmetic {
    Precision precision;
    bool has_tf32 = false;
    /// A GPU may keep the running sum of an FP16 product in FP16, and cuts off the last bit of one in FP32.
    bool is_on_gpu = false;
    /// Its int8 scales are calibrated, and so cut off rare values.
    bool has_clipping = false;

    /// "fp32", "tf32", "fp16", "int8,fp16,tf32".
    std::string text() const;
    /// The relative error of storing a result of this type.
    float step_for(DataType type) const;
    /// For the run with this number. Runs come in pairs, and the later ones are louder, to bring out ties.
    NoiseSettings noise(size_t run) const;
    /// Whether TF32 is all that makes it coarser than FP32.
    bool is_plain_tf32() const { return has_tf32 && !precision.is_reduced(); }
};

enum class Measure { Channel, Top1, BestFew, Entries, Detections, Masks, KeyPoints };
/// What `--max-error` sets, as shares of 1.
using ErrorLimits = std::map<Measure, double>;

/// How far reduced precision may move the results. verify/budget.cpp has the limits.
struct Budget {
    enum class Level { Fp16, Bf16, Int8 };
    Level level = Level::Fp16;
    /// The part of each limit that may be used.
    double part = 1;
    /// They replace those of the level.
    ErrorLimits limits;

    static Budget of(const Precision& asked);
};

struct Tolerance {
    /// The user's. With `atol`, a float passes if |actual - expected| <= atol + rtol * |expected|, and nothing is
    /// measured for it. `rtol` alone is allowed on top of what is measured.
    std::optional<double> rtol;
    std::optional<double> atol;
    Arithmetic arithmetic;
    /// Absent in FP32.
    std::optional<Budget> budget;
    ErrorLimits limits;

    /// For a candidate that computes in `used`. The budget follows `asked` alone, so no model can choose its own.
    Tolerance for_arithmetic(const Arithmetic& used, const Precision& asked) const;
};

struct VerifyOptions {
    Tolerance tolerance;
    /// For generated inputs. The user's are always all run.
    Seconds time_budget{60};
    /// In bytes; by default what is free. A model that needs more is verified without its unchanged weights.
    std::optional<size_t> memory;
};

struct Figure {
    std::string output;
    Measure measure = Measure::Channel;
    double value = 0;
    double limit = 0;
    bool is_over_budget = false;

    /// "the worst channel is off by 0.3% of its spread (at most 10%)".
    std::string text() const;
};

/// An output whose agreement proves nothing.
struct Unverified {
    enum class Reason { Constant, NotFinite, Empty, Unstable, Random };
    std::string output;
    Reason reason = Reason::Constant;

    /// "the output 'y' was the same for every input".
    std::string text() const;
};

struct Verification {
    enum class Verdict { Equal, Different, CouldNotVerify };
    struct OutputError {
        std::string name;
        double largest_error = 0;
        /// Entries that differ outright, and do so between the original's noisy runs too.
        size_t ties = 0;
    };

    Verdict verdict = Verdict::CouldNotVerify;
    /// What differs, or why something could not be compared.
    std::string detail;
    size_t given = 0;
    size_t generated = 0;
    /// Those of the generated inputs that are steps of a decoder, with the caches that the original has filled.
    size_t decoding_steps = 0;
    /// The outputs that a decoder takes back in its next step.
    std::set<std::string> caches;
    /// Generated inputs on which the original fails, in FP32 or for want of FP16's range.
    size_t dropped = 0;
    bool ran_out_of_time = false;
    std::vector<OutputError> outputs;
    /// The ids of the original's graphs that some input entered.
    std::set<size_t> visited;
    /// The branches that the analysis takes to be reachable, and that no input entered.
    std::vector<std::string> untaken_branches;
    std::optional<Sample> failing_sample;
    /// Generated inputs that exceeded an assumed bound, and so were not compared.
    size_t overflowed = 0;
    /// Detections' masks that rounding has shifted.
    size_t moved_by_a_pixel = 0;
    /// The model selects by data, and no input made it select anything.
    bool found_no_detection = false;
    /// Custom operators whose inputs were compared, and whose outputs were replaced by noise.
    std::vector<std::string> stood_in_for;
    /// Unchanged nodes with weights that were treated so, since the model does not fit in memory.
    size_t left_out_nodes = 0;
    Tolerance tolerance;
    /// What the budget limits, on the given inputs or the typical ones that stand in for them.
    std::vector<Figure> figures;
    size_t detections = 0;
    size_t unpaired_detections = 0;
    /// Inputs on which no output could be compared, since all depend on random numbers or on ties.
    size_t noisy = 0;
    std::vector<Unverified> unverified;
    /// For each input of an int8 model whose values lay far outside those of its calibration, a sentence.
    std::vector<std::string> beyond_calibration;

    bool is_over_budget() const;
};

struct VerificationReport {
    Verification result;
    /// Into Report::findings: the repairs that no input exercised.
    std::vector<size_t> unexercised;
    /// After a mismatch: the first repair that causes it, and where the input was saved.
    std::string culprit;
    fs::path saved_input;

    bool is_equal() const { return result.verdict == Verification::Verdict::Equal; }
};

}  // namespace trtmend
