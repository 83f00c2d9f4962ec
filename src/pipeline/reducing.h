#pragma once

#include "pipeline/job.h"
#include "reduce/bug_report.h"

namespace trtmend {

/// Writes a reduced model with its bug report beside it.
class ReductionFiles {
public:
    /// The command that shows the error, for a model with this profile.
    using Command = std::function<std::string(const Profile&)>;

    /// Refuses paths that would overwrite the job's inputs.
    ReductionFiles(const Job& job, fs::path output, std::string builder, Command command);

    /// Each file is replaced whole.
    void save(const Reduced& reduced) const;
    /// Saves, and tries the saved file once more.
    Reduction finish(const ReduceTask& task, const Reduced& reduced, Clock::time_point start) const;

private:
    fs::path beside(const char* ending) const { return fs::path(output_).replace_extension(ending); }

    const Job& job_;
    fs::path output_;
    std::string builder_;
    Command command_;
};

/// The builder's own command, without the user's paths.
ReductionFiles::Command posted_command(const BuildJob& like, Release release);

/// How long a trial may take, if the whole model took this long to fail.
Seconds trial_limit_after(Seconds taken);

std::set<std::string> names_of(const std::vector<Node*>& nodes);

}  // namespace trtmend
