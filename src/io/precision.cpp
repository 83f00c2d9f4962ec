#include "io/precision.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace trtmend {
namespace {

constexpr const char* precision_key = "trtmend.precision";
constexpr const char* calibration_key = "trtmend.calibration";

Error damaged(std::string_view key) {
    return bad_input("the model's metadata entry '{}' is damaged. Repair the original model again.", key);
}

}  // namespace

std::string Precision::text() const {
    std::vector<std::string> words;
    if (has_int8) words.emplace_back("int8");
    if (half) words.emplace_back(half == DataType::Float16 ? "fp16" : "bf16");
    return words.empty() ? "fp32" : join(words, ",");
}

Precision read_precision(const Model& model) {
    const std::string* text = model.find_metadata(precision_key);
    if (text == nullptr) return {};
    Precision precision{.has_int8 = contains(*text, "int8")};
    if (contains(*text, "16")) precision.half = contains(*text, "bf16") ? DataType::BFloat16 : DataType::Float16;
    if (precision.text() != *text) throw damaged(precision_key);
    return precision;
}

void write_precision(Model& model, const Precision& precision) { model.set_metadata(precision_key, precision.text()); }

ValueRanges read_calibration(const Model& model) {
    const std::string* text = model.find_metadata(calibration_key);
    try {
        return text != nullptr ? nlohmann::json::parse(*text).get<ValueRanges>() : ValueRanges{};
    } catch (const nlohmann::json::exception&) {
        throw damaged(calibration_key);
    }
}

void write_calibration(Model& model, const ValueRanges& ranges) {
    model.set_metadata(calibration_key,
                       nlohmann::json(ranges).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void widen_ranges(ValueRanges& ranges, const Tensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
        std::optional<std::pair<double, double>> own;
        if (ranges.contains(name)) own = ranges[name];
        for (size_t i = 0, count = is_numeric(tensor.type) ? tensor.size() : 0; i < count; ++i) {
            const double value = tensor.real_at(i);
            if (std::isfinite(value))
                own = own ? std::pair(std::min(own->first, value), std::max(own->second, value))
                          : std::pair(value, value);
        }
        if (own) ranges[name] = *own;
    }
}

}  // namespace trtmend
