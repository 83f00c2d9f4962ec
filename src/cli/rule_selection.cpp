#include "cli/rule_selection.h"

#include "base/error.h"
#include "base/spelling.h"
#include "base/text.h"
#include "rules/rule.h"

namespace trtmend {

std::string code_of_rule(const std::string& word) {
    if (const Rule* rule = find_rule(trim(word))) return std::string(rule->code);
    std::vector<std::string> names;
    for (const Rule& rule : all_rules()) names.emplace_back(rule.name);
    throw bad_input("'{}' is no rule.{} 'trtmend rules' lists their codes, such as TM101.", word,
                    did_you_mean(word, names));
}

std::set<std::string> codes_of_rules(const std::vector<std::string>& words) {
    std::set<std::string> codes;
    for (const std::string& word : words) {
        const std::string start = lowercase(trim(word));
        std::vector<std::string> begun = all_rule_codes();
        std::erase_if(begun, [&](const std::string& code) { return !lowercase(code).starts_with(start); });
        if (begun.empty() || !start.starts_with("tm")) begun = {code_of_rule(word)};
        codes.insert(begun.begin(), begun.end());
    }
    return codes;
}

std::vector<std::string> all_rule_codes() {
    std::vector<std::string> codes;
    for (const Rule& rule : all_rules()) codes.emplace_back(rule.code);
    return codes;
}

}  // namespace trtmend
