#include "system/windows/handles.h"
// It needs windows.h first.
#include <shellapi.h>

namespace trtmend {

using platform::narrow;
using platform::wide;

/// main() gets them in a code page that may lack their letters.
std::vector<std::string> program_arguments(int count, char** /*words*/) {
    const std::unique_ptr<wchar_t*, decltype(&LocalFree)> words(CommandLineToArgvW(GetCommandLineW(), &count),
                                                                LocalFree);
    std::vector<std::string> arguments;
    for (int i = 1; words && i < count; ++i) arguments.push_back(narrow(words.get()[i]));
    return arguments;
}

std::string environment_variable(const char* name) {
    const wchar_t* value = _wgetenv(wide(name).c_str());
    return value != nullptr ? narrow(value) : "";
}

void set_environment_variable(const char* name, const char* value) {
    _wputenv_s(wide(name).c_str(), wide(value).c_str());
}

std::string system_name() { return "Windows " + environment_variable("PROCESSOR_ARCHITECTURE"); }

std::string nvidia_driver_version() { return ""; }

size_t available_memory() {
    MEMORYSTATUSEX status{.dwLength = sizeof(MEMORYSTATUSEX)};
    return GlobalMemoryStatusEx(&status) != 0 ? status.ullAvailPhys : SIZE_MAX;
}

void* platform::driver_function(const char* name) {
    const HMODULE driver = LoadLibraryExW(L"nvcuda.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
    return driver != nullptr ? reinterpret_cast<void*>(GetProcAddress(driver, name)) : nullptr;
}

}  // namespace trtmend
