from __future__ import annotations

from typing import Any, Collection, Mapping, Sequence

from trtmend._contract import Contract, TensorSpec
from trtmend._errors import Error, UsageError
from trtmend._results import Report
from trtmend._runtime.backend import NEXT_CACHES, Backend, Bundle
from trtmend._runtime.decoding import Decoding
from trtmend._runtime.fixed_decoding import FixedDecoding
from trtmend._runtime.inputs import Inputs
from trtmend._runtime.outputs import Outputs
from trtmend._runtime.tensors import is_torch


def check_fit(contract: Contract, backend: Backend) -> None:
    """TensorRT may drop an input that nothing reads."""
    outputs = {spec.name for spec in contract.outputs}.union(contract.hidden_outputs)
    strays = (backend.input_types.keys() - {spec.name for spec in contract.inputs}) | (
        backend.output_types.keys() ^ outputs
    )
    if strays:
        raise UsageError(
            f"the contract belongs to another model, since only one of the two has '{min(strays)}'. "
            "Give the right contract, or build the engine again."
        )


class Model:
    """What `load` returns: an engine, or a repaired model, that is called as the original is.

    Any number of threads may call it. A call returns when its outputs are complete, and later calls leave them alone.
    """

    def __init__(self, backend: Backend, contract: Contract, report: Report | None = None) -> None:
        check_fit(contract, backend)
        self._backend, self._contract = backend, contract
        self._inputs, self._outputs = Inputs(contract, backend), Outputs(contract, backend)
        # "cpu" or "cuda:N".
        self.device = "cpu" if backend.device is None else f"cuda:{backend.device}"
        # Of the repair or the build, if `load` was given an ONNX model. It may come from the cache.
        self.report = report

    def get_inputs(self) -> list[TensorSpec]:
        return list(self._inputs.specs.values())

    def get_outputs(self) -> list[TensorSpec]:
        return list(self._outputs.specs.values())

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        keep: Collection[str] = (),
    ) -> list[Any]:
        """As ONNX Runtime's: numpy arrays for these names, or for all outputs. `run_options` has no effect.

        On a GPU, the outputs that `keep` names stay there, as GpuArrays that a later call takes without a copy.
        """
        if isinstance(output_names, str) or isinstance(keep, str) or not isinstance(input_feed, Mapping):
            raise UsageError("run takes lists of names and a dict of inputs, as in run(['y'], {'x': x}).")
        return self._run(list(output_names or self._outputs.specs), input_feed, keep, None)

    def __call__(self, /, *inputs: Any, **named: Any) -> dict[str, Any]:
        """Takes the inputs in order, by name, or as one dict, and returns the outputs by name.

        If an input is a torch tensor, so are the outputs, and on the GPU if one of them is there.
        """
        if len(inputs) > len(self._inputs.specs):
            raise UsageError(f"the call has {len(inputs)} inputs, and the model takes {list(self._inputs.specs)}.")
        is_dict = len(inputs) == 1 and isinstance(inputs[0], Mapping)
        feed = dict(inputs[0] if is_dict else zip(self._inputs.specs, inputs))
        for name in feed.keys() & named.keys():
            raise UsageError(f"the call has '{name}' twice. Give it once.")
        feed.update(named)
        torch_device = None
        for value in feed.values():
            if is_torch(value) and (torch_device is None or value.is_cuda):
                torch_device = value.device
        names = list(self._outputs.specs)
        return dict(zip(names, self._run(names, feed, (), torch_device)))

    def sequence(self) -> Decoding:
        """For a decoder: a callable that runs one step at a time, and keeps the caches in between."""
        caches, fixed = self._contract.caches, self._contract.fixed_caches
        if not caches:
            raise UsageError("trtmend knows no cache of this model. Call it directly, or see run(..., keep=...).")
        if fixed:
            return FixedDecoding(self, caches, self._backend.profiles, fixed)
        return Decoding(self, caches, self._backend.profiles)

    def _bundle(self, caches: Mapping[str, Any], outputs: Mapping[str, str]) -> Bundle:
        return self._backend.bundle({name: self._inputs.take(name, one) for name, one in caches.items()}, outputs)

    def _run(
        self,
        names: list[str],
        feed: Mapping[str, Any],
        keep: Collection[str],
        torch_device: Any,
        caches: Bundle | None = None,
    ) -> list[Any]:
        """With `caches`, the next ones follow the outputs."""
        places = self._outputs.places(names, keep, torch_device)
        inputs, profile = self._inputs.prepare(feed, caches)
        try:
            results = self._backend.run(inputs, profile, places, caches)
        except Error as error:
            if "trtmend_guard/" not in str(error):
                raise
            raise UsageError(
                "the inputs are outside the sizes for which the model was repaired, so its guard has stopped the run. "
                f"Repair the original again with shapes and samples like these. {error}"
            ) from error
        outputs = self._outputs.finish(results, names, keep, torch_device)
        return [*outputs, results[NEXT_CACHES]] if caches else outputs

    def close(self) -> None:
        """Frees its memory, once the calls in progress have ended. Their outputs stay valid."""
        self._backend.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
