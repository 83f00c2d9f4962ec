#include "verify/detections.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace trtmend {
namespace {

/// Relative to the score, or absolute below a score of one.
constexpr double near_tie = 3e-4;
constexpr size_t detections_for_each_jump = 20;

Tensor with_bytes(const Tensor& like, Ints dims, std::string bytes) {
    return {like.type, std::move(dims), Bytes::own(std::move(bytes))};
}

std::string_view row_bytes(const Tensor& tensor, size_t rows, size_t row) {
    const size_t width = tensor.bytes.view.size() / rows;
    return tensor.bytes.view.substr(row * width, width);
}

Tensor row_of(const Tensor& tensor, size_t rows, size_t row) {
    return with_bytes(tensor, {static_cast<int64_t>(tensor.size() / rows)}, std::string(row_bytes(tensor, rows, row)));
}

double magnitude(const Tensor& tensor) {
    double sum = 0;
    for (size_t i = 0; i < tensor.size(); ++i) sum += std::abs(tensor.real_at(i));
    return sum;
}

bool is_falling(const Tensor& tensor) {
    if (!is_float(tensor.type) || tensor.dims.empty() || tensor.size() == 0) return false;
    for (size_t i = 1; i < tensor.size(); ++i) {
        if (i % tensor.dims.back() != 0 && !(tensor.real_at(i) <= tensor.real_at(i - 1))) return false;
    }
    return true;
}

bool holds_fractions(const Tensor& tensor) {
    for (size_t i = 0; i < tensor.size(); ++i) {
        if (tensor.real_at(i) != std::floor(tensor.real_at(i))) return true;
    }
    return false;
}

/// How two outputs' rows are held against each other.
struct RowGauge {
    const Tensor* expected;
    const Tensor* actual;
    size_t width = 0;
    bool is_mask = false;
    double allowed = 0;

    /// The largest error, and how much of the tolerance is used.
    std::pair<double, double> gap(size_t row, size_t other) const {
        double largest = 0;
        double sum = 0;
        double wanted = 0;
        for (size_t i = 0; i < width; ++i) {
            const double want = expected->real_at((row * width) + i);
            const double got = actual->real_at((other * width) + i);
            const double error = want == got ? 0 : std::abs(got - want);
            if (std::isnan(error)) return {error, 2};
            largest = std::max(largest, error);
            sum += error;
            wanted += std::abs(want);
        }
        if (largest == 0) return {0, 0};
        return {largest, is_mask ? 2 * sum / wanted : largest / allowed};
    }
};

double largest_magnitude(const Tensor& tensor) {
    double largest = 0;
    for (size_t i = 0, count = tensor.size(); i < count; ++i) largest = std::max(largest, std::abs(tensor.real_at(i)));
    return largest;
}

/// How much of the tolerance the worst output uses. Masks are costly, so they are left out.
double distance(const std::map<std::string, RowGauge>& gauges, size_t row, size_t other) {
    double worst = 0;
    for (const auto& [name, gauge] : gauges) {
        if (!gauge.is_mask && worst <= 1) worst = std::max(worst, gauge.gap(row, other).second);
    }
    return worst;
}

/// Whether the two rows agree in every output. If so, their errors are counted.
bool accept_pair(const std::map<std::string, RowGauge>& gauges, size_t row, size_t other,
                 std::map<std::string, double>& largest_errors) {
    std::map<std::string, double> errors;
    for (const auto& [name, gauge] : gauges) {
        const auto [error, used] = gauge.gap(row, other);
        if (used > 1) return false;
        errors[name] = std::max(error, largest_errors[name]);
    }
    largest_errors = errors;
    return true;
}

}  // namespace

