#include "precision/conversion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "io/libonnx.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "precision/blocks.h"
#include "precision/gauges.h"
#include "precision/half_sums.h"
#include "precision/halves.h"
#include "precision/products.h"
#include "precision/quantizing.h"
#include "rewrite/opset.h"

namespace trtmend {
namespace {

using Reason = PrecisionChoice::Kept::Reason;
using Ids = std::set<size_t>;

constexpr size_t most_trials = 10;
constexpr size_t most_estimated_trials = 4;
/// Ranking a group loads the model once, so a large model gets fewer groups.
constexpr size_t bytes_to_rank = size_t{1} << 32U;
constexpr size_t fewest_groups = 12;
constexpr size_t most_groups = 48;
/// A search that halves stretches needs about a fifth as many runs as a ranking.
constexpr size_t fewest_runs = 8;
constexpr int opset_of_half_scales = 19;

/// Any other convolution is a matrix product in disguise.
bool has_overlapping_windows(const Node& node) {
    const auto weights = node.is("Conv") ? weights_of(node.input(1)) : std::nullopt;
    return weights && weights->dims.size() > 2 && weights->dims[2] > node.integers("strides", {1}).at(0);
}

/// Joins neighbours until they have so many members.
std::vector<Ids> joined_up_to(size_t size, const std::vector<Ids>& blocks) {
    std::vector<Ids> groups;
    for (const Ids& block : blocks) {
        if (groups.empty() || groups.back().size() >= size) groups.emplace_back();
        groups.back().insert(block.begin(), block.end());
    }
    return groups;
}

/// Ranks each group by the error that it causes alone, and takes as many as pass.
Subset by_ranking(size_t count, const CostlyItems& groups) {
    std::vector<double> errors(count);
    for (size_t i = 0; i < count; ++i) errors[i] = groups.error_of({i});
    std::vector<size_t> ranked(count);
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::stable_sort(ranked, {}, [&](size_t index) { return errors[index]; });
    return largest_subset(ranked, [&](const Ids& some) { return groups.try_out(some).passes; }, most_trials);
}

/// Finds the products that can take one type, and gives it to them.
class TypeConverter {
public:
    TypeConverter(const Model& model, DataType type, const Target& target, const PrecisionWishes& wishes)
        : target_(target), wishes_(wishes), model_(model.clone()), result_{type} {}

    /// Returns the model with the chosen products converted; null if there are none.
    std::unique_ptr<Model> run(const Precision& precision, const std::vector<Sample>& samples,
                               const std::optional<std::vector<Sample>>& wide, const PrecisionTrials& trials) {
        if (quantizes()) {
            plan_quantization(samples);
        } else {
            std::vector<Sample> all = wide.value_or(std::vector<Sample>());
            all.insert(all.end(), samples.begin(), samples.end());
            plan_halves(all, wide && result_.type == DataType::Float16, precision);
        }
        Ids chosen;
        for (const Node* node : products_) chosen.insert(node->id);
        const auto try_all = [&] { return try_out(chosen, precision, trials); };
        const bool needs_trial = !wishes_.skips_trials && (quantizes() || !wishes_.is_judged_on_engine) &&
                                 !std::ranges::all_of(products_, [&](const Node* node) { return is_ordered(*node); });
        BudgetTrial trial = needs_trial ? try_all() : BudgetTrial{.passes = true};
        if (!trial.passes && widen_sums(chosen)) trial = try_all();
        if (!trial.passes) chosen = take_back(precision, trials, trial.share);
        result_.products = chosen.size();
        result_.wide_sums = std::ranges::count_if(chosen, [&](size_t id) { return wide_sums_.contains(id); });
        auto converted = rewritten(chosen, precision);
        count_others(*converted);
        return chosen.empty() ? nullptr : std::move(converted);
    }

    const PrecisionChoice& result() const { return result_; }

private:
    bool quantizes() const { return !is_float(result_.type); }

    bool is_ordered(const Node& node) const {
        return wishes_.layers.is_binding && wishes_.layers.of(node) == result_.type;
    }

