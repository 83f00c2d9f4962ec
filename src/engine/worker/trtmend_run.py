"""Serves runs of one engine over stdin, which is a socket.

A message is its length, the length of its head, a head in JSON, and the bytes of the tensors that the head lists.
"""

import contextlib
import json
import os
import statistics
import struct
import time
from pathlib import Path
from typing import Any, BinaryIO, Callable, List, Optional, Tuple

from trtmend_common import Json, Stop, choose_device, import_tensorrt, load_plugins, own_fault
from trtmend_engine import Engine, NamedEngine, NumberedEngine
from trtmend_gpu import Gpu
from trtmend_layers import time_layers
from trtmend_options import prepare_runtime, restore_weights

Message = Tuple[Json, List[bytes]]

WARM_UP_SECONDS = 0.2
TIMED_SECONDS = 1.0


def receive(channel: BinaryIO) -> Optional[Message]:
    lengths = channel.read(16)
    if len(lengths) < 16:
        return None
    head = json.loads(channel.read(struct.unpack("<QQ", lengths)[1]).decode())
    return head, [channel.read(tensor["bytes"]) for tensor in head.get("tensors", [])]


def send(channel: BinaryIO, head: Json, contents: List[bytes]) -> None:
    text = json.dumps(head).encode()
    channel.write(struct.pack("<QQ", 8 + len(text) + sum(map(len, contents)), len(text)) + text)
    channel.writelines(contents)
    channel.flush()


def compiled(trt: Any, plan: Any, gpu: Gpu, cache_file: str) -> Engine:
    """TensorRT-RTX compiles the kernels of a profile on its first use, which must not count as the time of a run."""
    config = plan.create_runtime_config()
    cache = config.create_runtime_cache()
    old = Path(cache_file).read_bytes() if os.path.isfile(cache_file) else b""
    # A file that it does not take may be anything, and is left alone.
    may_write = cache.deserialize(old) if old else cache_file and not os.path.exists(cache_file)
    config.set_runtime_cache(cache)
    engine = NamedEngine(trt, plan, gpu, config)
    engine.owners.append(cache)
    for index in reversed(range(plan.num_optimization_profiles)):
        engine.use_profile(index)
    if may_write:
        fresh = Path(f"{cache_file}.{os.getpid()}")
        try:
            fresh.write_bytes(cache.serialize())
            fresh.replace(cache_file)
        except OSError as error:
            with contextlib.suppress(OSError):
                fresh.unlink()
            raise Stop("usage", f"cannot write {cache_file}: {error.strerror}. Correct --runtimeCacheFile.") from error
    return engine


def load(request: Json) -> Engine:
    choose_device(request["device"])
    gpu = Gpu()
    trt = import_tensorrt(request["prefers_rtx"])
    logger = trt.Logger(trt.Logger.ERROR)
    load_plugins(trt, logger, request["plugins"])
    runtime = trt.Runtime(logger)
    prepare_runtime(runtime, request.get("options", []))
    with open(request["engine"], "rb") as file:
        plan = runtime.deserialize_cuda_engine(file.read())
    if plan is None:
        raise Stop("load")
    restore_weights(trt, logger, plan, request.get("weights"))
    engine: Engine
    if hasattr(trt, "IRuntimeCache"):
        engine = compiled(trt, plan, gpu, request.get("runtime_cache", ""))
    else:
        engine = (NamedEngine if hasattr(plan, "num_io_tensors") else NumberedEngine)(trt, plan, gpu)
    engine.owners += [logger, runtime]
    return engine


def describe(engine: Engine) -> Json:
    return {
        "gpu": engine.gpu.name(),
        "specializes": engine.can_specialize(),
        "types": {name: port.type for name, port in engine.inputs.items()},
        "shapes": [[name, port.dims] for name, port in engine.inputs.items()],
        "profile": {name: port.range for name, port in engine.inputs.items() if port.range},
    }


def run_for(execute: Callable[[], None], seconds: float) -> List[float]:
    """The time of each run, from its start on the host to its end on the GPU."""
    times: List[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        execute()
        times.append(time.perf_counter() - start)
    return times


def run(engine: Engine, head: Json, contents: List[bytes]) -> Message:
    # Times are those of an engine that has run for a while.
    engine.specialize(head["mode"] != "outputs")
    if "profile" in head:
        engine.use_profile(head["profile"])
    for tensor, content in zip(head["tensors"], contents):
        engine.feed(engine.inputs[tensor["name"]], tensor["dims"], content)
    engine.prepare_outputs()
    if head["mode"] == "layers":
        return {"layers": time_layers(engine)}, []
    if head["mode"] == "replays":
        run_for(engine.execute, WARM_UP_SECONDS)
        # Each replay is the same work for the GPU, so only another process can make one longer.
        return {"seconds": min(run_for(engine.gpu.capture(engine.enqueue), TIMED_SECONDS))}, []
    if head["mode"] == "times":
        run_for(engine.execute, WARM_UP_SECONDS)
        times = run_for(engine.execute, TIMED_SECONDS)
        return {"seconds": statistics.median(times), "times": times}, []
    engine.execute()
    ports = engine.outputs.values()
    tensors = [{"name": port.name, "type": port.type, "dims": port.dims, "bytes": port.byte_count()} for port in ports]
    return {"tensors": tensors}, [port.buffer.read(port.byte_count()) for port in ports]


def serve(request: Json) -> None:
    engine = None
    with open(0, "rb", closefd=False) as incoming, open(0, "wb", closefd=False) as outgoing:
        for head, contents in iter(lambda: receive(incoming), None):
            try:
                engine = engine or load(request)
                answer, results = run(engine, head, contents) if "tensors" in head else (describe(engine), [])
                send(outgoing, dict(answer, stage="done"), results)
            except Stop as stop:
                send(outgoing, stop.answer(), [])
            except Exception as error:
                send(outgoing, own_fault(error).answer(), [])
