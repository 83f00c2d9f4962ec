#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>

namespace trtmend {

enum class ExitCode { Done = 0, Failed = 1, BadInput = 2, Missing = 3 };

/// A problem that the user can act on. The message names the cause and the next step.
class Error : public std::runtime_error {
public:
    Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
    ExitCode code() const { return code_; }

private:
    ExitCode code_;
};

template <typename... Args>
Error bad_input(fmt::format_string<Args...> text, Args&&... args) {
    return {ExitCode::BadInput, fmt::format(text, std::forward<Args>(args)...)};
}

template <typename... Args>
Error missing(fmt::format_string<Args...> text, Args&&... args) {
    return {ExitCode::Missing, fmt::format(text, std::forward<Args>(args)...)};
}

}  // namespace trtmend
