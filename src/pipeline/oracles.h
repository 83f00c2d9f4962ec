#pragma once

#include "pipeline/job.h"

// The judges of a reduction. Each refers to its arguments.

namespace trtmend {

/// `like` gives the settings.
Oracle builder_oracle(const Builder& builder, const BuildJob& like, const Progress& progress);
Symptom symptom_of(const LoggedError& error);

/// Builds the model, and compares the engine with it on generated inputs.
Oracle mismatch_oracle(const Builder& builder, const Request& request);

/// Every run has a symptom: its exit status and, unless that is 0, its first error or else its last line.
Oracle command_oracle(const std::vector<std::string>& command, const Progress& progress);
std::vector<std::string> command_for(const std::vector<std::string>& command, const fs::path& model,
                                     const Profile& profile);

/// A finding of the same rule, between the same operators, looked for as in the job that found `like`.
Oracle finding_oracle(const Finding& like, const Job& job);
Symptom symptom_of(const Finding& finding);

}  // namespace trtmend
