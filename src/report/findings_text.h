#pragma once

#include "report/page.h"
#include "rules/mend.h"

namespace trtmend {

/// Like findings once. If `is_planned`, their repairs have not been made.
void add_finding_groups(Page& page, const std::vector<Finding>& findings, bool is_planned);

/// "OneHot '/a' -> Cast -> Tile '/b'".
std::string chain_text(const std::vector<NodeRef>& chain);

}  // namespace trtmend
