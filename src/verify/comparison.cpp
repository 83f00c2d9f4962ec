#include "verify/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <ranges>

#include "verify/detections.h"
#include "verify/instrument.h"

namespace trtmend {
namespace {

/// About what the sums of a few layers lose in FP32.
constexpr double jitter = 4e-6;
constexpr unsigned jitters = 3;

Sample jittered(Sample sample, unsigned seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> factor(1 - jitter, 1 + jitter);
    for (auto& [name, tensor] : sample.inputs) {
        if (!is_float(tensor.type)) continue;
        std::vector<double> values(tensor.size());
        for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.real_at(i) * factor(random);
        tensor = Tensor::of_reals(tensor.type, tensor.dims, values);
    }
    return sample;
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

/// One side may have found nothing.
std::optional<Detections::Pairing> pair_detections(const Tensors& expected, const Tensors& actual, double share) {
    if (const auto detections = Detections::find(expected)) return detections->pair_up(actual, share);
    const auto detections = Detections::find(actual);
    const auto pairing = detections ? detections->pair_up(expected, share) : std::nullopt;
    const auto is_empty = [&](const auto& entry) { return expected.at(entry.first).size() == 0; };
    return pairing && std::ranges::all_of(pairing->largest_errors, is_empty) ? pairing : std::nullopt;
}

}  // namespace

std::string Comparison::Differences::first_mismatch() const {
    const auto found = std::ranges::find_if(each, [](const Difference& one) { return !one.mismatch.empty(); });
    return found != each.end() ? found->mismatch : "";
}

Comparison::Comparison(Reference& reference, const Candidate& candidate)
    : reference_(reference), candidate_(candidate) {
    for (const std::string& name : reference.output_names) result.outputs.push_back({name});
    result.stood_in_for = reference.stood_in_for;
    result.share = candidate.tolerance.share;
}

RunResult Comparison::run(Runner& runner, const Sample& sample, const RunResult& original) const {
    RunResult done = runner.run(sample.inputs, generous_limit(original.time));
    const auto padding = candidate_.padding ? *candidate_.padding : guess_padding(original.outputs, done.outputs);
    return trimmed(std::move(done), padding);
}

std::string Comparison::compare_on(const Sample& sample, Seconds time_limit, bool is_generated) {
    const Reference::Results original = reference_.results_on(sample, time_limit, !is_generated);
    if (!original.plain.ok()) return original.plain.failure;
    if (candidate_.engine_profile != nullptr) {
        const auto noisy = reference_.run_with_noise(sample, generous_limit(original.plain.time));
        const auto is_unmoved = [&](const auto& entry) {
            const Tensor& fixed = original.plain.outputs.at(entry.first);
            return compare(fixed, fixed, entry.second, {}).mismatch.empty();
        };
        if (noisy && !(noisy->ok() && std::ranges::all_of(noisy->outputs, is_unmoved)))
            return std::string(noise_reason);
    }
    const RunResult actual = run(candidate_.runner, sample, original.plain);
    if (has_overflowed(actual) && !has_overflowed(original.plain)) {
        if (is_generated) return std::string(overflow_reason);
        record(sample, original.plain, {{{.mismatch = std::string(overflow_reason) + "; raise it with --bound"}}});
        return "";
    }
    const Differences differences = least_differences(sample, original, actual);
    if (is_generated && differences.first_mismatch().empty() && is_meaningless(original.plain.outputs))
        return "its outputs hold no finite number";
    if (is_generated && candidate_.engine_profile != nullptr && actual.ok() && !differences.first_mismatch().empty() &&
        is_unstable(sample, original))
        return std::string(noise_reason);
    record(sample, original.plain, differences);
    return "";
}

/// Whether the original itself changes that much when its input is rounded differently. A GPU rounds differently.
bool Comparison::is_unstable(const Sample& sample, const Reference::Results& original) const {
    return std::ranges::any_of(std::views::iota(0U, jitters), [&](unsigned seed) {
        const RunResult moved =
            reference_.results_on(jittered(sample, seed), generous_limit(original.plain.time), false).plain;
        return moved.ok() && !differences_of(original.plain, original.optimized, moved).first_mismatch().empty();
    });
}

/// The optimizer may fuse the two models differently, and a rounding flip a comparison. Without it, they must agree.
Comparison::Differences Comparison::least_differences(const Sample& sample, const Reference::Results& original,
                                                      const RunResult& actual) const {
    Differences first = differences_of(original.optimized, original.plain, actual);
    if (first.first_mismatch().empty()) return first;
    const RunResult unfused = candidate_.unfused != nullptr ? run(*candidate_.unfused, sample, original.plain) : actual;
    for (const bool forgives_jumps : {false, true}) {
        Differences second = differences_of(original.plain, original.optimized, unfused, forgives_jumps);
        if (second.first_mismatch().empty()) return second;
    }
    return first;
}

Comparison::Differences Comparison::differences_of(const RunResult& expected, RunResult again, RunResult actual,
                                                   bool forgives_jumps) const {
    if (!actual.ok()) return {{{.mismatch = "it fails where the original runs: " + actual.failure}}};
    const Tolerance& tolerance = candidate_.tolerance;
    Differences found;
    const auto pairing =
        tolerance.share > 0 ? pair_detections(expected.outputs, actual.outputs, tolerance.share) : std::nullopt;
    if (pairing) {
        found.detections = pairing->detections;
        found.unpaired = pairing->detections - pairing->pairs;
    } else if (const auto detections = Detections::find(expected.outputs)) {
        detections->align(again.outputs);
        detections->align(actual.outputs);
        if (forgives_jumps) found.jumps = detections->forgive_jumps(again.outputs, actual.outputs, tolerance);
    }
    for (const std::string& name : reference_.output_names) {
        if (!actual.outputs.contains(name)) return {{{.mismatch = fmt::format("it has no output '{}'", name)}}};
        Difference difference =
            pairing && pairing->largest_errors.contains(name)
                ? Difference{pairing->largest_errors.at(name)}
                : compare(expected.outputs.at(name), again.outputs.at(name), actual.outputs.at(name), tolerance);
        if (!difference.mismatch.empty())
            difference.mismatch = fmt::format("the output '{}' {}", name, difference.mismatch);
        found.each.push_back(difference);
    }
    return found;
}

void Comparison::record(const Sample& sample, const RunResult& original, const Differences& differences) {
    const auto counted = original.outputs.find(std::string(visits_output));
    // Without subgraphs and NMS, nothing is counted: the top level has run.
    const Tensor visits =
        counted != original.outputs.end() ? counted->second : Tensor::of_reals(DataType::Float, {2}, {1, 0});
    for (size_t id = 0; id + 1 < visits.size(); ++id) {
        if (visits.real_at(id) > 0) result.visited.insert(id);
    }
    has_kept_a_box_ |= visits.real_at(visits.size() - 1) > 0;
    for (const std::string& name : reference_.selected_outputs)
        has_filled_an_output_ |= original.outputs.at(name).size() > 0;
    if (!candidate_.calibration.empty()) widen_ranges(input_ranges_, sample.inputs);

    for (size_t i = 0; i < differences.each.size(); ++i)
        result.outputs[i].largest_error = std::max(result.outputs[i].largest_error, differences.each[i].largest_error);
    result.moved_by_a_pixel += differences.jumps;
    result.detections += differences.detections;
    result.unpaired_detections += differences.unpaired;
    if (differences.unpaired > most_unpaired_) {
        most_unpaired_ = differences.unpaired;
        least_paired_ = sample;
    }
    const std::string mismatch = differences.first_mismatch();
    result.verdict = mismatch.empty() ? Verification::Verdict::Equal : Verification::Verdict::Different;
    result.detail = mismatch.empty() ? "" : fmt::format("on {}, {}", sample.origin, mismatch);
    if (!mismatch.empty()) result.failing_sample = sample;
}

Verification Comparison::conclude() {
    result.found_no_detection = !is_different() && ((reference_.has_suppression && !has_kept_a_box_) ||
                                                    (!reference_.selected_outputs.empty() && !has_filled_an_output_));
    result.beyond_calibration = beyond_calibration(candidate_.calibration, input_ranges_);
    const double allowed_unpaired = candidate_.tolerance.unpaired_share * static_cast<double>(result.detections);
    if (!is_different() && static_cast<double>(result.unpaired_detections) > allowed_unpaired) {
        result.verdict = Verification::Verdict::Different;
        result.detail = fmt::format("{} of {} detections have no partner, most of them on {}",
                                    result.unpaired_detections, result.detections, least_paired_.value().origin);
        result.failing_sample = least_paired_;
    }
    return result;
}

}  // namespace trtmend
