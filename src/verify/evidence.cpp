#include "verify/evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace trtmend {
namespace {

/// Enough to tell two results apart, unless they agree in all of it.
constexpr size_t most_digests = 2;

}  // namespace

size_t digest_of(const Tensors& tensors) {
    size_t digest = 0;
    const auto add = [&](size_t part) { digest = (digest * 31) + part; };
    for (const auto& [name, tensor] : tensors) {
        add(std::hash<std::string_view>()(tensor.bytes.view));
        for (const int64_t length : tensor.dims) add(length);
        for (const std::string& text : tensor.strings) add(std::hash<std::string>()(text));
    }
    return digest;
}

std::string Unverified::text() const {
    constexpr std::array causes{"was the same for every input", "held no finite number for any input",
                                "was empty for every input", "changes with the slightest rounding",
                                "depends on random numbers"};
    return fmt::format("the output '{}' {}", output, causes.at(static_cast<size_t>(reason)));
}

void Evidence::add(const std::string& output, const Tensor& expected, size_t input, bool is_given) {
    Seen& seen = seen_[output];
    seen.inputs.insert(input);
    seen.has_given |= is_given;
    seen.has_entries |= expected.size() > 0;
    if (seen.digests.size() < most_digests) seen.digests.insert(digest_of({{output, expected}}));
    seen.has_other_values |= !is_numeric(expected.type);
    for (size_t i = 0, count = expected.size(); i < count && !seen.has_other_values; ++i) {
        const double value = expected.real_at(i);
        if (std::isnan(value) || (std::isinf(value) && !seen.first_value)) continue;
        seen.has_other_values = seen.first_value && value != *seen.first_value;
        seen.first_value = seen.first_value.value_or(value);
    }
}

void Evidence::skip(const std::string& output, Unverified::Reason reason, bool is_given) {
    Seen& seen = seen_[output];
    seen.skipped = reason;
    seen.is_unstable_on_given |= is_given && reason == Unverified::Reason::Unstable;
}

bool Evidence::Seen::has_varied() const {
    // A single input cannot show more than a value that is not the default one.
    if (inputs.size() == 1) return has_other_values || (has_given && first_value.value_or(0) != 0);
    return has_other_values && digests.size() > 1;
}

bool Evidence::Seen::is_one_whole_number() const {
    return first_value && !has_other_values && *first_value == std::floor(*first_value);
}

std::vector<Unverified> Evidence::unverified() const {
    const auto seen_of = [&](const OutputTraits& output) {
        return seen_.contains(output.name) ? seen_.at(output.name) : Seen{};
    };
    const bool has_selected = std::ranges::any_of(
        outputs_, [&](const OutputTraits& output) { return output.selector > 0 && seen_of(output).has_varied(); });
    std::vector<Unverified> found;
    for (const OutputTraits& output : outputs_) {
        const Seen seen = seen_of(output);
        // A detector may well find one class, or fill every place.
        const bool is_label_or_count = has_selected && output.selector > 0 && seen.is_one_whole_number();
        const bool is_shown = !seen.inputs.empty() && (!output.can_vary || seen.has_varied() || is_label_or_count);
        if (is_shown && (seen.has_given || !seen.is_unstable_on_given)) continue;
        auto reason = seen.first_value ? Unverified::Reason::Constant : Unverified::Reason::NotFinite;
        if (!seen.has_entries) reason = Unverified::Reason::Empty;
        found.push_back({output.name, seen.skipped.value_or(reason)});
    }
    return found;
}

}  // namespace trtmend
