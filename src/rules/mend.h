#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rules/remedies.h"
#include "rules/sketch.h"

namespace trtmend {

struct NodeRef {
    std::string name;
    std::string op;
    /// The Ifs and Loops around it, outermost first.
    std::vector<std::string> inside;
    /// "model.py:12", where the exporter recorded it.
    std::string source;

    std::string text() const { return op + " '" + name + "'"; }
};

/// A fault as it is reported: plain data that outlives the model.
struct Finding {
    enum class Status { Open, Repaired, GoneWithAnotherRepair };

    const Rule* rule = nullptr;
    Severity severity = Severity::Error;
    std::string summary;
    std::optional<NodeRef> cause;
    /// The input, output or value concerned, if any.
    std::string tensor;
    /// From the cause to the node that TensorRT blames.
    std::vector<NodeRef> chain;
    std::string tensorrt_message;
    /// TensorRT would build the model and compute something else.
    bool is_silent = false;
    /// What the table of limits rests on here.
    std::string evidence;
    /// It showed only once other faults were repaired.
    bool is_uncovered = false;

    Status status = Status::Open;
    /// What the repair does, or why there is none.
    std::string outcome;
    bool relies_on_profile = false;
    /// For a remedy, the index of its escalation.
    size_t escalation = 0;
    /// Only with MendOptions::most_sketches.
    Sketch before;
    Sketch after;

    /// "Tile '/Tile'", or the tensor where no node is the cause.
    std::string place() const { return cause ? cause->text() : "'" + tensor + "'"; }
    bool is_open_error() const { return severity == Severity::Error && status == Status::Open; }
    /// A builder would accept the model, and its engine be wrong.
    bool makes_engine_wrong() const { return is_open_error() && is_silent; }
};

struct AppliedRepair {
    /// Into Mending::findings; absent for the guard.
    std::optional<size_t> finding;
    /// The graphs of the user's file that inputs must enter to exercise it.
    std::vector<size_t> homes;
};

struct Mending {
    std::vector<Finding> findings;
    /// In the order in which they were made.
    std::vector<AppliedRepair> repairs;
    bool is_guarded = false;
    std::vector<BoundReport> bounds;
    /// The names among the chosen bounds that nothing was bounded by.
    std::vector<std::string> unused_bounds;
    /// Nodes from this id on belong to the guard, and no escalation can name them.
    size_t first_guard_node = 0;

    /// A finding may take several repairs.
    size_t repaired_findings() const;
};

/// A remedy for nodes that the builder is suspected to refuse.
struct Escalation {
    const Remedy* remedy = nullptr;
    /// Their ids, as the escalations before this one leave them.
    std::vector<size_t> nodes;
    /// What the builder printed.
    std::string message;
};

struct MendOptions {
    /// The codes of rules that detect nothing.
    std::set<std::string> ignored;
    /// Applied in order, once the rules have nothing left to do.
    std::vector<Escalation> escalations;
    /// How many findings get drawings.
    size_t most_sketches = 0;
};

/// Detects and repairs until nothing more can be done. It is deterministic, so stopping after `most_repairs` gives the
/// model as it was at that point of a full run.
Mending mend(Model& model, const Target& target, const Assumptions& assumptions,
             const std::vector<Rule>& rules = all_rules(), size_t most_repairs = SIZE_MAX,
             const ChosenBounds& bounds = {}, const MendOptions& options = {});

}  // namespace trtmend
