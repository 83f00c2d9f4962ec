"""TensorRT's runtime as ONNX Runtime on the streams of driver.py. It says nothing of TensorRT.

It loads the plans that ../tensorrt.py builds, and those of plan_of(). As in TensorRT 8, int64 becomes int32. An integer
input of fixed shape that has a profile is a shape tensor, and with NonZero or Compress all sizes depend on data. In the
model's metadata, "updates" is OUTPUT=INPUT for an update in place.
"""

import enum
import pickle
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort

from . import driver

__version__ = "10.7.0.23"
TensorFormat = enum.Enum("TensorFormat", "LINEAR HWC")
TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
TensorLocation = enum.Enum("TensorLocation", "DEVICE HOST")
CudaGraphStrategy = enum.Enum("CudaGraphStrategy", "DISABLED WHOLE_GRAPH_CAPTURE")
DataType = enum.Enum("DataType", {"FLOAT": "float32", "INT32": "int32", "BOOL": "bool", "UINT8": "uint8"})
contexts = []
loaded_kernels = []


class ILogger:
    Severity = enum.IntEnum("Severity", "ERROR WARNING VERBOSE")


class IOutputAllocator:
    pass


def init_libnvinfer_plugins(_logger, _namespace):
    return True


def plan_of(model, *profiles):
    return b"ptrt" + pickle.dumps((model.SerializeToString(), profiles or [{}], None))


class Runtime:
    def __init__(self, logger):
        self.logger = logger

    def deserialize_cuda_engine(self, plan):
        driver.gpu.require_context()
        if plan.startswith(b"ptrt"):
            return Engine(self.logger, *pickle.loads(plan[4:])[:2])
        self.logger.log(ILogger.Severity.ERROR, "the plan is from\nanother version")
        return None


class Engine:
    def __init__(self, logger, model, profiles):
        self.logger, self.profiles = logger, profiles
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.session, model = ort.InferenceSession(model, options), onnx.load_from_string(model)
        self.inputs, self.outputs = ([value.name for value in side] for side in (model.graph.input, model.graph.output))
        self.tensors = {value.name: value.type.tensor_type for value in [*model.graph.input, *model.graph.output]}
        self.num_io_tensors, self.get_tensor_name = len(self.tensors), list(self.tensors).__getitem__
        self.num_optimization_profiles = len(profiles)
        operators = {node.op_type for node in model.graph.node}
        self.follows_data, self.waits = bool(operators & {"NonZero", "Compress"}), "If" in operators
        self.aliases = dict(entry.value.split("=") for entry in model.metadata_props if entry.key == "updates")
        self.get_aliased_input_tensor = self.aliases.get

    def own_type(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self.tensors[name].elem_type)

    def get_tensor_dtype(self, name):
        return DataType(
            {"int64": "int32", "float64": "float32"}.get(self.own_type(name).name, self.own_type(name).name)
        )

    def get_tensor_shape(self, name):
        return [dim.dim_value or -1 for dim in self.tensors[name].shape.dim]

    def get_tensor_format(self, _name, _profile):
        return TensorFormat.LINEAR

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self.inputs else TensorIOMode.OUTPUT

    def is_shape_inference_io(self, name):
        return name in self.profiles[0] and -1 not in self.get_tensor_shape(name)

    def get_tensor_location(self, name):
        return TensorLocation.HOST if self.is_shape_inference_io(name) else TensorLocation.DEVICE

    def get_tensor_profile_shape(self, name, profile):
        return self.profiles[profile][name]

    def get_tensor_profile_values(self, profile, name):
        return self.profiles[profile][name]

    def create_runtime_config(self):
        cache = SimpleNamespace(deserialize=loaded_kernels.append)
        return SimpleNamespace(
            cuda_graph_strategy=CudaGraphStrategy.DISABLED,
            create_runtime_cache=lambda: cache,
            set_runtime_cache=lambda _cache: None,
        )

    def create_execution_context(self, config=None):
        driver.gpu.require_context()
        contexts.append(Context(self, config))
        return contexts[-1]

    def compute(self, arrays):
        results = self.session.run(None, {name: array.astype(self.own_type(name)) for name, array in arrays.items()})
        return {
            name: one.astype(self.get_tensor_dtype(name).value) for name, one in zip(self.outputs, results, strict=True)
        }


class Context:
    def __init__(self, engine, config):
        self.engine, self.config, self.active_optimization_profile = engine, config, 0
        self.shapes, self.addresses, self.allocators = {}, {}, {}
        # It counts the changes, after which an earlier graph is invalid.
        self.state, self.flushed_state = 0, None

    def set_optimization_profile_async(self, index, _stream):
        self.active_optimization_profile, self.shapes, self.state = index, {}, self.state + 1
        return True

    def set_input_shape(self, name, shape):
        self.shapes[name], self.state = tuple(shape), self.state + 1
        ends = self.engine.profiles[self.active_optimization_profile].get(name)
        if not ends or self.engine.is_shape_inference_io(name):
            return shape == self.engine.get_tensor_shape(name)
        return all(low <= dim <= high for low, dim, high in zip(ends[0], shape, ends[2], strict=True))

    def set_tensor_address(self, name, address):
        self.addresses[name], self.state = address, self.state + 1
        return self.engine.is_shape_inference_io(name) or address % 256 == 0

    def set_output_allocator(self, name, allocator):
        self.allocators[name] = allocator
        return True

    def read(self, name):
        kind, is_on_host = self.engine.get_tensor_dtype(name).value, self.engine.is_shape_inference_io(name)
        return driver.gpu.array(self.addresses[name], self.shapes[name], kind, is_on_host)

    def get_tensor_shape(self, name):
        engine = self.engine
        if engine.follows_data:
            return engine.get_tensor_shape(name)
        zeros = {one: np.zeros(self.shapes[one]) for one in engine.inputs}
        try:
            sizes = {one: self.read(one) for one in filter(engine.is_shape_inference_io, zeros)}
            return engine.compute(zeros | sizes)[name].shape
        except ort.capi.onnxruntime_pybind11_state.Fail as error:
            engine.logger.log(ILogger.Severity.ERROR, str(error))
            raise ValueError("__len__() should return >= 0") from error

    def execute_async_v3(self, handle):
        with driver.gpu.lock:
            driver.gpu.require_context()
            driver.gpu.calls["execute_async_v3"] += 1
            stream, state = driver.gpu.streams[handle], self.state
            assert all(self.addresses[output] == self.addresses[name] for output, name in self.engine.aliases.items())
            assert stream.capture is None or self.flushed_state == state, "a capture needs a run before it"
            self.flushed_state = state
            if stream.capture is not None and (self.engine.follows_data or self.engine.waits):
                stream.add(None)
                return False
            if self.engine.follows_data:
                stream.finish()
                return self.work(state, stream.add)
            stream.add(lambda: self.work(state, lambda write: write()))
            return True

    def work(self, state, schedule):
        assert state == self.state, "the context has changed under this run"
        for name, array in self.engine.compute({name: self.read(name) for name in self.engine.inputs}).items():
            address = self.addresses[name]
            if name in self.allocators:
                address = self.allocators[name].reallocate_output_async(name, address, array.nbytes, 256, 0)
                self.allocators[name].notify_shape(name, array.shape)
            if not address:
                return False
            schedule(lambda at=address, one=array: np.copyto(driver.gpu.array(at, one.shape, one.dtype), one))
        return True