std::vector<PaddedAxis> guess_padding(const Tensors& expected, const Tensors& actual) {
    std::vector<PaddedAxis> padding;
    for (const auto& [name, wanted] : expected) {
        const auto own = actual.find(name);
        if (own == actual.end() || own->second.dims.size() != wanted.dims.size()) continue;
        for (size_t axis = 0; axis < wanted.dims.size(); ++axis) {
            const int64_t length = wanted.dims[axis];
            const auto count = std::ranges::find_if(actual, [&](const auto& entry) {
                return !expected.contains(entry.first) && entry.second.type == DataType::Int32 &&
                       entry.second.dims == Ints{1} && entry.second.integer_at(0) == length;
            });
            if (own->second.dims[axis] > length && count != actual.end()) padding.push_back({name, axis, count->first});
        }
    }
    return padding;
}

std::string trim_padding(Tensors& outputs, const std::vector<PaddedAxis>& padding) {
    for (const auto& [name, axis, count_name] : padding) {
        if (!outputs.contains(name) || !outputs.contains(count_name) || axis >= outputs[name].dims.size() ||
            outputs[count_name].size() != 1)
            return fmt::format("its metadata on the padding of '{}' does not fit its outputs", name);
        Tensor& tensor = outputs[name];
        const int64_t count = outputs[count_name].integer_at(0);
        if (count < 0 || count > tensor.dims[axis])
            return fmt::format("the count of '{}' is {}, outside its axis", name, count);
        const size_t outer =
            element_count({tensor.dims.begin(), tensor.dims.begin() + static_cast<std::ptrdiff_t>(axis)}).value_or(0);
        std::string kept;
        for (size_t row = 0; tensor.size() > 0 && row < outer; ++row) {
            const std::string_view bytes = row_bytes(tensor, outer, row);
            const size_t valid = bytes.size() / tensor.dims[axis] * count;
            if (bytes.find_first_not_of('\0', valid) != std::string_view::npos)
                return fmt::format("the padding of '{}' is not zero", name);
            kept += bytes.substr(0, valid);
        }
        Ints dims = tensor.dims;
        dims[axis] = count;
        tensor = with_bytes(tensor, dims, std::move(kept));
    }
    return "";
}

std::optional<Detections> Detections::find(const Tensors& expected) {
    for (const auto& [scores_name, scores] : expected) {
        if (!is_falling(scores) || !holds_fractions(scores)) continue;
        Ints dims = scores.dims;
        dims.push_back(4);
        for (const auto& [boxes_name, boxes] : expected) {
            if (boxes.dims == dims && is_float(boxes.type)) return Detections(expected, scores_name, boxes_name);
        }
    }
    return std::nullopt;
}

bool Detections::lists_them(const Tensors& actual, const std::string& name) const {
    const Ints& lead = expected_->at(scores_).dims;
    if (!expected_->contains(name) || !actual.contains(name)) return false;
    const Tensor& tensor = expected_->at(name);
    return is_numeric(tensor.type) && actual.at(name).dims == tensor.dims &&
           std::ranges::mismatch(lead, tensor.dims).in1 == lead.end();
}

void Detections::align(Tensors& actual) const {
    if (!lists_them(actual, scores_) || !lists_them(actual, boxes_)) return;
    const Tensor& scores = expected_->at(scores_);
    const size_t rows = scores.size();
    const size_t in_an_image = scores.dims.back();
    std::vector<size_t> order;
    std::vector<bool> is_taken(rows);
    for (size_t row = 0; row < rows; ++row) {
        std::optional<std::pair<double, size_t>> best;
        for (size_t other = row - (row % in_an_image), end = other + in_an_image; other < end; ++other) {
            const double gap = std::abs(actual[scores_].real_at(other) - scores.real_at(row));
            // A score that is further off than a tie may still be within its tolerance, and must not stop the rest.
            const double apart = std::min(gap, std::abs(scores.real_at(other) - scores.real_at(row)));
            if (is_taken[other] || !(apart <= near_tie * std::max(1.0, std::abs(scores.real_at(row))))) continue;
            std::pair<double, size_t> cost{gap, other};
            for (size_t i = 0; i < 4; ++i)
                cost.first +=
                    std::abs(actual[boxes_].real_at((4 * other) + i) - expected_->at(boxes_).real_at((4 * row) + i));
            best = std::min(best.value_or(cost), cost);
        }
        if (!best) return;
        order.push_back(best->second);
        is_taken[best->second] = true;
    }
    for (auto& [name, tensor] : actual) {
        if (!lists_them(actual, name)) continue;
        std::string bytes;
        for (const size_t row : order) bytes += row_bytes(tensor, rows, row);
        tensor = with_bytes(tensor, tensor.dims, std::move(bytes));
    }
}

