#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/profile.h"

namespace trtmend {

/// trtexec's four shape flags, as typed.
struct ShapeFlags {
    std::string min;
    std::string opt;
    std::string max;
    std::string shapes;

    bool empty() const { return min.empty() && opt.empty() && max.empty() && shapes.empty(); }
};

/// Reads "image:1x3x224x224,'size:0':2". `flag` names the option in messages.
std::map<std::string, Ints> parse_shape_spec(std::string_view spec, std::string_view flag);

/// Combines the flags by trtexec's rules. Knows no model, so it marks no entry as holding values.
Profile parse_profile(const ShapeFlags& flags);

/// One end of a profile in trtexec's syntax, or with `quote_colons` off in that of ONNX Runtime's TensorRT provider.
std::string shape_spec(const Profile& profile, Ints InputRange::* end, bool quote_colons = true);
/// --minShapes, --optShapes and --maxShapes; nothing for an empty profile.
std::vector<std::string> shape_flags(const Profile& profile);

/// The form that `trtmend.profile` stores.
std::string profile_to_json(const Profile& profile);
Profile profile_from_json(const std::string& text);

}  // namespace trtmend
