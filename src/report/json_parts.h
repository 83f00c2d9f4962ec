#pragma once

#include <nlohmann/json.hpp>

#include <array>

#include "report/report.h"

// What the JSON reports and SARIF share.

namespace trtmend {

using Json = nlohmann::ordered_json;

/// The names of an enum's members, in their order.
template <typename Enum, typename... Names>
const char* word_for(Enum member, Names... names) {
    return std::array<const char*, sizeof...(Names)>{names...}.at(static_cast<size_t>(member));
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// In ASCII, so that no name can steer a terminal.
inline std::string dump(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

Json envelope(ExitCode code);
Json nodes_json(const std::vector<NodeRef>& nodes);
Json findings_json(const std::vector<Finding>& findings);
Json error_json(const LoggedError& error);
Json retry_json(const RetryReport& report);

}  // namespace trtmend
