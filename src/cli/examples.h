#pragma once

#include <string>
#include <string_view>

namespace trtmend {

/// The end of a command's help.
std::string examples_of(std::string_view command);

}  // namespace trtmend
