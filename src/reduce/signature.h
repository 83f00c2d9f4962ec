#pragma once

#include <set>
#include <string>

namespace trtmend {

/// What makes two errors the same: the words of the message, without names, sizes, counts and paths.
class Signature {
public:
    /// The names to leave out, beside those that rename() makes.
    explicit Signature(const std::set<std::string>& names);

    std::string of(const std::string& message) const;

private:
    bool is_name(std::string_view word) const;

    std::set<std::string, std::less<>> words_;
};

}  // namespace trtmend
