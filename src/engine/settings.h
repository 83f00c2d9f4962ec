#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/profile.h"
#include "system/files.h"
#include "target/release.h"

namespace trtmend {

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
};

/// "workspace:10000,tacticSharedMem:48K". A bare number is in MiB.
std::map<std::string, uint64_t> parse_memory_pools(std::string_view text);
/// "-CUDNN,+CUBLAS".
std::vector<std::string> parse_tactic_sources(std::string_view text);
std::vector<std::string> parse_previews(std::string_view text);

/// Throws if the release lacks one of the settings.
void check_settings(const BuilderSettings& settings, Release release);

struct BuildJob {
    fs::path model;
    fs::path engine;
    Profile profile;
    BuilderSettings settings;
    bool is_quantized = false;
    /// `--fp16` or `--bf16` has written that type into the graph.
    bool has_halves = false;

    /// From 11 on, and in TensorRT-RTX, every network is.
    bool is_strongly_typed(Release release) const {
        return settings.strongly_typed || release.at_least(11, 0) || (has_halves && release.at_least(9, 0));
    }
    /// A weakly typed network has such layers only with trtexec's --int8 or --fp16.
    bool needs_int8_flag(Release release) const { return is_quantized && !is_strongly_typed(release); }
    bool needs_fp16_flag(Release release) const { return has_halves && !is_strongly_typed(release); }
};

/// The job in the flags of that release's trtexec, without the program's name.
std::vector<std::string> trtexec_flags(const BuildJob& job, Release release);
/// With the program's name, and ready for a shell.
std::string trtexec_command(const BuildJob& job, Release release);

}  // namespace trtmend
