#pragma once

#include "engine/engine_session.h"
#include "pipeline/job.h"

namespace trtmend {

/// Whether the engines of this TensorRT may compute in TF32. TensorRT-RTX ignores `--noTF32`.
bool may_use_tf32(const Installation& installation, const BuilderSettings& settings);

/// An engine of the job's model, held to the least precise arithmetic that TensorRT may use in it.
Candidate engine_candidate(const Job& job, Runner& engine, const Profile& profile, bool has_tf32);

/// Compares a loaded engine with the job's original, and times it. A failing input is saved under `name`'s stem.
RunReport run_engine(Job& job, EngineSession& engine, const Candidate& candidate, const fs::path& name);

/// Writes what the runner returns for each given input, as `--save-outputs` asks.
void save_outputs(const Job& job, Runner& runner);

}  // namespace trtmend
