"""A TensorRT that is ONNX Runtime, with a fault planted. It tests trtmend's side only, and says nothing of TensorRT.

STAND_IN_VERSION chooses the API. STAND_IN_FAULT turns every Sub into an Add: "always", "fused" (unless its first
operand is an output), "adjacent" (if a Tanh feeds it directly), "level" (unless the optimization level is 2) or "tf32"
(unless that is off). "stale" is "adjacent" from the second run on.
With "specialized" it has the runtime of TensorRT-RTX, and is "stale" only with eagerly compiled kernels.
With "columns" a MatMul whose weights are square takes them transposed.
With "branch" an engine with an If fails to run.
With "crash" every run dies, and with "api" it raises.
It builds nothing with "memory", and with "refuses" no Sub that is fused; "refuses-then-differs" is that and
"always". With "strict-pins" it builds nothing with a pinned Gather, and with "no-elu" nothing with an Elu.
With "race", every fortieth run is wrong, and with "profile" each in the second profile.
With "slow-floats" an engine without int8 takes longer, and with "half-sums" a MatMul of halves is wrong.
An engine with a Split is wrong with "wrong-split" and refused with "no-split".
"slow-split" and "fast-split" make it slower or faster than one without.
With "no-context" no run can be prepared, with "no-room" for lack of memory, and with "stuck-split" for a Split.
Every network claims a loop, and a Gather of dynamic shape.
"""

import ctypes
import enum
import itertools
import json
import os
import pickle
import time
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort

__version__ = os.environ["STAND_IN_VERSION"]
FAULT = os.environ["STAND_IN_FAULT"]
RUNS = itertools.count()
MAGIC = b"ptrt"
ort.disable_telemetry_events()

NetworkDefinitionCreationFlag = enum.IntEnum("Creation", "EXPLICIT_BATCH STRONGLY_TYPED")
BuilderFlag = enum.IntEnum("Flag", "TF32 INT8 FP16 STRICT_TYPES")
TensorFormat = enum.IntEnum("Format", "LINEAR HWC")
TensorIOMode = enum.Enum("Mode", "INPUT OUTPUT")
TensorLocation = enum.Enum("Location", "DEVICE HOST")
DataType = enum.Enum("DataType", {"FLOAT": np.float32, "INT32": np.int32, "BOOL": np.bool_})
LayerInformationFormat = enum.Enum("Information", "JSON")
ProfilingVerbosity = enum.Enum("Verbosity", "DETAILED")
if FAULT == "specialized":
    IRuntimeCache = object
    DynamicShapesKernelSpecializationStrategy = enum.Enum("Strategy", "LAZY EAGER")
float16, float32 = "half", "float"


def nptype(kind):
    return kind.value


class IOutputAllocator:
    pass


class IProfiler:
    pass


class Logger:
    VERBOSE = ERROR = 0

    def __init__(self, _level):
        pass


def tensor(name):
    return SimpleNamespace(name=name, dtype=float32, shape=(-1,), is_shape_tensor=False)


class OnnxParser:
    def __init__(self, network, _logger):
        self.network = network

    def parse_from_file(self, path):
        network = self.network
        network.model = onnx.load(path)
        inputs = [tensor(value.name) for value in network.model.graph.input]
        network.num_inputs, network.get_input = len(inputs), inputs.__getitem__
        return True


class Config:
    builder_optimization_level, profiling_verbosity = 3, None

    def __init__(self):
        self.flags, self.ranges, self.profiles, self.has_cache = {BuilderFlag.TF32}, {}, [], False
        self.set_flag, self.clear_flag = self.flags.add, self.flags.discard

    def set_shape(self, name, *ends):
        self.ranges[name] = ends

    def add_optimization_profile(self, profile):
        self.profiles.append(profile.ranges)

    def create_timing_cache(self, *_):
        self.has_cache = True
        return self

    def serialize(self):
        return b"ptrt file_format_version=1"

    set_timing_cache = get_timing_cache = create_timing_cache


def misbuilds(sub, graph, config):
    is_fused = sub.input[0] not in {value.name for value in graph.output}
    follows_tanh = any(node.op_type == "Tanh" and sub.input[0] in node.output for node in graph.node)
    return {
        "always": True,
        "refuses-then-differs": True,
        "tf32": BuilderFlag.TF32 in config.flags,
        "fused": is_fused,
        "adjacent": is_fused and follows_tanh,
        "stale": is_fused and follows_tanh,
        "specialized": is_fused and follows_tanh,
        "level": config.builder_optimization_level != 2,
    }.get(FAULT)


def transpose_if_square(name, graph):
    weights = [tensor for tensor in graph.initializer if tensor.name == name]
    if weights and len(set(weights[0].dims)) == 1:
        weights[0].CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights[0]).T, name))


