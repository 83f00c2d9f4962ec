#include "explain/causes.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "decompose/decompose.h"
#include "explain/embedded_tables.h"
#include "explain/pattern.h"
#include "io/libonnx.h"

namespace trtmend {
namespace {

constexpr auto kind_names = std::to_array<std::string_view>(
    {"graph", "memory", "workspace", "plugin", "profile", "engine", "machine", "file", "unknown"});
constexpr auto weight_names = std::to_array<std::string_view>({"certain", "hint", "survivable", "echo"});

template <typename Enum, size_t N>
Enum member_named(const std::array<std::string_view, N>& names, const std::string& name) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw std::logic_error("the tables of causes misspell " + name);
    return static_cast<Enum>(found - names.begin());
}

struct Messages {
    std::vector<Meaning> meanings;
    PatternList patterns;
};

Messages read_messages() {
    std::vector<Meaning> meanings;
    std::vector<std::string> expressions;
    for (const auto& row : table_rows(embedded::messages)) {
        meanings.push_back({&cause_named(row[0]), member_named<Meaning::Weight>(weight_names, row.at(1))});
        expressions.push_back(row.at(2));
    }
    return {meanings, PatternList(expressions)};
}

}  // namespace

std::string_view name_of(Cause::Kind kind) { return kind_names.at(static_cast<size_t>(kind)); }

const Cause& cause_named(std::string_view id) {
    static const auto causes = [] {
        std::map<std::string, Cause> all;
        for (const auto& row : table_rows(embedded::causes)) {
            all[row[0]] = {row[0], member_named<Cause::Kind>(kind_names, row.at(1)),
                           row.at(2) == "-" ? std::vector<std::string>{} : split(row[2], ' '), row.at(3),
                           row.size() > 4 ? row[4] : ""};
        }
        return all;
    }();
    return causes.at(std::string(id));
}

std::optional<Meaning> meaning_of(std::string_view message) {
    static const Messages messages = read_messages();
    const auto index = messages.patterns.first_in(message);
    return index ? std::optional(messages.meanings[*index]) : std::nullopt;
}

const Cause& for_operator(const Cause& cause, const std::string& op) {
    if (cause.id != "no-importer" || op.empty()) return cause_named(cause.id);
    const bool is_known = std::ranges::binary_search(libonnx::standard_operators(), op) || can_decompose(op) ||
                          can_decompose("com.microsoft." + op);
    return cause_named(is_known ? "unsupported-operator" : "missing-plugin");
}

}  // namespace trtmend
