#pragma once

#include "engine/engine_runner.h"
#include "stages/baseline.h"
#include "stages/repair.h"
#include "trtmend/engine.h"

namespace trtmend {

/// Compares a model with the original in ONNX Runtime. It may round as `asked` does.
Verification check_model(const Baseline& baseline, const ModelFile& candidate, const Precision& asked);

/// The same for the saved form of a repaired model. It also tells which repairs no input has exercised and, after a
/// mismatch, which repair is at fault.
VerificationReport check_repairs(const Baseline& baseline, const Repaired& repaired, const ModelFile& saved);

/// Holds an engine to the least precise arithmetic that TensorRT may use in it. `built_from` is null for an engine that
/// trtmend has not built, of which only the request's flags tell. The result refers to `engine` and `profile`.
Candidate engine_candidate(const Source& source, const Model* built_from, Runner& engine, const Profile& profile,
                           bool has_tf32);

/// The best first. How long a run takes may depend on the data, so a real input is better, if it has the usual sizes.
std::vector<Sample> samples_to_time(const Baseline& baseline);

/// Compares a loaded engine with the original, and times it.
RunReport check_engine(const Baseline& baseline, EngineRunner& engine, const Candidate& candidate);

}  // namespace trtmend
