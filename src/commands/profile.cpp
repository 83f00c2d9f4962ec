#include "base/error.h"
#include "trtmend/commands.h"

namespace trtmend {

Report profile_layers(const Request& request) {
    if (!request.runs_engine) throw bad_input("'trtmend profile' must run the engine. Drop --skipInference.");
    Request detailed = request;
    // Only such an engine tells which nodes each of its layers computes.
    detailed.builder_settings.more_flags.push_back({"profilingVerbosity", "detailed"});
    Report report = build(detailed);
    report.lists_layers = true;
    if (report.exit_code != ExitCode::Done || (report.run && !report.run->layers.empty())) return report;
    throw Error(
        ExitCode::Missing,
        fmt::format(
            "{} was built, but its layers could not be timed: {}. That needs a GPU and TensorRT's Python package.",
            report.engine.value().path.string(),
            report.run && !report.run->not_run.empty() ? report.run->not_run : "TensorRT reported none"));
}

}  // namespace trtmend
