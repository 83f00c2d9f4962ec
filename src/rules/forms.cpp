#include "rules/forms.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "ir/walk.h"

namespace trtmend {
namespace {

class Forms {
public:
    Forms(const Node& node, const Analysis& facts) : node_(node), facts_(facts) {}

    std::vector<Form> find() {
        const std::string op = qualified_op(node_);
        if (op == "Attention") add(!fits_fused_kernel(), "unfused", "an attention that its fused kernels do not cover");
        if (op == "Conv") inspect_convolution();
        if (op == "Einsum") inspect_einsum();
        if (op == "MatMul")
            add(in(0).rank() == 1 && in(1).rank() > 2, "vector-by-batch", "a vector times a batch of matrices");
        if (op == "Pad") inspect_pad();
        if (op.starts_with("Reduce")) inspect_reduction();
        if (op == "Resize") inspect_resize();
        if (op == "Shape") inspect_shape();
        if (op == "Split") inspect_split();
        if (op == "STFT") add(in(0).rank() == 3 && in(0).shape.value()[2] == 2, "complex", "a complex signal");
        if (op == "TensorScatter") {
            add(in(0).rank().value_or(4) != 4, "rank", "a cache whose rank is not 4");
            add(in(1).origin == Origin::Constant, "constant-update", "a constant update");
        }
        if (op == "com.microsoft.MultiHeadAttention") {
            const bool has_one_source = node_.input(0) == node_.input(1) && node_.input(0) == node_.input(2);
            add(has_any({3, 4, 6, 7}) || has_more_outputs() || has_one_source, "extra-operands",
                "a bias, a padding mask, a past, or one tensor as query, key and value");
        }
        return found_;
    }

private:
    const Facts& in(size_t index) const { return facts_[node_.input(index)]; }
    bool has_any(std::initializer_list<size_t> inputs) const {
        return std::ranges::any_of(inputs, [this](size_t index) { return node_.input(index) != nullptr; });
    }
    bool has_more_outputs() const {
        return node_.output(1) != nullptr || node_.output(2) != nullptr || node_.output(3) != nullptr;
    }
    void add(bool applies, std::string_view key, const char* description) {
        if (applies) found_.push_back({key, description});
    }

    bool fits_fused_kernel() const {
        const auto head_width = [&](size_t index) -> int64_t {
            if (in(index).rank() < 3) return 0;
            const int64_t heads =
                in(index).rank() == 3 ? node_.integer(index == 0 ? "q_num_heads" : "kv_num_heads", 0) : 1;
            return in(index).shape.value().back().constant().value_or(0) / std::max<int64_t>(heads, 1);
        };
        const int64_t width = head_width(0);
        const bool has_extras =
            has_more_outputs() || has_any({4, 5}) || node_.real("softcap", 0) != 0 ||
            node_.attribute("softmax_precision") != nullptr || node_.integer("left_window_size", -1) >= 0 ||
            node_.integer("right_window_size", -1) >= 0 || (has_any({3}) && node_.integer("is_causal", 0) != 0);
        return (in(0).type == DataType::Float16 || in(0).type == DataType::BFloat16) && !has_extras &&
               width == head_width(2) && width >= 16 && width <= 256 && width % 8 == 0;
    }

    void inspect_convolution() {
        add(!node_.input(1)->constant() && node_.attribute("kernel_shape") == nullptr, "unstated-kernel",
            "computed weights without a kernel_shape");
        const Node* owner = node_.graph->owner;
        while (owner != nullptr && (!owner->is("If") || owner->input(0)->constant())) owner = owner->graph->owner;
        // The target moves one of dynamic height or width out of the If.
        const Shape shape = in(0).shape.value_or(Shape{});
        const bool is_static = shape.size() > 2 && constants_of(Shape(shape.begin() + 2, shape.end()));
        add(owner != nullptr && is_static, "in-branch", "a convolution of static height and width inside an If");
    }

    void inspect_einsum() {
        const std::string equation = node_.text("equation", "");
        const auto repeats_a_label = [](const std::string& term) {
            return std::ranges::any_of(term, [&](unsigned char label) {
                return std::isalpha(label) != 0 && std::ranges::count(term, label) > 1;
            });
        };
        add(equation != lowercase(equation), "capitals", "capital letters in its equation");
        add(contains(equation, "..."), "ellipsis", "an ellipsis");
        add(node_.inputs().size() > 2, "many-inputs", "more than two inputs");
        add(std::ranges::any_of(split(equation.substr(0, equation.find("->")), ','), repeats_a_label), "diagonal",
            "a diagonal");
    }

    /// Whether it changes the length of an axis in front of the last `count`.
    bool changes_outer_axis(size_t count) const {
        const auto& before = in(0).shape;
        const auto& after = facts_[node_.output()].shape;
        return before && after && before->size() > count && before->size() == after->size() &&
               !std::equal(before->begin(), before->end() - static_cast<std::ptrdiff_t>(count), after->begin());
    }

    void inspect_pad() {
        add(has_any({3}), "axes", "its input `axes`");
        add(changes_outer_axis(2), "outer-axis", "padding in front of the last two axes");
        add(has_any({2}) && !in(2).range.within(Range::of(0.0)), "fill", "a fill other than 0");
    }

    void inspect_reduction() {
        add(is_idle_reduction(node_, facts_), "no-axes", "noop_with_empty_axes=1 without axes");
    }

    void inspect_shape() {
        add(node_.integer("start", 0) != 0 || node_.attribute("end") != nullptr, "part", "its `start` and `end`");
    }

    void inspect_split() {
        if (node_.attribute("num_outputs") == nullptr || node_.outputs().empty()) return;
        const auto& first = facts_[node_.outputs().front()].shape;
        add(!first || first != facts_[node_.outputs().back()].shape, "uneven", "a last part that may be shorter");
    }

    void inspect_resize() {
        const std::string mode = node_.text("mode", "nearest");
        const bool has_scales = node_.input(3) == nullptr && in(2).constant();
        add(mode != "nearest" && has_scales && changes_outer_axis(mode == "cubic" ? 2 : 3), "outer-axis",
            "interpolation along an outer axis");
        if (mode != "nearest" || node_.graph->model->opset() < 11) return;
        const std::string rounding = node_.text("nearest_mode", "round_prefer_floor");
        add(rounding != "floor", "rounding", "a nearest_mode other than floor");
        add(rounding != "round_prefer_floor" &&
                node_.text("coordinate_transformation_mode", "") == "tf_half_pixel_for_nn",
            "tensorflow-rounding", "this nearest_mode with tf_half_pixel_for_nn");
    }

    const Node& node_;
    const Analysis& facts_;
    std::vector<Form> found_;
};

}  // namespace

bool is_idle_reduction(const Node& node, const Analysis& facts) {
    return node.integer("noop_with_empty_axes", 0) != 0 && node.integers("axes").empty() &&
           (node.input(1) == nullptr || facts[node.input(1)].static_shape() == Ints{0});
}

std::vector<Form> forms_of(const Node& node, const Analysis& facts) { return Forms(node, facts).find(); }

}  // namespace trtmend
