#pragma once

#include "engine/engine_session.h"
#include "pipeline/job.h"

namespace trtmend {

/// The tolerance for an engine of this model: that of the least precise arithmetic that TensorRT may use in it.
Tolerance engine_tolerance(const Model& model, const Request& request, const BuilderSettings& settings);

/// Compares a loaded engine with the job's original, and times it. A failing input is saved under `name`'s stem.
RunReport run_engine(Job& job, EngineSession& engine, const Candidate& candidate, const fs::path& name);

/// Writes what the runner returns for each given input, as `--save-outputs` asks.
void save_outputs(const Job& job, Runner& runner);

}  // namespace trtmend
