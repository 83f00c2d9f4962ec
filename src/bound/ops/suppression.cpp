// NonMaxSuppression. Nodes that differ only in their scores, as TensorFlow writes one for each class, share one.

#include <algorithm>
#include <unordered_set>

#include "bound/compaction.h"
#include "bound/nms.h"
#include "bound/step.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

constexpr int deepest_comparison = 4;

/// Exporters repeat the small nodes in front of each NMS.
bool is_same_tensor(const Value* a, const Value* b, const Analysis& facts, int depth = 0) {
    if (a == b || a == nullptr || b == nullptr) return a == b;
    const auto x = facts[a].constant();
    const auto y = facts[b].constant();
    if (x && y) return x->type == y->type && x->bytes.view == y->bytes.view;
    const auto is_view = [](const Node* node) {
        return node != nullptr &&
               (node->is("Unsqueeze") || node->is("Reshape") || node->is("Squeeze") || node->is("Identity"));
    };
    return depth < deepest_comparison && is_view(a->producer) && is_view(b->producer) &&
           facts[a].shape == facts[b].shape &&
           is_same_tensor(a->producer->input(0), b->producer->input(0), facts, depth + 1);
}

/// The step's node, and the later ones that can be computed together with it.
std::vector<Node*> siblings_of(const Step& s) {
    const Analysis& facts = s.lowering.facts;
    std::vector<Node*> siblings{&s.subject};
    if (s.is_padded(s.in(0)) || s.is_padded(s.in(1))) return siblings;
    std::unordered_set<const Value*> dependent{s.out()};
    for (Node* node = s.subject.next(); node != nullptr; node = node->next()) {
        const auto has_same = [&](size_t input) { return is_same_tensor(node->input(input), s.in(input), facts); };
        const bool depends =
            std::ranges::any_of(values_read_by(*node), [&](const Value* x) { return dependent.contains(x); });
        const bool is_sibling = !depends && node->is("NonMaxSuppression") && s.is_padded(node->output()) &&
                                !s.is_lowered(*node) && facts[node->input(1)].shape == s.shape(s.in(1)) &&
                                node->integer("center_point_box", 0) == s.subject.integer("center_point_box", 0) &&
                                std::ranges::all_of(Axes{0, 2, 3, 4}, has_same);
        if (is_sibling) siblings.push_back(node);
        if (is_sibling || depends) dependent.insert(node->outputs().begin(), node->outputs().end());
    }
    return siblings;
}

std::optional<float> plugin_threshold(const Step& s) {
    const auto threshold = s.in(3) != nullptr ? s.facts(s.in(3)).constant() : std::nullopt;
    if (!threshold || s.subject.graph->owner != nullptr) return std::nullopt;
    return static_cast<float>(threshold->real_at(0));
}

/// `each` is the shape of one sibling's scores, at its bounds.
NmsResult solve(Step& s, const std::vector<Node*>& siblings, const Shape& each, const Expr& kept) {
    const Shape& sizes = s.shape(s.in(1));
    const Picks picks{{each[0]}, {each[1]}, {each[2]}};
    Value* valid = nullptr;
    for (size_t axis = 0; axis < each.size(); ++axis) {
        if (each[axis] == sizes[axis]) continue;
        Value* own = s.is_less(s.positions(each[axis]), s.compute(sizes[axis]));
        if (axis == 1) own = s.concat(Values(siblings.size(), own));
        valid = s.both(valid, s.along(own, axis, each.size()));
    }
    Values parts;
    parts.reserve(siblings.size());
    for (const Node* node : siblings) parts.push_back(s.sample_fully(node->input(1), picks));
    Value* scores = s.concat(parts, 1);
    if (s.in(4) != nullptr) valid = s.both(valid, s.is_less(s.to_scalar(s.in(4)), scores));
    NmsResult result = suppress(s, s.lowering.target,
                                {.batches = each[0],
                                 .classes = each[1] * std::ssize(siblings),
                                 .boxes = each[2],
                                 .kept = kept,
                                 .coordinates = s.sample_fully(s.in(0), {{each[0]}, {each[2]}, {4}}),
                                 .has_centres = s.subject.integer("center_point_box", 0) != 0,
                                 .scores = scores,
                                 .is_candidate = valid,
                                 .iou_threshold = s.in(3) != nullptr ? s.to_scalar(s.in(3)) : s.real(0),
                                 .is_in_a_loop = is_in_a_loop(s.subject),
                                 .plugin_threshold = plugin_threshold(s)});
    const auto most = s.facts(s.in(2)).scalar();
    if (!most || !proven(less_equal(kept, *most))) {
        Value* limit = s.in(2) != nullptr ? s.to_scalar(s.in(2)) : s.integer(0);
        result.is_kept = s.both(result.is_kept, s.is_less(s.positions(kept), limit));
    }
    return result;
}

void non_max_suppression(Step& s) {
    if (s.shape(s.in(0)).size() != 3 || s.shape(s.in(1)).size() != 3) s.refuse("its operands do not have rank 3");
    const std::vector<Node*> siblings = siblings_of(s);
    Shape each = s.bounds(s.shape(s.in(1)));
    for (Expr& length : each) length = max(length, 1);
    each[2] = static_if_short(each[2]);
    const bool is_single = each[0] * each[1] == 1;
    const int64_t most = s.in(2) != nullptr ? s.facts(s.in(2)).range.integers().hi : 0;
    Expr kept = min(each[2], std::max<int64_t>(most, 1));
    // One more than an assumed bound shows whether that is exceeded.
    if (siblings.size() == 1) kept = min(kept, s.bound(s.shape(s.out())[0]) + 1);
    kept = static_if_short(kept);
    const NmsResult result = solve(s, siblings, each, kept);

    // For each sibling, its rows (batch, class, box) and whether they are valid.
    const Shape grid{each[0], std::ssize(siblings), each[1], kept, 1};
    const Expr rows = each[0] * each[1] * kept;
    const auto by_sibling = [&](Value* x, int64_t width) {
        return s.reshape_to(s.move_axis(x, grid.size(), 1, 0), {std::ssize(siblings), rows, width});
    };
    const auto numbered = [&](size_t axis) {
        return s.expand_to(s.along(s.positions(grid[axis]), axis, grid.size()), grid);
    };
    Value* triples = by_sibling(s.concat({numbered(0), numbered(2), s.reshape_to(result.indices, grid)}, 4), 3);
    Value* flags = by_sibling(s.reshape_to(s.cast(result.is_kept, DataType::Float), grid), 1);
    Value* counts = is_single ? s.cast(s.reduce("ReduceSum", flags, 1, false), DataType::Int64) : nullptr;
    for (int64_t i = 0; i < std::ssize(siblings); ++i) {
        Step own(s.lowering, *siblings[i]);
        const Expr& size = own.shape(own.out())[0];
        own.note_scratch({size}, result.scratch, DataType::Float);
        Value* found = own.gather(triples, own.integer(i));
        if (is_single) {
            own.define(size, own.gather(counts, own.integer(i)));
            own.set(0, found, {rows, 3});
            continue;
        }
        Value* mask = own.is_less(own.real(0), own.squeeze(own.gather(flags, own.integer(i)), {1}));
        const Compaction packed = compact(own, s.lowering.target, mask, rows, own.bound(size));
        own.define(size, packed.count);
        own.set(0, own.gather(found, packed.positions));
    }
}

}  // namespace

void add_suppression_padding(PaddingRules& rules) { rules.add({"NonMaxSuppression"}, non_max_suppression); }

}  // namespace trtmend
