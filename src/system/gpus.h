#pragma once

#include <string>
#include <vector>

namespace trtmend {

struct Gpu {
    std::string name;
    /// "9.0".
    std::string compute_capability;
    size_t bytes = 0;
};

struct Gpus {
    /// The newest CUDA that the driver runs, as in "13.0". Empty without a driver.
    std::string cuda_version;
    std::vector<Gpu> devices;
    /// Why there are none.
    std::string problem;
};

/// Asks NVIDIA's driver, in another process, since a broken one can hang.
Gpus find_gpus();

}  // namespace trtmend
