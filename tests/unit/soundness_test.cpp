// TRTMEND_MORE_MODELS may name a folder of further .onnx files.

#include <cstdlib>

#include "support.h"

namespace trtmend {
namespace {

std::vector<fs::path> all_models() {
    if (const char* more = std::getenv("TRTMEND_MORE_MODELS")) return files_below(more, ".onnx");
    return files_below(source_path("tests"), ".onnxtxt");
}

class Soundness : public testing::TestWithParam<fs::path> {};

TEST_P(Soundness, EveryFactHolds) { expect_every_fact_to_hold(GetParam()); }

std::string model_name(const testing::TestParamInfo<fs::path>& info) {
    return replace_all(info.param.parent_path().filename().string() + "_" + info.param.stem().string(), "-", "_");
}

INSTANTIATE_TEST_SUITE_P(Analysis, Soundness, testing::ValuesIn(all_models()), model_name);

}  // namespace
}  // namespace trtmend
