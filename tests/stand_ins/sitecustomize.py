"""Puts a GPU that is the host's memory in the place of NVIDIA's driver, for the stand-in TensorRT beside this file."""

import ctypes
import time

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

    def cuStreamBeginCapture_v2(self, *_):
        self.began = time.monotonic()

    def cuStreamEndCapture(self, *_):
        self.lasted = time.monotonic() - self.began

    def cuGraphLaunch(self, *_):
        time.sleep(self.lasted)

    def __getattr__(self, _function):
        return lambda *_: 0


ctypes.CDLL = lambda name, *rest, **more: Driver() if name == "libcuda.so.1" else load_library(name, *rest, **more)
