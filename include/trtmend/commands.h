#pragma once

#include <vector>

#include "trtmend/diagnosis.h"
#include "trtmend/execution.h"
#include "trtmend/report.h"
#include "trtmend/request.h"

// One function for each command. Each returns plain data, or throws Error for bad input or for something that the
// machine lacks.

namespace trtmend {

Report check(const Request& request);
/// Checks each of the models in place of the request's own.
Checks check_each(const std::vector<fs::path>& models, Request request);
/// Tests pass `rules` of their own.
Report fix(const Request& request, const std::vector<Rule>& rules = all_rules());
Report verify(const Request& request);
Report build(const Request& request);
/// `trtmend profile`. It builds as build() does, and tells the time of each layer by the nodes of the model.
Report profile_layers(const Request& request);
/// `trtmend run`. The request's model is an engine, or a model for the CPU.
Execution execute(const Request& request);
/// The request's model may be empty.
Explanation explain(const Request& request);
Reduction reduce(const Request& request);
Diagnosis doctor(const BuilderChoice& choice = {});

}  // namespace trtmend
