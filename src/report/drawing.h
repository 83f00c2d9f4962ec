#pragma once

#include <string>
#include <vector>

#include "rules/sketch.h"

namespace trtmend {

struct Drawings {
    /// An `<svg>` element for each sketch; none if there is a problem.
    std::vector<std::string> images;
    std::string problem;
};

/// By Graphviz's `dot`, from PATH.
Drawings draw(const std::vector<const Sketch*>& sketches);

/// For HTML and for Graphviz, which both read entities.
std::string escaped(std::string_view text);

}  // namespace trtmend
