#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trtmend/release.h"

namespace trtmend {

/// Something that some releases cannot do: a row of data/limits.tsv.
struct Limit {
    ReleaseSet releases;
    /// TensorRT builds the model and computes something else.
    bool is_silent = false;
    std::string source;
    /// What TensorRT prints, with placeholders; empty if it prints nothing, or if its words are not known.
    std::string message;
};

/// `--nms`. By default NonMaxSuppression stays wherever the target computes it rightly.
enum class NmsChoice { Auto, Plain, Plugin, Native };

/// The releases that a model must suit. It has every limit that any of them has.
class Target {
public:
    explicit Target(Release release);
    /// What `--target` takes: one target, or several between commas.
    static Target parse(std::string_view text);
    /// Every TensorRT from 8.5 on.
    static Target portable();
    Target together_with(const Target& other) const;
    /// As `--static-shapes` asks: with no size that depends on data, even where the releases could have one.
    Target with_static_shapes() const;
    /// For a runtime that cannot give an output the memory of an input, as Triton cannot.
    Target with_separate_buffers() const;
    Target with_nms(NmsChoice choice) const;
    NmsChoice nms() const { return nms_; }

    /// With plugins that provide operators of these names, in any domain.
    Target with_plugins(std::set<std::string> ops) const;

    /// In the form that parse() takes.
    const std::string& id() const { return id_; }
    /// "TensorRT 10.7".
    const std::string& name() const { return name_; }
    const std::vector<Release>& releases() const { return releases_; }
    /// Whether a real builder of every release has checked the tables.
    bool is_measured() const;

    /// Null if no release of the target has it.
    const Limit* limit(std::string_view key) const;
    /// Whether each release of the target has it.
    bool is_shared(std::string_view key) const;
    /// Whether a limit concerns the attributes, operands or outputs of this operator.
    bool has_limits_on(std::string_view op) const;
    /// An operator of another domain is named "domain.Op".
    bool imports(std::string_view op) const;
    /// Whether the user's plugins provide it, or NVIDIA's plugins or own operators do.
    bool has_plugin(const std::string& op) const;

private:
    Target(std::string id, std::string name, std::vector<Release> releases);
    std::string id_;
    std::string name_;
    std::vector<Release> releases_;
    bool has_static_shapes_ = false;
    bool has_separate_buffers_ = false;
    NmsChoice nms_ = NmsChoice::Auto;
    std::set<std::string> plugins_;
};

}  // namespace trtmend
