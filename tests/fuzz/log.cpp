#include "explain/blame.h"
#include "fuzzer.h"
#include "io/libonnx.h"
#include "io/model_decoder.h"
#include "system/text_stream.h"

namespace trtmend {

void fuzz(std::string_view bytes) {
    static const auto model = decode_model(Bytes::own(libonnx::parse_text(R"(<opset_import: ["" : 17]>
        g (float x, bool c) => (float y) { [a] s = Sin(x)
            [b] y = If (c) <then_branch = t () => (float p) { p = Neg(s) }, else_branch = e () => (float q) { q = Abs(x) }> })")),
                                           nullptr);
    static const ScratchFolder scratch;
    LogScanner scanner;
    const bool may_be_utf16 = bytes.starts_with('\xff') || bytes.starts_with('\xfe');
    if (may_be_utf16) {
        write_file(scratch / "log", bytes);
        stream_text(scratch / "log", [&](std::string_view piece) { scanner.feed(piece); });
    } else {
        scanner.feed(bytes);
    }
    const LogSummary summary = scanner.finish();
    summary.run.build_flags();
    if (summary.error) blame(*model, *summary.error);
}

}  // namespace trtmend
