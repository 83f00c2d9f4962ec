#pragma once

#include "report/json_parts.h"
#include "report/page.h"

// Where an engine's time goes.

namespace trtmend {

/// One line, and the advice if much of the time is avoidable. `lists_all` adds the slowest layers and modules.
void add_layers(Page& page, const std::vector<LayerTime>& layers, bool lists_all);
Json layers_json(const std::vector<LayerTime>& layers);

}  // namespace trtmend
