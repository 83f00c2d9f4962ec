#include "cli/examples.h"

#include <map>

namespace trtmend {

std::string examples_of(std::string_view command) {
    static const std::map<std::string_view, std::string> examples{
        {"build", R"(
  trtmend build model.onnx
  trtmend build model.onnx --shapes=image:1x3x640x640 --saveEngine=model.plan
  trtmend build model.onnx --fp16 --inputs samples/ --triton models/)"},
        {"check", R"(
  trtmend check model.onnx --target 10.7
  trtmend check model.onnx other.onnx --select TM1,TM301 --format sarif)"},
        {"fix", R"(
  trtmend fix model.onnx --target jetpack-5.1 -o jetson.onnx
  trtmend fix model.onnx --inputs samples/ --report model.html)"},
        {"verify", R"(
  trtmend verify model.onnx other.onnx
  trtmend verify model.onnx model.engine --inputs samples/)"},
        {"explain", R"(
  trtmend explain build.log model.onnx
  trtmend explain TM201)"},
        {"reduce", R"(
  trtmend reduce model.onnx
  trtmend reduce model.onnx --finding TM301 --target 10.7 -o small.onnx)"},
        {"rules", "\n  trtmend rules"},
        {"operators", "\n  trtmend operators"},
        {"schema", "\n  trtmend schema"},
        {"doctor", "\n  trtmend doctor\n  trtmend doctor --format json"},
        {"completion", R"(
  source <(trtmend completion bash)
  source <(trtmend completion zsh)
  trtmend completion fish | source)"},
    };
    return "Examples:" + examples.at(command);
}

}  // namespace trtmend
