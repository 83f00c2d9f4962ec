"""Repairs an ONNX model that TensorRT refuses, proves that its outputs are unchanged, and builds the engine.

Each function runs the trtmend program that comes with this package. None of its libraries enter this process.
"""

from trtmend._commands import build, check, explain, fix, reduce, verify
from trtmend._errors import Error, FailedError, MissingError, UsageError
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
    "UsageError",
    "Verification",
    "build",
    "check",
    "explain",
    "fix",
    "reduce",
    "trim",
    "verify",
]


def __getattr__(name: str) -> str:
    """Looking the version up takes longer than checking a small model."""
    if name != "__version__":
        raise AttributeError(f"module 'trtmend' has no attribute '{name}'")
    from importlib.metadata import version

    return version("trtmend")
