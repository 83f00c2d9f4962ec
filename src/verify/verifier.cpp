#include "verify/verifier.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "verify/detections.h"
#include "verify/generator.h"
#include "verify/instrument.h"
#include "verify/stand_ins.h"

namespace trtmend {
namespace {

/// Later IR versions only add types that ONNX Runtime would refuse anyway.
constexpr int64_t newest_runnable_ir = 13;
constexpr Seconds limit_for_given_inputs{3600};
constexpr Seconds shortest_limit{10};
constexpr std::string_view overflow_reason = "a size exceeds its assumed bound";
constexpr size_t inputs_between = 5;
constexpr size_t most_inputs_seeking_branches = 48;

/// Makes a model load in ONNX Runtime and run repeatably. Returns whether that changed it.
bool prepare_for_runtime(Model& model) {
    const bool is_too_new = model.ir_version > newest_runnable_ir;
    model.ir_version = std::min(model.ir_version, newest_runnable_ir);
    const bool has_stand_ins = !stand_in_for_custom_operators(model).empty();
    const bool has_noise = fix_noise(model);
    const bool has_shield = shield_top_k(model);
    return is_too_new || has_stand_ins || has_noise || has_shield;
}

bool has_overflowed(const RunResult& result) {
    const auto flag = result.outputs.find(std::string(overflow_output));
    return flag != result.outputs.end() && flag->second.size() == 1 && flag->second.integer_at(0) != 0;
}

/// Agreeing on nothing but NaN and infinity is no evidence.
bool is_meaningless(const Tensors& outputs) {
    const auto is_void = [](const Tensor& tensor) {
        const size_t count = is_float(tensor.type) ? tensor.size() : 0;
        for (size_t i = 0; i < count; ++i) {
            if (std::isfinite(tensor.real_at(i))) return false;
        }
        return count > 0;
    };
    return std::ranges::all_of(
        outputs, [&](const auto& entry) { return entry.first == visits_output || is_void(entry.second); });
}

std::vector<const Graph*> reachable_but_unvisited(const InputSpace& space, const std::set<size_t>& visited) {
    std::vector<const Graph*> graphs;
    for (const Graph* graph : all_graphs(space.model.graph)) {
        const bool is_dead = !graph->nodes.empty() && space.facts.bypassing_if(*graph->nodes.front()) != nullptr;
        if (graph->owner != nullptr && !visited.contains(graph->id) && !is_dead) graphs.push_back(graph);
    }
    return graphs;
}

/// Where a generated input with this failure, or none, is counted.
size_t& count_of(const std::string& failure, Verification& result) {
    if (failure == overflow_reason) return result.overflowed;
    return failure.empty() ? result.generated : result.dropped;
}

std::string describe_branch(const Graph& graph) {
    const Node& owner = *graph.owner;
    if (!owner.is("If")) return "the body of " + describe(owner);
    return fmt::format("the {} branch of {}", &graph == &owner.branch(true) ? "then" : "else", describe(owner));
}

}  // namespace

/// One candidate's run through a series of samples.
class Verifier::Comparison {
public:
    Comparison(Verifier& verifier, const fs::path& candidate)
        : verifier_(verifier),
          file_(verifier.runnable(candidate, "candidate.onnx")),
          optimized_(file_, Optimize::Yes),
          plain_(file_, Optimize::No),
          padding_(read_padding(*read_model(file_))) {
        for (const std::string& name : verifier.output_names_) result.outputs.push_back({name});
    }

    Verification result;
    bool is_different() const { return result.verdict == Verification::Verdict::Different; }

    /// Returns why the sample could not be compared, or "".
    std::string compare_on(const Sample& sample, Seconds time_limit, bool is_generated) {
        const RunResult again = run(verifier_.plain_, sample, time_limit, verifier_.padding_);
        if (!again.ok()) return again.failure;
        const Seconds generous = shortest_limit * 3 + again.time * 50;
        RunResult expected = run(verifier_.optimized_, sample, generous, verifier_.padding_);
        if (!expected.ok()) expected = again;
        const RunResult actual = run(optimized_, sample, generous, padding_);
        if (has_overflowed(actual) && !has_overflowed(again)) {
            if (is_generated) return std::string(overflow_reason);
            record(sample, again, {{.mismatch = std::string(overflow_reason) + "; raise it with --bound"}});
            return "";
        }

        std::vector<Difference> differences = differences_of(expected, again, actual);
        if (!first_mismatch(differences).empty()) {
            // The optimizer may fuse the two models differently, and a rounding flip a comparison. Without it, they
            // must agree.
            const RunResult unfused = run(plain_, sample, generous, padding_);
            size_t jumps = 0;
            for (size_t* forgiven : {static_cast<size_t*>(nullptr), &jumps}) {
                const auto second_try = differences_of(again, expected, unfused, forgiven);
                if (!first_mismatch(second_try).empty()) continue;
                differences = second_try;
                result.moved_by_a_pixel += jumps;
                break;
            }
        }
        if (is_generated && first_mismatch(differences).empty() && is_meaningless(again.outputs))
            return "its outputs hold no finite number";
        record(sample, again, differences);
        return "";
    }

    bool has_seen_no_detection() const {
        return (verifier_.has_suppression_ && !has_kept_a_box_) ||
               (!verifier_.selected_outputs_.empty() && !has_filled_an_output_);
    }

private:
    static RunResult run(Session& session, const Sample& sample, Seconds time_limit,
                         const std::vector<PaddedAxis>& padding) {
        RunResult done = session.run(sample.inputs, time_limit);
        if (done.ok() && !has_overflowed(done)) done.failure = trim_padding(done.outputs, padding);
        return done;
    }

