#include "precision/narrowing.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "io/libonnx.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "precision/gauges.h"
#include "precision/half_sums.h"
#include "precision/halves.h"
#include "precision/products.h"
#include "precision/quantizing.h"
#include "rewrite/opset.h"

namespace trtmend {
namespace {

using Reason = Narrowed::Kept::Reason;
using Ids = std::set<size_t>;

constexpr size_t most_trials = 32;

/// One type's search for the products that can take it.
class Search {
public:
    Search(fs::path source, DataType type, const Target& target)
        : source_(std::move(source)), target_(target), model_(load_model(source_)), result_{type} {}

    /// Returns the model with the chosen products narrowed; null if there are none.
    std::unique_ptr<Model> run(const Precision& precision, const std::vector<Sample>& samples, const Trial& passes) {
        if (result_.type == DataType::Int8) {
            plan_int8(samples);
        } else {
            plan_halves(samples);
        }
        const ScratchFolder scratch;
        const Ids chosen = choose([&](const Ids& tried) {
            const auto trial = rewritten(tried, precision);
            if (result_.type == DataType::Float16) emulate_half_sums(*trial, tried);
            save_model(*trial, scratch / "trial.onnx");
            return passes(scratch / "trial.onnx", precision);
        });
        result_.products = chosen.size();
        auto narrowed = rewritten(chosen, precision);
        count_others(*narrowed);
        return chosen.empty() ? nullptr : std::move(narrowed);
    }

    const Narrowed& result() const { return result_; }

private:
    void keep(const Node& node, Reason reason) { result_.kept.push_back({display_name(node), node.op, reason}); }

    void plan_int8(const std::vector<Sample>& samples) {
        for (Node* node : model_->graph.nodes) {
            if (!can_quantize(*node, facts_) || (!node->is("Conv") && is_short_product(*node, facts_))) continue;
            if (multiplies_whole_numbers(*node, facts_)) {
                keep(*node, Reason::WholeNumbers);
            } else {
                products_.push_back(node);
            }
        }
        scales_ = calibrate(source_, products_, samples);
        std::erase_if(products_, [&](const Node* node) {
            if (!scales_.contains(node->input(0)->id)) keep(*node, Reason::Range);
            return !scales_.contains(node->input(0)->id);
        });
    }

    void plan_halves(const std::vector<Sample>& samples) {
        const std::vector<Node*> candidates = half_candidates(*model_, facts_, result_.type);
        const auto largest =
            result_.type == DataType::Float16 ? magnitudes_around(candidates, samples) : std::map<size_t, double>();
        const auto fits = [&](const Value* x) { return !largest.contains(x->id) || fits_fp16(largest.at(x->id)); };
        for (Node* node : candidates) {
            const bool is_heavy = is_product(*node, facts_) && !is_short_product(*node, facts_);
            if (target_.limit(fmt::format("operand-type/{}/{}", node->op, name_of(result_.type))) != nullptr) {
                if (is_heavy) keep(*node, Reason::Target);
            } else if (!std::ranges::all_of(half_values(*node, facts_), fits)) {
                if (is_heavy) keep(*node, Reason::Range);
            } else if (!is_heavy) {
                light_.insert(node->id);
            } else if (multiplies_whole_numbers(*node, facts_)) {
                keep(*node, Reason::WholeNumbers);
            } else {
                products_.push_back(node);
            }
        }
    }

    /// A value inside a Loop or an If has none. If it overflows, a trial fails.
    std::map<size_t, double> magnitudes_around(const std::vector<Node*>& nodes,
                                               const std::vector<Sample>& samples) const {
        std::map<size_t, double> largest;
        Values computed;
        for (const Node* node : nodes) {
            for (Value* value : half_values(*node, facts_)) {
                const auto weights = weights_of(value);
                if (!weights && value->graph == &model_->graph) computed.push_back(value);
                if (!weights || largest.contains(value->id)) continue;
                double& own = largest[value->id];
                for (size_t i = 0, count = weights->size(); i < count; ++i)
                    own = std::max(own, std::abs(weights->real_at(i)));
            }
        }
        largest.merge(largest_magnitudes(source_, computed, samples));
        return largest;
    }

