#include "verify/comparison.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "verify/instrument.h"
#include "verify/interfaces.h"
#include "verify/judgement.h"

namespace trtmend {
namespace {

constexpr Seconds time_for_repeats{3};
constexpr size_t most_repeats = 500;
constexpr size_t most_repeated_inputs = 16;
/// Sums in no fixed order make every run differ a little, and each such run is judged anew.
constexpr size_t most_judged_repeats = 20;
/// Each costs a compilation. The faults that are known show at the first change of shape.
constexpr size_t most_specialized_shapes = 3;

/// Far outside means by more than the width of the calibrated range.
std::vector<std::string> beyond_calibration(const ValueRanges& calibration, const ValueRanges& seen) {
    std::vector<std::string> sentences;
    for (const auto& [name, range] : calibration) {
        const auto own = seen.find(name);
        if (own == seen.end()) continue;
        const auto [low, high] = own->second;
        const double width = range.second - range.first;
        if (low >= range.first - width && high <= range.second + width) continue;
        sentences.push_back(fmt::format("'{}' ran from {:.3g} to {:.3g}, but was calibrated from {:.3g} to {:.3g}",
                                        name, low, high, range.first, range.second));
    }
    return sentences;
}

bool is_same(const Tensor& a, const Tensor& b) {
    if (a.dims != b.dims || !is_float(a.type)) return a.dims == b.dims && a.bytes.view == b.bytes.view;
    return std::ranges::all_of(distances(a, b), [](float distance) { return distance == 0; });
}

bool have_same_shapes(const Tensors& a, const Tensors& b) {
    return std::ranges::equal(a, b, [](const auto& x, const auto& y) { return x.second.dims == y.second.dims; });
}

}  // namespace

bool Verification::is_over_budget() const { return std::ranges::any_of(figures, &Figure::is_over_budget); }

Comparison::Comparison(Reference& reference, const Candidate& candidate)
    : reference_(reference), candidate_(candidate), evidence_(reference.outputs) {
    for (const OutputTraits& output : reference.outputs) result.outputs.push_back({output.name});
    result.stood_in_for = reference.stood_in_for;
    result.tolerance = candidate.tolerance;
}

/// An engine draws other random numbers than the original, so only what they leave alone can be compared.
std::vector<OutputTraits> Comparison::repeatable_outputs(const Sample& sample, const RunResult& expected) {
    std::vector<OutputTraits> outputs = reference_.outputs;
    if (candidate_.engine_profile == nullptr) return outputs;
    const auto drawn = reference_.run_with_random_numbers(sample, generous_limit(expected.time));
    std::erase_if(outputs, [&](const OutputTraits& output) {
        const bool is_random =
            drawn && !(drawn->ok() && is_same(expected.outputs.at(output.name), drawn->outputs.at(output.name)));
        if (is_random) evidence_.skip(output.name, Unverified::Reason::Random, false);
        return is_random;
    });
    return outputs;
}

std::string Comparison::interface_breach(const RunResult& expected, const RunResult& actual) const {
    if (has_overflowed(actual)) return std::string(overflow_reason) + "; raise it with --bound";
    if (!actual.ok()) return "it fails where the original runs: " + actual.failure;
    for (const OutputTraits& output : reference_.outputs) {
        if (!actual.outputs.contains(output.name)) return fmt::format("it has no output '{}'", output.name);
        const DataType from = expected.outputs.at(output.name).type;
        const DataType to = actual.outputs.at(output.name).type;
        if (!may_be_carried_in(from, to))
            return fmt::format("its output '{}' is {}, not {}", output.name, name_of(to), name_of(from));
    }
    return "";
}

/// FP16's range is chosen for realistic inputs, and a generated one may lie far outside it.
bool Comparison::exceeds_fp16(const Sample& sample, const RunResult& expected) {
    if (candidate_.tolerance.arithmetic.precision.half != DataType::Float16) return false;
    const auto run = [&](float overflows) {
        return reference_.run_with_noise(sample, {.gain = 0, .overflows = overflows}, generous_limit(expected.time),
                                         false);
    };
    const RunResult whole = run(0);
    const RunResult limited = run(1);
    const auto is_unharmed = [&](const auto& entry) { return is_same(entry.second, limited.outputs.at(entry.first)); };
    return whole.ok() && !(limited.ok() && std::ranges::all_of(whole.outputs, is_unharmed));
}

std::string Comparison::compare_on(const Sample& sample, Seconds time_limit, Source source) {
    const bool is_realistic = source != Source::Generated;
    const RunResult expected = reference_.run(sample, time_limit, is_realistic);
    if (has_overflowed(expected)) return std::string(overflow_reason);
    if (!expected.ok()) return expected.failure;
    const std::vector<OutputTraits> outputs = repeatable_outputs(sample, expected);
    if (outputs.empty() && !reference_.outputs.empty()) return std::string(noise_reason);

    RunResult actual = candidate_.runner.run(sample.inputs, generous_limit(expected.time));
    const size_t digest = candidate_.engine_profile != nullptr ? digest_of(actual.outputs) : 0;
    actual = without_padding(std::move(actual), expected);
    if (source != Source::Given && has_overflowed(actual)) return std::string(overflow_reason);
    if (is_realistic && !candidate_.calibration.empty()) widen_ranges(input_ranges_, sample.inputs);
    if (const std::string breach = interface_breach(expected, actual); !breach.empty()) {
        count_visits(expected);
        reject(sample, breach);
        return "";
    }

    Tolerance tolerance = candidate_.tolerance;
    if (!is_realistic) tolerance.budget.reset();
    const Judgement judgement(outputs, expected.outputs, actual.outputs, tolerance, [&](const NoiseSettings& noise) {
        return reference_.run_with_noise(sample, noise, generous_limit(expected.time), is_realistic);
    });
    const std::string mismatch = judgement.mismatch();
    if (!mismatch.empty() && !is_realistic && exceeds_fp16(sample, expected)) return "it exceeds the range of FP16";
    if (!mismatch.empty()) reject(sample, mismatch);
    if (tolerance.budget && mismatch.empty()) {
        judgement.measure(measured_);
        last_measured_ = sample;
    }

    const size_t input = digest_of(sample.inputs);
    bool has_stable_output = outputs.empty();
    for (const OutputTraits& output : outputs) {
        const Match& match = judgement[output.name];
        if (match.is_unstable && mismatch.empty()) {
            // One close call on a given input does not make the output worthless.
            evidence_.skip(output.name, Unverified::Reason::Unstable,
                           source == Source::Given && expected.outputs.at(output.name).size() > 2);
            continue;
        }
        has_stable_output = true;
        evidence_.add(output.name, expected.outputs.at(output.name), input, source == Source::Given);
        // Generated values may be far larger than real ones, and their errors would mislead beside the budget.
        if (!is_realistic && last_measured_) continue;
        auto& error = *std::ranges::find(result.outputs, output.name, &Verification::OutputError::name);
        error.largest_error = std::max(error.largest_error, match.largest_error);
        error.ties += match.ties;
    }
    if (!has_stable_output) return std::string(noise_reason);
    if (candidate_.engine_profile != nullptr)
        keep_for_repeats({sample, generous_limit(expected.time), digest, is_realistic});
    count_visits(expected);
    result.detections += judgement.detections();
    result.unpaired_detections += judgement.unpaired_detections();
    result.moved_by_a_pixel += judgement.moved_masks();
    return "";
}

void Comparison::keep_for_repeats(const Passed& one) {
    if (passed_.size() < most_repeated_inputs) passed_.push_back(one);
    const auto is_alike = [&](const Passed& other) { return have_same_shapes(one.sample.inputs, other.sample.inputs); };
    if (passed_shapes_.size() < most_specialized_shapes && std::ranges::none_of(passed_shapes_, is_alike))
        passed_shapes_.push_back(one);
}

RunResult Comparison::without_padding(RunResult actual, const RunResult& expected) const {
    const auto padding = candidate_.padding ? *candidate_.padding : guess_padding(expected.outputs, actual.outputs);
    return trimmed(std::move(actual), padding);
}

void Comparison::check_repeats() {
    const auto deadline = Clock::now() + time_for_repeats;
    size_t judged = 0;
    for (size_t run = 0; run < most_repeats && judged < most_judged_repeats && !passed_.empty(); ++run) {
        if (is_different() || Clock::now() >= deadline) return;
        // Each follows different ones, since a fault may read what the last run has left behind.
        const Passed& one = passed_[(run + (run * run / passed_.size())) % passed_.size()];
        RunResult actual = candidate_.runner.run(one.sample.inputs, one.time_limit);
        if (actual.ok() && digest_of(actual.outputs) == one.digest) continue;
        ++judged;
        if (const std::string mismatch = mismatch_in(std::move(actual), one); !mismatch.empty())
            reject(one.sample, "it is right in some runs and wrong in others: " + mismatch);
    }
}

void Comparison::check_specialized() {
    Runner* runner = candidate_.runner.specialized();
    for (const Passed& one : passed_shapes_) {
        if (runner == nullptr || is_different()) return;
        RunResult actual = runner->run(one.sample.inputs, one.time_limit);
        if (actual.ok() && digest_of(actual.outputs) == one.digest) continue;
        if (const std::string mismatch = mismatch_in(std::move(actual), one); !mismatch.empty())
            reject(one.sample, "it goes wrong once TensorRT has compiled kernels for single shapes: " + mismatch);
    }
}

std::string Comparison::mismatch_in(RunResult actual, const Passed& one) {
    const RunResult expected = reference_.run(one.sample, one.time_limit, one.is_realistic);
    if (!expected.ok()) return "";
    actual = without_padding(std::move(actual), expected);
    if (std::string breach = interface_breach(expected, actual); !breach.empty()) return breach;
    const auto with_noise = [&](const NoiseSettings& noise) {
        return reference_.run_with_noise(one.sample, noise, one.time_limit, one.is_realistic);
    };
    return Judgement(repeatable_outputs(one.sample, expected), expected.outputs, actual.outputs, candidate_.tolerance,
                     with_noise)
        .mismatch();
}

void Comparison::count_visits(const RunResult& expected) {
    const auto counted = expected.outputs.find(std::string(visits_output));
    // Without subgraphs and NMS, nothing is counted: the top level has run.
    const Tensor visits =
        counted != expected.outputs.end() ? counted->second : Tensor::of_reals(DataType::Float, {2}, {1, 0});
    for (size_t id = 0; id + 1 < visits.size(); ++id) {
        if (visits.real_at(id) > 0) result.visited.insert(id);
    }
    has_kept_a_box_ |= visits.real_at(visits.size() - 1) > 0;
}

void Comparison::reject(const Sample& sample, const std::string& mismatch) {
    result.verdict = Verification::Verdict::Different;
    result.detail = fmt::format("on {}, {}", sample.origin, mismatch);
    result.failing_sample = sample;
}

void Comparison::check_budget() {
    const auto& budget = candidate_.tolerance.budget;
    if (!budget || is_different()) return;
    for (const OutputTraits& output : reference_.outputs)
        std::ranges::copy(figures_of(output.name, measured_[output.name], *budget), std::back_inserter(result.figures));
    const auto breach = std::ranges::find_if(result.figures, &Figure::is_over_budget);
    if (breach == result.figures.end()) return;
    result.verdict = Verification::Verdict::Different;
    result.detail = fmt::format("{} loses too much: in the output '{}', {}", candidate_.tolerance.arithmetic.text(),
                                breach->output, breach->text());
    result.failing_sample = last_measured_;
}

Verification Comparison::conclude() {
    result.beyond_calibration = beyond_calibration(candidate_.calibration, input_ranges_);
    if (is_different() || result.given + result.generated == 0) return result;
    result.unverified = evidence_.unverified();
    result.found_no_detection =
        (reference_.has_suppression && !has_kept_a_box_) ||
        std::ranges::count(result.unverified, Unverified::Reason::Empty, &Unverified::reason) > 0;
    if (result.unverified.empty()) {
        result.verdict = Verification::Verdict::Equal;
        return result;
    }
    result.detail = result.unverified[0].text();
    if (result.unverified.size() > 1)
        result.detail += fmt::format(", and {} proved as little", counted(result.unverified.size() - 1, "other"));
    return result;
}

}  // namespace trtmend
