from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping

import numpy as np

from trtmend._contract import Cache, Profile
from trtmend._errors import UsageError
from trtmend._runtime.dtypes import dtype_of

if TYPE_CHECKING:
    from trtmend._runtime.model import Model


class Decoding:
    """One text that a decoder generates. It feeds each step's caches to the next, and they never leave the GPU.

    One thread uses it at a time. Any number of them may share a model.
    """

    def __init__(self, model: Model, caches: list[Cache], profiles: list[Profile]) -> None:
        self._model, self._caches, self._profiles = model, caches, profiles
        self._specs = {spec.name: spec for spec in model.get_inputs()}
        self._kept = [cache.output for cache in caches]
        self._others = [spec.name for spec in model.get_outputs() if spec.name not in self._kept]
        self._held: dict[str, Any] = {}

    @property
    def caches(self) -> dict[str, Any]:
        """By the names of their inputs. No call changes one, so a copy of this dict is a point to go back to."""
        return self._held

    @caches.setter
    def caches(self, caches: Mapping[str, Any]) -> None:
        self._held = dict(caches)

    def __call__(self, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Any]:
        """Takes the inputs that are no caches, and returns those outputs. A cache among them replaces the kept one."""
        feed = {**self._held, **(inputs or {}), **named}
        feed.update({one.input: self._empty(one, feed) for one in self._caches if one.input not in feed})
        results = self._run(feed)
        for cache, result in zip(self._caches, results[len(self._others) :]):
            # An encoder's cache comes only from the first step.
            is_absent = cache.axis is None and 0 in result.shape
            self._held[cache.input] = feed[cache.input] if is_absent else result
        return dict(zip(self._others, results))

    def _run(self, feed: dict[str, Any]) -> list[Any]:
        return self._model.run(self._others + self._kept, feed, keep=self._kept)

    def _empty(self, cache: Cache, feed: Mapping[str, Any]) -> Any:
        spec = self._specs[cache.input]
        ranges = [profile[cache.input] for profile in self._profiles if cache.input in profile]
        shape = []
        for axis, declared in enumerate(spec.shape or []):
            ends = {end[axis] for one in ranges for end in (one.min, one.max)}
            if axis == cache.axis:
                # Zeros in place of tokens would be attended to.
                length = 0 if not isinstance(declared, int) and min(ends, default=0) == 0 else None
            elif isinstance(declared, int):
                length = declared
            else:
                length = ends.pop() if len(ends) == 1 else self._length_named(declared, feed)
            if length is None:
                why = (
                    "cannot be empty" if axis == cache.axis else f"has an axis {axis} whose length no other input tells"
                )
                raise UsageError(f"the cache '{cache.input}' {why}. Give the caches in the first call.")
            shape.append(length)
        return np.zeros(shape, dtype_of(spec.element))

    def _length_named(self, name: str | None, feed: Mapping[str, Any]) -> int | None:
        for key, value in feed.items():
            declared = self._specs[key].shape if key in self._specs else None
            for axis, length in zip(declared or [], np.shape(value)):
                if name is not None and axis == name:
                    return int(length)
        return None