    bool is_forbidden(const Node& node) const {
        const Precision& limited = wishes_.only_for_named;
        const auto asked = wishes_.layers.of(node);
        if (asked) return bits_of(*asked) > bits_of(result_.type);
        return quantizes() ? limited.has_int8 : limited.half.has_value();
    }

    void keep(const Node& node, Reason reason) {
        if (is_ordered(node)) {
            throw bad_input(
                "{} cannot compute in {}, because of its values or of the target. Give it another type in "
                "--layerPrecisions, or use --precisionConstraints=prefer.",
                describe(node), name_of(result_.type));
        }
        result_.kept.push_back({display_name(node), node.op, reason});
    }

    /// Returns the products that stay converted, which are those that move the outputs least. All of them have taken
    /// `share` of the budget.
    Ids take_back(const Precision& precision, const PrecisionTrials& trials, double share) {
        Ids ordered;
        std::vector<Node*> free;
        for (Node* node : products_) {
            if (is_ordered(*node)) ordered.insert(node->id);
            if (!is_ordered(*node)) free.push_back(node);
        }
        std::vector<Ids> groups = blocks_of(free, facts_, quantizes());
        const auto members_of = [&](const auto& indices, Ids ids) {
            for (const size_t index : indices) ids.insert(groups[index].begin(), groups[index].end());
            return ids;
        };
        CostlyItems items{
            .error_of =
                [&](const Ids& some) {
                    return trials.error_of(trial_model(members_of(some, {}), precision), precision);
                },
            .try_out = [&](const Ids& some) { return try_out(members_of(some, ordered), precision, trials); }};
        for (const Ids& group : groups) items.worth.push_back(group.size());
        const size_t affordable = bytes_to_rank / (bytes_on_disk(*model_) + 1);
        const size_t most = std::clamp(affordable, fewest_groups, most_groups);
        // Each change of type between convolutions costs a kernel, so they are quantized in stretches. A matrix product
        // pays for its own quantizer anyway, and what half precision loses is mostly the fault of a few products.
        const bool wants_stretches = quantizes() && 2 * std::ranges::count(free, "Conv", &Node::op) > std::ssize(free);
        auto subset = wants_stretches ? fill_error_budget(items, share, std::max(fewest_runs, affordable / 5),
                                                          most_estimated_trials)
                                      : std::nullopt;
        if (!subset) {
            groups = joined_up_to((free.size() + most - 1) / most, groups);
            subset = by_ranking(groups.size(), items);
        }
        for (const size_t id : members_of(subset->rejected, {})) keep(model_->node(id), Reason::Error);
        for (const size_t id : members_of(subset->untried, {})) keep(model_->node(id), Reason::Untried);
        return members_of(subset->chosen, ordered);
    }

    BudgetTrial try_out(const Ids& products, const Precision& precision, const PrecisionTrials& trials) const {
        const BudgetTrial trial = trials.try_out(trial_model(products, precision), precision);
        // Where rounding turns decisions, a model may pass with a GPU's sums by luck, and fail without them.
        const bool has_other_sums = trial.passes && result_.type == DataType::Float16 && !precision.quantized();
        if (!has_other_sums || trials.verifies(ModelFile::for_runtime(*rewritten(products, precision)))) return trial;
        return {};
    }

    ModelFile trial_model(const Ids& products, const Precision& precision) const {
        const auto trial = rewritten(products, precision);
        if (result_.type == DataType::Float16) emulate_half_sums(*trial, with_half_sums(products));
        return ModelFile::for_runtime(*trial);
    }

    /// A product of quantized operands keeps its sum in 32 bits, and so do some others on some targets.
    Ids with_half_sums(Ids ids) const {
        std::erase_if(ids, [&](size_t id) {
            const Node& node = model_->node(id);
            const Node* maker = node.input(0)->producer;
            return wide_sums_.contains(id) || (maker != nullptr && is_quantized(*maker)) ||
                   (partner_in_attention(node) != nullptr && target_.is_shared("sums-in-fp32-anyway/attention")) ||
                   (has_overlapping_windows(node) && target_.is_shared("sums-in-fp32-anyway/window"));
        });
        return ids;
    }