std::optional<Detections::Pairing> Detections::pair_up(const Tensors& actual, double share) const {
    const Ints& lead = expected_->at(scores_).dims;
    if (!actual.contains(scores_) || actual.at(scores_).dims.size() != lead.size()) return std::nullopt;
    const Ints& other_lead = actual.at(scores_).dims;
    if (!std::equal(lead.begin(), lead.end() - 1, other_lead.begin())) return std::nullopt;
    const size_t rows = expected_->at(scores_).size();

    Pairing pairing{std::max(rows, actual.at(scores_).size())};
    std::map<std::string, RowGauge> gauges;
    for (const auto& [name, wanted] : *expected_) {
        if (!lists_them(*expected_, name) || !actual.contains(name)) continue;
        Ints dims = wanted.dims;
        dims[lead.size() - 1] = other_lead.back();
        if (actual.at(name).dims != dims) continue;
        const double allowed = holds_fractions(wanted) || name == boxes_ ? share * largest_magnitude(wanted) : 0;
        gauges[name] = {&wanted, &actual.at(name), wanted.size() / rows, dims.size() >= lead.size() + 2, allowed};
        pairing.largest_errors[name] = 0;
    }
    if (!gauges.contains(boxes_)) return std::nullopt;

    std::vector<bool> is_taken(actual.at(scores_).size());
    for (size_t row = 0; row < rows; ++row) {
        std::pair<double, size_t> best{2, 0};
        for (size_t other = row / lead.back() * other_lead.back(), end = other + other_lead.back(); other < end;
             ++other) {
            if (!is_taken[other]) best = std::min(best, {distance(gauges, row, other), other});
        }
        if (best.first > 1 || !accept_pair(gauges, row, best.second, pairing.largest_errors)) continue;
        is_taken[best.second] = true;
        ++pairing.pairs;
    }
    return pairing;
}

size_t Detections::forgive_jumps(const Tensors& again, Tensors& actual, const Tolerance& tolerance) const {
    const Tensor& scores = expected_->at(scores_);
    const size_t rows = scores.size();
    size_t forgiven = 0;
    for (auto& [name, tensor] : actual) {
        if (!lists_them(actual, name) || !lists_them(actual, boxes_) || tensor.dims.size() < scores.dims.size() + 2)
            continue;
        const Tensor& wanted = expected_->at(name);
        if (tensor.type != wanted.type) continue;
        // A row that passes as a part of its output has not jumped.
        Tolerance of_output = tolerance;
        of_output.atol = atol_for(wanted, again.at(name), tensor, tolerance);
        std::string bytes;
        size_t jumps = 0;
        for (size_t row = 0; row < rows; ++row) {
            const Tensor want = row_of(wanted, rows, row);
            const Tensor got = row_of(tensor, rows, row);
            const bool has_jumped =
                row_bytes(actual[boxes_], rows, row) != row_bytes(expected_->at(boxes_), rows, row) &&
                !compare(want, want, got, of_output).mismatch.empty() && magnitude(got) < 2 * magnitude(want) &&
                magnitude(want) < 2 * magnitude(got);
            jumps += has_jumped ? 1 : 0;
            bytes += (has_jumped ? want : got).bytes.view;
        }
        if (jumps == 0 || jumps > rows / detections_for_each_jump) continue;
        tensor = with_bytes(tensor, tensor.dims, std::move(bytes));
        forgiven += jumps;
    }
    return forgiven;
}

}  // namespace trtmend
