#pragma once

#include <cstdio>
#include <string>

namespace trtmend {

/// Highlights the verdicts of a text report, if the stream is a terminal and NO_COLOR is not set.
std::string coloured_for(std::FILE* stream, const std::string& report);

}  // namespace trtmend
