#pragma once

#include <string>

#include "base/error.h"
#include "cli/completion.h"

namespace trtmend {

/// The error for an argument that a command does not take. One of trtexec's flags is refused as such, by name.
Error unexpected_argument(const std::string& argument, const CommandInfo& info);

}  // namespace trtmend
