#include "verify/reference.h"

#include <algorithm>

#include "base/limits.h"
#include "bound/nms_plugin.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "rewrite/loops.h"
#include "verify/instrument.h"
#include "verify/noisy_model.h"
#include "verify/runnable.h"
#include "verify/stand_ins.h"
#include "verify/tolerance.h"

namespace trtmend {
namespace {

constexpr size_t most_remembered_bytes = size_t{1} << 29;

bool has_visits_to_count(const Model& model) {
    return model.graph_count() > 1 || std::ranges::any_of(model.graph.nodes, [](const Node* node) {
               return node->is("NonMaxSuppression") || is_nms_plugin(node);
           });
}

}  // namespace

Reference::Reference(const ModelFile& original)
    : original_(original),
      bytes_(bytes_on_disk(*original.model())),
      plain_(has_visits_to_count(*original.model()) ? scratch_ / "counted.onnx"
                                                    : runnable(original, scratch_ / "original.onnx"),
             Optimize::No, bytes_) {
    const auto model = original.model()->clone();
    const bool counts_visits = has_visits_to_count(*model);
    spell_out_plugins(*model);
    stood_in_for = stand_in_for_custom_operators(*model);
    const Analysis facts(*model);
    outputs = traits_of_outputs(*model, facts);
    const Precision precision = precision_in(*model, facts);
    half = precision.half;
    is_quantized = precision.is_calibrated();
    padding_ = read_contract(*model).padding;
    const std::vector<Node*> nodes = all_nodes(model->graph);
    has_suppression = std::ranges::any_of(nodes, [](const Node* node) { return node->is("NonMaxSuppression"); });
    if (std::ranges::any_of(nodes, [](const Node* node) { return is_random(*node); }) && stood_in_for.empty()) {
        const auto drawing = original.model()->clone();
        prepare_for_runtime(*drawing, RandomNumbers::Real);
        save_model(*drawing, scratch_ / "random.onnx");
        random_ = std::make_unique<OrtRunner>(scratch_ / "random.onnx", Optimize::No, bytes_);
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

RunResult Reference::recall_or_run(OrtRunner& session, const std::string& key, const Tensors& inputs,
                                   Seconds time_limit) {
    if (const auto known = remembered_.find(key); known != remembered_.end()) return known->second;
    RunResult result = trimmed(session.run(inputs, time_limit), padding_);
    if (key.empty() || !result.ok()) return result;
    for (const auto& entry : result.outputs) remembered_bytes_ += entry.second.bytes.view.size();
    if (remembered_bytes_ <= most_remembered_bytes) remembered_[key] = result;
    return result;
}

RunResult Reference::run(const Sample& sample, Seconds time_limit, bool remembers) {
    return recall_or_run(plain_, remembers ? sample.origin : "", sample.inputs, time_limit);
}

RunResult Reference::run_with_noise(const Sample& sample, const NoiseSettings& settings, Seconds time_limit,
                                    bool remembers) {
    if (!noisy_) {
        const auto model = original_.model()->clone();
        model->opsets.try_emplace("", 13);
        if (half) emulate_halves(*model, *half);
        prepare_for_runtime(*model);
        add_noise(*model);
        save_model(*model, scratch_ / "noisy.onnx", largest_file_to_parse);
        noisy_ = std::make_unique<OrtRunner>(scratch_ / "noisy.onnx", Optimize::No, bytes_);
    }
    Tensors inputs = sample.inputs;
    const Tensor& encoded = inputs[std::string(noise_input)] = settings.tensor();
    return recall_or_run(*noisy_, remembers ? sample.origin + std::string(encoded.bytes.view) : "", inputs, time_limit);
}

std::optional<RunResult> Reference::run_with_random_numbers(const Sample& sample, Seconds time_limit) {
    return random_ ? std::optional(recall_or_run(*random_, "", sample.inputs, time_limit)) : std::nullopt;
}

}  // namespace trtmend
