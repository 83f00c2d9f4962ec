#include "report/layers.h"

#include <algorithm>
#include <array>
#include <map>

namespace trtmend {
namespace {

using Kind = LayerTime::Kind;

constexpr size_t most_rows = 10;
constexpr double share_worth_advice = 0.1;
/// Starting a kernel takes about this long, whatever it does.
constexpr Seconds short_layer{15e-6};

struct Overhead {
    Kind kind;
    const char* name;
    const char* advice;
};

constexpr auto overheads = std::to_array<Overhead>({
    {Kind::Reformat, "reformats", "Export the model in one layout, without Transposes between its layers."},
    {Kind::Cast, "casts",
     "Fewer nodes in FP32 need fewer casts: allow more with --max-error, or use --inputIOFormats."},
    {Kind::HostSync, "waiting for the host", "--static-shapes removes the sizes for which the host must wait."},
    {Kind::UnfusedAttention, "unfused attention",
     "TensorRT fuses an attention whose two products are in FP16 or BF16."},
});

template <typename Test>
double share_of(const std::vector<LayerTime>& layers, Test counts) {
    Seconds own{};
    Seconds all{1e-12};
    for (const LayerTime& layer : layers) {
        all += layer.time;
        if (counts(layer)) own += layer.time;
    }
    return own / all;
}

std::string label_of_layer(const LayerTime& layer) {
    if (layer.nodes.empty()) return layer.name;
    const NodeRef& first = layer.nodes[0];
    return first.text() + (layer.nodes.size() > 1 ? fmt::format(" with {} more", layer.nodes.size() - 1) : "") +
           (first.source.empty() ? "" : ", from " + first.source);
}

void add_table(Page& page, std::string_view title, std::vector<std::pair<Seconds, std::string>> rows, Seconds all) {
    if (rows.empty()) return;
    std::ranges::stable_sort(rows, std::greater(), &std::pair<Seconds, std::string>::first);
    rows.resize(std::min(rows.size(), most_rows));
    page.line("{}", title);
    for (const auto& [time, label] : rows)
        page.line("  {:>8.3f} ms {:>5.1f}%  {}", 1000 * time.count(), 100 * (time / all), label);
}

void add_tables(Page& page, const std::vector<LayerTime>& layers) {
    std::vector<std::pair<Seconds, std::string>> by_layer;
    std::map<std::string, Seconds> modules;
    Seconds all{1e-12};
    for (const LayerTime& layer : layers) {
        all += layer.time;
        by_layer.emplace_back(layer.time, label_of_layer(layer));
        if (!layer.module.empty()) modules[layer.module] += layer.time;
    }
    std::vector<std::pair<Seconds, std::string>> by_module;
    by_module.reserve(modules.size());
    for (const auto& [module, time] : modules) by_module.emplace_back(time, module);
    page.gap();
    add_table(page, "The slowest layers, timed one by one, which takes longer than a run:", by_layer, all);
    add_table(page, "The slowest modules:", by_module, all);
}

}  // namespace

void add_layers(Page& page, const std::vector<LayerTime>& layers, bool lists_all) {
    if (lists_all) add_tables(page, layers);
    std::vector<std::string> shares;
    std::vector<std::string> advice;
    for (const Overhead& one : overheads) {
        const double share = share_of(layers, [&](const LayerTime& layer) { return layer.kind == one.kind; });
        shares.push_back(fmt::format("{:.0f}% {}", 100 * share, one.name));
        if (share >= share_worth_advice) advice.emplace_back(one.advice);
    }
    if (share_of(layers, [](const LayerTime& layer) { return layer.time < short_layer; }) > 0.5)
        advice.emplace_back(
            "Most layers hardly take longer than their start. A larger batch helps, as does a CUDA graph, which "
            "trtmend.load uses.");
    page.line("The time of its {} includes {}.{}", counted(layers.size(), "layer"), join(shares, ", "),
              lists_all ? "" : " 'trtmend profile' says more.");
    for (const std::string& sentence : lists_all ? advice : std::vector<std::string>{}) page.line("  {}", sentence);
}

Json layers_json(const std::vector<LayerTime>& layers) {
    Json all = Json::array();
    for (const LayerTime& layer : layers) {
        all.push_back({{"name", layer.name},
                       {"ms", 1000 * layer.time.count()},
                       {"kind", word_for(layer.kind, "compute", "reformat", "cast", "host_sync", "unfused_attention")},
                       {"module", or_null(layer.module)},
                       {"nodes", nodes_json(layer.nodes)}});
    }
    return all;
}

}  // namespace trtmend
