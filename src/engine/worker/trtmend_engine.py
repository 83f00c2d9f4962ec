"""A loaded engine, through the tensor names of TensorRT 8.5 and later or the binding numbers of earlier releases."""

import struct
from typing import Any, Dict, List, Optional, Sequence

from trtmend_common import Json, Stop
from trtmend_gpu import Buffer, Gpu

# ONNX's number and the bytes of an element, by TensorRT's name.
TYPES = {
    "FLOAT": (1, 4),
    "UINT8": (2, 1),
    "INT8": (3, 1),
    "INT32": (6, 4),
    "INT64": (7, 8),
    "BOOL": (9, 1),
    "HALF": (10, 2),
    "BF16": (16, 2),
}


class Port:
    """An input or an output."""

    def __init__(self, name: str, kind: Any, dims: Sequence[int], buffer: Buffer) -> None:
        if kind.name not in TYPES:
            raise Stop("worker", f"trtmend cannot exchange '{name}', of type {kind.name}, with an engine")
        self.name = name
        self.type, self.width = TYPES[kind.name]
        self.dims = list(dims)
        self.buffer = buffer
        self.range: Optional[Json] = None

    def byte_count(self) -> int:
        count = self.width
        for length in self.dims:
            count *= length
        return count

    def set_range(self, ends: Sequence[Sequence[int]], holds_values: bool) -> None:
        self.range = {"min": list(ends[0]), "opt": list(ends[1]), "max": list(ends[2]), "values": holds_values}


class Engine:
    def __init__(self, trt: Any, engine: Any, gpu: Gpu, config: Any = None) -> None:
        self.trt, self.engine, self.gpu, self.config = trt, engine, gpu, config
        self.is_specialized = False
        self.renew_context()
        self.owners: List[Any] = []  # What must outlive the engine.
        self.inputs: Dict[str, Port] = {}
        self.outputs: Dict[str, Port] = {}

    def renew_context(self) -> None:
        self.context: Any = None  # The GPU may have no room for two.
        create = self.engine.create_execution_context
        self.context = create(self.config) if self.config else create()
        if self.context is None:
            raise Stop("context", "TensorRT could not prepare a run")

    def can_specialize(self) -> bool:
        return self.config is not None and any(port.range for port in self.inputs.values())

    def specialize(self, is_wanted: bool) -> None:
        """By default, TensorRT-RTX compiles the kernels for a shape in the background. This makes it wait for them."""
        if is_wanted == self.is_specialized or not self.can_specialize():
            return
        strategies = self.trt.DynamicShapesKernelSpecializationStrategy
        self.config.dynamic_shapes_kernel_specialization_strategy = strategies.EAGER if is_wanted else strategies.LAZY
        self.is_specialized = is_wanted
        self.renew_context()

    def use_profile(self, index: int) -> None:
        raise NotImplementedError

    def feed(self, port: Port, dims: List[int], contents: bytes) -> None:
        raise NotImplementedError

    def prepare_outputs(self) -> None:
        raise NotImplementedError

    def enqueue(self) -> bool:
        raise NotImplementedError

    def execute(self) -> None:
        if not self.enqueue():
            raise Stop("run", "TensorRT refused the run")
        self.gpu.wait()


def output_allocator(trt: Any, port: Port) -> Any:
    """TensorRT calls it during the run, once it knows a size that depends on data."""

    def reallocate(_self: Any, _name: str, _memory: int, size: int, *_rest: int) -> int:
        return port.buffer.reserve(size)

    def notify_shape(_self: Any, _name: str, shape: Sequence[int]) -> None:
        port.dims = list(shape)

    methods = {"reallocate_output": reallocate, "reallocate_output_async": reallocate, "notify_shape": notify_shape}
    return type("Allocator", (trt.IOutputAllocator,), methods)()


