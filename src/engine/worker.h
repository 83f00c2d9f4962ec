#pragma once

#include <string>
#include <vector>

#include "system/files.h"

namespace trtmend {

/// Writes the Python worker and its request, in JSON, into the folder. Returns the command that starts it.
std::vector<std::string> install_worker(const fs::path& python, const std::string& request,
                                        const ScratchFolder& folder);

}  // namespace trtmend
