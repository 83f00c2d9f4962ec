#include "system/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace trtmend {

void in_parallel(size_t count, const std::function<void(size_t)>& work) {
    constexpr size_t most_threads = 4;
    static const size_t threads = std::min<size_t>(most_threads, std::thread::hardware_concurrency());
    std::atomic<size_t> next = 0;
    const auto take_turns = [&] {
        for (size_t index = next++; index < count; index = next++) work(index);
    };
    // Where no thread can be had, the work is left to this one.
    std::vector<std::future<void>> helpers;
    for (size_t i = 1; i < std::min(count, threads); ++i)
        helpers.push_back(std::async(std::launch::async | std::launch::deferred, take_turns));
    take_turns();
    for (auto& helper : helpers) helper.get();
}

}  // namespace trtmend