    /// Returns whether any product can keep its sum in FP32. TensorRT-RTX 1.6 computes a Gemm in that form wrongly.
    bool widen_sums(const Ids& products) {
        if (result_.type != DataType::Float16 || target_.limit("half-sums-only") != nullptr) return false;
        wide_sums_ = with_half_sums(products);
        // TensorRT-RTX 1.6 cannot load an attention of which only the second product has that form.
        std::erase_if(wide_sums_, [&, all = wide_sums_](size_t id) {
            const Node* partner = partner_in_attention(model_->node(id));
            return !model_->node(id).is("MatMul") || (partner != nullptr && !all.contains(partner->id));
        });
        return !wide_sums_.empty();
    }

    void plan_quantization(const std::vector<Sample>& samples) {
        for (Node* node : model_->graph.nodes) {
            if (!can_quantize(*node, facts_, result_.type) || (!node->is("Conv") && is_short_product(*node, facts_)) ||
                (wishes_.spares_attention && !weights_of(node->input(1))))
                continue;
            if (is_forbidden(*node)) {
                keep(*node, Reason::Flag);
            } else if (multiplies_whole_numbers(*node, facts_)) {
                keep(*node, Reason::WholeNumbers);
            } else {
                products_.push_back(node);
            }
        }
        const Values activations = activations_of(products_, result_.type);
        calibrations_ = calibrate(*model_, activations, result_.type, samples);
        for (const Value* x : activations) {
            if (result_.type == DataType::Int8 && wishes_.scales.contains(x->name))
                calibrations_[x->id] = {wishes_.scales.at(x->name)};
        }
        std::erase_if(products_, [&](Node* node) {
            const auto has_scale = [&](const Value* x) { return calibrations_.contains(x->id); };
            const bool is_calibrated = std::ranges::all_of(activations_of({node}, result_.type), has_scale);
            if (!is_calibrated) keep(*node, Reason::Range);
            return !is_calibrated;
        });
        if (result_.type != DataType::Int4) weights_ = scale_weights(products_, result_.type, calibrations_);
    }

