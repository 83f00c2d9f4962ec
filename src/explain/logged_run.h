#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/shape_spec.h"
#include "target/release.h"

namespace trtmend {

/// How TensorRT was run, as far as its log tells.
struct LoggedRun {
    /// "trtexec", "Python", "Polygraphy", "ONNX Runtime".
    std::string tool;
    /// "10.7.0", or "7.x" where only the log's form tells.
    std::string version;
    std::optional<Release> release;
    std::string model;
    ShapeFlags shapes;
    /// In trtexec's spelling: those that `build` takes too, without the model and the shapes.
    std::vector<std::string> flags;
    /// As they were typed.
    std::vector<std::string> other_flags;

    void see(std::string_view line);
    /// The shapes and the flags.
    std::vector<std::string> build_flags() const;

private:
    void see_version(std::string_view line);
    void see_settings(std::string_view line);
    void take_trtexec_command(const std::string& arguments);
    void take_polygraphy_command(const std::string& arguments);
    void add_range(const std::string& name, const std::vector<std::string>& ends);
    void add_flag(const std::string& flag);

    bool has_command_ = false;
};

}  // namespace trtmend
