#include "verify/verifier.h"

#include <algorithm>

#include "analysis/interface.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "verify/generator.h"
#include "verify/instrument.h"
#include "verify/runnable.h"

namespace trtmend {
namespace {

using Source = Comparison::Source;

constexpr Seconds limit_for_given_inputs{3600};
constexpr size_t inputs_between = 5;
constexpr size_t most_inputs_seeking_branches = 48;
constexpr size_t most_unusual_inputs = 32;

std::vector<const Graph*> reachable_but_unvisited(const InputSpace& space, const std::set<size_t>& visited) {
    std::vector<const Graph*> graphs;
    for (const Graph* graph : all_graphs(space.model.graph)) {
        const bool is_dead = !graph->nodes.empty() && space.facts.bypassing_if(*graph->nodes.front()) != nullptr;
        if (graph->owner != nullptr && !visited.contains(graph->id) && !is_dead) graphs.push_back(graph);
    }
    return graphs;
}

bool is_too_large(const InputSpace& space, const Sizes& sizes) {
    return std::ranges::any_of(space.model.inputs(), [&](const Value* input) {
        return element_count(space.dims_of(*input, sizes)).value_or(INT64_MAX) > limits::generated_elements;
    });
}

/// Where a generated input with this failure, or none, is counted.
size_t& count_of(const std::string& failure, Verification& result) {
    if (failure == Comparison::overflow_reason) return result.overflowed;
    if (failure == Comparison::noise_reason) return result.noisy;
    return failure.empty() ? result.generated : result.dropped;
}

std::string describe_branch(const Graph& graph) {
    const Node& owner = *graph.owner;
    if (!owner.is("If")) return "the body of " + describe(owner);
    return fmt::format("the {} branch of {}", &graph == &owner.branch(true) ? "then" : "else", describe(owner));
}

void compare_on_realistic(Comparison& comparison, const std::vector<Sample>& samples, Source source) {
    for (const Sample& sample : samples) {
        if (comparison.is_different()) return;
        const std::string failure = comparison.compare_on(sample, limit_for_given_inputs, source);
        if (source == Source::Given && !failure.empty() && failure != Comparison::noise_reason)
            throw bad_input("the original model fails on {}: {}. Give inputs that it accepts.", sample.origin, failure);
        ++(source == Source::Given && failure.empty() ? comparison.result.given : count_of(failure, comparison.result));
    }
    comparison.check_budget();
}

bool takes_images(const Sample& sample) {
    const auto is_colours = [](int64_t length) { return length == 1 || length == 3 || length == 4; };
    return std::ranges::any_of(sample.inputs, [&](const auto& entry) {
        const Ints& dims = entry.second.dims;
        constexpr int64_t shortest_side = 8;
        return is_float(entry.second.type) && dims.size() >= 3 && dims[dims.size() - 2] >= shortest_side &&
               (dims[dims.size() - 3] == 3 || dims.back() == 3 ||
                (dims.size() == 4 && (is_colours(dims[1]) || is_colours(dims[3]))));
    });
}

/// Takes a comparison through generated inputs, until it finds a difference or the time is up.
class Exploration {
public:
    Exploration(Comparison& comparison, const Candidate& candidate, const InputSpace& space, const Profile& range,
                Seconds time_budget)
        : comparison_(comparison),
          candidate_(candidate),
          space_(space),
          generator_(space, range),
          deadline_(Clock::now() + time_budget) {}

    std::string last_failure = "the time budget is zero";

    void with_new_values() {
        try_sizes(generator_.at(&InputRange::min), 1, "at the smallest sizes");
        try_sizes(generator_.at(&InputRange::opt), Generator::pixel_style, "at the usual sizes");
        try_sizes(generator_.at(&InputRange::max), 3, "at the largest sizes");
        // Branches come before the remaining sizes, in case time runs out.
        for (size_t i = 0; i < most_inputs_seeking_branches; ++i) {
            const auto missing_graphs = reachable_but_unvisited(space_, comparison_.result.visited);
            if (missing_graphs.empty()) break;
            const Graph& sought = *missing_graphs[i % missing_graphs.size()];
            if (const auto sizes = generator_.leading_into(sought))
                try_sizes(*sizes, i, "for " + describe_branch(sought));
        }
        for (size_t i = 0; i < inputs_between; ++i) try_sizes(generator_.between(), i + 4, "at sizes in between");
        for (size_t i = 0; i < most_unusual_inputs && comparison_.lacks_evidence() && may_go_on(); ++i) {
            const Sizes sizes = i % 2 == 0 ? generator_.at(&InputRange::opt) : generator_.between();
            attempt(sizes, generator_.make_unusual(sizes, "a generated input of unusual values"));
        }
    }

