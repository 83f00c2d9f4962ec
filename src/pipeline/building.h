#pragma once

#include "pipeline/job.h"

namespace trtmend {

/// Builds the engine, runs it where there is a GPU, and moves it into place unless it differs from the original. If it
/// does, more builds look for the cause. Fills in the report's `engine` and `run`, and returns whether there is an
/// engine.
bool build_and_run(Job& job, const Builder& builder, const BuildJob& wanted, const fs::path& log);

/// Where an engine that differs is kept.
fs::path wrong_engine_path(const fs::path& engine);
/// Where one is kept that ran, and could not be compared.
fs::path unverified_engine_path(const fs::path& engine);

}  // namespace trtmend
