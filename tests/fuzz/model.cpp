#include "fuzzer.h"
#include "io/model_decoder.h"
#include "io/model_encoder.h"

namespace trtmend {

void fuzz(std::string_view bytes) {
    const auto fetch = [](const ExternalData& data) { return Bytes::own(std::string(data.length % 4096, 'w')); };
    std::unique_ptr<Model> model;
    try {
        model = decode_model(Bytes::own(std::string(bytes)), fetch);
    } catch (const wire::Malformed&) {
        return;
    }
    // What was read can be written, and read again.
    const Bytes written = Bytes::own(encode_model(*model).flatten());
    if (decode_model(written, fetch)->node_count() != model->node_count()) throw std::logic_error("nodes were lost");
}

}  // namespace trtmend
