"""A repaired model in ONNX Runtime."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping

from trtmend._contract import Profile
from trtmend._errors import Error, UsageError
from trtmend._imports import require
from trtmend._padding import OVERFLOW, overflow_error
from trtmend._runtime.backend import NEXT_CACHES, Bundle, Place
from trtmend._runtime.dtypes import dtype_of
from trtmend._runtime.tensors import Tensor

FATAL = 4


class CpuBundle:
    def __init__(self, arrays: Mapping[str, Tensor], outputs: Mapping[str, str]) -> None:
        self.arrays, self.outputs = arrays, outputs
        self.shapes = {name: array.shape for name, array in arrays.items()}

    def tensors(self) -> dict[str, Tensor]:
        return dict(self.arrays)


class CpuBackend:
    device: int | None = None

    def __init__(self, path: Path, profiles: list[Profile]) -> None:
        # Microsoft's builds would report on each model.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        ort = require("onnxruntime", "cpu")
        options = ort.SessionOptions()
        options.log_severity_level = FATAL  # Each error also comes as an exception.
        # Without VNNI, the fast product of uint8 and int8 saturates, and the model was verified without it.
        options.add_session_config_entry("session.x64quantprecision", "1")
        # By default it would fuse a product with four-bit weights into one that rounds its activations to int8.
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
        try:
            self.session: Any = ort.InferenceSession(os.fspath(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise UsageError(f"ONNX Runtime cannot load {path}: {error}") from error
        self.profiles = profiles
        self.input_types, self.output_types = (
            {one.name: dtype_of(one.type[len("tensor(") : -1]) for one in side}
            for side in (self.session.get_inputs(), self.session.get_outputs())
        )

    def bundle(self, tensors: Mapping[str, Tensor], outputs: Mapping[str, str]) -> Bundle:
        return CpuBundle(tensors, outputs)

    def run(
        self, inputs: Mapping[str, Tensor], profile: int, places: Mapping[str, Place], caches: Bundle | None = None
    ) -> dict[str, Any]:
        if not isinstance(caches, CpuBundle):
            return self.infer(list(places), inputs)
        results = self.infer([*places, *caches.outputs.values()], {**inputs, **caches.arrays})
        arrays = {name: results.pop(output) for name, output in caches.outputs.items()}
        return {**results, NEXT_CACHES: CpuBundle(arrays, caches.outputs)}

    def infer(self, names: list[str], inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        session = self.session
        if session is None:
            raise UsageError("this model is closed. Load it again.")
        try:
            return dict(zip(names, session.run(names, inputs)))
        except Exception as error:
            if OVERFLOW + "/" in str(error):
                raise overflow_error() from error
            raise Error(f"ONNX Runtime failed: {error}") from error

    def close(self) -> None:
        self.session = None
