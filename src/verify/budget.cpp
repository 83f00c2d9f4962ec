#include "verify/budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace trtmend {
namespace {

struct Entry {
    std::string_view name;
    std::string_view sentence;
    /// By Budget::Level.
    std::array<double, 3> limits;
    bool counts_decisions;
};

constexpr auto entries = std::to_array<Entry>({
    {"channel", "the worst channel is off by {} of its spread", {0.10, 0.20, 0.25}, false},
    {"top1", "the largest entry has changed in {} of the rows", {0.02, 0.05, 0.10}, true},
    {"best_few", "{} of the best few have changed", {0.05, 0.10, 0.20}, true},
    {"entries", "{} of the entries have changed", {0.02, 0.05, 0.10}, true},
    {"detections", "{} of the detections, weighted by score, have no partner", {0.05, 0.10, 0.15}, true},
    {"masks", "the masks' overlap (IoU) falls short by {}", {0.05, 0.10, 0.15}, true},
    {"key_points", "key points have moved by {} of their object's size", {0.01, 0.02, 0.05}, false},
});

/// So few say nothing of a rate. Each has been shown to be a tie by then.
constexpr double fewest_decisions_for_a_rate = 3;

const Entry& entry_of(Measure measure) { return entries.at(static_cast<size_t>(measure)); }

}  // namespace

std::string Figure::text() const {
    const std::string rate = fmt::format("{:.3g}%", 100 * value);
    return fmt::format("{} (at most {:g}%)", fmt::format(fmt::runtime(entry_of(measure).sentence), rate), 100 * limit);
}

std::string_view name_of(Measure measure) { return entry_of(measure).name; }

ErrorLimits parse_error_limits(std::string_view text) {
    ErrorLimits limits;
    std::vector<std::string> names;
    names.reserve(entries.size());
    for (const Entry& entry : entries) names.emplace_back(entry.name);
    for (const std::string& part : split(text, ',')) {
        const size_t sign = part.find('=');
        const std::string name = sign != std::string::npos ? lowercase(trim(part.substr(0, sign))) : "";
        const std::string number(trim(part.substr(sign + 1)));
        const bool is_percent = number.ends_with('%');
        const auto value = parse_real(number.substr(0, number.size() - (is_percent ? 1 : 0)));
        const double share = value.value_or(-1) / (is_percent ? 100 : 1);
        // A bare 1 may mean 1% as well as everything.
        const bool is_share = share >= 0 && (is_percent ? share <= 1 : share < 1);
        if (!is_share || (sign != std::string::npos && std::ranges::count(names, name) == 0)) {
            throw bad_input("cannot read '{}' in --max-error. Give a share, as in 2% or top1=0.01. The errors are {}.",
                            part, join(names, ", "));
        }
        for (size_t i = 0; i < names.size(); ++i) {
            if (name == names[i]) limits[static_cast<Measure>(i)] = share;
            if (name.empty()) limits.try_emplace(static_cast<Measure>(i), share);
        }
    }
    return limits;
}

double limit_of(Measure measure, const Budget& budget) {
    if (budget.limits.contains(measure)) return budget.part * budget.limits.at(measure);
    return budget.part * entry_of(measure).limits.at(static_cast<size_t>(budget.level));
}

std::vector<Figure> figures_of(const std::string& output, const Measurements& measured, const Budget& budget) {
    std::vector<Figure> figures;
    const auto add = [&](Measure measure, double value, bool is_significant) {
        const double limit = limit_of(measure, budget);
        figures.push_back({output, measure, value, limit, is_significant && !(value <= limit)});
    };
    if (!measured.channels.empty()) add(Measure::Channel, measured.channels.worst(), true);
    for (const auto& [measure, rate] : measured.rates) {
        const bool is_rate = budget.limits.contains(measure) ||
                             static_cast<double>(rate.decisions) >= budget.part * fewest_decisions_for_a_rate;
        if (rate.total > 0) add(measure, rate.changed / rate.total, is_rate || !entry_of(measure).counts_decisions);
    }
    return figures;
}

}  // namespace trtmend
