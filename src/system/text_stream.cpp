#include "system/text_stream.h"

#include <iconv.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace trtmend {
namespace {

constexpr size_t piece_size = 1 << 16;

class Utf16Decoder {
public:
    explicit Utf16Decoder(const char* encoding) : converter_(iconv_open("UTF-8", encoding), iconv_close) {}

    /// A character that the piece cuts in two waits for the next one.
    std::string decode(std::string_view piece) {
        pending_ += piece;
        std::string text(2 * pending_.size(), '\0');
        char* from = pending_.data();
        char* to = text.data();
        size_t unread = pending_.size();
        size_t room = text.size();
        while (iconv(converter_.get(), &from, &unread, &to, &room) == SIZE_MAX && errno == EILSEQ) {
            from += 2;
            unread -= 2;
        }
        pending_.erase(0, pending_.size() - unread);
        text.resize(text.size() - room);
        return text;
    }

private:
    std::unique_ptr<void, int (*)(iconv_t)> converter_;
    std::string pending_;
};

}  // namespace

void stream_text(const fs::path& path, const std::function<void(std::string_view)>& on_piece) {
    const bool is_stdin = path == "-";
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(is_stdin ? nullptr : std::fopen(path.c_str(), "rbe"),
                                                                 std::fclose);
    std::FILE* file = is_stdin ? stdin : opened.get();
    std::optional<Utf16Decoder> decoder;
    std::string buffer(piece_size, '\0');
    for (bool is_first = true; file != nullptr && std::feof(file) == 0 && std::ferror(file) == 0; is_first = false) {
        const std::string_view piece(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file));
        if (is_first && piece.starts_with("\xff\xfe")) decoder.emplace("UTF-16LE");
        if (is_first && piece.starts_with("\xfe\xff")) decoder.emplace("UTF-16BE");
        on_piece(decoder ? decoder->decode(piece) : piece);
    }
    if (file == nullptr || std::ferror(file) != 0)
        throw bad_input("cannot read {}: {}. Check the path.", path.string(), std::strerror(errno));
}

}  // namespace trtmend
