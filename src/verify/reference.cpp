#include "verify/reference.h"

#include <algorithm>

#include "analysis/analysis.h"
#include "base/limits.h"
#include "bound/nms_plugin.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "rewrite/loops.h"
#include "verify/detections.h"
#include "verify/instrument.h"
#include "verify/runnable.h"
#include "verify/stand_ins.h"

namespace trtmend {
namespace {

constexpr size_t most_remembered_bytes = size_t{1} << 28;

bool has_visits_to_count(const Model& model) {
    return model.graph_count() > 1 || std::ranges::any_of(model.graph.nodes, [](const Node* node) {
               return node->is("NonMaxSuppression") || node->domain == nms_plugin_domain;
           });
}

}  // namespace

bool has_overflowed(const RunResult& result) {
    const auto flag = result.outputs.find(std::string(overflow_output));
    return flag != result.outputs.end() && flag->second.size() == 1 && flag->second.integer_at(0) != 0;
}

RunResult trimmed(RunResult result, const std::vector<PaddedAxis>& padding) {
    if (result.ok() && !has_overflowed(result)) result.failure = trim_padding(result.outputs, padding);
    return result;
}

Reference::Reference(const fs::path& original) : Reference(original, load_model(original)) {}

Reference::Reference(const fs::path& original, std::unique_ptr<Model> model)
    : file_(runnable(original, scratch_ / "original.onnx")),
      optimized_(file_, Optimize::Yes, bytes_on_disk(*model)),
      plain_(has_visits_to_count(*model) ? scratch_ / "counted.onnx" : file_, Optimize::No, bytes_on_disk(*model)) {
    const bool counts_visits = has_visits_to_count(*model);
    spell_out_nms_plugins(*model);
    stood_in_for = stand_in_for_custom_operators(*model);
    const Analysis facts(*model);
    for (const Value* output : model->graph.outputs) {
        output_names.push_back(output->name);
        if (facts[output].shape && facts[output].shape_origin() == Origin::Data)
            selected_outputs.push_back(output->name);
    }
    padding_ = read_padding(*model);
    const std::vector<Node*> nodes = all_nodes(model->graph);
    has_suppression = std::ranges::any_of(nodes, [](const Node* node) { return node->is("NonMaxSuppression"); });
    if (std::ranges::any_of(nodes, [](const Node* node) { return is_random(*node); })) {
        const auto noisy = load_model(original);
        prepare_for_runtime(*noisy, Noise::Real);
        save_model(*noisy, scratch_ / "noisy.onnx");
        noisy_ = std::make_unique<Session>(scratch_ / "noisy.onnx", Optimize::No, bytes_on_disk(*model));
    }
    for (const Node* node : model->graph.nodes) {
        const auto trips = node->is("Loop") ? exact_trips(*node, facts) : std::nullopt;
        if (trips && trips->bounds().lo > limits::verified_trips)
            obstacle_ = fmt::format("{} runs more than {} times, which is trtmend's limit", describe(*node),
                                    limits::verified_trips);
    }
    if (!counts_visits) return;
    model->opsets.try_emplace("", 13);
    prepare_for_runtime(*model);
    count_visits(*model);
    save_model(*model, scratch_ / "counted.onnx");
}

bool Reference::runs_on(const Sample& sample) { return plain_.run(sample.inputs, shortest_time_limit).ok(); }

Reference::Results Reference::results_on(const Sample& sample, Seconds time_limit, bool remembers) {
    if (const auto known = remembered_.find(sample.origin); remembers && known != remembered_.end())
        return known->second;
    Results results{trimmed(plain_.run(sample.inputs, time_limit), padding_)};
    if (!results.plain.ok()) return results;
    results.optimized = trimmed(optimized_.run(sample.inputs, generous_limit(results.plain.time)), padding_);
    if (!results.optimized.ok()) results.optimized = results.plain;
    if (!remembers) return results;
    for (const auto& entry : results.plain.outputs) remembered_bytes_ += 2 * entry.second.bytes.view.size();
    if (remembered_bytes_ <= most_remembered_bytes) remembered_[sample.origin] = results;
    return results;
}

std::optional<RunResult> Reference::run_with_noise(const Sample& sample, Seconds time_limit) {
    return noisy_ ? std::optional(trimmed(noisy_->run(sample.inputs, time_limit), padding_)) : std::nullopt;
}

}  // namespace trtmend
