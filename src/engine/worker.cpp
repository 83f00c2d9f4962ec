#include "engine/worker.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "engine/embedded_worker.h"
#include "engine/trtexec_flags.h"

namespace trtmend {

nlohmann::json worker_options(const BuilderSettings& settings, Release release) {
    auto options = nlohmann::json::array();
    for (const auto& [flag, row] : applied_flags(settings.more_flags, release)) {
        if (row->action == FlagRow::Action::Trtexec)
            throw bad_input("only trtexec itself can apply --{}. Name it with --trtexec, or drop the flag.", flag.name);
        if (!row->shapes_engine()) continue;
        options.push_back({{"flag", "--" + flag.name},
                           {"action", action_name(row->action)},
                           {"detail", row->detail},
                           {"value", flag.value}});
        if (row->value == "N") options.back()["value"] = parse_integer(flag.value).value();
    }
    return options;
}

std::vector<std::string> install_worker(const fs::path& python, const std::string& request,
                                        const ScratchFolder& folder) {
    write_file(folder / "trtmend_build.py", embedded::trtmend_build);
    write_file(folder / "trtmend_common.py", embedded::trtmend_common);
    write_file(folder / "trtmend_engine.py", embedded::trtmend_engine);
    write_file(folder / "trtmend_gpu.py", embedded::trtmend_gpu);
    write_file(folder / "trtmend_halves.py", embedded::trtmend_halves);
    write_file(folder / "trtmend_layers.py", embedded::trtmend_layers);
    write_file(folder / "trtmend_options.py", embedded::trtmend_options);
    write_file(folder / "trtmend_run.py", embedded::trtmend_run);
    write_file(folder / "trtmend_worker.py", embedded::trtmend_worker);
    write_file(folder / "request.json", request);
    return {python.string(), folder / "trtmend_worker.py", folder / "request.json"};
}

}  // namespace trtmend
