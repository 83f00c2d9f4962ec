#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "trtmend/verification.h"
#include "verify/channels.h"
#include "verify/tolerance.h"

// Whether reduced precision is good enough, in the terms that a user of the outputs would choose.

namespace trtmend {

/// How much of something has changed.
struct ChangeRate {
    double changed = 0;
    double total = 0;
    /// How many decisions make up `changed`.
    size_t decisions = 0;

    void add(double weight, bool has_changed) {
        total += weight;
        changed += has_changed ? weight : 0;
        decisions += has_changed ? 1 : 0;
    }
};

/// One output's, over all inputs.
struct Measurements {
    ChannelErrors channels;
    std::map<Measure, ChangeRate> rates;
};

/// As JSON reports spell it.
std::string_view name_of(Measure measure);
/// Reads "top1=1%,channel=0.05". A number alone is the limit of every measure.
ErrorLimits parse_error_limits(std::string_view text);
double limit_of(Measure measure, const Budget& budget);
std::vector<Figure> figures_of(const std::string& output, const Measurements& measured, const Budget& budget);

struct BudgetTrial {
    bool passes = false;
    /// How much of the budget the error takes. It is infinite if the trial has failed for another reason.
    double share = INFINITY;
};

}  // namespace trtmend
