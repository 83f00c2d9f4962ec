#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trtmend {

/// " Did you mean 'image'?", or nothing if no candidate is close to the word.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace trtmend
