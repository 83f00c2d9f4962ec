#pragma once

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <memory>
#include <string>
#include <system_error>

#include "system/platform.h"

// What the files for Windows share. Text is UTF-8 everywhere else; libstdc++'s paths convert it.

namespace trtmend::platform {

struct CloseHandleOf {
    void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, CloseHandleOf>;

/// Null for either of the two ways in which Windows says that there is none.
inline Handle owned(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

inline std::string last_error() { return std::system_category().message(static_cast<int>(GetLastError())); }
inline std::wstring wide(const std::string& text) { return fs::path(text).wstring(); }
inline std::string narrow(const std::wstring& text) { return fs::path(text).string(); }

}  // namespace trtmend::platform
