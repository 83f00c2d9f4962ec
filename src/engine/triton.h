#pragma once

#include "engine/settings.h"
#include "ir/graph.h"
#include "target/target.h"

namespace trtmend {

/// One model's folder in a repository of NVIDIA's Triton server.
class TritonFolder {
public:
    /// Throws if the folder holds something that trtmend did not write.
    TritonFolder(const fs::path& repository, const fs::path& model);

    const fs::path& path() const { return path_; }
    /// Those that it may overwrite.
    std::vector<fs::path> files() const;

    /// The config.pbtxt for an engine of this model. Throws if Triton could not serve it.
    std::string config_for(const Model& model, const Profile& profile, const Target& target) const;

    void write_engine(const std::string& config, const fs::path& engine) const;
    /// Writes the model, and a script that builds its engine where it will run.
    void write_recipe(const std::string& config, BuildJob job, Release release) const;

private:
    void publish(const fs::path& name, std::string_view contents) const;

    fs::path path_;
};

}  // namespace trtmend
