#include "engine/engine_runner.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

#include "analysis/interface.h"
#include "base/text.h"
#include "engine/worker.h"
#include "io/shape_spec.h"
#include "system/machine.h"

namespace trtmend {
namespace {

using Json = nlohmann::json;

/// TensorRT-RTX compiles its kernels while it loads.
constexpr Seconds load_time_limit{1800};
constexpr Seconds timing_time_limit{600};

std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

std::vector<std::string> worker_command(const Installation& installation, const BuildSpec& spec,
                                        const ScratchFolder& scratch) {
    if (!installation.is_python) throw CannotRun("that needs TensorRT's Python package, and trtexec is all there is");
    const BuilderSettings& settings = spec.settings;
    const Json options = worker_options(settings, installation.release);
    const auto has_option = [&](std::string_view detail) {
        return std::ranges::any_of(
            options, [&](const Json& option) { return contains(option.at("detail").get<std::string>(), detail); });
    };
    if (has_option("runtime_platform")) throw CannotRun("it is built for another platform");
    const Json request{{"prefers_rtx", installation.release.is_rtx},
                       {"engine", spec.engine.string()},
                       {"options", options},
                       {"weights", has_option("STRIP_PLAN") ? spec.model.string() : ""},
                       {"runtime_cache", settings.runtime_cache.string()},
                       {"plugins", settings.plugins},
                       {"device", settings.device ? Json(*settings.device) : Json()}};
    return install_worker(installation.program, dump(request), scratch);
}

}  // namespace

struct EngineRunner::Reply {
    Json head = Json::object();
    Bytes contents;
    std::string failure;
};

bool is_engine_file(const fs::path& path) {
    if (is_one_of(lowercase(path.extension().string()), {".engine", ".plan", ".trt"})) return true;
    const Bytes file = map_file(path);
    return file.view.starts_with("ptrt") || file.view.starts_with("ftrt") || file.view.starts_with("vtrt");
}

bool may_use_tf32(const Installation& installation, const BuilderSettings& settings) {
    return environment_variable("NVIDIA_TF32_OVERRIDE") != "0" && (!settings.no_tf32 || installation.release.is_rtx);
}

/// Engines and caches both begin with a letter and "trt". A later engine then has a table of its parts.
bool is_timing_cache(const fs::path& path) {
    const Bytes file = map_file(path);
    const std::string_view start = file.view.substr(0, 256);
    const bool is_from_tensorrt = start.size() > 4 && start.substr(1).starts_with("trt");
    return is_from_tensorrt && !contains(start, "NGNE") && contains(file.view, "file_format_version=");
}

EngineRunner::EngineRunner(const Installation& installation, const BuildSpec& spec)
    : worker_(worker_command(installation, spec, scratch_), scratch_ / "log"), profiles_(spec.profiles) {
    const Reply reply = ask("{}", "", load_time_limit);
    load_failure_ = reply.failure;
    lacks_context_ = reply.head.contains("stage") && reply.head.at("stage") == "context";
    if (!load_failure_.empty()) return;
    if (const auto packed = spec.special_layouts(); !packed.empty()) {
        throw CannotCompare(
            fmt::format("trtmend can exchange tensors with an engine only in the layout chw, and '{}' has another. "
                        "--skipInference hands the engine over unchecked",
                        packed.begin()->first));
    }
    is_loaded_ = true;
    gpu_ = reply.head.at("gpu");
    specializes_ = reply.head.at("specializes");
    profile_ = profile_from_json(dump(reply.head.at("profile")));
    for (const auto& [name, type] : reply.head.at("types").items()) input_types_[name] = type.get<DataType>();
    reply.head.at("shapes").get_to(input_shapes_);
}

std::string EngineRunner::new_complaint() {
    const std::string log(fs::exists(scratch_ / "log") ? map_file(scratch_ / "log").view : "");
    FirstError first;
    std::string last;
    for (const std::string& line : split(log.substr(std::exchange(log_read_, log.size())), '\n')) {
        first.see(line);
        if (!trim(line).empty()) last = trim(line);
    }
    return first.text().empty() ? last : first.text();
}

EngineRunner::Reply EngineRunner::ask(const std::string& head, const std::string& contents, Seconds time_limit) {
    uint64_t length = head.size();
    auto answer =
        worker_.ask(std::string(reinterpret_cast<const char*>(&length), sizeof length) + head + contents, time_limit);
    const std::string complaint = new_complaint();
    const auto explained = [&](const std::string& what) {
        return what.empty() || complaint.empty() ? what + complaint : what + ": " + complaint;
    };
    if (answer.death) {
        is_loaded_ = false;
        return {.failure = explained("TensorRT " + answer.death->text())};
    }
    const Bytes message = Bytes::own(std::move(answer.reply));
    std::memcpy(&length, message.view.data(), sizeof length);
    Reply reply{Json::parse(message.view.substr(sizeof length, length)),
                message.part(message.view.substr(sizeof length + length))};
    std::string stage = reply.head.value("stage", "");
    if (stage == "context" && (contains(lowercase(complaint), "memory") || !gpu_.empty())) stage = "machine";
    const std::string text = reply.head.value("message", "");
    if (stage == "worker" || (stage == "machine" && !gpu_.empty())) throw CannotCompare(explained(text));
    if (stage == "machine") throw CannotRun(explained(text));
    if (stage == "usage") throw bad_input("{}", text);
    if (stage != "done")
        reply.failure = explained(text.empty() && complaint.empty() ? "TensorRT gave no reason" : text);
    return reply;
}

EngineRunner::Reply EngineRunner::ask_for_run(const Tensors& inputs, std::string_view mode, Seconds time_limit) {
    // Loading, which is due again after a crash, does not count against the run's time.
    if (!std::exchange(is_loaded_, true)) {
        if (Reply loaded = ask("{}", "", load_time_limit); !loaded.failure.empty()) return loaded;
    }
    Json listed = Json::array();
    std::string contents;
    for (const auto& [name, type] : input_types_) {
        const auto given = inputs.find(name);
        if (given == inputs.end()) return {.failure = fmt::format("the engine has another input, '{}'", name)};
        const Tensor tensor = given->second.cast(type);
        listed.push_back({{"name", name}, {"dims", tensor.dims}, {"bytes", tensor.bytes.view.size()}});
        contents += tensor.bytes.view;
    }
    Json head{{"tensors", listed}, {"mode", mode}};
    const auto holds_inputs = [&](const Profile& profile) { return !outside_profile({"", inputs}, profile); };
    if (const auto first = std::ranges::find_if(profiles_, holds_inputs); first != profiles_.end())
        head["profile"] = holds_inputs(profiles_[preferred_profile_]) ? preferred_profile_ : first - profiles_.begin();
    return ask(dump(head), contents, time_limit);
}

RunResult EngineRunner::run(const Tensors& inputs, Seconds time_limit) {
    return outputs_in(ask_for_run(inputs, "outputs", time_limit));
}

RunResult EngineRunner::Specialized::run(const Tensors& inputs, Seconds time_limit) {
    return outputs_in(engine.ask_for_run(inputs, "specialized", time_limit + load_time_limit));
}

RunResult EngineRunner::outputs_in(const Reply& reply) {
    RunResult result{.failure = reply.failure};
    size_t at = 0;
    for (const Json& entry : reply.head.value("tensors", Json::array())) {
        const size_t size = entry.at("bytes");
        result.outputs[entry.at("name")] = {entry.at("type").get<DataType>(), entry.at("dims").get<Ints>(),
                                            reply.contents.part(reply.contents.view.substr(at, size))};
        at += size;
    }
    return result;
}

std::optional<Seconds> EngineRunner::latency(const Tensors& inputs) { return time_in_mode(inputs, "times"); }

std::optional<Seconds> EngineRunner::replay_latency(const Tensors& inputs) { return time_in_mode(inputs, "replays"); }

std::optional<Seconds> EngineRunner::time_in_mode(const Tensors& inputs, std::string_view mode) {
    const Reply reply = ask_for_run(inputs, mode, timing_time_limit);
    return reply.failure.empty() ? std::optional(Seconds(reply.head.at("seconds").get<double>())) : std::nullopt;
}

std::vector<Seconds> EngineRunner::run_times(const Tensors& inputs) {
    const auto times = ask_for_run(inputs, "times", timing_time_limit).head.value("times", std::vector<double>{});
    return {times.begin(), times.end()};
}

std::vector<EngineLayer> EngineRunner::layer_times(const Tensors& inputs) {
    std::vector<EngineLayer> layers;
    try {
        for (const Json& one : ask_for_run(inputs, "layers", timing_time_limit).head.value("layers", Json::array()))
            layers.push_back({one.at("name"), Seconds(one.at("seconds").get<double>()), one.at("nodes")});
    } catch (const CannotRun&) {
        return {};  // The engine has passed its check by now, and is no worse for a profiler that fails.
    }
    return layers;
}

}  // namespace trtmend
