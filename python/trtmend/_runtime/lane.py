"""One execution context with its stream and its buffers. One thread uses it at a time."""

from __future__ import annotations

from typing import Any, Dict, Iterable, Mapping, Tuple

import numpy as np

from trtmend._errors import Error
from trtmend._runtime.backend import NEXT_CACHES, Place
from trtmend._runtime.cuda import ALIGNMENT, Buffers, Gpu, release_with
from trtmend._runtime.gpu_array import GpuArray, lent
from trtmend._runtime.gpu_bundle import BYTE, GpuBundle
from trtmend._runtime.graph import Replayer
from trtmend._runtime.library import Library
from trtmend._runtime.ports import Port
from trtmend._runtime.tensors import Tensor, empty_torch

Shapes = Dict[str, Tuple[int, ...]]


def output_allocator(trt: Any, buffers: Buffers, port: Port, shapes: Shapes, failures: list[Error]) -> Any:
    """TensorRT calls it during the run, once it knows a size that depends on data."""

    def reallocate(_self: Any, _name: str, _memory: int, size: int, *_rest: int) -> int:
        try:
            return buffers.on_host(size) if port.is_on_host else buffers.on_device(size)
        except Error as error:  # It cannot pass through TensorRT, to which 0 means a failure.
            failures.append(error)
            return 0

    def notify_shape(_self: Any, _name: str, shape: Iterable[int]) -> None:
        shapes[port.spec.name] = tuple(shape)

    methods = {"reallocate_output": reallocate, "reallocate_output_async": reallocate, "notify_shape": notify_shape}
    return type("Allocator", (trt.IOutputAllocator,), methods)()


