"""Puts a GPU that is the host's memory in the place of NVIDIA's driver, for the stand-in TensorRT beside this file."""

import ctypes

memory = []
load_library = ctypes.CDLL


class Driver:
    def cuMemAlloc_v2(self, address, size):
        memory.append(ctypes.create_string_buffer(size.value))
        address._obj.value = ctypes.addressof(memory[-1])

    def cuMemcpyHtoD_v2(self, address, contents, size):
        ctypes.memmove(address.value, contents, size.value)

    def cuMemcpyDtoH_v2(self, contents, address, size):
        ctypes.memmove(contents, address.value, size.value)

    def cuDeviceGetName(self, text, _size, _device):
        text.value = b"stand-in GPU"

    def __getattr__(self, _function):
        return lambda *_: 0


ctypes.CDLL = lambda name, *rest, **more: Driver() if name == "libcuda.so.1" else load_library(name, *rest, **more)
