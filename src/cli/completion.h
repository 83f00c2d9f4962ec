#pragma once

#include <string>
#include <vector>

namespace trtmend {

struct FlagInfo {
    /// With their dashes.
    std::vector<std::string> names;
    std::string description;
    bool takes_value = false;
    /// Values to offer in place of file names.
    std::vector<std::string> values;
};

struct CommandInfo {
    std::string name;
    std::string description;
    std::vector<FlagInfo> flags;
};

/// For bash, zsh or fish.
std::string completion_script(const std::string& shell, const std::vector<CommandInfo>& commands);

}  // namespace trtmend
