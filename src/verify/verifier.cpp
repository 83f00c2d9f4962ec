#include "verify/verifier.h"

#include <algorithm>
#include <cmath>

#include "analysis/interface.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "system/deadline.h"
#include "verify/decoding.h"
#include "verify/generator.h"
#include "verify/instrument.h"
#include "verify/matchers/matcher.h"
#include "verify/runnable.h"

namespace trtmend {
namespace {

using Source = Comparison::Source;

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
}

/// The first is compared even if the time is up.
void compare_on_steps(Comparison& comparison, const std::vector<Sample>& steps, const Profile& range,
                      Seconds time_limit) {
    const auto deadline = time_after(time_limit);
    Verification& result = comparison.result;
    for (const Sample& step : steps) {
        if (comparison.is_different() || (result.decoding_steps > 0 && Clock::now() >= deadline)) return;
        if (outside_profile(step, range)) continue;
        const size_t before = result.generated;
        compare_on_realistic(comparison, {step}, Source::Typical);
        result.decoding_steps += result.generated - before;
    }
}

bool is_finite(const Tensor& tensor) {
    for (size_t i = 0, count = is_float(tensor.type) ? tensor.size() : 0; i < count; ++i) {
        if (!std::isfinite(tensor.real_at(i))) return false;
    }
    return true;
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
                Seconds time_budget, bool may_overrun)
        : comparison_(comparison),
          candidate_(candidate),
          space_(space),
          generator_(space, range),
          deadline_(Clock::now() + time_budget),
          last_chance_(may_overrun ? time_after(shortest_time_limit) : Clock::now()) {}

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
        if (Clock::now() >= deadline_ && comparison_.lacks_evidence()) deadline_ = last_chance_;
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
        // Until one input has been compared, a little more time is better than no verdict.
        const bool has_evidence = comparison_.result.given + comparison_.result.generated > 0;
        const Seconds time_limit =
            std::max<Seconds>(deadline_ - Clock::now(), has_evidence ? Seconds(0) : shortest_time_limit);
        const std::string failure = comparison_.compare_on(sample, time_limit, Source::Generated);
        if (has_evidence && failure.ends_with(ExitStatus{.timed_out = true}.text())) {
            comparison_.result.ran_out_of_time = true;
            return false;
        }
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
    /// Where a decoder's steps have used up the time, an output that they leave unproven still gets some inputs.
    Clock::time_point last_chance_;
};

}  // namespace

