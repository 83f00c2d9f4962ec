"""For timing.py and precisions.py, which start it in an interpreter with tensorrt and numpy.

tensorrt_alone.py build MODEL ENGINE TIMING_CACHE SHAPES_AS_JSON     builds in FP32, with nothing of trtmend
tensorrt_alone.py time ENGINE INPUTS.npz [ENGINE INPUTS.npz]...      prints the milliseconds of each, as JSON: while the
                                                                     process holds pinned memory, and without any
tensorrt_alone.py build-typed MODEL ENGINE SHAPES_AS_JSON            builds with the model's own types, and TF32
tensorrt_alone.py run ENGINE INPUTS.npz...                           writes ENGINE.N.npz for each
tensorrt_alone.py race INPUTS.npz ENGINE...                          prints the milliseconds of each, as JSON: as it is,
                                                                     and as a CUDA graph
"""

import json
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "src/engine/worker"))

import trtmend_common  # noqa: E402
import trtmend_run  # noqa: E402

trt = trtmend_common.import_tensorrt(False)
TURNS = 40
SECONDS_A_TURN = 0.02


def save_engine(model: str, engine: str, shapes: str, creation: Any, configure: Callable[[Any], None]) -> None:
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(creation))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(model):
        sys.exit(str(parser.get_error(0)))
    config = builder.create_builder_config()
    configure(config)
    profile = builder.create_optimization_profile()
    for name, ends in json.loads(shapes).items():
        profile.set_shape(name, ends["min"], ends["opt"], ends["max"])
    config.add_optimization_profile(profile)
    Path(engine).write_bytes(builder.build_serialized_network(network, config))


def build(model: str, engine: str, timing_cache: str, shapes: str) -> None:
    def configure(config: Any) -> None:
        config.clear_flag(trt.BuilderFlag.TF32)
        config.set_tactic_sources(config.get_tactic_sources() & ~(1 << int(trt.TacticSource.CUDNN)))
        cache = config.create_timing_cache(Path(timing_cache).read_bytes() if os.path.exists(timing_cache) else b"")
        config.set_timing_cache(cache, False)

    save_engine(model, engine, shapes, trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH, configure)


def build_typed(model: str, engine: str, shapes: str) -> None:
    def configure(config: Any) -> None:
        if hasattr(trt, "ComputeCapability"):
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)

    save_engine(model, engine, shapes, trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED, configure)


def feed(engine: Any, inputs: str) -> None:
    for name, array in np.load(inputs).items():
        port = engine.inputs[name]
        engine.feed(port, list(array.shape), array.astype(f"{array.dtype.kind}{port.width}").tobytes())
    engine.prepare_outputs()


def loaded(path: str, inputs: str) -> Any:
    request: dict[str, Any] = {"device": None, "prefers_rtx": False, "plugins": [], "engine": path}
    engine = trtmend_run.load(request | {"runtime_cache": f"{path}.kernels"})
    engine.specialize(True)
    feed(engine, inputs)
    return engine


def run(path: str, *samples: str) -> None:
    engine = loaded(path, samples[0])
    for index, sample in enumerate(samples):
        feed(engine, sample)
        engine.execute()
        arrays: dict[str, Any] = {}
        for name, port in engine.outputs.items():
            kind = trt.nptype(engine.engine.get_tensor_dtype(name))
            arrays[name] = np.frombuffer(port.buffer.read(port.byte_count()), kind).reshape(port.dims)
        np.savez(f"{path}.{index}.npz", **arrays)


def milliseconds(runs: list[Callable[[], None]]) -> list[float]:
    """They take turns, so that a change of the GPU's clock or of the host's load hits all alike."""
    turns = [[trtmend_run.run_for(one, SECONDS_A_TURN) for one in runs] for _ in range(1 + TURNS)]
    return [1000 * statistics.median(sum(own, [])) for own in zip(*turns[1:], strict=True)]


def time_with_pinned_memory(*words: str) -> None:
    engines = list(map(loaded, words[::2], words[1::2]))
    runs = [engine.execute for engine in engines]
    pinned = milliseconds(runs)
    for engine in engines:
        engine.gpu.call("cuMemFreeHost", engine.gpu.pinned)
    print(json.dumps(list(zip(pinned, milliseconds(runs), strict=True))), flush=True)


def race(inputs: str, *paths: str) -> None:
    engines = [loaded(path, inputs) for path in paths]
    plain = milliseconds([engine.execute for engine in engines])
    try:
        replayed = milliseconds([engine.gpu.capture(engine.enqueue) for engine in engines])
    except trtmend_common.Stop:  # An engine that waits for the host cannot be captured.
        replayed = [float("nan")] * len(engines)
    print(json.dumps(list(zip(plain, replayed, strict=True))), flush=True)


def main() -> None:
    commands: dict[str, Callable[..., None]] = {
        "build": build,
        "build-typed": build_typed,
        "run": run,
        "time": time_with_pinned_memory,
        "race": race,
    }
    commands[sys.argv[1]](*sys.argv[2:])
    os._exit(0)  # TensorRT 8.5 may crash while Python tears its objects down.


if __name__ == "__main__":
    main()
