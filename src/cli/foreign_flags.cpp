#include "cli/foreign_flags.h"

#include "base/spelling.h"
#include "base/text.h"

namespace trtmend {

Error unexpected_argument(const std::string& argument, const CommandInfo& info) {
    const std::string& command = info.name;
    if (!argument.starts_with('-'))
        return bad_input("'{}' is one argument too many. Quote a value that holds spaces.", argument);
    const std::string flag = argument.substr(0, argument.find('='));
    if (command != "build" &&
        is_one_of(
            flag,
            {"--saveEngine", "--memPoolSize",   "--workspace",       "--stronglyTyped", "--noTF32",  "--device",
             "--plugins",    "--staticPlugins", "--timingCacheFile", "--tacticSources", "--preview", "--skipInference",
             "--buildOnly",  "--verbose",       "--max-rebuilds",    "--save-outputs",  "--fp16",    "--bf16",
             "--int8",       "--triton",        "--max-retries",     "--retry-seconds"})) {
        return bad_input("{} is a flag of 'trtmend build', not of '{}'. Drop it, or run 'trtmend build'.", flag,
                         command);
    }
    if (is_one_of(flag, {"--fp8",
                         "--int4",
                         "--best",
                         "--calib",
                         "--precisionConstraints",
                         "--layerPrecisions",
                         "--layerOutputTypes",
                         "--inputIOFormats",
                         "--outputIOFormats",
                         "--sparsity",
                         "--useDLACore",
                         "--allowGPUFallback",
                         "--builderOptimizationLevel",
                         "--hardwareCompatibilityLevel",
                         "--versionCompatible",
                         "--refit",
                         "--stripWeights",
                         "--profilingVerbosity",
                         "--maxAuxStreams",
                         "--directIO",
                         "--dynamicPlugins",
                         "--explicitBatch",
                         "--maxBatch",
                         "--batch",
                         "--loadEngine",
                         "--loadInputs",
                         "--dumpOutput",
                         "--exportOutput",
                         "--dumpProfile",
                         "--exportProfile",
                         "--dumpLayerInfo",
                         "--exportLayerInfo",
                         "--exportTimes",
                         "--iterations",
                         "--warmUp",
                         "--duration",
                         "--avgRuns",
                         "--streams",
                         "--infStreams",
                         "--useCudaGraph",
                         "--useSpinWait",
                         "--noDataTransfers",
                         "--separateProfileRun"})) {
        return bad_input(
            "trtmend does not have trtexec's {0}. Drop it, or run 'trtmend fix' and add {0} to the trtexec line that "
            "it prints.",
            flag);
    }
    std::vector<std::string> names{"--version"};
    for (const FlagInfo& known : info.flags) names.insert(names.end(), known.names.begin(), known.names.end());
    return bad_input("'trtmend {1}' has no flag {0}.{2} See 'trtmend {1} --help'.", flag, command,
                     did_you_mean(flag, names));
}

}  // namespace trtmend
