#include "rules/rule.h"

#include <algorithm>

#include "rules/rule_list.h"

namespace trtmend {

const std::vector<Rule>& all_rules() {
    static const std::vector<Rule> rules = [] {
        std::vector<Rule> all;
        all.reserve(rule_makers.size());
        for (const auto make : rule_makers) all.push_back(make());
        std::ranges::sort(all, {}, &Rule::code);
        return all;
    }();
    return rules;
}

}  // namespace trtmend
