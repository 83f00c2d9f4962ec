#include "pipeline/logged_build.h"

#include <fmt/format.h>

#include "base/text.h"

namespace trtmend {

BuildResult logged_build(const Builder& builder, const BuildJob& job, const BuildWatcher& watcher) {
    LogScanner scanner;
    BuildWatcher relay = watcher;
    relay.on_log_line = [&](std::string_view line) {
        scanner.feed(line);
        scanner.feed("\n");
        if (watcher.on_log_line) watcher.on_log_line(line);
    };
    const Installation& found = builder.installation;
    if (found.is_python)
        relay.on_log_line(
            one_line(fmt::format("[I] {}, as by: {}", found.name(), trtexec_command(job, found.release))));
    BuildResult result{builder.build(job, relay)};
    if (result.failure.empty()) {
        relay.on_log_line("&&&& PASSED");
        return result;
    }
    // Only the parser's verdict may be news; the others quote a line of the log.
    const bool is_news = result.failure.starts_with(parser_refusal);
    relay.on_log_line("[E] " + result.failure.substr(0, is_news ? std::string::npos : result.failure.find(':')));
    result.error = scanner.finish().error;
    return result;
}

}  // namespace trtmend
