#pragma once

#include "report/page.h"
#include "trtmend/report.h"

// The precisions that `--best` has tried.

namespace trtmend {

void add_entrants(Page& page, const std::vector<Entrant>& entrants);
/// An SVG of the latency against the error.
std::string plot_of(const std::vector<Entrant>& entrants);

}  // namespace trtmend
