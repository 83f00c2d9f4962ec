#pragma once

#include <map>
#include <string>
#include <vector>

#include "verify/channels.h"
#include "verify/tolerance.h"

// Whether reduced precision is good enough, in the terms that a user of the outputs would choose.

namespace trtmend {

enum class Measure { Channel, Top1, BestFew, Entries, Detections, Masks, KeyPoints };

/// How much of something has changed.
struct Share {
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
    std::map<Measure, Share> shares;
};

struct Figure {
    std::string output;
    Measure measure = Measure::Channel;
    double value = 0;
    double limit = 0;
    bool is_over_budget = false;

    /// "the worst channel is off by 0.3% of its spread (at most 10%)".
    std::string text() const;
};

/// As JSON reports spell it.
std::string_view name_of(Measure measure);
double limit_of(Measure measure, const Budget& budget);
std::vector<Figure> figures_of(const std::string& output, const Measurements& measured, const Budget& budget);

}  // namespace trtmend
