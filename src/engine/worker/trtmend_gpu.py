"""The GPU's memory and one stream, through the driver's own library, so that no CUDA package is needed."""

import ctypes
from typing import Callable

from trtmend_common import Stop

OUT_OF_MEMORY = 2
RELAXED_CAPTURE = 2
SMALLEST_BUFFER = 256


class Gpu:
    def __init__(self) -> None:
        try:
            self.driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise Stop("machine", "this machine has no NVIDIA driver") from error
        context, self.stream = ctypes.c_void_p(), ctypes.c_void_p()
        if self.driver.cuInit(0) or self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
            raise Stop("machine", "this machine has no usable GPU")
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 0)
        # TensorRT 8.5 allocates pinned memory in each run of a while Loop. That takes over a millisecond unless the
        # process holds some already, as one that copies its inputs from there does.
        self.pinned = ctypes.c_void_p()
        self.call("cuMemHostAlloc", ctypes.byref(self.pinned), ctypes.c_size_t(SMALLEST_BUFFER), 0)

    def call(self, function: str, *arguments: object) -> None:
        status = getattr(self.driver, function)(*arguments)
        if status == OUT_OF_MEMORY:
            raise Stop("machine", "the GPU ran out of memory")
        if status:
            raise Stop("run", f"{function} returned CUDA error {status}")

    def name(self) -> str:
        text = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", text, len(text), 0)
        return text.value.decode()

    def wait(self) -> None:
        self.call("cuStreamSynchronize", self.stream)

    def capture(self, enqueue: Callable[[], bool]) -> Callable[[], None]:
        """Returns a function that does the enqueued work again as a CUDA graph, and waits for it."""
        recorded, graph = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, RELAXED_CAPTURE)
        is_enqueued = enqueue()
        self.call("cuStreamEndCapture", self.stream, ctypes.byref(recorded))
        if not is_enqueued:
            raise Stop("run", "TensorRT refused the run")
        self.call("cuGraphInstantiate_v2", ctypes.byref(graph), recorded, None, None, ctypes.c_size_t(0))

        def replay() -> None:
            self.call("cuGraphLaunch", graph, self.stream)
            self.wait()

        return replay


class Buffer:
    """One tensor's memory. It only grows. TensorRT wants shape tensors on the host."""

    def __init__(self, gpu: Gpu, is_on_host: bool) -> None:
        self.gpu = gpu
        self.host = ctypes.create_string_buffer(0) if is_on_host else None
        self.address = 0
        self.size = 0

    def reserve(self, size: int) -> int:
        size = max(size, SMALLEST_BUFFER)  # Even an empty tensor needs an address.
        if size <= self.size:
            return self.address
        if self.host is not None:
            self.host = ctypes.create_string_buffer(size)
            self.address = ctypes.addressof(self.host)
        else:
            if self.size:
                self.gpu.call("cuMemFree_v2", ctypes.c_uint64(self.address))
            self.size = 0
            address = ctypes.c_uint64()
            self.gpu.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
            self.address = address.value
        self.size = size
        return self.address

    def write(self, contents: bytes) -> None:
        self.reserve(len(contents))
        if self.host is not None:
            ctypes.memmove(self.address, contents, len(contents))
        elif contents:
            self.gpu.call("cuMemcpyHtoD_v2", ctypes.c_uint64(self.address), contents, ctypes.c_size_t(len(contents)))

    def read(self, size: int) -> bytes:
        if self.host is not None or size == 0:
            return ctypes.string_at(self.address, size) if size else b""
        contents = ctypes.create_string_buffer(size)
        self.gpu.call("cuMemcpyDtoH_v2", contents, ctypes.c_uint64(self.address), ctypes.c_size_t(size))
        return contents.raw
