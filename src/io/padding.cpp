#include "io/padding.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace trtmend {
namespace {

constexpr const char* padding_key = "trtmend.padding";

}  // namespace

std::vector<PaddedAxis> read_padding(const Model& model) {
    std::vector<PaddedAxis> padding;
    const std::string* text = model.find_metadata(padding_key);
    if (text == nullptr) return padding;
    try {
        for (const auto& entry : nlohmann::json::parse(*text))
            padding.push_back({entry.at("output"), entry.at("axis"), entry.at("count")});
    } catch (const nlohmann::json::exception&) {
        throw bad_input("the model's metadata entry '{}' is damaged. Repair the original model again.", padding_key);
    }
    return padding;
}

void write_padding(Model& model, const std::vector<PaddedAxis>& padding) {
    auto all = nlohmann::ordered_json::array();
    for (const PaddedAxis& one : padding)
        all.push_back({{"output", one.output}, {"axis", one.axis}, {"count", one.count}});
    model.set_metadata(padding_key, all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace trtmend