    /// Other values would be clipped by int8's scales, so these inputs repeat the given ones' at other sizes.
    void with_values_of(const std::vector<Sample>& given) {
        const std::vector<Sizes> all{generator_.at(&InputRange::min), generator_.at(&InputRange::max),
                                     generator_.between(), generator_.between()};
        std::set<Sizes> tried;
        for (const Sizes& sizes : all) {
            if (sizes.empty() || !tried.insert(sizes).second || !may_go_on()) continue;
            attempt(sizes, generator_.resize(given[tried.size() % given.size()], sizes));
        }
    }

private:
    bool may_go_on() {
        comparison_.result.ran_out_of_time = Clock::now() >= deadline_;
        return !comparison_.is_different() && !comparison_.result.ran_out_of_time;
    }

    /// Returns whether other values might do better.
    bool attempt(const Sizes& sizes, const Sample& sample) {
        if (is_too_large(space_, sizes)) {
            last_failure =
                fmt::format("an input has more than {} elements, which is trtmend's limit", limits::generated_elements);
            ++comparison_.result.dropped;
            return false;
        }
        if (candidate_.engine_profile != nullptr && outside_profile(sample, *candidate_.engine_profile)) return false;
        const std::string failure = comparison_.compare_on(
            sample, std::max<Seconds>(deadline_ - Clock::now(), shortest_time_limit), Source::Generated);
        ++count_of(failure, comparison_.result);
        if (!failure.empty()) last_failure = failure;
        return !failure.empty();
    }

    /// Where the original fails, the values may be to blame rather than the sizes, so the safest style gets a turn too.
    void try_sizes(const Sizes& sizes, size_t style, const std::string& origin) {
        for (const size_t tried : {style, size_t{0}}) {
            if (!may_go_on() || !attempt(sizes, generator_.make(sizes, tried, "a generated input " + origin)) ||
                style == 0)
                return;
        }
    }

