#include "precision/gauges.h"

#include <cmath>
#include <ranges>
#include <set>

#include "base/error.h"
#include "io/model_file.h"
#include "ir/walk.h"
#include "rewrite/edit.h"
#include "runtime/ort_runner.h"
#include "verify/runnable.h"

namespace trtmend {
namespace {

constexpr Seconds time_limit{3600};

std::string output_for(size_t id) { return "trtmend_gauge_" + std::to_string(id); }

}  // namespace

Readings fold_gauges(const Model& model, const Values& values, const Gauge& gauge, const std::vector<Sample>& samples,
                     Fold fold) {
    std::set<size_t> ids;
    for (const Value* value : values) ids.insert(value->id);
    if (ids.empty()) return {};
    const auto copy = model.clone();
    // ONNX Runtime works towards the last node first. With the first tensor's gauge there, each tensor is read as soon
    // as it exists, and need not be kept until the end.
    const Values all = own_values(copy->graph);
    for (Value* value : all | std::views::reverse) {
        if (!ids.contains(value->id)) continue;
        Emitter e = Emitter::at_end(copy->graph);
        Value* reading = gauge(e, value);
        reading->name = output_for(value->id);
        reading->declared.set(DataType::Float);
        copy->graph.outputs.push_back(reading);
    }
    prepare_for_runtime(*copy);
    finish_editing(*copy);
    const ScratchFolder scratch;
    save_model(*copy, scratch / "gauged.onnx", largest_file_to_parse);

    OrtRunner session(scratch / "gauged.onnx", Optimize::No);
    Readings readings;
    for (const Sample& sample : samples) {
        const RunResult result = session.run(sample.inputs, time_limit);
        if (!result.ok())
            throw bad_input("the model fails on {}: {}. Give inputs that it accepts.", sample.origin, result.failure);
        for (const size_t id : ids) {
            const Tensor& reading = result.outputs.at(output_for(id));
            std::vector<double>& own = readings[id];
            // The largest of an empty tensor is minus infinity, which these zeros outdo.
            own.resize(reading.size());
            for (size_t i = 0; i < own.size(); ++i)
                own[i] = fold == Fold::Sum ? own[i] + reading.real_at(i) : std::fmax(own[i], reading.real_at(i));
        }
    }
    return readings;
}

std::map<size_t, double> largest_magnitudes(const Model& model, const Values& values,
                                            const std::vector<Sample>& samples) {
    const auto gauge = [](Emitter& e, Value* x) {
        return e.op("ReduceMax", {e.op("Abs", {x})}, {{"keepdims", int64_t{0}}});
    };
    std::map<size_t, double> largest;
    for (const auto& [id, reading] : fold_gauges(model, values, gauge, samples, Fold::Largest))
        largest[id] = reading.at(0);
    return largest;
}

}  // namespace trtmend
