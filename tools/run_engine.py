"""Runs an engine on a GPU, with TensorRT 8.5 or later. Usage: run_engine.py ENGINE INPUTS.npz...

Writes the outputs for each INPUTS.npz to INPUTS.out.npz.
"""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt

driver = ctypes.CDLL("libcuda.so.1")


def call(function: str, *arguments: object) -> None:
    if status := getattr(driver, function)(*arguments):
        raise RuntimeError(f"{function} returned {status}")


def allocate(size: int) -> int:
    address = ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 256)))
    return address.value


def enter_device() -> ctypes.c_void_p:
    context, stream = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuStreamCreate", ctypes.byref(stream), 0)
    return stream


class Output(trt.IOutputAllocator):  # type: ignore[misc]
    """TensorRT sizes it while it runs, as an output of data-dependent shape needs."""

    def __init__(self) -> None:
        trt.IOutputAllocator.__init__(self)
        self.address = 0
        self.shape: tuple[int, ...] | None = None

    def reallocate_output(self, _name: str, _memory: int, size: int, _alignment: int) -> int:
        self.address = allocate(size)
        return self.address

    def notify_shape(self, _name: str, shape: Any) -> None:
        self.shape = tuple(shape)


def run(engine: Any, context: Any, stream: ctypes.c_void_p, inputs: Any) -> dict[str, Any]:
    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    kinds = {name: trt.nptype(engine.get_tensor_dtype(name)) for name in names}
    outputs = {name: Output() for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT}
    arrays = {name: inputs[name].astype(kinds[name], order="C") for name in names if name not in outputs}
    for name, array in arrays.items():
        context.set_input_shape(name, array.shape)
        address = array.ctypes.data
        if not engine.is_shape_inference_io(name):
            address = allocate(array.nbytes)
            call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), array.ctypes, ctypes.c_size_t(array.nbytes))
        context.set_tensor_address(name, address)
    for name, output in outputs.items():
        context.set_tensor_address(name, 0)
        context.set_output_allocator(name, output)
    if not context.execute_async_v3(stream.value):
        sys.exit("the engine refused to run")
    call("cuStreamSynchronize", stream)

    results = {}
    for name, output in outputs.items():
        shape = output.shape if output.shape is not None else tuple(context.get_tensor_shape(name))
        results[name] = array = np.empty(shape, kinds[name])
        if array.nbytes:
            call("cuMemcpyDtoH_v2", array.ctypes, ctypes.c_uint64(output.address), ctypes.c_size_t(array.nbytes))
    return results


def main() -> None:
    stream = enter_device()
    logger = trt.Logger(trt.Logger.ERROR)
    trt.init_libnvinfer_plugins(logger, "")
    runtime = trt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(Path(sys.argv[1]).read_bytes())
    context = engine.create_execution_context()
    for path in map(Path, sys.argv[2:]):
        np.savez(path.with_suffix(".out.npz"), **run(engine, context, stream, np.load(path)))
    os._exit(0)  # TensorRT 8.5 may crash while Python tears its objects down.


if __name__ == "__main__":
    main()
