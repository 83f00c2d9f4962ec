#pragma once

#include <set>
#include <string>
#include <vector>

namespace trtmend {

/// Of a rule's code or name.
std::string code_of_rule(const std::string& word);
/// Each word is a code, a name, or the start of codes, as in TM3.
std::set<std::string> codes_of_rules(const std::vector<std::string>& words);
std::vector<std::string> all_rule_codes();

}  // namespace trtmend
