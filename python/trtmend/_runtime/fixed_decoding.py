from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping

import numpy as np

from trtmend._contract import Cache, FixedCaches, Profile
from trtmend._errors import UsageError
from trtmend._runtime.backend import Bundle
from trtmend._runtime.decoding import Decoding

if TYPE_CHECKING:
    from trtmend._runtime.model import Model

COUNT, COUNT_AFTER = "trtmend_cached_tokens", "trtmend_cached_tokens_after"


class FixedDecoding(Decoding):
    """For a model with fixed caches. It counts the tokens and pads the masks, so it is called as any other."""

    def __init__(self, model: Model, caches: list[Cache], profiles: list[Profile], fixed: FixedCaches) -> None:
        super().__init__(model, [one for one in caches if one.axis is None], profiles)
        self._fixed = fixed
        self._growing = {one.input: one for one in caches if one.axis is not None}
        self._outputs = {name: one.output for name, one in self._growing.items()}
        hidden = {*self._outputs.values(), COUNT_AFTER}
        self._others = [name for name in self._others if name not in hidden]
        self._bundle: Bundle | None = None

    @property
    def caches(self) -> dict[str, Any]:
        return {**self._held, **(self._bundle.tensors() if self._bundle else {})}

    @caches.setter
    def caches(self, caches: Mapping[str, Any]) -> None:
        self._held, self._bundle = dict(caches), None

    def _run(self, feed: dict[str, Any]) -> list[Any]:
        bundle = self._bundle
        if bundle is None or not self._growing.keys().isdisjoint(feed):
            bundle = self._start(feed)
        count = np.asarray(feed[COUNT]).item()
        if not 0 <= count <= self._fixed.most_tokens:
            raise UsageError(
                f"the caches hold {count} tokens, and the model takes up to {self._fixed.most_tokens}. "
                "Load or build the original model again with larger sizes."
            )
        lengths = {}
        for name in self._fixed.masks.keys() & feed.keys():
            feed[name], lengths[name] = self._padded(name, feed[name], self._fixed.masks[name])
        *results, after, bundle = self._model._run(
            [*self._others, *self._kept, COUNT_AFTER], feed, self._kept, None, bundle
        )
        for name, length in lengths.items():
            if length < after.item():
                raise UsageError(f"'{name}' covers {length} tokens, and there are {after.item()} with the new ones.")
        self._held = {COUNT: after, **{one.input: feed[one.input] for one in self._caches}}
        self._bundle = bundle
        return results

    def _start(self, feed: dict[str, Any]) -> Bundle:
        """Takes the caches out of the feed. They may be missing, as long as their tokens, or of the fixed length."""
        given = {name: feed.pop(name) for name in self._growing if name in feed}
        if given and len(given) < len(self._growing):
            raise UsageError(f"the call lacks '{min(self._growing.keys() - given.keys())}'. Give all caches, or none.")
        caches, lengths = {}, set()
        for name, cache in self._growing.items():
            assert cache.axis is not None
            # Whatever lies beyond the count is ignored.
            value = given[name] if given else self._empty(Cache(name, cache.output, None), feed)
            caches[name], length = self._padded(name, value, cache.axis)
            lengths.add(length if given else 0)
        if len(lengths) > 1:
            raise UsageError(f"the caches hold different numbers of tokens: {sorted(lengths)}.")
        if max(lengths) <= self._fixed.most_tokens or COUNT not in feed:
            feed[COUNT] = np.array([[max(lengths)]], np.int32)
        return self._model._bundle(caches, self._outputs)

    def _padded(self, name: str, value: Any, axis: int) -> tuple[Any, int]:
        """With zeros up to the fixed length, and its own length. A shape that cannot be right is refused later."""
        tensor, declared = self._model._inputs.take(name, value), self._specs[name].shape or []
        wanted = declared[axis]
        if tensor.ndim != len(declared) or not isinstance(wanted, int) or tensor.shape[axis] >= wanted:
            return tensor, wanted if isinstance(wanted, int) else 0
        padded = np.zeros((*tensor.shape[:axis], wanted, *tensor.shape[axis + 1 :]), tensor.dtype)
        padded[tuple(map(slice, tensor.shape))] = np.asarray(tensor)
        return padded, tensor.shape[axis]
