#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "trtmend/builder.h"
#include "trtmend/padding.h"
#include "trtmend/profile.h"
#include "trtmend/samples.h"
#include "trtmend/target.h"
#include "trtmend/verification.h"

namespace trtmend {

/// For a display. Every member may be empty.
struct Progress {
    std::function<void(std::string_view)> on_step;
    std::function<void()> on_tick;
    std::function<void(std::string_view)> on_builder_log;

    void step(std::string_view text) const {
        if (on_step) on_step(text);
    }
};

/// What reduce() keeps. With none of the first three, it is the builder's error.
struct ReduceOptions {
    /// A rule's code.
    std::string finding;
    /// A program and its arguments, in which `{}` is the model and `{shapes}` its shape flags.
    std::vector<std::string> test;
    bool keeps_mismatch = false;
    Seconds time_budget{3600};
    /// For one trial. A model that takes longer hangs, which is an error too.
    std::optional<Seconds> trial_limit;
};

/// The Python backend runs `trtmend.load`, and so serves the original's interface. On the CPU it needs no engine.
enum class TritonBackend { Auto, TensorRt, Python, PythonCpu };

struct Request {
    fs::path model;
    /// As `--target` takes it, or several between commas; empty for the default.
    std::string target;
    ShapeFlags shapes;
    std::vector<fs::path> inputs;
    bool verifies = true;
    VerifyOptions verify_options;
    /// For the repaired model; for verify(), the model or the engine to compare. Empty for a name made from the
    /// model's.
    fs::path other_model;
    fs::path engine;
    BuilderChoice builder;
    BuilderSettings builder_settings;
    Progress progress;
    /// Leave no size that depends on data, even where the target could have one.
    bool wants_static_shapes = false;
    ChosenBounds bounds;
    /// Operators that are left to a plugin, beside those of the libraries in `builder_settings`.
    std::vector<std::string> assumed_plugins;
    NmsChoice nms = NmsChoice::Auto;
    /// For verify(), only its tolerance.
    Precision precision;
    /// What the precision is tuned on, if not `inputs`.
    std::vector<fs::path> calibration_inputs;
    /// Tensors of the repaired model that become outputs.
    std::vector<std::string> exposed;
    /// A model repository to write to; empty for none.
    fs::path triton;
    bool runs_engine = true;
    /// How many more engines may be built after a wrong one.
    size_t most_rebuilds = 16;
    /// Where the outputs for `inputs` go; empty for nowhere.
    fs::path saved_outputs;
    /// The codes of rules that detect nothing.
    std::set<std::string> ignored_rules;
    /// How many repairs may be tried on a model that the builder refuses.
    size_t most_retries = 12;
    /// For all that follows a refusal or a wrong engine.
    Seconds retry_budget{900};
    ReduceOptions reduce_options;
    /// For explain(): a file, or "-" for stdin.
    fs::path log;
    /// Where the caller will write an HTML report. The findings then get drawings.
    fs::path page;
    /// If there are any, the codes of the only rules that detect.
    std::set<std::string> selected_rules;

    SampleOptions sample_options;
    /// More samples, each as trtexec's --loadInputs takes it.
    std::vector<std::string> input_lists;
    /// "NAME=VALUE", for each input that becomes a constant.
    std::vector<std::string> constants;
    /// For an engine with several profiles, in place of the ends in `shapes`.
    std::vector<ShapeFlags> profiles;
    /// The one that is timed.
    size_t used_profile = 0;
    /// As trtexec's --inputIOFormats and --outputIOFormats take them.
    std::string input_formats;
    std::string output_formats;
    /// build() times several precisions if it has a GPU. Otherwise this means FP16, and int8 if there are samples.
    bool wants_best = false;
    /// A model in reduced precision may be rewritten into faster forms.
    bool allows_speedups = true;
    /// As in trtexec, int8 is then allowed rather than demanded, and is left out if there are no samples.
    bool only_allows_int8 = false;
    LayerFlags layers;
    fs::path calibration_cache;
    TritonBackend triton_backend = TritonBackend::Auto;
    /// Where a folder for DeepStream goes; empty for nowhere.
    fs::path deepstream;
    /// Gives a decoder's caches one length for all steps, and adds a count of their tokens.
    bool wants_fixed_caches = false;
};

}  // namespace trtmend
