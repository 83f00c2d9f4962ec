#pragma once

#include <optional>
#include <string>
#include <vector>

#include "explain/causes.h"
#include "explain/log_lines.h"
#include "explain/logged_run.h"

namespace trtmend {

struct LoggedError {
    /// On one line, without its time stamp and its severity.
    std::string text;
    size_t line = 0;
    const Cause* cause = nullptr;
    /// Other faults give the same message.
    bool is_hint = false;
    /// The operator concerned, if the log tells.
    std::string op;
    /// What its echoes say of the node.
    std::string context;
};

struct LogSummary {
    LoggedRun run;
    /// The first real one.
    std::optional<LoggedError> error;
    /// One for each further cause that is known.
    std::vector<LoggedError> later_errors;
    /// The tool reported success in the end.
    bool has_passed = false;
    bool is_blank = true;
};

/// Finds the first real error among its echoes, in constant memory.
class LogScanner {
public:
    LogScanner();
    LogScanner(const LogScanner&) = delete;
    LogScanner& operator=(const LogScanner&) = delete;
    ~LogScanner() = default;

    /// Any piece of the log, in UTF-8.
    void feed(std::string_view piece) { lines_.feed(piece); }
    LogSummary finish();

private:
    void see(std::string_view line, size_t number);
    void see_remark(std::string_view line);
    void close_entry();
    void add_context(const std::string& text);
    void add_error(LoggedError error);

    LogLines lines_;
    LogSummary summary_;
    /// The error whose lines are being read.
    std::optional<LoggedError> entry_;
    bool is_entry_marked_ = false;
    /// In this order, they stand in where there is no real error. A line without a severity may be the rest of a
    /// wrapped warning, so otherwise it counts only right before an error.
    std::optional<LoggedError> unmarked_;
    std::optional<LoggedError> survivable_;
    std::optional<LoggedError> echo_;
    std::optional<LoggedError> pasted_;
    bool is_unmarked_recent_ = false;
    std::string context_;
    /// The operator that the parser last tried to import as a plugin.
    std::string plugin_op_;
    /// Why tactics were skipped.
    const Cause* shortage_ = nullptr;
    size_t parsed_nodes_ = 0;
    size_t plain_lines_ = 0;
    bool has_records_ = false;
};

}  // namespace trtmend
