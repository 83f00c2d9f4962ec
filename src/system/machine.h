#pragma once

#include <string>

namespace trtmend {

/// Empty if it is not set.
std::string environment_variable(const char* name);
/// Sets it for this process and for those that it starts.
void set_environment_variable(const char* name, const char* value);

/// "Linux 6.8.0 x86_64".
std::string system_name();
/// Empty if the system does not tell.
std::string nvidia_driver_version();
/// The system's name and the driver's version.
std::string system_description();

/// The bytes that are free, within the limits of this process and of its container.
size_t available_memory();

/// While one lives, freed memory serves the next allocation, which saves the system from clearing its pages again. It
/// is for a child process, whose allocator it changes for good.
class ReusedMemory {
public:
    ReusedMemory();
    ReusedMemory(const ReusedMemory&) = delete;
    ReusedMemory& operator=(const ReusedMemory&) = delete;
    ~ReusedMemory();
};

}  // namespace trtmend
