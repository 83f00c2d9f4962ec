#pragma once

#include "base/error.h"
#include "engine/discovery.h"
#include "system/gpus.h"

namespace trtmend {

/// What this machine offers trtmend.
struct Diagnosis {
    struct Lack {
        /// "tensorrt", "tensorrt_python", "gpu" or "graphviz".
        std::string what;
        /// What it is needed for, and how to get it.
        std::string advice;
    };

    std::string system;
    std::string onnxruntime;
    /// In order of preference.
    std::vector<Installation> installations;
    /// Installations that are there but do not work.
    std::vector<std::string> problems;
    std::string driver;
    Gpus gpus;
    fs::path dot;
    std::vector<Lack> lacks;

    ExitCode exit_code() const { return installations.empty() ? ExitCode::Missing : ExitCode::Done; }
};

Diagnosis doctor(const BuilderChoice& choice = {});

}  // namespace trtmend
