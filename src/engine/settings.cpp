#include "engine/settings.h"

#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "io/shape_spec.h"

namespace trtmend {
namespace {

constexpr double mebibyte = 1 << 20;
/// Up to 8.2 trtexec's own default is 16 MiB, too little for most models.
constexpr uint64_t workspace_for_old_releases = uint64_t{1} << 30;

std::optional<uint64_t> parse_size(const std::string& text) {
    constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
        {{"", mebibyte}, {"b", 1}, {"k", 1024}, {"m", mebibyte}, {"g", 1024 * mebibyte}});
    double amount = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
    const std::string unit = lowercase(trim(end));
    for (const auto& [letter, bytes] : units) {
        const bool matches =
            unit == letter || (bytes > 1 && !letter.empty() &&
                               (unit == fmt::format("{}b", letter) || unit == fmt::format("{}ib", letter)));
        if (error == std::errc{} && matches && amount >= 0 && amount * bytes < 0x1p62)
            return static_cast<uint64_t>(amount * bytes);
    }
    return std::nullopt;
}

void add_memory_flag(std::map<std::string, uint64_t> pools, Release release, std::vector<std::string>& flags) {
    if (!release.at_least(8, 4)) {
        pools.try_emplace("workspace", workspace_for_old_releases);
        flags.push_back(fmt::format("--workspace={}", pools["workspace"] >> 20U));
        return;
    }
    std::vector<std::string> entries;
    entries.reserve(pools.size());
    for (const auto& [pool, bytes] : pools)
        entries.push_back(fmt::format("{}:{}", pool, static_cast<double>(bytes) / mebibyte));
    if (!entries.empty()) flags.push_back("--memPoolSize=" + join(entries, ","));
}

std::vector<std::string> parse_switches(std::string_view text, std::string_view kind, std::string_view example) {
    std::vector<std::string> switches;
    for (const std::string& entry : split(text, ',')) {
        switches.emplace_back(trim(entry));
        if (switches.back().size() < 2 || switches.back().find_first_of("+-") != 0)
            throw bad_input("cannot read the {} '{}'. Start each with + or -, as in {}.", kind, entry, example);
    }
    return switches;
}

}  // namespace

std::map<std::string, uint64_t> parse_memory_pools(std::string_view text) {
    std::map<std::string, uint64_t> pools;
    for (const std::string& entry : split(text, ',')) {
        const auto parts = split(trim(entry), ':');
        const auto size = parts.size() == 2 ? parse_size(std::string(trim(parts[1]))) : std::nullopt;
        if (!size ||
            !is_one_of(parts[0], {"workspace", "dlaSRAM", "dlaLocalDRAM", "dlaGlobalDRAM", "tacticSharedMem"})) {
            throw bad_input(
                "cannot read the memory size '{}'. Write --memPoolSize=workspace:4096 (MiB) or workspace:4G.", entry);
        }
        pools[parts[0]] = *size;
    }
    return pools;
}

std::vector<std::string> parse_tactic_sources(std::string_view text) {
    return parse_switches(text, "tactic source", "--tacticSources=-CUDNN,+CUBLAS");
}

std::vector<std::string> parse_previews(std::string_view text) {
    return parse_switches(text, "preview feature", "--preview=+fasterDynamicShapes0805");
}

void check_settings(const BuilderSettings& settings, Release release) {
    const auto need = [&](bool is_used, std::string_view flag, int major, int minor) {
        if (!is_used || release.at_least(major, minor)) return;
        throw bad_input("{} needs TensorRT {}.{} or later, and this is {}. Drop the flag.", flag, major, minor,
                        release.text());
    };
    need(settings.strongly_typed, "--stronglyTyped", 9, 0);
    need(!settings.timing_cache.empty(), "--timingCacheFile", 8, 0);
    need(!settings.tactic_sources.empty(), "--tacticSources", 7, 2);
    need(!settings.previews.empty(), "--preview", 8, 5);
    need(settings.memory_pools.size() > settings.memory_pools.count("workspace"), "a memory pool other than workspace",
         8, 4);
}

std::vector<std::string> trtexec_flags(const BuildJob& job, Release release) {
    const BuilderSettings& settings = job.settings;
    std::vector<std::string> flags{"--onnx=" + job.model.string(), "--saveEngine=" + job.engine.string()};
    if (!release.at_least(8, 0)) flags.emplace_back("--explicitBatch");
    for (const std::string& flag : shape_flags(job.profile)) flags.push_back(flag);
    add_memory_flag(settings.memory_pools, release, flags);
    if (job.is_strongly_typed(release) && !release.at_least(11, 0)) flags.emplace_back("--stronglyTyped");
    if (job.needs_fp16_flag(release)) flags.emplace_back("--fp16");
    if (job.needs_int8_flag(release)) flags.emplace_back("--int8");
    if (settings.no_tf32) flags.emplace_back("--noTF32");
    if (settings.device) flags.push_back(fmt::format("--device={}", *settings.device));
    for (const std::string& library : settings.plugins)
        flags.push_back((release.at_least(8, 6) ? "--staticPlugins=" : "--plugins=") + library);
    if (!settings.timing_cache.empty()) flags.push_back("--timingCacheFile=" + settings.timing_cache.string());
    if (!settings.tactic_sources.empty()) flags.push_back("--tacticSources=" + join(settings.tactic_sources, ","));
    if (!settings.previews.empty()) flags.push_back("--preview=" + join(settings.previews, ","));
    return flags;
}

std::string trtexec_command(const BuildJob& job, Release release) {
    return (release.is_rtx ? "tensorrt_rtx " : "trtexec ") + shell_command(trtexec_flags(job, release));
}

}  // namespace trtmend
