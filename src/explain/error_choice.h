#pragma once

#include <optional>
#include <string>
#include <vector>

#include "explain/causes.h"
#include "trtmend/explanation.h"

namespace trtmend {

/// One message of a log, with its lines joined.
struct LogMessage {
    LoggedError error;
    Meaning::Weight weight = Meaning::Weight::Certain;
    LogAuthor author = LogAuthor::Other;
    /// Its line says that it is an error.
    bool is_marked = false;
    bool has_error_code = false;
};

/// Chooses the first real error among a log's messages, in constant memory.
class ErrorChoice {
public:
    void add_message(LogMessage message);
    void add_warning(LoggedError warning, const WarningMeaning& meaning);
    /// The line's cause is the reason why the builder skipped the tactic.
    void add_skipped_tactic(const LoggedError& line);
    /// A line that is no error came between the messages.
    void interrupt() { was_interrupted_ = true; }
    /// The tool has given up loading an engine, and builds one instead.
    void start_over();
    /// The parser has made this plugin, so a lookup of it that failed before did no harm.
    void find_plugin(std::string_view name);
    void pass() { has_passed_ = true; }

    bool has_error() const { return first_.has_value(); }

    /// Fills in the errors and the notes, and whether the run passed.
    void finish(LogSummary& summary);

private:
    /// A line that may turn out to be the reason for a later error.
    struct Clue {
        LoggedError line;
        std::vector<const Cause*> explains;
        /// Null if the line shows a reason, but no cause.
        const Cause* cause = nullptr;
        bool is_certain = false;
    };

    void add_error(LogMessage message);
    void add_later_error(LoggedError error);
    void add_clue(Clue clue);
    void add_note(LoggedError note);
    void apply_clues(LoggedError& error) const;
    /// Whether the program has failed, though not with an error that tells why.
    bool has_stopped() const;
    std::optional<LogMessage> stand_in() const;

    std::optional<LogMessage> first_;
    std::vector<LoggedError> later_;
    /// Repeats of the first do not count.
    size_t errors_ = 0;
    size_t last_skipped_line_ = 0;
    /// These stand in where there is no real error. A line without a severity may be the rest of a wrapped warning, so
    /// otherwise it counts only right before an error.
    std::optional<LogMessage> unmarked_;
    std::optional<LogMessage> survivable_;
    std::optional<LogMessage> aftermath_;
    std::optional<LogMessage> foreign_;
    std::optional<LogMessage> echo_;
    bool was_interrupted_ = false;
    /// The latest for each cause, in the order of the log.
    std::vector<Clue> clues_;
    std::vector<LoggedError> notes_;
    bool has_passed_ = false;
};

}  // namespace trtmend
