#include "base/spelling.h"

#include <algorithm>

#include "base/text.h"

namespace trtmend {
namespace {

constexpr size_t longest_word = 200;
constexpr size_t letters_per_slip = 4;
constexpr size_t shortest_beginning = 4;

/// Case and separators are what people remember least.
std::string letters_of(std::string_view word) {
    std::string letters = lowercase(word.substr(0, longest_word));
    std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
    return letters;
}

/// Insertions, deletions, replacements, and swaps of two neighbours.
size_t slips_between(const std::string& a, const std::string& b) {
    std::vector slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
    for (size_t i = 0; i <= a.size(); ++i) {
        for (size_t j = 0; j <= b.size(); ++j) {
            size_t& fewest = slips[i][j] = i + j;
            if (i == 0 || j == 0) continue;
            const size_t replaced = slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
            fewest = std::min({replaced, slips[i - 1][j] + 1, slips[i][j - 1] + 1});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                fewest = std::min(fewest, slips[i - 2][j - 2] + 1);
        }
    }
    return slips.back().back();
}

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates) {
    const std::string typed = letters_of(word);
    const std::string* best = nullptr;
    size_t fewest = SIZE_MAX;
    for (const std::string& candidate : candidates) {
        const std::string letters = letters_of(candidate);
        const size_t slips = slips_between(typed, letters);
        const bool is_close = slips * letters_per_slip <= std::max(typed.size(), letters.size()) + 1 ||
                              (typed.size() >= shortest_beginning && letters.starts_with(typed));
        if (!is_close || slips >= fewest) continue;
        best = &candidate;
        fewest = slips;
    }
    return best != nullptr ? " Did you mean '" + *best + "'?" : "";
}

}  // namespace trtmend
