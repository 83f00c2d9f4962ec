#include "fuzzer.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    try {
        trtmend::fuzz({reinterpret_cast<const char*>(data), size});
    } catch (const trtmend::Error&) {
        return 0;
    }
    return 0;
}