ModelCandidate::ModelCandidate(const ModelFile& file, const Reference& original, const Tolerance& tolerance,
                               const Precision& asked)
    : contract_(read_contract(*file.model())),
      found_(asked.is_reduced() || contract_.precision.is_reduced()
                 ? precision_in(*file.model(), Analysis(*file.model()))
                 : Precision{}),
      // Halves that the original has too are computed alike on both sides.
      session_(runnable(file, scratch_ / "candidate.onnx", original.half ? std::nullopt : found_.half), Optimize::No,
               bytes_on_disk(*file.model())),
      candidate_{.runner = session_,
                 .tolerance = tolerance.for_arithmetic({together(asked, in_both(contract_.precision, found_))}, asked),
                 .padding = contract_.padding,
                 .calibration = contract_.calibration} {
    Arithmetic& arithmetic = candidate_.tolerance.arithmetic;
    arithmetic.has_clipping = in_both(found_, arithmetic.precision).is_calibrated();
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

double Verifier::error_on(const Candidate& candidate, const Sample& sample) {
    const RunResult expected = reference_.run(sample, limit_for_given_inputs, true);
    const RunResult actual = trimmed(candidate.runner.run(sample.inputs, generous_limit(expected.time)),
                                     candidate.padding.value_or(std::vector<PaddedAxis>{}));
    double worst = 0;
    for (const OutputTraits& output : expected.ok() ? reference_.outputs : std::vector<OutputTraits>{}) {
        const Tensor& wanted = expected.outputs.at(output.name);
        const auto got = actual.outputs.find(output.name);
        if (got == actual.outputs.end() || got->second.dims != wanted.dims) return INFINITY;
        if (!is_numeric(wanted.type)) continue;
        ChannelErrors channels;
        channels.add(wanted.dims, floats_of(wanted), distances(wanted, got->second), std::vector<bool>(wanted.size()));
        worst = std::isnan(channels.worst()) ? INFINITY : std::max(worst, channels.worst());
    }
    return worst;
}

BudgetTrial Verifier::try_out(const Candidate& candidate, const std::vector<Sample>& samples) {
    if (obstacle(candidate)) return {};
    Comparison comparison(reference_, candidate);
    compare_on_realistic(comparison, samples, Source::Given);
    comparison.check_budget();
    const Verification result = comparison.conclude();
    const bool passes = result.verdict != Verification::Verdict::Different && result.given > 0 &&
                        std::ranges::count(result.unverified, Unverified::Reason::Unstable, &Unverified::reason) == 0;
    if (!passes && !result.is_over_budget()) return {};
    double share = 0;
    for (const Figure& figure : result.figures) {
        // A rate beyond its limit that breaks no budget rests on too few decisions.
        if (figure.is_over_budget || figure.value < figure.limit) share = std::max(share, figure.value / figure.limit);
    }
    return {passes, share};
}

Verification Verifier::verify(const Candidate& candidate, const InputSpace& space, const Profile& range,
                              const std::vector<Sample>& given, std::optional<Seconds> time_budget) {
    if (auto hindered = obstacle(candidate)) return *hindered;
    Comparison comparison(reference_, candidate);
    const auto start = Clock::now();
    const Seconds whole_budget = time_budget.value_or(options_.time_budget);
    const std::vector<Sample>& decoded = steps(space, range, given);
    if (given.empty() && decoded.empty() && candidate.tolerance.arithmetic.precision.is_reduced()) {
        // They may have been made for a wider range.
        std::vector<Sample> typical = typical_inputs(space, range);
        std::erase_if(typical, [&](const Sample& sample) { return outside_profile(sample, range).has_value(); });
        compare_on_realistic(comparison, typical, Source::Typical);
    } else {
        compare_on_realistic(comparison, given, Source::Given);
    }
    compare_on_steps(comparison, decoded, range, whole_budget / 2);
    comparison.check_budget();
    if (comparison.is_different()) return comparison.conclude();

    const Seconds left = decoded.empty() ? whole_budget : Seconds(whole_budget - (Clock::now() - start));
    Exploration exploration(comparison, candidate, space, range, left, !decoded.empty() && whole_budget > Seconds(0));
    if (candidate.tolerance.arithmetic.has_clipping && !given.empty()) {
        exploration.with_values_of(given);
    } else {
        exploration.with_new_values();
    }
    comparison.check_repeats();
    comparison.check_specialized();
    Verification result = comparison.conclude();
    for (const Cache& cache : space.caches) result.caches.insert(cache.output->name);
    for (const Graph* graph : reachable_but_unvisited(space, result.visited))
        result.untaken_branches.push_back(describe_branch(*graph));
    if (result.given + result.generated == 0)
        result.detail = result.noisy > 0 ? std::string(Comparison::noise_reason)
                                         : "no generated input could be compared: " + exploration.last_failure;
    return result;
}

Verification Verifier::verify(const ModelFile& model, const Precision& asked, const InputSpace& space,
                              const Profile& range, const std::vector<Sample>& given) {
    const ModelCandidate candidate(model, reference_, options_.tolerance, asked);
    const Arithmetic& arithmetic = (*candidate).tolerance.arithmetic;
    const bool compares_twice = arithmetic.has_clipping && !reference_.is_quantized;
    const Seconds time_budget = options_.time_budget / (compares_twice ? 2 : 1);
    Verification result = verify(*candidate, space, range, given, time_budget);
    if (result.verdict != Verification::Verdict::Equal || !compares_twice) return result;

    // Allowing for clipping makes the tolerance wide, so the rest of the model is also compared without it.
    const auto bare = model.model()->clone();
    if (!bypass_quantization(*bare)) return result;
    const ModelFile bare_file = ModelFile::for_runtime(*bare);
    const ModelCandidate rest(bare_file, reference_, options_.tolerance, arithmetic.precision);
    const Verification second = verify(*rest, space, range, given, time_budget);
    return second.verdict == Verification::Verdict::Different ? second : result;
}

bool Verifier::stays_finite(const Candidate& candidate, const std::vector<Sample>& samples) {
    return std::ranges::all_of(samples, [&](const Sample& sample) {
        const RunResult expected = reference_.run(sample, limit_for_given_inputs, false);
        const RunResult actual = candidate.runner.run(sample.inputs, generous_limit(expected.time));
        return has_overflowed(actual) || std::ranges::all_of(expected.outputs, [&](const auto& entry) {
                   const auto own = actual.outputs.find(entry.first);
                   return own == actual.outputs.end() || !is_finite(entry.second) || is_finite(own->second);
               });
    });
}

const std::vector<Sample>& Verifier::steps(const InputSpace& space, const Profile& range,
                                           const std::vector<Sample>& given) {
    if (steps_) return *steps_;
    // They serve each of an engine's profiles.
    Profile whole = space.facts.assumptions().profile;
    whole.insert(range.begin(), range.end());
    const Sample* start = given.empty() ? nullptr : given.data();
    return steps_.emplace(decoding_steps(reference_, space, whole, start, options_.time_budget / 4));
}

const std::vector<Sample>& Verifier::typical_inputs(const InputSpace& space, const Profile& range) {
    if (!typical_.empty()) return typical_;
    constexpr size_t steps_apart = 8;
    const std::vector<Sample>& decoded = steps(space, range, {});
    for (size_t i = 0; i < decoded.size(); i += steps_apart) typical_.push_back(decoded[i]);
    if (!typical_.empty()) return typical_;
    Generator generator(space, range);
    const auto deadline = time_after(options_.time_budget + shortest_time_limit);
    const auto add = [&](Ints InputRange::* end, size_t style, const std::string& origin) {
        for (const size_t attempt : {style, size_t{0}}) {
            Sample sample = generator.make(generator.at(end), attempt, "a generated input " + origin);
            if (Clock::now() > deadline || !reference_.run(sample, deadline - Clock::now(), true).ok()) continue;
            typical_.push_back(std::move(sample));
            return;
        }
    };
    add(&InputRange::opt, 0, "at the usual sizes");
    add(&InputRange::min, 1, "at the smallest sizes");
    add(&InputRange::max, 3, "at the largest sizes");
    if (std::ranges::any_of(typical_, takes_images)) add(&InputRange::opt, Generator::pixel_style, "of bright pixels");
    return typical_;
}

}  // namespace trtmend