class NamedEngine(Engine):
    def __init__(self, trt: Any, engine: Any, gpu: Gpu, config: Any = None) -> None:
        super().__init__(trt, engine, gpu, config)
        self.allocators: Dict[str, Any] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            buffer = Buffer(gpu, engine.get_tensor_location(name) == trt.TensorLocation.HOST)
            port = Port(name, engine.get_tensor_dtype(name), engine.get_tensor_shape(name), buffer)
            if engine.get_tensor_mode(name) != trt.TensorIOMode.INPUT:
                self.outputs[name] = port
                continue
            self.inputs[name] = port
            if engine.is_shape_inference_io(name):
                port.set_range(self.profile_values(name), True)
            elif -1 in port.dims:
                port.set_range(engine.get_tensor_profile_shape(name, 0), False)
        # From 10.15 an engine can update a cache in place, and the result must then be in the cache's memory.
        for name, port in self.outputs.items() if hasattr(engine, "get_aliased_input_tensor") else ():
            cache = engine.get_aliased_input_tensor(name)
            if cache:
                port.buffer = self.inputs[cache].buffer

    def use_profile(self, index: int) -> None:
        is_active = index == self.context.active_optimization_profile
        if not is_active and not self.context.set_optimization_profile_async(index, self.gpu.stream.value):
            raise Stop("run", f"the engine does not take the profile {index}")

    def profile_values(self, name: str) -> Any:
        if not hasattr(self.engine, "get_tensor_profile_values"):
            return self.engine.get_profile_shape_input(0, name)
        return self.engine.get_tensor_profile_values(0, name)

    def feed(self, port: Port, dims: List[int], contents: bytes) -> None:
        if not self.context.set_input_shape(port.name, dims):
            raise Stop("run", f"the engine does not take '{port.name}' in the shape {dims}")
        port.buffer.write(contents)
        self.context.set_tensor_address(port.name, port.buffer.address)

    def prepare_outputs(self) -> None:
        for name, port in self.outputs.items():
            try:
                port.dims = list(self.context.get_tensor_shape(name))
            except ValueError as error:  # The rank is -1.
                raise Stop("run", "TensorRT refused the shapes of the inputs") from error
            if min(port.dims, default=0) >= 0:
                self.context.set_tensor_address(name, port.buffer.reserve(port.byte_count()))
                continue
            if name not in self.allocators:
                self.allocators[name] = output_allocator(self.trt, port)
            self.context.set_tensor_address(name, 0)
            self.context.set_output_allocator(name, self.allocators[name])

    def enqueue(self) -> bool:
        return bool(self.context.execute_async_v3(self.gpu.stream.value))


class NumberedEngine(Engine):
    def __init__(self, trt: Any, engine: Any, gpu: Gpu) -> None:
        super().__init__(trt, engine, gpu)
        self.ports = []
        # Each profile has its own copy of the bindings.
        for index in range(engine.num_bindings // engine.num_optimization_profiles):
            name = engine.get_binding_name(index)
            port = Port(name, engine.get_binding_dtype(index), engine.get_binding_shape(index), Buffer(gpu, False))
            self.ports.append(port)
            if not engine.binding_is_input(index):
                self.outputs[name] = port
                continue
            self.inputs[name] = port
            if engine.is_shape_binding(index):
                port.set_range(engine.get_profile_shape_input(0, index), True)
            elif -1 in port.dims:
                port.set_range(engine.get_profile_shape(0, index), False)

    def feed(self, port: Port, dims: List[int], contents: bytes) -> None:
        index = self.ports.index(port)
        if self.engine.is_shape_binding(index):
            is_taken = self.context.set_shape_input(index, struct.unpack(f"<{len(contents) // 4}i", contents))
        else:
            is_taken = self.context.set_binding_shape(index, dims)
        if not is_taken:
            raise Stop("run", f"the engine does not take '{port.name}' in the shape {dims}")
        port.buffer.write(contents)

    def prepare_outputs(self) -> None:
        for port in self.outputs.values():
            port.dims = list(self.context.get_binding_shape(self.ports.index(port)))
            port.buffer.reserve(port.byte_count())

    def enqueue(self) -> bool:
        addresses = [port.buffer.address for port in self.ports] + [0] * (self.engine.num_bindings - len(self.ports))
        return bool(self.context.execute_async_v2(addresses, self.gpu.stream.value))
