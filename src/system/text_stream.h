#pragma once

#include <functional>
#include <string_view>

#include "system/files.h"

namespace trtmend {

/// Reads a file, or stdin for "-", piece by piece. UTF-16 with a byte order mark arrives as UTF-8, and anything else as
/// it is.
void stream_text(const fs::path& path, const std::function<void(std::string_view)>& on_piece);

}  // namespace trtmend
