#pragma once

#include <string>
#include <vector>

#include "pipeline/pipeline.h"

namespace trtmend {

std::string to_text(const Report& report);
std::string to_json(const Report& report);
std::string to_json(const Error& error);

/// The rule reference, in Markdown.
std::string rule_reference();
/// What each release makes of each operator, in Markdown.
std::string operator_reference();
std::string to_text(const Discovery& discovery);

/// Like findings: those of one rule, operator, severity and fate. Errors come first. The entries are indices.
std::vector<std::vector<size_t>> group_findings(const std::vector<Finding>& findings);
/// Which runtime can load an engine of this builder.
std::string runtime_for(const Installation& builder);

}  // namespace trtmend
