#include "rules/finding.h"

#include <algorithm>

namespace trtmend {
namespace {

struct Frame {
    std::string file;
    std::string line;
};

/// `File "model.py", line 12, in forward` from Python, or `model.py(12): forward` from TorchScript.
std::optional<Frame> parse_frame(std::string_view text) {
    text = trim(text);
    const bool is_python = text.starts_with("File \"");
    if (is_python) text.remove_prefix(6);
    const std::string_view separator = is_python ? "\", line " : ".py(";
    const size_t at = text.find(separator);
    if (at == std::string_view::npos) return std::nullopt;
    const std::string_view rest = text.substr(at + separator.size());
    const std::string_view line = rest.substr(0, rest.find_first_not_of("0123456789"));
    if (line.empty()) return std::nullopt;
    return Frame{std::string(text.substr(0, is_python ? at : at + 3)), std::string(line)};
}

/// Innermost first.
std::vector<Frame> frames_of(const std::string& trace) {
    std::vector<Frame> frames;
    for (const std::string& line : split(trace, '\n')) {
        if (auto frame = parse_frame(line)) frames.push_back(*frame);
    }
    if (contains(trace, "File \"")) std::ranges::reverse(frames);
    return frames;
}

}  // namespace

NodeRef refer_to(const Node& node) {
    NodeRef ref{display_name(node), node.op, {}, source_location(node)};
    for (const Node* owner = node.graph->owner; owner != nullptr; owner = owner->graph->owner)
        ref.inside.insert(ref.inside.begin(), describe(*owner));
    return ref;
}

std::string source_location(const Node& node) {
    std::string trace = node.doc;
    for (const auto& [key, value] : node.metadata) {
        if (key.ends_with("stack_trace")) trace = value;
    }
    const std::vector<Frame> frames = frames_of(trace);
    const auto in_framework = [](const Frame& frame) {
        return contains(replace_all(frame.file, "\\", "/"), "/torch/");
    };
    const auto own = std::ranges::find_if_not(frames, in_framework);
    if (frames.empty()) return "";
    const Frame& frame = own != frames.end() ? *own : frames.front();
    return frame.file + ":" + frame.line;
}

Finding describe_fault(const Rule& rule, const Fault& fault) {
    Finding finding{.rule = &rule, .severity = fault.severity, .summary = fault.summary};
    if (fault.node != nullptr) finding.cause = refer_to(*fault.node);
    if (fault.value != nullptr) finding.tensor = fault.value->name;
    for (const Node* node : fault.chain) finding.chain.push_back(refer_to(*node));
    if (finding.chain.empty() && finding.cause) finding.chain.push_back(*finding.cause);
    if (fault.limit == nullptr) return finding;

    finding.is_silent = fault.limit->is_silent;
    finding.evidence = fault.limit->source;
    std::string message = replace_all(fault.limit->message, "{tensor}", finding.tensor);
    if (!finding.chain.empty()) message = replace_all(message, "{victim}", finding.chain.back().name);
    finding.tensorrt_message = replace_all(message, "{node}", finding.cause ? finding.cause->name : finding.tensor);
    return finding;
}

}  // namespace trtmend
