"""A TensorRT engine on a GPU."""

from __future__ import annotations

import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from trtmend._contract import Contract, read_bytes
from trtmend._errors import MissingError, UsageError
from trtmend._options import File
from trtmend._runtime.backend import Bundle, Place
from trtmend._runtime.cuda import Gpu, release
from trtmend._runtime.gpu_bundle import GpuBundle, packed
from trtmend._runtime.lane import Lane
from trtmend._runtime.library import Library
from trtmend._runtime.ports import ports_of, profiles_of
from trtmend._runtime.tensors import Tensor


@dataclass(frozen=True)
class Settings:
    contexts: int
    cuda_graphs: bool
    allow_host_code: bool
    plugins: Sequence[File]
    # Those that TensorRT-RTX has compiled for this engine before.
    kernels: Path | None = None


def refusal(path: object, library: Library, gpu: Gpu, contract: Contract | None) -> UsageError:
    built = f"It was built by {contract.builder} to run {contract.gpus}" if contract and contract.builder else ""
    return UsageError(
        f"{library.name} on {gpu.name} cannot load {path}: {library.complaint()}. "
        f"{built or 'An engine needs the TensorRT and the kind of GPU that it was built for'}. "
        "Build it again here with 'trtmend build', or give load the ONNX model."
    )


def drop_in_order(parts: list[Any]) -> None:
    """TensorRT crashes if a context outlives its engine, or an engine its runtime."""
    while parts:
        if isinstance(parts[-1], Lane):
            parts[-1].close()
        parts.pop()


class EngineBackend:
    def __init__(
        self, plan: bytes, path: object, contract: Contract | None, library: Library, gpu: Gpu, settings: Settings
    ) -> None:
        if contract and contract.is_stripped:
            raise UsageError(f"{path} has no weights. Build it again without --stripWeights.")
        self.gpu = gpu
        self.device: int | None = gpu.index
        self.idle: list[Lane] = []
        self.lane_count = 0
        self.is_closed = False
        self.change = threading.Condition(threading.Lock())
        self.parts: list[Any] = []
        self.release = weakref.finalize(self, release, gpu, drop_in_order, self.parts)
        with gpu:
            library.load_plugins(settings.plugins)
            library.forget_errors()
            runtime = library.trt.Runtime(library.logger)
            self.parts.append(runtime)
            if settings.allow_host_code and hasattr(runtime, "engine_host_code_allowed"):
                runtime.engine_host_code_allowed = True
            engine = runtime.deserialize_cuda_engine(plan)
            if engine is None:
                raise refusal(path, library, gpu, contract)
            self.parts.append(engine)
            self.ports = ports_of(library.trt, engine)
            self.profiles = profiles_of(engine, self.ports)
            # TensorRT-RTX replays even a run whose sizes depend on data, and then returns wrong values. Elsewhere the
            # capture of such a run fails, so an engine without a contract may try.
            replays = settings.cuda_graphs and (contract.is_replayable if contract else not library.is_rtx)
            config = self.runtime_config(library, engine, replays, settings.kernels) if library.is_rtx else None
            for _ in range(settings.contexts):
                self.add_lane(library, engine, config, replays and not library.is_rtx)
        types: dict[str, np.dtype[Any] | None] = {name: port.dtype for name, port in self.ports.items()}
        self.input_types = {name: kind for name, kind in types.items() if self.ports[name].is_input}
        self.output_types = {name: kind for name, kind in types.items() if not self.ports[name].is_input}

    def runtime_config(self, library: Library, engine: Any, replays: bool, kernels: Path | None) -> Any:
        config = engine.create_runtime_config()
        # TensorRT-RTX compiles faster kernels as shapes repeat, so only it knows when to capture them.
        if replays:
            config.cuda_graph_strategy = library.trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        cache = config.create_runtime_cache()
        if kernels is not None and kernels.exists():
            cache.deserialize(read_bytes(kernels))  # After an update of the driver it refuses them, and compiles anew.
        config.set_runtime_cache(cache)
        self.parts += [cache, config]
        return config

    def add_lane(self, library: Library, engine: Any, config: Any, captures: bool) -> None:
        context = engine.create_execution_context(config) if config else engine.create_execution_context()
        if context is None:
            complaint = library.complaint()
            advice = "The GPU may lack the memory."
            if "NVIDIA_TF32_OVERRIDE" in complaint:
                advice = "Before Python starts, set that variable as it was for the build, where -1 means unset."
            raise MissingError(f"TensorRT could not prepare a run: {complaint}. {advice}")
        lane = Lane(library, self.gpu, context, self.ports, captures)
        self.parts.append(lane)
        self.idle.append(lane)
        self.lane_count += 1

    def own_contract(self) -> Contract:
        """For an engine that came without one."""
        inputs, outputs = ([self.ports[name].spec for name in side] for side in (self.input_types, self.output_types))
        return Contract(inputs, outputs)

    def bundle(self, tensors: Mapping[str, Tensor], outputs: Mapping[str, str]) -> Bundle:
        with self.gpu:
            return packed(self.gpu, tensors, outputs)

    def run(
        self, inputs: Mapping[str, Tensor], profile: int, places: Mapping[str, Place], caches: Bundle | None = None
    ) -> dict[str, Any]:
        assert caches is None or isinstance(caches, GpuBundle)
        with self.change:
            while not self.idle and not self.is_closed:
                self.change.wait()
            if self.is_closed:
                raise UsageError("this model is closed. Load it again.")
            # The one that was used last is the most likely to have these shapes.
            lane = self.idle.pop()
        try:
            with self.gpu:
                return lane.run(inputs, profile, places, caches)
        finally:
            with self.change:
                self.idle.append(lane)
                self.change.notify_all()

    def close(self) -> None:
        with self.change:
            self.is_closed = True
            self.change.notify_all()
            self.change.wait_for(lambda: len(self.idle) == self.lane_count)
            self.idle, self.lane_count = [], 0
        self.release()
