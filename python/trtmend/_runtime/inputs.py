"""Checks a caller's inputs against the original's declarations and the profiles, and converts them for the backend."""

from __future__ import annotations

import difflib
from typing import Any, Collection, Mapping, Sequence

import numpy as np

from trtmend._contract import Contract, Profile, TensorSpec
from trtmend._errors import UsageError
from trtmend._runtime.backend import Backend, Bundle
from trtmend._runtime.dtypes import dtype_of, for_engine, from_python
from trtmend._runtime.gpu_array import GpuArray
from trtmend._runtime.tensors import Tensor, as_tensor


def unknown_name(name: object, kind: str, names: Collection[str]) -> UsageError:
    guesses = difflib.get_close_matches(str(name), list(names), n=1)
    hint = f" Did you mean '{guesses[0]}'?" if guesses else ""
    return UsageError(f"the model has no {kind} {name!r}. Its {kind}s are {', '.join(map(repr, names))}.{hint}")


def text_of(shape: Sequence[object]) -> str:
    return "[" + ",".join("?" if axis is None else str(axis) for axis in shape) + "]"


def check_declared_shape(spec: TensorSpec, shape: tuple[int, ...]) -> None:
    if spec.shape is None:
        return
    differs = any(isinstance(axis, int) and axis != length for axis, length in zip(spec.shape, shape))
    if differs or len(shape) != len(spec.shape):
        raise UsageError(f"'{spec.name}' has the shape {text_of(shape)}, and the model takes {text_of(spec.shape)}.")


def outside(profile: Profile, points: Mapping[str, tuple[int, ...]]) -> str:
    """How the inputs leave the profile; empty if they do not."""
    for name, ends in profile.items():
        if not ends.holds(points[name]):
            what = "values" if ends.holds_values else "shape"
            low, high = text_of(ends.min), text_of(ends.max)
            return f"'{name}' has the {what} {text_of(points[name])}, outside the range from {low} to {high}"
    return ""


class Inputs:
    def __init__(self, contract: Contract, backend: Backend) -> None:
        self.specs = {spec.name: spec for spec in contract.inputs}
        self.types = {spec.name: dtype_of(spec.element) for spec in contract.inputs}
        self.tied_axes = set(contract.tied_axes)
        self.backend_types, self.device = backend.input_types, backend.device
        self.profiles = backend.profiles or [{}]
        # A narrow profile has kernels for just those sizes, as a decoder's for one new token has.
        widths = [sum(sum(ends.max) - sum(ends.min) for ends in profile.values()) for profile in self.profiles]
        self.narrowest_first = sorted(range(len(widths)), key=widths.__getitem__)
        self.shape_inputs = [name for name, ends in self.profiles[0].items() if ends.holds_values]
        # The sizes that were checked last, and their profile. Threads replace the pair as a whole.
        self.last: tuple[object, int] = (None, 0)

    def prepare(self, feed: Mapping[str, Any], caches: Bundle | None = None) -> tuple[dict[str, Tensor], int]:
        """Returns the backend's inputs beside the caches, and the narrowest profile that holds all."""
        shapes = dict(caches.shapes) if caches else {}
        if feed.keys() | shapes.keys() != self.specs.keys():
            self.refuse_names({**shapes, **feed})
        tensors = {name: self.take(name, value) for name, value in feed.items()}
        shapes.update({name: tensor.shape for name, tensor in tensors.items() if self.types[name] is not None})
        values = {}
        for name in self.shape_inputs:
            tensors[name] = array = np.asarray(tensors[name])
            values[name] = tuple(array.ravel().tolist())
        sizes, profile = self.last
        if sizes != (shapes, values):
            profile = self.choose_profile(shapes, values)
            self.last = (shapes, values), profile
        types = self.backend_types
        return {name: self.convert(name, one, types[name]) for name, one in tensors.items() if name in types}, profile

    def refuse_names(self, feed: Mapping[str, Any]) -> None:
        for name in feed:
            if name not in self.specs:
                raise unknown_name(name, "input", self.specs)
        missing = ", ".join(repr(name) for name in self.specs if name not in feed)
        raise UsageError(f"the call lacks {missing}. The model's inputs are {', '.join(map(repr, self.specs))}.")

    def take(self, name: str, value: Any) -> Any:
        dtype = self.types[name]
        if dtype is None:
            return value
        tensor = as_tensor(name, value)
        if tensor is None:
            return from_python(name, value, dtype)
        if tensor.dtype != dtype:
            raise UsageError(f"'{name}' is {tensor.dtype}, and the model takes {dtype}. Convert it to that.")
        if isinstance(tensor, GpuArray) and tensor.device != self.device:
            place = "the CPU" if self.device is None else f"GPU {self.device}"
            raise UsageError(f"'{name}' is on GPU {tensor.device}, and the model runs on {place}. Move it there.")
        return tensor

    def convert(self, name: str, tensor: Tensor, dtype: np.dtype[Any] | None) -> Tensor:
        return tensor if dtype is None or tensor.dtype == dtype else for_engine(name, np.asarray(tensor), dtype)

    def choose_profile(self, shapes: Mapping[str, tuple[int, ...]], values: Mapping[str, tuple[int, ...]]) -> int:
        for name, shape in shapes.items():
            check_declared_shape(self.specs[name], shape)
        self.check_ties(shapes)
        reasons = [outside(profile, {**shapes, **values}) for profile in self.profiles]
        if "" in reasons:
            return next(index for index in self.narrowest_first if not reasons[index])
        if len(reasons) > 1:
            reasons = [f"for profile {index}, {reason}" for index, reason in enumerate(reasons)]
        raise UsageError(f"{'; '.join(reasons)}. Load or build the original model again with wider shapes.")

    def check_ties(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        seen: dict[object, tuple[str, int]] = {}
        for name, shape in shapes.items():
            for axis, length in zip(self.specs[name].shape or [], shape):
                other, first = seen.setdefault(axis, (name, length))
                if axis in self.tied_axes and first != length:
                    raise UsageError(
                        f"the axis '{axis}' has the length {first} in '{other}' and {length} in '{name}', and the "
                        "model's guard wants them equal. If they may differ, repair it again with such a sample."
                    )
