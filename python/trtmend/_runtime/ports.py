"""What an engine says of its inputs and outputs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtmend._contract import Profile, Range, TensorSpec
from trtmend._errors import UsageError
from trtmend._runtime.dtypes import dtype_of

# ONNX's names for TensorRT's types.
ELEMENTS = {
    "FLOAT": "float",
    "HALF": "float16",
    "BF16": "bfloat16",
    **{name: name.lower() for name in ("BOOL", "INT8", "UINT8", "INT32", "INT64")},
}


@dataclass(frozen=True)
class Port:
    spec: TensorSpec
    dtype: np.dtype[Any]
    # With -1 for a length that varies.
    dims: tuple[int, ...]
    is_input: bool
    is_on_host: bool
    # Its values set a size.
    holds_sizes: bool
    # The input in whose memory the engine computes this output.
    updates: str | None

    def byte_count(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) * self.dtype.itemsize


def port_of(trt: Any, engine: Any, name: str) -> Port:
    kind = engine.get_tensor_dtype(name).name
    if kind not in ELEMENTS:
        raise UsageError(f"'{name}' is {kind}, which numpy lacks. Build the engine with another type for it.")
    profiles = range(engine.num_optimization_profiles)
    if any(engine.get_tensor_format(name, profile) != trt.TensorFormat.LINEAR for profile in profiles):
        raise UsageError(f"load exchanges tensors only in the layout chw, and '{name}' has another. Build with that.")
    dims = tuple(engine.get_tensor_shape(name))
    is_input = engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
    # From 10.15 on, an engine can update a cache in place.
    may_update = not is_input and hasattr(engine, "get_aliased_input_tensor")
    return Port(
        TensorSpec(name, f"tensor({ELEMENTS[kind]})", [dim if dim >= 0 else None for dim in dims]),
        np.dtype(dtype_of(ELEMENTS[kind])),
        dims,
        is_input,
        engine.get_tensor_location(name) == trt.TensorLocation.HOST,
        is_input and engine.is_shape_inference_io(name),
        (engine.get_aliased_input_tensor(name) or None) if may_update else None,
    )


def ports_of(trt: Any, engine: Any) -> dict[str, Port]:
    return {name: port_of(trt, engine, name) for name in map(engine.get_tensor_name, range(engine.num_io_tensors))}


def range_of(engine: Any, name: str, port: Port, profile: int) -> Range:
    if port.holds_sizes:
        is_recent = hasattr(engine, "get_tensor_profile_values")
        ends = (engine.get_tensor_profile_values if is_recent else engine.get_profile_shape_input)(profile, name)
    else:
        ends = engine.get_tensor_profile_shape(name, profile) if -1 in port.dims else [port.dims] * 3
    return Range(tuple(ends[0]), tuple(ends[2]), port.holds_sizes)


def profiles_of(engine: Any, ports: dict[str, Port]) -> list[Profile]:
    return [
        {name: range_of(engine, name, port, index) for name, port in ports.items() if port.is_input}
        for index in range(engine.num_optimization_profiles)
    ]