class Lane:
    def __init__(self, library: Library, gpu: Gpu, context: Any, ports: dict[str, Port], captures: bool) -> None:
        self.library, self.gpu, self.cu, self.context = library, gpu, gpu.cu, context
        self.inputs = {name: port for name, port in ports.items() if port.is_input}
        self.outputs = {name: port for name, port in ports.items() if not port.is_input}
        self.buffers = {name: Buffers(gpu) for name in ports}
        self.updated = {port.updates: name for name, port in self.outputs.items() if port.updates}
        self.buffers.update({name: self.buffers[output] for name, output in self.updated.items()})
        # A bundle's caches lie here before a step, and here after it. A CUDA graph needs them to stay in place.
        self.before, self.after = Buffers(gpu), Buffers(gpu)
        self.stream = int(gpu.check(self.cu.cuStreamCreate(self.cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        release_with(self, gpu, self.cu.cuStreamDestroy, self.stream)
        self.event = gpu.check(self.cu.cuEventCreate(self.cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        release_with(self, gpu, self.cu.cuEventDestroy, self.event)
        # TensorRT 8.5 runs a Loop slowly in a process that holds no pinned memory.
        for name in self.outputs:
            self.buffers[name].on_host(0)
        # The host computes an output that lies there, so a graph would not.
        may_capture = captures and not any(port.is_on_host for port in self.outputs.values())
        self.replayer = Replayer(gpu, self.stream, context.execute_async_v3, may_capture)
        self.allocators: dict[str, Any] = {}
        self.failures: list[Error] = []
        # The outputs' shapes, as far as they are known.
        self.shapes: Shapes = {}
        self.sized_by_data: list[str] = []
        # What the context was told last. None makes the next run tell it again.
        self.sizes: list[Any] | None = None
        self.addresses: dict[str, int] | None = None

    def run(
        self, inputs: Mapping[str, Tensor], profile: int, places: Mapping[str, Place], caches: GpuBundle | None
    ) -> dict[str, Any]:
        self.library.forget_errors()
        try:
            repeats = self.bind(inputs, profile, caches)
            if not self.replayer.launch() or self.failures:
                raise self.failure("TensorRT failed to run the engine")
            if self.allocators:
                self.wait()
                if len(self.shapes) < len(self.outputs):
                    raise self.failure("TensorRT did not tell the size of every output")
            results = {NEXT_CACHES: self.next_caches(caches)} if caches else {}
            return {**results, **self.collect(places, repeats)}
        except BaseException:
            # Nothing may still read the caller's tensors, and the context is in no known state.
            self.cu.cuStreamSynchronize(self.stream)
            self.sizes = self.addresses = None
            raise

    def close(self) -> None:
        """The traceback of an old error may still hold the lane, so dropping that would not be enough."""
        self.replayer.forget()
        del self.replayer, self.context
        for buffers in (*self.buffers.values(), self.before, self.after):
            buffers.device = buffers.pinned = None
            buffers.idle.clear()

    def failure(self, what: str) -> Error:
        own = self.failures.pop() if self.failures else None
        self.failures.clear()
        return own or Error(f"{what}: {self.library.complaint()}")

    def wait(self) -> None:
        self.gpu.check(self.cu.cuStreamSynchronize(self.stream))

    def follow(self, tensors: Iterable[Tensor]) -> None:
        """Orders what comes next after all that the tensors' streams hold now."""
        for stream in {tensor._stream for tensor in tensors if isinstance(tensor, GpuArray) and tensor._stream}:
            self.gpu.check(self.cu.cuEventRecord(self.event, stream))
            self.gpu.check(self.cu.cuStreamWaitEvent(self.stream, self.event, 0))

    def copy(self, function: Any, to: int, source: int, size: int) -> None:
        if size:
            self.gpu.check(function(to, source, size, self.stream))

    def place_input(self, name: str, port: Port, tensor: Tensor) -> int:
        buffers, size = self.buffers[name], tensor.nbytes
        if isinstance(tensor, GpuArray) and not port.is_on_host:
            # An update in place must not change the caller's tensor.
            if size and tensor.address % ALIGNMENT == 0 and name not in self.updated:
                return tensor.address
            self.copy(self.cu.cuMemcpyDtoDAsync, buffers.on_device(size), tensor.address, size)
            return buffers.on_device(size)
        pinned = buffers.on_host(size)
        np.copyto(buffers.host_view(tensor.shape, port.dtype), np.asarray(tensor), casting="no")
        if port.is_on_host:
            return pinned
        self.copy(self.cu.cuMemcpyHtoDAsync, buffers.on_device(size), pinned, size)
        return buffers.on_device(size)

    def place_caches(self, caches: GpuBundle) -> dict[str, int]:
        size = caches.layout.size
        before = self.before.on_device(size)
        self.copy(self.cu.cuMemcpyDtoDAsync, before, caches.memory.address, size)
        return caches.layout.addresses(before, self.after.on_device(size))

    def next_caches(self, caches: GpuBundle) -> GpuBundle:
        size = caches.layout.size
        memory = lent(self.after.spare(size), self.after, (size,), BYTE)
        self.copy(self.cu.cuMemcpyDtoDAsync, memory.address, self.after.on_device(size), size)
        return GpuBundle(caches.layout, memory)

    def bind(self, inputs: Mapping[str, Tensor], profile: int, caches: GpuBundle | None) -> bool:
        """Tells the context what has changed. Returns whether the inputs' sizes and addresses are the last run's."""
        self.follow(inputs.values())
        addresses = {name: self.place_input(name, self.inputs[name], tensor) for name, tensor in inputs.items()}
        shapes = {name: tensor.shape for name, tensor in inputs.items()}
        sizes: list[Any] = [profile, shapes]
        for name, shape in shapes.items():
            if self.inputs[name].is_on_host:
                sizes.append(self.buffers[name].host_view(shape, self.inputs[name].dtype).tobytes())
        if caches:
            addresses.update(self.place_caches(caches))
            shapes.update(caches.shapes)
        repeats = sizes == self.sizes and self.addresses is not None and addresses.items() <= self.addresses.items()
        if sizes != self.sizes:
            self.addresses = None
            self.set_sizes(shapes, profile, addresses)
            for name, output in caches.layout.outputs.items() if caches else ():
                if self.shapes.get(output) != shapes[name]:
                    raise Error(f"'{output}' does not have the shape of '{name}', although the contract says so.")
            self.sizes = sizes
        elif self.sized_by_data:
            # Telling TensorRT the same input shapes again would make it work out all other shapes anew.
            self.addresses = None
            for name in self.sized_by_data:
                del self.shapes[name]
        for name in self.outputs.keys() - addresses.keys():
            port, buffers = self.outputs[name], self.buffers[name]
            if name not in self.shapes:
                addresses[name] = 0
            else:
                size = port.byte_count(self.shapes[name])
                addresses[name] = buffers.on_host(size) if port.is_on_host else buffers.on_device(size)
            if port.updates and addresses[name] != addresses[port.updates]:
                raise Error(f"the engine updates '{port.updates}' in place, but '{name}' does not fit there.")
        if addresses != self.addresses:
            self.set_addresses(addresses)
            self.addresses = addresses
        return repeats

    def set_addresses(self, addresses: Mapping[str, int]) -> None:
        self.replayer.forget()
        for name, address in addresses.items():
            # An output with an allocator has the address 0.
            if not self.context.set_tensor_address(name, address) and address:
                raise self.failure(f"TensorRT refused the memory of '{name}'")

    def set_sizes(self, shapes: Shapes, profile: int, addresses: Mapping[str, int]) -> None:
        is_active = self.context.active_optimization_profile == profile
        if not is_active and not self.context.set_optimization_profile_async(profile, self.stream):
            raise self.failure(f"TensorRT refused the profile {profile}")
        for name in self.inputs:
            if not self.context.set_input_shape(name, list(shapes[name])):
                raise self.failure(f"TensorRT refused the shape of '{name}'")
        # TensorRT reads the values of shape tensors from their memory.
        self.set_addresses(addresses)
        self.shapes.clear()
        self.sized_by_data = []
        for name, port in self.outputs.items():
            try:
                shape = tuple(self.context.get_tensor_shape(name))
            except ValueError as error:  # The rank is -1.
                raise self.failure("TensorRT refused the shapes of the inputs") from error
            if min(shape, default=0) >= 0:
                self.shapes[name] = shape
                continue
            self.sized_by_data.append(name)
            if name not in self.allocators:
                allocator = output_allocator(self.library.trt, self.buffers[name], port, self.shapes, self.failures)
                if not self.context.set_output_allocator(name, allocator):
                    raise self.failure(f"TensorRT refused an allocator for '{name}'")
                self.allocators[name] = allocator

    def collect(self, places: Mapping[str, Place], repeats: bool) -> dict[str, Tensor]:
        results: dict[str, Tensor] = {}
        on_device = {name: place for name, place in places.items() if not self.outputs[name].is_on_host}
        for name, place in on_device.items():
            if place is Place.TORCH:
                results[name] = empty_torch(self.shapes[name], self.outputs[name].dtype, self.gpu.index)
        self.follow(results.values())
        for name, place in on_device.items():
            port, buffers, shape = self.outputs[name], self.buffers[name], self.shapes[name]
            size, block = port.byte_count(shape), buffers.device
            if size and (block is None or block.size < size):
                raise Error(f"TensorRT has not asked for the memory of '{name}'.")
            source = block.address if block else 0
            if place is Place.HOST:
                self.copy(self.cu.cuMemcpyDtoHAsync, buffers.on_host(size), source, size)
            elif place is Place.GPU and block and not repeats and name not in self.allocators:
                results[name], buffers.device = lent(block, buffers, shape, port.dtype), None
            else:
                # The block stays, since a graph or TensorRT's own record of its allocator may hold the address.
                if place is Place.GPU:
                    results[name] = lent(buffers.spare(size), buffers, shape, port.dtype)
                target = results[name]
                assert isinstance(target, GpuArray)
                self.copy(self.cu.cuMemcpyDtoDAsync, target.address, source, size)
        self.wait()
        for name in places.keys() - results.keys():
            results[name] = self.buffers[name].host_view(self.shapes[name], self.outputs[name].dtype).copy()
        return results
