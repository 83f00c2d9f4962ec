#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace trtmend {

/// Each target defines it. An Error is a refusal; any other exception is a bug.
void fuzz(std::string_view bytes);

}  // namespace trtmend