    void plan_halves(const std::vector<Sample>& samples, bool heeds_ranges, const Precision& precision) {
        const bool has_half_scales = precision.is_calibrated() && model_->opset() >= opset_of_half_scales;
        const std::vector<Node*> candidates = half_candidates(*model_, facts_, result_.type, has_half_scales);
        const auto largest =
            result_.type == DataType::Float16 ? magnitudes_around(candidates, samples) : std::map<size_t, double>();
        const auto fits = [&](const Value* x) {
            // A range as wide as that of int32 says only that nothing is known.
            const double reach = std::max(-facts_[x].range.lo, facts_[x].range.hi);
            if (heeds_ranges && reach > 1 && reach < INT32_MAX && !fits_fp16(reach)) return false;
            return !largest.contains(x->id) || fits_fp16(largest.at(x->id));
        };
        for (Node* node : candidates) {
            const bool is_heavy = is_product(*node, facts_) && !is_short_product(*node, facts_);
            if (is_forbidden(*node)) {
                if (is_heavy) keep(*node, Reason::Flag);
            } else if (target_.limit(fmt::format("operand-type/{}/{}", node->op, name_of(result_.type))) != nullptr) {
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
        largest.merge(largest_magnitudes(*model_, computed, samples));
        return largest;
    }

    std::unique_ptr<Model> rewritten(const Ids& products, const Precision& precision) const {
        auto copy = model_->clone();
        if (quantizes()) {
            quantize(*copy, result_.type, products, calibrations_, weights_);
        } else {
            compute_in_half(*copy, result_.type, {products, light_, wide_sums_});
        }
        Contract contract = read_contract(*copy);
        contract.precision = precision;
        write_contract(*copy, contract);
        finish_editing(*copy);
        return copy;
    }

    void count_others(const Model& converted) {
        const Analysis facts(converted);
        for (const Node* node : all_nodes(converted.graph)) {
            const bool computes = !is_view(*node) && !is_quantized(*node) && !is_one_of(node->op, {"Cast", "Shape"});
            if (computes && facts[node->input(0)].type == DataType::Float && !is_product(*node, facts))
                ++result_.others[node->op];
        }
    }

    const Target& target_;
    const PrecisionWishes& wishes_;
    std::unique_ptr<Model> model_;
    Analysis facts_{*model_};
    std::vector<Node*> products_;
    Ids light_;
    Ids wide_sums_;
    Calibrations calibrations_;
    WeightScales weights_;
    PrecisionChoice result_;
};

int opset_for(const Model& model, const Precision& precision) {
    constexpr int scales_by_channel = 13;
    constexpr int bf16_arithmetic = 14;
    constexpr int bf16_convolutions = 22;
    int needed = precision.has_int8 ? scales_by_channel : 0;
    if (precision.has_fp8) needed = opset_of_half_scales;
    if (precision.has_int4) needed = opset_of_blocks;
    if (precision.half != DataType::BFloat16) return needed;
    const auto convolves = [](const Node* node) { return node->op.starts_with("Conv"); };
    return std::max(needed,
                    std::ranges::any_of(all_nodes(model.graph), convolves) ? bf16_convolutions : bf16_arithmetic);
}

}  // namespace

bool quantizes_to(const Target& target, DataType type) {
    return target.limit(type == DataType::Int8 ? "no-explicit-quantization" : "type/" + name_of(type)) == nullptr;
}

std::unique_ptr<Model> in_opset_for(const Precision& precision, const Target& target, std::unique_ptr<Model> model) {
    if (!model->opsets.contains("")) return model;
    const auto raise_to = [&](int opset) {
        if (model->opset() < opset && !raise_opset(*model, opset, Analysis(*model))) finish_editing(*model);
    };
    const int needed = opset_for(*model, precision);
    const int own = model->opset();
    // With scales in half precision, no tensor between two int8 products is FP32. They came with TensorRT's FP8.
    if (precision.has_int8 && precision.half && quantizes_to(target, DataType::Float8)) raise_to(opset_of_half_scales);
    raise_to(std::min(needed, opset_of_blocks));
    if (model->opset() >= needed) return model;
    // libonnx converts what trtmend does not, which is mainly the step beyond that opset.
    raise_to(opset_of_repairs);
    auto converted = model->opset() >= opset_of_repairs ? libonnx::convert_opset(*model, needed) : nullptr;
    if (!converted) {
        throw bad_input("{} needs opset {}, and this model cannot be converted from opset {}. Export it with opset {}.",
                        precision.text(), needed, own, needed);
    }
    constexpr int64_t ir_of_opset_14 = 7;
    constexpr int64_t ir_of_opset_22 = 10;
    converted->ir_version = std::max(converted->ir_version, needed <= 14 ? ir_of_opset_14 : ir_of_opset_22);
    return converted;
}

Conversion convert_precision(const Model& model, const Precision& precision, const Target& target,
                             const std::vector<Sample>& samples, const std::optional<std::vector<Sample>>& wide,
                             const PrecisionTrials& trials, const PrecisionWishes& wishes) {
    Conversion result;
    const auto convert_to = [&](DataType type, const Model& source, const Precision& reached) {
        TypeConverter converter(source, type, target, wishes);
        if (auto converted = converter.run(reached, samples, wide, trials)) result.model = std::move(converted);
        result.types.push_back(converter.result());
    };
    if (const auto type = precision.quantized()) convert_to(*type, model, Precision().with_quantized(type));
    const bool is_quantized = result.model != nullptr;
    if (precision.half)
        convert_to(*precision.half, is_quantized ? *result.model : model,
                   is_quantized ? precision : Precision{precision.half});
    if (is_quantized && precision.is_calibrated()) {
        Contract contract = read_contract(*result.model);
        for (const Sample& sample : samples) widen_ranges(contract.calibration, sample.inputs);
        write_contract(*result.model, contract);
    }
    return result;
}

}  // namespace trtmend
