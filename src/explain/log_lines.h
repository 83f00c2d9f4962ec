#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace trtmend {

/// Cuts a log into the lines that TensorRT wrote, and undoes what terminals, editors and forums did to them.
class LogLines {
public:
    /// Gets each line, with its number in the file.
    using Handler = std::function<void(std::string_view, size_t)>;

    explicit LogLines(Handler handler) : handler_(std::move(handler)) {}

    void feed(std::string_view piece);
    void finish() { flush(); }

private:
    void flush();

    Handler handler_;
    std::string pending_;
    size_t number_ = 1;
    bool follows_return_ = false;
};

}  // namespace trtmend