    /// With `jumps`, it forgives and counts the masks that have moved by a pixel.
    std::vector<Difference> differences_of(const RunResult& expected, RunResult again, RunResult actual,
                                           size_t* jumps = nullptr) const {
        if (!actual.ok()) return {{.mismatch = "it fails where the original runs: " + actual.failure}};
        if (const auto detections = Detections::find(expected.outputs)) {
            detections->align(again.outputs);
            detections->align(actual.outputs);
            if (jumps != nullptr) *jumps = detections->forgive_jumps(actual.outputs, verifier_.options_.tolerance);
        }
        std::vector<Difference> differences;
        for (const std::string& name : verifier_.output_names_) {
            if (!actual.outputs.contains(name)) return {{.mismatch = fmt::format("it has no output '{}'", name)}};
            Difference difference = compare(expected.outputs.at(name), again.outputs.at(name), actual.outputs.at(name),
                                            verifier_.options_.tolerance);
            if (!difference.mismatch.empty())
                difference.mismatch = fmt::format("the output '{}' {}", name, difference.mismatch);
            differences.push_back(difference);
        }
        return differences;
    }

    static std::string first_mismatch(const std::vector<Difference>& differences) {
        const auto found =
            std::ranges::find_if(differences, [](const Difference& one) { return !one.mismatch.empty(); });
        return found != differences.end() ? found->mismatch : "";
    }

    void record(const Sample& sample, const RunResult& original, const std::vector<Difference>& differences) {
        const Tensor& visits = original.outputs.at(std::string(visits_output));
        for (size_t id = 0; id + 1 < visits.size(); ++id) {
            if (visits.real_at(id) > 0) result.visited.insert(id);
        }
        has_kept_a_box_ |= visits.real_at(visits.size() - 1) > 0;
        for (const std::string& name : verifier_.selected_outputs_)
            has_filled_an_output_ |= original.outputs.at(name).size() > 0;
        for (size_t i = 0; i < differences.size(); ++i) {
            result.outputs[i].largest_error = std::max(result.outputs[i].largest_error, differences[i].largest_error);
        }
        const std::string mismatch = first_mismatch(differences);
        result.verdict = mismatch.empty() ? Verification::Verdict::Equal : Verification::Verdict::Different;
        result.detail = mismatch.empty() ? "" : fmt::format("on {}, {}", sample.origin, mismatch);
        if (!mismatch.empty()) result.failing_sample = sample;
    }

    Verifier& verifier_;
    fs::path file_;
    Session optimized_;
    Session plain_;
    std::vector<PaddedAxis> padding_;
    bool has_kept_a_box_ = false;
    bool has_filled_an_output_ = false;
};

Verifier::Verifier(const fs::path& original, VerifyOptions options)
    : options_(options),
      optimized_(runnable(original, "original.onnx"), Optimize::Yes),
      plain_(scratch_ / "counted.onnx", Optimize::No) {
    const auto model = load_model(original);
    stood_in_for_ = stand_in_for_custom_operators(*model);
    const Analysis facts(*model);
    for (const Value* output : model->graph.outputs) {
        output_names_.push_back(output->name);
        if (facts[output].shape && facts[output].shape_origin() == Origin::Data)
            selected_outputs_.push_back(output->name);
    }
    padding_ = read_padding(*model);
    has_suppression_ =
        std::ranges::any_of(all_nodes(model->graph), [](const Node* node) { return node->is("NonMaxSuppression"); });
    model->opsets.try_emplace("", 13);
    prepare_for_runtime(*model);
    count_visits(*model);
    save_model(*model, scratch_ / "counted.onnx");
}

fs::path Verifier::runnable(const fs::path& model, const std::string& copy_name) const {
    const auto loaded = load_model(model);
    if (!prepare_for_runtime(*loaded) && !is_text_model(model)) return model;
    save_model(*loaded, scratch_ / copy_name);
    return scratch_ / copy_name;
}

std::string Verifier::load_failure() { return plain_.load_failure(); }

bool Verifier::runs_on(const Sample& sample) { return plain_.run(sample.inputs, shortest_limit).ok(); }

bool Verifier::agrees_on(const fs::path& candidate, const Sample& sample) {
    Comparison comparison(*this, candidate);
    return comparison.compare_on(sample, limit_for_given_inputs, false).empty() && !comparison.is_different();
}

Verification Verifier::verify(const fs::path& candidate, const InputSpace& space, const Profile& range,
                              const std::vector<Sample>& given) {
    if (const std::string failure = load_failure(); !failure.empty())
        return {.detail = "ONNX Runtime cannot load the original: " + failure};
    Comparison comparison(*this, candidate);
    Verification& result = comparison.result;
    result.stood_in_for = stood_in_for_;
    for (const Sample& sample : given) {
        const std::string failure = comparison.compare_on(sample, limit_for_given_inputs, false);
        if (!failure.empty())
            throw bad_input("the original model fails on {}: {}. Give inputs that it accepts.", sample.origin, failure);
        ++result.given;
        if (comparison.is_different()) return result;
    }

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
            const std::string failure =
                comparison.compare_on(generator.make(sizes, attempt, "a generated input " + origin),
                                      std::max<Seconds>(deadline - Clock::now(), shortest_limit), true);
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
    result.found_no_detection = comparison.has_seen_no_detection();
    if (result.given + result.generated == 0) result.detail = "no generated input could be compared: " + last_failure;
    return result;
}

}  // namespace trtmend
