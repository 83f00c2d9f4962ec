#include "rules/windows.h"

#include <algorithm>

namespace trtmend {
namespace {

int64_t entry(const Node& node, const char* attribute, size_t index, int64_t fallback) {
    const Ints values = node.integers(attribute);
    return index < values.size() ? values[index] : fallback;
}

/// How far the kernel reaches along each spatial axis. Empty if that is not known.
Ints extents_of(const Node& node, const Analysis& facts) {
    const Ints weights = facts[node.input(1)].static_shape().value_or(Ints{});
    Ints extents =
        node.integers("kernel_shape", weights.size() > 2 ? Ints(weights.begin() + 2, weights.end()) : Ints{});
    for (size_t i = 0; i < extents.size(); ++i) extents[i] = ((extents[i] - 1) * entry(node, "dilations", i, 1)) + 1;
    return extents;
}

std::optional<Expr> spatial_length(const Node& node, const Analysis& facts, size_t spatial) {
    const auto& shape = facts[node.input(0)].shape;
    return shape && spatial + 2 < shape->size() ? std::optional((*shape)[spatial + 2]) : std::nullopt;
}

/// An odd total leaves one over. A negative one is all at the end.
Crop split(int64_t total, bool has_more_before) {
    const int64_t before = (std::max<int64_t>(total, 0) + (has_more_before ? 1 : 0)) / 2;
    return {before, total - before};
}

}  // namespace

bool may_round_to_empty_window(const Node& pool, const Analysis& facts) {
    if (pool.integer("ceil_mode", 0) == 0 || pool.text("auto_pad", "").starts_with("SAME")) return false;
    const Ints extents = extents_of(pool, facts);
    for (size_t i = 0; i < extents.size(); ++i) {
        const int64_t stride = entry(pool, "strides", i, 1);
        const int64_t overhang = entry(pool, "pads", i + extents.size(), 0) - extents[i];
        if (stride < 1 || overhang + stride <= 0) continue;
        const auto length = spatial_length(pool, facts, i);
        if (!length) return true;
        const Expr end = *length + entry(pool, "pads", i, 0);
        if (!proven(less(ceil_div(end + overhang, stride) * stride, end))) return true;
    }
    return false;
}

std::optional<std::vector<Crop>> implied_crops(const Node& node, const Analysis& facts) {
    const std::string auto_pad = node.text("auto_pad", "NOTSET");
    const Ints extents = extents_of(node, facts);
    const Ints wanted = node.integers("output_shape");
    if (extents.empty() || (!wanted.empty() && wanted.size() < extents.size())) return std::nullopt;
    std::vector<Crop> crops;
    for (size_t i = 0; i < extents.size(); ++i) {
        const int64_t stride = entry(node, "strides", i, 1);
        const int64_t appended = entry(node, "output_padding", i, 0);
        const int64_t surplus = extents[i] + appended - stride;
        int64_t total = auto_pad.starts_with("SAME") ? std::max<int64_t>(surplus, 0) : 0;
        if (!wanted.empty()) {
            const auto length = spatial_length(node, facts, i);
            if (!length || !length->is_constant()) return std::nullopt;
            total = (length->offset() * stride) + surplus - wanted[wanted.size() - extents.size() + i];
        }
        crops.push_back(split(total, auto_pad != "SAME_UPPER"));
        crops.back().after -= appended;
    }
    return crops;
}

Reading reading_of_crops(const Node& node, const Analysis& facts) {
    const std::string auto_pad = node.text("auto_pad", "NOTSET");
    const bool is_automatic = auto_pad != "NOTSET";
    const Ints extents = extents_of(node, facts);
    if (extents.empty() || (!is_automatic && node.attribute("output_shape") == nullptr)) return Reading::Right;
    const auto crops = implied_crops(node, facts);
    if (!crops) return is_automatic ? Reading::Wrong : Reading::Refused;
    if (!is_automatic && extents.size() == 1) return Reading::Refused;
    Reading reading = Reading::Right;
    for (size_t i = 0; i < extents.size(); ++i) {
        const Crop& crop = (*crops)[i];
        const int64_t appended = entry(node, "output_padding", i, 0);
        const int64_t total = crop.before + crop.after + appended;
        // With `auto_pad` it ignores both `output_shape` and `output_padding`.
        Crop read;
        if (auto_pad.starts_with("SAME"))
            read = split(std::max<int64_t>(extents[i] - entry(node, "strides", i, 1), 0), auto_pad != "SAME_UPPER");
        if (!is_automatic) {
            if (total < -1) return Reading::Refused;
            read = split(total, false);
            if (total >= 0) read.after -= appended;
        }
        if (read != crop) reading = Reading::Wrong;
    }
    return reading;
}

}  // namespace trtmend
