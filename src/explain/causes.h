#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What TensorRT's messages mean: the tables in data/.

namespace trtmend {

struct Cause {
    enum class Kind { Graph, Memory, Workspace, Plugin, Shapes, Engine, Machine, File, Unknown };

    std::string id;
    Kind kind = Kind::Unknown;
    /// The codes of the rules that find it in a model, the likeliest first.
    std::vector<std::string> rules;
    std::string text;
    std::string advice;

    /// Whether another form of the graph may help.
    bool may_lie_in_graph() const { return kind == Kind::Graph || kind == Kind::Unknown; }
};

/// "graph", "workspace".
std::string_view name_of(Cause::Kind kind);

const Cause& cause_named(std::string_view id);

struct Meaning {
    enum class Weight {
        Certain,
        /// Other faults give the same message.
        Hint,
        /// TensorRT may carry on after it, so it is the cause only if nothing else is.
        Survivable,
        /// It only repeats that something failed.
        Echo,
    };

    const Cause* cause = nullptr;
    Weight weight = Weight::Certain;
};

/// Nothing if the tables do not know the message.
std::optional<Meaning> meaning_of(std::string_view message);

/// The same cause, or a narrower one now that the operator is known.
const Cause& for_operator(const Cause& cause, const std::string& op);

}  // namespace trtmend