class Builder:
    def __init__(self, _logger):
        self.create_builder_config = self.create_optimization_profile = Config

    def create_network(self, _flags):
        loop = SimpleNamespace(name="loop", type=SimpleNamespace(name="LOOP_OUTPUT"), num_inputs=0, num_outputs=1)
        gather = SimpleNamespace(name="gather", type=SimpleNamespace(name="GATHER"), num_inputs=1, num_outputs=1)
        loop.get_input = loop.get_output = gather.get_input = gather.get_output = tensor
        gather.precision, gather.set_output_type = None, lambda *_: None
        return SimpleNamespace(num_layers=2, get_layer=[loop, gather].__getitem__, num_outputs=1, get_output=tensor)

    def build_serialized_network(self, network, config):
        if config.has_cache:
            print("[TRT] [E] 1: [myelinCache.h::deserializeFromBuffer::52] Error Code 1: Myelin (Myelin error)")
            print("[TRT] [E] 4: The timing cache will not be used!", flush=True)
        graph, sound = network.model.graph, network.model.SerializeToString()
        outputs = {value.name for value in graph.output}
        if FAULT == "strict-pins" and network.get_layer(1).precision:
            print("[TRT] [E] Myelin ([myelinTensorSetMaskDimension] Called with too large an index (1).)", flush=True)
            return None
        if FAULT == "no-split" and any(node.op_type == "Split" for node in graph.node):
            print("[TRT] [E] Error Code 1: Myelin (Internal error)", flush=True)
            return None
        if FAULT == "memory":
            print("[TRT] [E] Error Code 1: Cuda Runtime (out of memory)", flush=True)
            return None
        for node in graph.node:
            if FAULT == "no-elu" and node.op_type == "Elu":
                words = f"{graph.node[0].name}: f32 dim{len(node.name)}x = elu({node.name})"
                print(f"[TRT] [E] Error Code 1: Myelin (Error during shape inference of {words})", flush=True)
                return None
            if FAULT.startswith("refuses") and node.op_type == "Sub" and node.input[0] not in outputs:
                region = f"{{ForeignNode[{node.input[0]}...{node.name}]}}"
                print(f"[TRT] [E] Could not find any implementation for node {region}.", flush=True)
                return None
            if node.op_type == "Sub" and misbuilds(node, graph, config):
                node.op_type = "Add"
            if FAULT == "columns" and node.op_type == "MatMul":
                transpose_if_square(node.input[1], graph)
        name = getattr(network, "name", "").encode()
        return MAGIC + pickle.dumps((network.model.SerializeToString(), config.profiles, sound)) + name


class Runtime:
    def __init__(self, _logger):
        pass

    def deserialize_cuda_engine(self, plan):
        if not plan.startswith(MAGIC):
            print("[TRT] [E] this is no plan", flush=True)
            return None
        return (NumberedEngine if __version__.startswith("8.2") else NamedEngine)(*pickle.loads(plan[len(MAGIC) :]))


