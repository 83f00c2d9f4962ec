#pragma once

#include "rules/driver.h"
#include "speed/speedups.h"
#include "stages/read.h"

namespace trtmend {

/// Everything beside the source that decides the repairs. The same plan always gives the same model.
struct RepairPlan {
    Target target;
    const std::vector<Rule>* rules = &all_rules();
    RepairOptions options;
    /// A lower number gives the model as it was at that point of a full run.
    size_t most_repairs = SIZE_MAX;
    /// The engine will be compared with the original, so the choice of precision needs no margin for it.
    bool is_judged_on_engine = false;
    bool keeps_attention_unquantized = false;
    /// The engine only shows how fast a precision can be, so all is converted, and the model is not checked.
    bool is_scout = false;
    SpeedupChoice speedups = SpeedupChoice::None;
};

struct Repaired {
    RepairPlan plan;
    std::shared_ptr<const Model> model;
    RepairLog log;

    bool is_changed() const { return !log.repairs.empty(); }
    bool has_open_errors() const { return std::ranges::any_of(log.findings, &Finding::is_open_error); }
    bool makes_engine_wrong() const { return std::ranges::any_of(log.findings, &Finding::makes_engine_wrong); }
    /// The nodes that an escalation can name, which are those that the model had before its guard.
    std::vector<Node*> unguarded_nodes() const;
};

/// Adds the request's flags to the target, and refuses those that it cannot meet.
RepairPlan plan_repairs(const Source& source, const Target& target, const std::vector<Rule>& rules = all_rules());

/// Repairs a copy of the source's model.
Repaired repair(const Source& source, const RepairPlan& plan);
/// Repairs a model that has been made from the source's.
Repaired repair(const Source& source, const RepairPlan& plan, std::unique_ptr<Model> model);

}  // namespace trtmend
