#pragma once

#include <functional>

namespace trtmend {

/// Calls `work` with each index below `count`, on a few threads. None is left when it returns or throws, so that the
/// process stays safe to fork.
void in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace trtmend
