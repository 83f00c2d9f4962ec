"""Times a call through load beside other ways to run the same engine."""

import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import trtmend
from trtmend._runtime.library import find_library

from tests.cases import Case

ROUNDS = 10
CALLS_A_ROUND = 200
# TensorRT-RTX compiles the kernels for a shape in the background.
WARM_UP_SECONDS = 5
MOST_OVERHEAD = 1.1


class Bare:
    """An execution context whose tensors are all bound once."""

    def __init__(self, engine: Any, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        import torch

        self.context, self.stream = engine.create_execution_context(), torch.cuda.Stream()
        self.inputs, self.outputs = inputs, {name: torch.zeros_like(one) for name, one in outputs.items()}
        for name, tensor in inputs.items():
            self.context.set_input_shape(name, tuple(tensor.shape))
        for name, tensor in (inputs | self.outputs).items():
            self.context.set_tensor_address(name, tensor.data_ptr())
        self.handle = self.stream.cuda_stream
        torch.cuda.synchronize()

    def enqueue(self) -> None:
        if not self.context.execute_async_v3(self.handle):
            raise RuntimeError("TensorRT refused the run")
        self.stream.synchronize()

    def with_copies(self, feed: dict[str, Any]) -> dict[str, Any]:
        import torch

        for name, array in feed.items():
            self.inputs[name].copy_(torch.from_numpy(array))
        self.enqueue()
        return {name: tensor.cpu().numpy() for name, tensor in self.outputs.items()}


def polygraphy_runner(library: Any, engine: Any) -> Any:
    if library.is_rtx:
        os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = "1"
        sys.modules.setdefault("tensorrt_rtx", library.trt)
    from polygraphy.backend.trt import TrtRunner

    runner = TrtRunner(engine)
    runner.activate()
    return runner


def medians_in_ms(contestants: dict[str, Callable[[], object]]) -> dict[str, float]:
    """They take turns, so that a change of the GPU's clock meets all of them."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for call in contestants.values():
        end = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < end:
            call()
    for name, call in ROUNDS * list(contestants.items()):
        for _ in range(CALLS_A_ROUND):
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(own) for name, own in times.items()}


def overhead(case: Case, options: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    import torch

    feed = {name: np.ascontiguousarray(array[:1]) for name, array in case.samples()[0].items()}
    proto = onnx.load(case.path)
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    model = trtmend.load(proto, shapes={name: array.shape for name, array in feed.items()}, inputs=feed, **options)
    torch.cuda.set_device(model.device)
    tensors = {name: torch.from_numpy(array).cuda() for name, array in feed.items()}
    assert model.report and model.report.engine and model.report.engine.path  # noqa: PT018
    library = find_library("RTX" in model.report.engine.builder)
    runtime = library.trt.Runtime(library.logger)
    engine = runtime.deserialize_cuda_engine(model.report.engine.path.read_bytes())
    bare = Bare(engine, tensors, model(tensors))
    contestants: dict[str, Callable[[], object]] = {
        "bare": bare.enqueue,
        "torch": lambda: model(tensors),
        "numpy": lambda: model.run(None, feed),
    }
    runners = [polygraphy_runner(library, engine)] if importlib.util.find_spec("polygraphy") else []
    if runners:
        peer = "Polygraphy's TrtRunner"
        contestants[peer] = lambda: runners[0].infer(feed)
    else:
        peer = "a plain loop of copies and enqueue, since Polygraphy is not installed"
        contestants[peer] = lambda: bare.with_copies(feed)
    ms = medians_in_ms(contestants)
    for runner in runners:
        runner.deactivate()
    for outputs in (model(feed), {name: one.cpu().numpy() for name, one in model(tensors).items()}):
        for name, want in bare.with_copies(feed).items():
            np.testing.assert_allclose(outputs[name], want, rtol=1e-3, atol=1e-4 * abs(want).max(), err_msg=name)
    ratio, machine = ms["torch"] / ms["bare"], f"{library.name} on {torch.cuda.get_device_name()}"
    text = f"GPU tensors take {ms['torch']:.3f} ms, {ratio:.2f} times the {ms['bare']:.3f} of a bare enqueue"
    yield f"{text} ({machine})", ratio <= MOST_OVERHEAD
    yield f"numpy arrays take {ms['numpy']:.3f} ms, against {ms[peer]:.3f} for {peer}", ms["numpy"] < ms[peer]
