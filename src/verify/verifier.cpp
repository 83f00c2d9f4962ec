#include "verify/verifier.h"

#include <algorithm>

#include "analysis/interface.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "verify/generator.h"
#include "verify/runnable.h"

namespace trtmend {
namespace {

constexpr Seconds limit_for_given_inputs{3600};
constexpr size_t inputs_between = 5;
constexpr size_t most_inputs_seeking_branches = 48;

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

void compare_on_given(Comparison& comparison, const std::vector<Sample>& given) {
    for (const Sample& sample : given) {
        if (comparison.is_different()) return;
        const std::string failure = comparison.compare_on(sample, limit_for_given_inputs, false);
        if (!failure.empty() && failure != Comparison::noise_reason)
            throw bad_input("the original model fails on {}: {}. Give inputs that it accepts.", sample.origin, failure);
        ++(failure.empty() ? comparison.result.given : comparison.result.noisy);
    }
}

Verification concluded(Comparison& comparison, const std::string& why_nothing) {
    Verification result = comparison.conclude();
    if (result.given + result.generated == 0)
        result.detail = result.noisy > 0 ? std::string(Comparison::noise_reason) : why_nothing;
    return result;
}

}  // namespace

ModelCandidate::ModelCandidate(const fs::path& model, const Tolerance& tolerance)
    : ModelCandidate(model, *read_model(model), tolerance) {}

ModelCandidate::ModelCandidate(const fs::path& file, const Model& model, const Tolerance& tolerance)
    : file_(runnable(file, scratch_ / "candidate.onnx")),
      optimized_(file_, Optimize::Yes, bytes_on_disk(model)),
      plain_(file_, Optimize::No, bytes_on_disk(model)),
      candidate_(candidate_for(model, tolerance)) {}

Candidate ModelCandidate::candidate_for(const Model& model, Tolerance tolerance) {
    const Precision precision = read_precision(model);
    if (tolerance.share == 0) tolerance.share = share_for(precision);
    // ONNX Runtime's fused int8 kernels saturate on some processors, which says nothing of the model.
    return {.runner = precision.has_int8 ? plain_ : optimized_,
            .tolerance = tolerance,
            .padding = read_padding(model),
            .unfused = precision.is_reduced() ? nullptr : &plain_,
            .calibration = read_calibration(model)};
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
    return comparison.compare_on(sample, limit_for_given_inputs, true).empty() &&
           comparison.conclude().verdict == Verification::Verdict::Equal;
}

Verification Verifier::verify(const Candidate& candidate, const std::vector<Sample>& given) {
    if (auto hindered = obstacle(candidate)) return *hindered;
    Comparison comparison(reference_, candidate);
    compare_on_given(comparison, given);
    return concluded(comparison, "the original runs on no generated input");
}

Verification Verifier::verify(const Candidate& candidate, const InputSpace& space, const Profile& range,
                              const std::vector<Sample>& given) {
    if (auto hindered = obstacle(candidate)) return *hindered;
    Comparison comparison(reference_, candidate);
    Verification& result = comparison.result;
    compare_on_given(comparison, given);
    if (comparison.is_different()) return comparison.conclude();

    Generator generator(space, range);
    const auto deadline = Clock::now() + options_.time_budget;
    std::string last_failure = "the time budget is zero";
    const auto may_go_on = [&] {
        result.ran_out_of_time = Clock::now() >= deadline;
        return !comparison.is_different() && !result.ran_out_of_time;
    };
    // Where the original fails, the values may be to blame rather than the sizes, so the safest style gets a turn too.
    const auto try_sizes = [&](const Sizes& sizes, size_t style, const std::string& origin) {
        for (const size_t attempt : {style, size_t{0}}) {
            if (!may_go_on()) return;
            const Sample sample = generator.make(sizes, attempt, "a generated input " + origin);
            if (is_too_large(space, sizes)) {
                last_failure = fmt::format("an input has more than {} elements, which is trtmend's limit",
                                           limits::generated_elements);
                ++result.dropped;
                return;
            }
            if (candidate.engine_profile != nullptr && outside_profile(sample, *candidate.engine_profile)) return;
            const std::string failure =
                comparison.compare_on(sample, std::max<Seconds>(deadline - Clock::now(), shortest_time_limit), true);
            ++count_of(failure, result);
            if (!failure.empty()) last_failure = failure;
            if (failure.empty() || style == 0) return;
        }
    };
    try_sizes(generator.at(&InputRange::min), 1, "at the smallest sizes");
    try_sizes(generator.at(&InputRange::opt), 2, "at the usual sizes");
    try_sizes(generator.at(&InputRange::max), 3, "at the largest sizes");
    // Branches come before the remaining sizes, in case time runs out.
    for (size_t i = 0; i < most_inputs_seeking_branches; ++i) {
        const auto missing_graphs = reachable_but_unvisited(space, result.visited);
        if (missing_graphs.empty()) break;
        const Graph& sought = *missing_graphs[i % missing_graphs.size()];
        if (const auto sizes = generator.leading_into(sought)) try_sizes(*sizes, i, "for " + describe_branch(sought));
    }
    for (size_t i = 0; i < inputs_between; ++i) try_sizes(generator.between(), i + 4, "at sizes in between");

    for (const Graph* graph : reachable_but_unvisited(space, result.visited))
        result.untaken_branches.push_back(describe_branch(*graph));
    return concluded(comparison, "no generated input could be compared: " + last_failure);
}

std::vector<Sample> Verifier::generate(const InputSpace& space, const Profile& range) {
    Generator generator(space, range);
    std::vector<Sample> samples;
    const auto add = [&](Ints InputRange::* end, size_t style, const std::string& sizes) {
        for (const size_t attempt : {style, size_t{0}}) {
            Sample sample = generator.make(generator.at(end), attempt, "a generated input at the " + sizes + " sizes");
            if (!reference_.results_on(sample, options_.time_budget + shortest_time_limit, true).plain.ok()) continue;
            samples.push_back(std::move(sample));
            return;
        }
    };
    add(&InputRange::min, 1, "smallest");
    add(&InputRange::opt, 0, "usual");
    add(&InputRange::max, 2, "largest");
    return samples;
}

}  // namespace trtmend
