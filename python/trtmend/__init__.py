"""Repairs an ONNX model that TensorRT refuses, proves that its outputs are unchanged, and builds the engine.

Each function runs the trtmend program that comes with this package. None of its libraries enter this process. Only
`load` runs a model here, in your own TensorRT or ONNX Runtime.
"""

from typing import TYPE_CHECKING, Any

from trtmend._commands import build, check, explain, fix, profile, reduce, verify
from trtmend._contract import TensorSpec
from trtmend._errors import Error, FailedError, MissingError, UsageError
from trtmend._load import load
from trtmend._padding import trim
from trtmend._results import (
    Engine,
    Explanation,
    Finding,
    InterfaceChange,
    LoggedError,
    Node,
    Padding,
    Reduction,
    Report,
    Run,
    Verification,
)

if TYPE_CHECKING:
    from trtmend._runtime.gpu_array import GpuArray as GpuArray
    from trtmend._runtime.model import Model as Model

__all__ = [
    "Engine",
    "Error",
    "Explanation",
    "FailedError",
    "Finding",
    "InterfaceChange",
    "LoggedError",
    "MissingError",
    "Node",
    "Padding",
    "Reduction",
    "Report",
    "Run",
    "TensorSpec",
    "UsageError",
    "Verification",
    "build",
    "check",
    "explain",
    "fix",
    "load",
    "profile",
    "reduce",
    "trim",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Looking the version up takes longer than checking a small model, and the two classes need numpy."""
    if name in ("GpuArray", "Model"):
        from trtmend._runtime import gpu_array, model

        return gpu_array.GpuArray if name == "GpuArray" else model.Model
    if name != "__version__":
        raise AttributeError(f"module 'trtmend' has no attribute '{name}'")
    from importlib.metadata import version

    return version("trtmend")
