#include "explain/log_scanner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "explain/pattern.h"

namespace trtmend {
namespace {

constexpr size_t longest_entry = 4096;
constexpr size_t most_later_errors = 8;
/// Text of up to this many lines without any mark of a log is taken for a pasted message.
constexpr size_t most_pasted_lines = 3;

enum class Mark {
    Error,
    /// Information or a warning.
    Remark,
    /// No severity, but the words of an error.
    Alarming,
    None,
};

Mark mark_of(std::string_view line) {
    static const PatternList marks({
        // Whatever a remark quotes, it stays one. ONNX Runtime alone passes errors on as warnings.
        R"(^(\[[\d/:. -]+\] ?)?(\[TRT\] )?\[[IVW]\] )",
        R"(\[(E|F|!|ERROR|FATAL|CRITICAL|error)\]|[ \d](ERROR|BUG)\] |\[[EF]:onnxruntime|(^|[\] ])(INTERNAL[ _])?ERROR:|)"
        R"(^(?i:error): |^[EF]\d{4} |^In node -?\d|^[\w.]*(Error|Exception|Fail|Argument)\b:|^Segmentation fault|^Killed\b)",
        R"(\[(I|V|W|INFO|VERBOSE|WARNING)\]|(INFO|VERBOSE|WARNING)[\]:]|\[[IVW]:onnxruntime|^[IW]\d{4} |^&&&& |^Traceback|)"
        R"(^-{20}|^(?i:info|warning|verbose): |No importer registered)",
        R"(Error Code|Error\[\d+\]|Internal Error|Assertion\b.*fail|(UNSUPPORTED|INVALID)_[A-Z]+|CheckException|)"
        R"(terminate called|core dumped|EP Error)",
    });
    constexpr std::array meanings{Mark::Remark, Mark::Error, Mark::Remark, Mark::Alarming};
    const auto index = marks.first_in(line);
    return index ? meanings.at(*index) : Mark::None;
}

std::string without_prefixes(std::string text) {
    static const Pattern severity(
        R"(^.{0,200}?(\[(E|F|!|ERROR|FATAL|CRITICAL|error)\]|[ \d](ERROR|BUG)\]|\[TensorRT\] [A-Z_ ]*ERROR:) *)");
    static const Pattern rest(R"(^((?i:error): |\[TRT\]:?|Error\[\d+\]:|\d+:| )+)");
    return rest.replace(severity.replace(std::move(text), ""), "");
}

std::string operator_in(std::string_view text) {
    static const Pattern op(
        R"re(and operator: (\w+)|could not find plugin:? "?([\w.]+)|Cannot find plugin: ([\w.]+)|registered for op: (\w+)|)re"
        R"re(node number \d+ \[([\w.]+)|op_type: "([\w.]+)"|^(\w+)(?: \(\w+\))?: (?:UNSUPPORTED|INVALID)_NODE|)re"
        R"re(creator for type ([\w.]+))re");
    return op.capture(text).value_or("");
}

bool is_known(const LoggedError& error) { return error.cause->kind != Cause::Kind::Unknown; }

/// The parser prints the node that it failed at, with doc strings that may say anything.
bool is_node_dump(std::string_view text) {
    static const Pattern dump(R"(^(\S+\.cpp:\d+: )?(-+ (Begin|End) node|(input|output|name): "))");
    return dump.occurs_in(text);
}

}  // namespace

LogScanner::LogScanner() : lines_([this](std::string_view line, size_t number) { see(line, number); }) {}

void LogScanner::see(std::string_view line, size_t number) {
    if (line.empty()) {
        close_entry();
        return;
    }
    summary_.is_blank = false;
    const Mark mark = mark_of(line);
    if (mark == Mark::Error || mark == Mark::Remark) close_entry();
    // A later run in the same file is not the one that failed.
    if (!summary_.error || !line.starts_with("&&&& RUNNING")) summary_.run.see(line);
    has_records_ |= mark != Mark::None;
    // TensorRT 8 only warns of a missing driver, and then stops.
    if (mark == Mark::Remark && !survivable_ && contains(line, "CUDA initialization failure"))
        survivable_ = {std::string(line.substr(0, longest_entry)), number, &cause_named("no-driver")};
    if (mark == Mark::Remark) {
        see_remark(line);
        is_unmarked_recent_ = false;
        return;
    }
    line = line.substr(0, longest_entry);
    if (entry_) {
        if (entry_->text.size() < longest_entry) entry_->text.append(" ").append(line);
    } else if (mark != Mark::None || meaning_of(line)) {
        entry_ = {std::string(line), number};
        is_entry_marked_ = mark == Mark::Error;
    } else if (++plain_lines_ <= most_pasted_lines) {
        if (!pasted_) pasted_ = {"", number, &cause_named("unknown")};
        pasted_->text = one_line(pasted_->text.append(" ").append(line));
    }
}

