#include "engine/worker.h"

#include "engine/embedded_worker.h"

namespace trtmend {

std::vector<std::string> install_worker(const fs::path& python, const std::string& request,
                                        const ScratchFolder& folder) {
    write_file(folder / "trtmend_build.py", embedded::trtmend_build);
    write_file(folder / "trtmend_common.py", embedded::trtmend_common);
    write_file(folder / "trtmend_engine.py", embedded::trtmend_engine);
    write_file(folder / "trtmend_gpu.py", embedded::trtmend_gpu);
    write_file(folder / "trtmend_halves.py", embedded::trtmend_halves);
    write_file(folder / "trtmend_run.py", embedded::trtmend_run);
    write_file(folder / "trtmend_worker.py", embedded::trtmend_worker);
    write_file(folder / "request.json", request);
    return {python.string(), folder / "trtmend_worker.py", folder / "request.json"};
}

}  // namespace trtmend