    /// Adds as many products at a time as it can: all, or else each half, and so on.
    Ids choose(const std::function<bool(const Ids&)>& passes) {
        Ids chosen;
        std::deque<std::span<Node* const>> open;
        if (!products_.empty()) open.emplace_back(products_);
        for (size_t trials = 0; !open.empty(); ++trials) {
            const auto part = open.front();
            open.pop_front();
            Ids tried = chosen;
            for (const Node* node : part) tried.insert(node->id);
            if (trials >= most_trials) {
                for (const Node* node : part) keep(*node, Reason::Untried);
            } else if (passes(tried)) {
                chosen = tried;
            } else if (part.size() == 1) {
                keep(*part[0], Reason::Error);
            } else {
                open.push_back(part.first(part.size() / 2));
                open.push_back(part.subspan(part.size() / 2));
            }
        }
        return chosen;
    }

    std::unique_ptr<Model> rewritten(const Ids& products, const Precision& precision) const {
        auto copy = load_model(source_);
        if (result_.type == DataType::Int8) {
            quantize(*copy, products, scales_);
        } else {
            compute_in_half(*copy, result_.type, products, light_);
        }
        write_precision(*copy, precision);
        finish_editing(*copy);
        return copy;
    }

    void count_others(const Model& narrowed) {
        const Analysis facts(narrowed);
        for (const Node* node : all_nodes(narrowed.graph)) {
            const bool computes = !is_view(*node) && !is_quantized(*node) && !is_one_of(node->op, {"Cast", "Shape"});
            if (computes && facts[node->input(0)].type == DataType::Float && !is_product(*node, facts))
                ++result_.others[node->op];
        }
    }

    fs::path source_;
    const Target& target_;
    std::unique_ptr<Model> model_;
    Analysis facts_{*model_};
    std::vector<Node*> products_;
    Ids light_;
    Scales scales_;
    Narrowed result_;
};

int opset_for(const Model& model, const Precision& precision) {
    constexpr int scales_by_channel = 13;
    constexpr int bf16_arithmetic = 14;
    constexpr int bf16_convolutions = 22;
    if (precision.half != DataType::BFloat16) return precision.has_int8 ? scales_by_channel : 0;
    const auto convolves = [](const Node* node) { return node->op.starts_with("Conv"); };
    return std::ranges::any_of(all_nodes(model.graph), convolves) ? bf16_convolutions : bf16_arithmetic;
}

}  // namespace

std::unique_ptr<Model> in_opset_for(const Precision& precision, std::unique_ptr<Model> model) {
    const int needed = opset_for(*model, precision);
    const int own = model->opset();
    if (own >= needed || !model->opsets.contains("")) return model;
    const bool is_ready = own >= opset_of_repairs || !raise_to_opset_of_repairs(*model, Analysis(*model));
    finish_editing(*model);
    auto converted = is_ready ? libonnx::convert_opset(*model, needed) : nullptr;
    if (!converted) {
        throw bad_input("{} needs opset {}, and this model cannot be converted from opset {}. Export it with opset {}.",
                        precision.text(), needed, own, needed);
    }
    constexpr int64_t ir_of_opset_14 = 7;
    constexpr int64_t ir_of_opset_22 = 10;
    converted->ir_version = std::max(converted->ir_version, needed <= 14 ? ir_of_opset_14 : ir_of_opset_22);
    return converted;
}

std::vector<Narrowed> narrow(const fs::path& source, const fs::path& destination, const Precision& precision,
                             const Target& target, const std::vector<Sample>& samples, const Trial& passes) {
    std::vector<DataType> types;
    if (precision.has_int8) types.push_back(DataType::Int8);
    if (precision.half) types.push_back(*precision.half);

    const ScratchFolder scratch;
    std::vector<Narrowed> results;
    std::unique_ptr<Model> latest;
    for (const DataType type : types) {
        Precision reached = latest ? read_precision(*latest) : Precision{};
        reached.has_int8 |= type == DataType::Int8;
        if (type != DataType::Int8) reached.half = type;
        if (latest) save_model(*latest, scratch / "quantized.onnx");
        Search search(latest ? scratch / "quantized.onnx" : source, type, target);
        if (auto narrowed = search.run(reached, samples, passes)) latest = std::move(narrowed);
        results.push_back(search.result());
    }
    if (!latest) return results;
    ValueRanges calibration;
    for (const Sample& sample : samples) widen_ranges(calibration, sample.inputs);
    if (read_precision(*latest).has_int8) write_calibration(*latest, calibration);
    save_model(*latest, destination);
    return results;
}

}  // namespace trtmend