    Comparison& comparison_;
    const Candidate& candidate_;
    const InputSpace& space_;
    Generator generator_;
    std::chrono::time_point<Clock, Seconds> deadline_;
};

}  // namespace

ModelCandidate::ModelCandidate(const fs::path& model, const Reference& original, const Tolerance& tolerance,
                               const Precision& asked)
    : ModelCandidate(model, *load_model(model), original, tolerance, asked) {}

ModelCandidate::ModelCandidate(const fs::path& file, const Model& model, const Reference& original,
                               const Tolerance& tolerance, const Precision& asked)
    : found_(asked.is_reduced() || read_precision(model).is_reduced() ? precision_in(model, Analysis(model))
                                                                      : Precision{}),
      // Halves that the original has too are computed alike on both sides.
      session_(runnable(file, scratch_ / "candidate.onnx", original.half ? std::nullopt : found_.half), Optimize::No,
               bytes_on_disk(model)),
      candidate_{
          .runner = session_,
          .tolerance = tolerance.for_arithmetic({together(asked, in_both(read_precision(model), found_))}, asked),
          .padding = read_padding(model),
          .calibration = read_calibration(model)} {
    Arithmetic& arithmetic = candidate_.tolerance.arithmetic;
    arithmetic.has_clipping = found_.has_int8 && arithmetic.precision.has_int8;
}

std::optional<Verification> Verifier::obstacle(const Candidate& candidate) {
    if (const std::string failure = reference_.load_failure(); !failure.empty())
        return Verification{.detail = "ONNX Runtime cannot take the original: " + failure};
    if (candidate.engine_profile != nullptr && !reference_.stood_in_for.empty())
        return Verification{.detail = "ONNX Runtime cannot run " + join(reference_.stood_in_for, ", ")};
    return std::nullopt;
}

bool Verifier::agrees_on(const Candidate& candidate, const Sample& sample) {
    Comparison comparison(reference_, candidate);
    return comparison.compare_on(sample, limit_for_given_inputs, Source::Generated).empty() &&
           !comparison.is_different();
}

bool Verifier::passes(const Candidate& candidate, const std::vector<Sample>& samples) {
    if (obstacle(candidate)) return false;
    Comparison comparison(reference_, candidate);
    compare_on_realistic(comparison, samples, Source::Given);
    const Verification result = comparison.conclude();
    return result.verdict != Verification::Verdict::Different && result.given > 0 &&
           std::ranges::count(result.unverified, Unverified::Reason::Unstable, &Unverified::reason) == 0;
}

Verification Verifier::verify(const Candidate& candidate, const InputSpace& space, const Profile& range,
                              const std::vector<Sample>& given) {
    if (auto hindered = obstacle(candidate)) return *hindered;
    Comparison comparison(reference_, candidate);
    if (given.empty() && candidate.tolerance.arithmetic.precision.is_reduced()) {
        compare_on_realistic(comparison, typical_inputs(space, range), Source::Typical);
    } else {
        compare_on_realistic(comparison, given, Source::Given);
    }
    if (comparison.is_different()) return comparison.conclude();

    Exploration exploration(comparison, candidate, space, range, options_.time_budget);
    if (candidate.tolerance.arithmetic.has_clipping && !given.empty()) {
        exploration.with_values_of(given);
    } else {
        exploration.with_new_values();
    }
    comparison.check_repeats();
    Verification result = comparison.conclude();
    for (const Graph* graph : reachable_but_unvisited(space, result.visited))
        result.untaken_branches.push_back(describe_branch(*graph));
    if (result.given + result.generated == 0)
        result.detail = result.noisy > 0 ? std::string(Comparison::noise_reason)
                                         : "no generated input could be compared: " + exploration.last_failure;
    return result;
}

Verification Verifier::verify(const fs::path& model, const Precision& asked, const InputSpace& space,
                              const Profile& range, const std::vector<Sample>& given) {
    const ModelCandidate candidate(model, reference_, options_.tolerance, asked);
    Verification result = verify(*candidate, space, range, given);
    const Arithmetic& arithmetic = (*candidate).tolerance.arithmetic;
    if (result.verdict != Verification::Verdict::Equal || !arithmetic.has_clipping || reference_.has_int8)
        return result;

    // Allowing for clipping makes the tolerance wide, so the rest of the model is also compared without it.
    const ScratchFolder scratch;
    const auto bare = load_model(model);
    if (!bypass_quantization(*bare)) return result;
    save_model(*bare, scratch / "bare.onnx");
    const ModelCandidate rest(scratch / "bare.onnx", reference_, options_.tolerance, arithmetic.precision);
    const Verification second = verify(*rest, space, range, given);
    return second.verdict == Verification::Verdict::Different ? second : result;
}

const std::vector<Sample>& Verifier::typical_inputs(const InputSpace& space, const Profile& range) {
    if (!typical_.empty()) return typical_;
    Generator generator(space, range);
    const auto add = [&](Ints InputRange::* end, size_t style, const std::string& origin) {
        for (const size_t attempt : {style, size_t{0}}) {
            Sample sample = generator.make(generator.at(end), attempt, "a generated input " + origin);
            if (!reference_.run(sample, options_.time_budget + shortest_time_limit, true).ok()) continue;
            typical_.push_back(std::move(sample));
            return;
        }
    };
    add(&InputRange::min, 1, "at the smallest sizes");
    add(&InputRange::opt, 0, "at the usual sizes");
    add(&InputRange::max, 3, "at the largest sizes");
    if (std::ranges::any_of(typical_, takes_images)) add(&InputRange::opt, Generator::pixel_style, "of bright pixels");
    return typical_;
}

}  // namespace trtmend
