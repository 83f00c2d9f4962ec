#include "system/text_stream.h"

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "system/platform.h"

namespace trtmend {
namespace {

constexpr size_t piece_size = 1 << 16;

class Utf16Decoder {
public:
    explicit Utf16Decoder(bool is_big_endian) : high_byte_(is_big_endian ? 0 : 1) {}

    /// Half of a surrogate pair waits for its other half, and is dropped if none comes.
    std::string decode(std::string_view piece) {
        std::u16string text;
        for (size_t at = 0; at + 1 < piece.size(); at += 2) {
            const auto byte = [&](size_t index) { return static_cast<unsigned char>(piece[at + index]); };
            const auto unit = static_cast<char16_t>(byte(high_byte_) << 8U | byte(1 - high_byte_));
            const char16_t half = unit & 0xfc00U;
            if (half == second_half && waiting_ != 0) text += {waiting_, unit};
            if (half != first_half && half != second_half) text += unit;
            waiting_ = half == first_half ? unit : 0;
        }
        // Paths have the standard library's only conversion that is not deprecated.
        const std::u8string converted = fs::path(text).u8string();
        return {converted.begin(), converted.end()};
    }

private:
    static constexpr char16_t first_half = 0xd800;
    static constexpr char16_t second_half = 0xdc00;

    size_t high_byte_;
    char16_t waiting_ = 0;
};

}  // namespace

void stream_text(const fs::path& path, const std::function<void(std::string_view)>& on_piece) {
    const bool is_stdin = path == "-";
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(is_stdin ? nullptr : platform::open_for_reading(path),
                                                                 std::fclose);
    std::FILE* file = is_stdin ? platform::binary_stdin() : opened.get();
    std::optional<Utf16Decoder> decoder;
    std::string buffer(piece_size, '\0');
    for (bool is_first = true; file != nullptr && std::feof(file) == 0 && std::ferror(file) == 0; is_first = false) {
        const std::string_view piece(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file));
        if (is_first && piece.starts_with("\xff\xfe")) decoder.emplace(false);
        if (is_first && piece.starts_with("\xfe\xff")) decoder.emplace(true);
        on_piece(decoder ? decoder->decode(piece) : piece);
    }
    if (file == nullptr || std::ferror(file) != 0)
        throw bad_input("cannot read {}: {}. Check the path.", path.string(), std::strerror(errno));
}

}  // namespace trtmend