class Engine:
    """Also its own execution context. As in TensorRT 8, int64 becomes int32."""

    def __init__(self, model, profiles, sound):
        self.profiles, self.profiler = profiles, None
        self.set_optimization_profile_async(0, None)
        self.built, self.sound = ort.InferenceSession(model), sound
        self.num_optimization_profiles = len(profiles)
        graph = onnx.load_from_string(model).graph
        self.inputs = [value.name for value in graph.input]
        self.tensors = {value.name: value.type.tensor_type for value in [*graph.input, *graph.output]}
        self.names = list(self.tensors)
        # Each node is a layer of its own, named as TensorRT names the kernels that it generates.
        self.layers = {f"__myl_{node.op_type[:4]}_myl0_{index}": node.name for index, node in enumerate(graph.node)}
        self.has_split = any(node.op_type == "Split" for node in graph.node)
        self.has_branches = any(node.op_type == "If" for node in graph.node)
        inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(model)).graph
        types = {value.name: value.type.tensor_type.elem_type for value in inferred.value_info}
        self.has_int8 = onnx.TensorProto.INT8 in types.values()
        products = [node.output[0] for node in graph.node if node.op_type == "MatMul"]
        self.has_half_sums = onnx.TensorProto.FLOAT16 in map(types.get, products)
        self.shapes = {name: [dim.dim_value or -1 for dim in kind.shape.dim] for name, kind in self.tensors.items()}

    def create_runtime_config(self):
        return SimpleNamespace(
            dynamic_shapes_kernel_specialization_strategy=DynamicShapesKernelSpecializationStrategy.LAZY,
            create_runtime_cache=lambda: SimpleNamespace(serialize=bytes),
            set_runtime_cache=lambda _: None,
        )

    def create_execution_context(self, config=None):
        if FAULT in ("no-context", "no-room") or (FAULT == "stuck-split" and self.has_split):
            print(f"[TRT] [E] Myelin ({'out of memory' if FAULT == 'no-room' else 'internal error'})", flush=True)
            return None
        self.sessions = itertools.repeat(self.built)
        if FAULT in ("stale", "specialized"):
            is_lazy = config and config.dynamic_shapes_kernel_specialization_strategy.name == "LAZY"
            sound = itertools.repeat(ort.InferenceSession(self.sound))
            self.sessions = itertools.chain(itertools.islice(sound, None if is_lazy else 1), self.sessions)
        return self

    def set_optimization_profile_async(self, index, _stream):
        self.active_optimization_profile, self.ranges = index, self.profiles[index]
        return True

    def create_engine_inspector(self):
        layers = [{"Name": name, "Metadata": f"[ONNX Layer: {node}]"} for name, node in self.layers.items()]
        return SimpleNamespace(get_engine_information=lambda _: json.dumps({"Layers": layers}))

    def own_type(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self.tensors[name].elem_type)

    def type_of(self, name):
        return DataType.INT32 if self.own_type(name) == np.int64 else DataType(self.own_type(name).type)

    def take_shape(self, name, dims):
        self.shapes[name] = dims
        lowest, _, highest = self.ranges.get(name, [dims] * 3)
        return all(low <= dim <= high for low, dim, high in zip(lowest, dims, highest, strict=True))

    def compute(self, read):
        if FAULT == "api":
            raise TypeError("incompatible function arguments")
        if FAULT == "crash":
            os.abort()
        for layer in self.layers if self.profiler else ():
            self.profiler.report_layer_time(layer, 0.1)
        feed = {name: read(name).astype(self.own_type(name)) for name in self.inputs}
        results = zip(self.names[len(feed) :], next(self.sessions).run(None, feed), strict=True)
        is_wrong = self.active_optimization_profile == 1 if FAULT == "profile" else next(RUNS) % 40 == 39
        is_wrong = is_wrong if FAULT in ("race", "profile") else FAULT == "half-sums" and self.has_half_sums
        scale = 2 if is_wrong or (FAULT == "wrong-split" and self.has_split) else 1
        time.sleep(0.005 if ("slow-split" if self.has_split else "fast-split") == FAULT else 0)
        time.sleep(0.003 if FAULT == "slow-floats" and not self.has_int8 else 0)
        return {name: (array * scale).astype(self.type_of(name).value) for name, array in results}

    def array_at(self, name, address):
        kind = np.dtype(self.type_of(name).value)
        contents = ctypes.string_at(address, int(np.prod(self.shapes[name])) * kind.itemsize)
        return np.frombuffer(contents, kind).reshape(self.shapes[name])


class NamedEngine(Engine):
    def __init__(self, *plan):
        super().__init__(*plan)
        self.addresses, self.allocators = {}, {}
        self.num_io_tensors, self.get_tensor_name = len(self.names), self.names.__getitem__
        self.get_tensor_dtype, self.get_tensor_shape = self.type_of, self.shapes.get
        self.set_input_shape, self.set_tensor_address = self.take_shape, self.addresses.__setitem__
        self.set_output_allocator = self.allocators.__setitem__
        self.get_tensor_location = lambda _: TensorLocation.DEVICE
        self.get_tensor_mode = lambda name: TensorIOMode.INPUT if name in self.inputs else TensorIOMode.OUTPUT
        self.get_tensor_profile_shape = lambda name, _: self.ranges[name]
        self.is_shape_inference_io = lambda _: False

    def execute_async_v3(self, _stream):
        if FAULT == "branch" and self.has_branches:
            return False
        for name, array in self.compute(lambda name: self.array_at(name, self.addresses[name])).items():
            address = self.addresses[name] or self.allocators[name].reallocate_output(name, 0, array.nbytes, 256)
            ctypes.memmove(address, array.tobytes(), array.nbytes)
            if name in self.allocators:
                self.allocators[name].notify_shape(name, array.shape)
        return True


class NumberedEngine(Engine):
    def __init__(self, *plan):
        super().__init__(*plan)
        self.num_bindings, self.get_binding_name = len(self.names), self.names.__getitem__
        self.get_binding_dtype = lambda index: self.type_of(self.names[index])
        self.binding_is_input = lambda index: index < len(self.inputs)
        self.get_profile_shape = lambda _, index: self.ranges[self.names[index]]
        self.set_binding_shape = lambda index, dims: self.take_shape(self.names[index], dims)
        self.is_shape_binding = lambda _: False

    def get_binding_shape(self, index):
        if index < len(self.inputs) or any(-1 in self.shapes[name] for name in self.inputs):
            return self.shapes[self.names[index]]
        return self.compute(lambda name: np.zeros(self.shapes[name]))[self.names[index]].shape

    def execute_async_v2(self, addresses, _stream):
        by_name = dict(zip(self.names, addresses, strict=True))
        for name, array in self.compute(lambda name: self.array_at(name, by_name[name])).items():
            ctypes.memmove(by_name[name], array.tobytes(), array.nbytes)
        return True