void LogScanner::see_remark(std::string_view line) {
    static const PatternList remarks({
        R"(^&&&& PASSED)",
        R"(No (importer|checker) registered for op)",
        R"((insufficient|sufficient) workspace|more scratch space|increasing (the )?workspace)",
        R"((?i)out of memory|OutOfMemory|insufficient memory|Device memory is insufficient|due to oom|memory allocation error)",
    });
    const auto index = remarks.first_in(line);
    if (!index) return;
    if (*index == 0) summary_.has_passed = true;
    if (summary_.error) return;
    if (*index == 1) plugin_op_ = operator_in(line);
    if (*index >= 2) shortage_ = &cause_named(*index == 2 ? "small-workspace" : "no-gpu-memory");
}

void LogScanner::close_entry() {
    if (!entry_) return;
    LoggedError error = *std::exchange(entry_, std::nullopt);
    error.text = without_prefixes(one_line(error.text));
    if (error.text.empty()) return;
    const auto meaning = meaning_of(error.text);
    const bool is_dump = is_node_dump(error.text);
    add_context(error.text);
    if (is_dump && !contains(error.text, "In function")) return;
    error.cause = meaning ? meaning->cause : &cause_named("unknown");
    const auto weight = meaning ? meaning->weight : Meaning::Weight::Certain;
    error.is_hint = weight == Meaning::Weight::Hint;
    if (weight == Meaning::Weight::Echo) {
        if (!echo_) echo_ = error;
    } else if (weight == Meaning::Weight::Survivable) {
        if (error.cause->kind == Cause::Kind::Memory && !summary_.error) shortage_ = error.cause;
        if (!survivable_) survivable_ = error;
    } else if (is_entry_marked_ || summary_.error) {
        const bool outweighs = unmarked_ && is_known(*unmarked_) && (is_unmarked_recent_ || !is_known(error));
        if (outweighs && !summary_.error) add_error(*unmarked_);
        add_error(std::move(error));
    } else if (!unmarked_ || !is_known(*unmarked_) || (is_known(error) && !is_unmarked_recent_)) {
        unmarked_ = std::move(error);
        is_unmarked_recent_ = true;
    }
}

/// Up to the parser's next node.
void LogScanner::add_context(const std::string& text) {
    if (contains(text, "While parsing node")) ++parsed_nodes_;
    if (parsed_nodes_ > 1 && !summary_.error) {
        context_.clear();
        parsed_nodes_ = 1;
    }
    const bool is_about_node = is_node_dump(text) || contains(text, " node") || contains(text, "In function");
    if (is_about_node && parsed_nodes_ <= 1 && context_.size() < 4 * longest_entry) context_ += text + "\n";
}

void LogScanner::add_error(LoggedError error) {
    error.op = operator_in(error.text);
    summary_.has_passed = false;
    if (!summary_.error) {
        if (error.op.empty() && error.cause->id == "no-importer") error.op = plugin_op_;
        if (is_one_of(error.cause->id, {"no-kernel", "small-workspace"}) && shortage_ != nullptr)
            error.cause = shortage_;
        summary_.error = std::move(error);
        return;
    }
    // While an engine is loaded, even a standard operator's name is that of a plugin.
    if (summary_.error->cause->id == "no-importer" && error.cause->id == "missing-plugin")
        summary_.error->cause = error.cause;
    std::vector<LoggedError>& later = summary_.later_errors;
    const auto is_alike = [&](const LoggedError& other) {
        const auto& rules = error.cause->rules;
        const bool has_same_rule = !rules.empty() && std::ranges::count(other.cause->rules, rules[0]) > 0;
        return (other.cause == error.cause || has_same_rule) &&
               (other.op == error.op || error.op.empty() || other.op.empty());
    };
    if (later.size() < most_later_errors && is_known(error) && !is_alike(*summary_.error) &&
        std::ranges::none_of(later, is_alike))
        later.push_back(std::move(error));
}

LogSummary LogScanner::finish() {
    lines_.finish();
    close_entry();
    if (has_records_ || plain_lines_ > most_pasted_lines) pasted_.reset();
    if (echo_ && !plugin_op_.empty() && operator_in(context_) == plugin_op_) {
        echo_->cause = &cause_named("no-importer");
        echo_->is_hint = true;
    }
    // TensorRT-RTX complains of a missing driver, and goes on.
    if (survivable_ && contains(survivable_->text, "catchCudaError") && echo_) survivable_.reset();
    for (const auto* fallback : {&unmarked_, &survivable_, &echo_, &pasted_}) {
        if (!summary_.error && !summary_.has_passed && *fallback) add_error(**fallback);
    }
    if (!summary_.error) return summary_;
    LoggedError& error = *summary_.error;
    error.context = context_;
    if (error.op.empty()) error.op = operator_in(context_);
    error.cause = &for_operator(*error.cause, error.op);
    for (LoggedError& later : summary_.later_errors) later.cause = &for_operator(*later.cause, later.op);
    return summary_;
}

}  // namespace trtmend
