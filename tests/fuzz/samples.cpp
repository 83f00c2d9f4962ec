#include "fuzzer.h"
#include "io/numpy_file.h"

namespace trtmend {

void fuzz(std::string_view bytes) {
    if (bytes.starts_with("PK")) {
        static const ScratchFolder scratch;
        write_file(scratch / "sample.npz", bytes);
        read_npz(scratch / "sample.npz");
        return;
    }
    const Tensor tensor = decode_npy(Bytes::own(std::string(bytes)), "the sample");
    const Tensor again = decode_npy(Bytes::own(encode_npy(tensor)), "its copy");
    if (again.dims != tensor.dims || again.bytes.view != tensor.bytes.view) throw std::logic_error("the copy differs");
    for (const DataType type : {DataType::Float16, DataType::Int32, DataType::UInt64, DataType::Bool})
        tensor.cast(type);
}

}  // namespace trtmend
