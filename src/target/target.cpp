#include "trtmend/target.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "target/embedded_tables.h"

namespace trtmend {
namespace {

using Row = std::vector<std::string>;
template <typename T>
using Table = std::map<std::string, T, std::less<>>;

/// "a|b/c" is "a/c" and "b/c".
std::vector<std::string> expand_key(const std::string& pattern) {
    std::vector<std::string> keys{""};
    for (const std::string& part : split(pattern, '/')) {
        std::vector<std::string> longer;
        for (const std::string& key : keys) {
            for (const std::string& choice : split(part, '|'))
                longer.push_back(key.empty() ? choice : fmt::format("{}/{}", key, choice));
        }
        keys = longer;
    }
    return keys;
}

const Table<std::vector<Limit>>& limits() {
    static const auto table = [] {
        Table<std::vector<Limit>> all;
        for (const Row& row : table_rows(embedded::limits)) {
            const Limit limit{ReleaseSet(row.at(1)), row.at(2) == "miscomputes", row.at(3),
                              row.size() > 4 ? row[4] : ""};
            for (const std::string& key : expand_key(row[0])) all[key].push_back(limit);
        }
        return all;
    }();
    return table;
}

const Table<ReleaseSet>& importers() {
    static const auto table = [] {
        Table<ReleaseSet> all;
        for (const Row& row : table_rows(embedded::operators)) all.emplace(row[0], ReleaseSet(row.at(1)));
        return all;
    }();
    return table;
}

Release release_of_jetpack(const std::string& version) {
    const std::vector<Row> rows = table_rows(embedded::jetpack);
    for (const std::string& name : {version, version.substr(0, version.rfind('.'))}) {
        const auto row = std::ranges::find(rows, name, [](const Row& one) { return one[0]; });
        if (row != rows.end()) return Release::parse(row->at(1)).value();
    }
    throw bad_input(
        "JetPack '{}' is not one that trtmend knows (jetpack-{} to jetpack-{}). Give its TensorRT version instead: "
        "'dpkg -l tensorrt' on the device shows it.",
        version, rows.front()[0], rows.back()[0]);
}

template <typename Predicate>
std::vector<Release> known_releases_where(Predicate predicate) {
    std::vector<Release> found;
    std::ranges::copy_if(known_releases(), std::back_inserter(found), predicate);
    return found;
}

bool is_supported(Release release) {
    const Release newest = known_releases().back();
    return release.is_rtx || std::ranges::count(known_releases(), release) > 0 ||
           (release.major == newest.major && release > newest);
}

std::string without_prefix(const std::string& text, std::string_view prefix) {
    if (!text.starts_with(prefix)) return text;
    return text.substr(std::min(text.find_first_not_of("-_ ", prefix.size()), text.size()));
}

}  // namespace

Target::Target(std::string id, std::string name, std::vector<Release> releases)
    : id_(std::move(id)), name_(std::move(name)), releases_(std::move(releases)) {}

Target::Target(Release release)
    : Target(release.text(), release.is_rtx ? "TensorRT-RTX" : "TensorRT " + release.text(), {release}) {}

Target Target::portable() {
    return {"8.5+", "every TensorRT from 8.5 on",
            known_releases_where([](Release release) { return release.at_least(8, 5); })};
}

Target Target::parse(std::string_view text) {
    if (const size_t comma = text.rfind(','); comma != std::string_view::npos)
        return parse(text.substr(0, comma)).together_with(parse(text.substr(comma + 1)));
    const std::string word = without_prefix(without_prefix(lowercase(trim(text)), "tensorrt"), "v");
    if (word == portable().id()) return portable();
    if (word.starts_with("jetpack")) {
        const std::string version = without_prefix(word, "jetpack");
        const Release release = release_of_jetpack(version);
        return {"jetpack-" + version, fmt::format("TensorRT {} (JetPack {})", release.text(), version), {release}};
    }
    if (const auto major = parse_integer(word.ends_with(".x") ? word.substr(0, word.size() - 2) : word)) {
        const auto all = known_releases_where([&](Release release) { return release.major == *major; });
        if (!all.empty()) return {fmt::format("{}.x", *major), fmt::format("TensorRT {}.x", *major), all};
    }
    if (const auto release = Release::parse(word); release && is_supported(*release)) return Target(*release);
    throw bad_input(
        "'{}' is not a target. Give a TensorRT version from 7.1 to 11.x (8.5, 10.9.0.34, 10.x), rtx, or a JetPack "
        "(jetpack-6.1).",
        text);
}

Target Target::together_with(const Target& other) const {
    std::vector<Release> all = releases_;
    std::ranges::copy_if(other.releases_, std::back_inserter(all),
                         [&](Release release) { return std::ranges::count(releases_, release) == 0; });
    if (all == releases_) return *this;
    return {id_ + "," + other.id_, name_ + " and " + other.name_, all};
}

Target Target::with_static_shapes() const {
    Target narrower = *this;
    narrower.name_ += " with static shapes";
    narrower.has_static_shapes_ = true;
    return narrower;
}

Target Target::with_separate_buffers() const {
    Target narrower = *this;
    narrower.has_separate_buffers_ = true;
    return narrower;
}

Target Target::with_nms(NmsChoice choice) const {
    Target chosen = *this;
    chosen.nms_ = choice;
    return chosen;
}

Target Target::with_plugins(std::set<std::string> ops) const {
    Target wider = *this;
    wider.plugins_ = std::move(ops);
    return wider;
}

bool Target::has_plugin(const std::string& op) const { return plugins_.contains(op) || imports("plugin." + op); }

bool Target::is_measured() const {
    return std::ranges::all_of(releases_,
                               [](Release release) { return release.is_rtx || release == Release{false, 8, 5}; });
}

const Limit* Target::limit(std::string_view key) const {
    static const Limit by_runtime{ReleaseSet("7.1-,rtx"), false, "--triton", ""};
    if (has_separate_buffers_ && key == "form/TensorScatter/in-place") return &by_runtime;
    const auto found = limits().find(key);
    if (found == limits().end()) return nullptr;
    for (const Limit& row : found->second) {
        if (std::ranges::any_of(releases_, [&](Release release) { return row.releases.contains(release); }))
            return &row;
    }
    static const Limit by_choice{ReleaseSet("7.1-,rtx"), false, "--static-shapes", ""};
    return has_static_shapes_ && key == "data-dependent-size/top-level" ? &by_choice : nullptr;
}

bool Target::is_shared(std::string_view key) const {
    return std::ranges::all_of(releases_, [&](Release release) { return Target(release).limit(key) != nullptr; });
}

bool Target::has_limits_on(std::string_view op) const {
    return std::ranges::any_of(limits(), [&](const auto& entry) {
        const std::vector<std::string> parts = split(entry.first, '/');
        return parts.size() > 1 && parts[1] == op && parts[0] != "shape-layer" && limit(entry.first) != nullptr;
    });
}

bool Target::imports(std::string_view op) const {
    const auto found = importers().find(op);
    return found != importers().end() &&
           std::ranges::all_of(releases_, [&](Release release) { return found->second.contains(release); });
}

}  // namespace trtmend
