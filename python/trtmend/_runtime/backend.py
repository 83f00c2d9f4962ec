from __future__ import annotations

from enum import Enum
from typing import Any, Mapping, Protocol

import numpy as np

from trtmend._contract import Profile
from trtmend._runtime.tensors import Tensor


class Place(Enum):
    """Where an output goes."""

    HOST = 0
    GPU = 1
    # A GpuArray that a tensor of PyTorch's owns.
    TORCH = 2


# The key of the next Bundle among a run's results. No tensor has an empty name.
NEXT_CACHES = ""


class Bundle(Protocol):
    """Caches that keep their shapes, which go from step to step as one thing. It never changes."""

    # By the names of their inputs, as the next one.
    shapes: dict[str, tuple[int, ...]]

    def tensors(self) -> dict[str, Tensor]: ...


class Backend(Protocol):
    """An engine, or a model in ONNX Runtime, with its own interface. Several threads may call it."""

    # None for the CPU.
    device: int | None
    # In order. A type is None if it is no numeric tensor's.
    input_types: dict[str, np.dtype[Any] | None]
    output_types: dict[str, np.dtype[Any] | None]
    profiles: list[Profile]

    def bundle(self, tensors: Mapping[str, Tensor], outputs: Mapping[str, str]) -> Bundle:
        """`outputs` names the output that takes the place of each in the next step."""

    def run(
        self, inputs: Mapping[str, Tensor], profile: int, places: Mapping[str, Place], caches: Bundle | None = None
    ) -> dict[str, Any]:
        """Returns the outputs in `places`, complete, and in memory that no later run changes.

        One that it has only on the host stays there. With `caches`, the results have the next ones too.
        """

    def close(self) -> None: ...
