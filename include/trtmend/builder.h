#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trtmend/aliases.h"
#include "trtmend/release.h"

namespace trtmend {

/// `--python` and `--trtexec`. With neither, trtmend searches.
struct BuilderChoice {
    std::string python;
    std::string trtexec;
};

/// One of trtexec's flags, without its dashes. A switch has no value.
struct TrtexecFlag {
    std::string name;
    std::string value;

    /// As it is typed.
    std::string text() const;
    bool operator==(const TrtexecFlag&) const = default;
};

/// trtexec's options for the builder.
struct BuilderSettings {
    /// Bytes, by trtexec's name of the pool.
    std::map<std::string, uint64_t> memory_pools;
    bool strongly_typed = false;
    bool no_tf32 = false;
    std::optional<int> device;
    std::vector<std::string> plugins;
    fs::path timing_cache;
    /// "+CUBLAS", "-CUDNN".
    std::vector<std::string> tactic_sources;
    /// "+fasterDynamicShapes0805".
    std::vector<std::string> previews;
    std::optional<int> optimization_level;
    /// For TensorRT-RTX: the GPUs to build for, as in 75 and 120, or else whether to build for the one at hand alone.
    std::vector<int> compute_capabilities;
    bool uses_gpu = false;
    /// Those that have no field here or in the request. `trtmend flags` lists them.
    std::vector<TrtexecFlag> more_flags;
    /// Where TensorRT-RTX keeps the kernels that it compiles when it loads an engine.
    fs::path runtime_cache;

    bool uses_dla() const;
};

/// A TensorRT on this machine.
struct Installation {
    Release release;
    /// "10.7.0.23".
    std::string version;
    /// The interpreter or the trtexec.
    fs::path program;
    /// scripts/trtmend installed it, so it says nothing of where the user will deploy.
    bool is_managed = false;
    /// Only through Python can trtmend run an engine.
    bool is_python = false;

    /// "TensorRT-RTX 1.7.1.116".
    std::string name() const { return (release.is_rtx ? "TensorRT-RTX " : "TensorRT ") + version; }
};

}  // namespace trtmend
