"""Calls one model from many threads with changing shapes, and watches the memory."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx.parser
import trtmend

THREADS = 8
MOST_ROWS = 256
# Each thread keeps a shape for this many calls, which lets a CUDA graph come and go.
CALLS_A_SHAPE = 6
# Allocators take memory in steps of this order. A leak of 100 bytes a call would exceed it in 100,000 calls.
SLACK_MIB = 8
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[N,16] x) => (float[N,16] twice, float[K,16] chosen) <float zero = {0}, int64 first = {0}> {
        twice = Add(x, x)  column = Gather <axis = 1> (x, first)  is = Greater(column, zero)
        chosen = Compress <axis = 0> (twice, is) }"""


def used_mib(device: str) -> list[float]:
    """On the host, and then on the GPU, where other processes do not count."""
    used = [int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")]
    if device != "cpu":
        import pynvml

        pynvml.nvmlInit()
        gpu = pynvml.nvmlDeviceGetHandleByIndex(int(device.partition(":")[2]))
        users = {one.pid: one.usedGpuMemory for one in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)}
        used.append(users[os.getpid()])
    return [size / 2**20 for size in used]


def outputs_of(model: Any, x: Any, way: int) -> list[Any]:
    """Takes turns among numpy arrays, kept outputs, torch tensors on a side stream, and DLPack in both directions."""
    if way == 0:
        return list(model.run(None, {"x": x}))
    if way == 1 or model.device == "cpu":
        half, _ = model.run(None, {"x": x / 2}, keep=["twice"])
        return [np.asarray(one) for one in model.run(None, {"x": half}, keep=["twice", "chosen"])]
    import torch

    with torch.cuda.stream(torch.cuda.Stream(model.device)):
        tensor = torch.from_numpy(x / 2).to(model.device) * 2
        if way == 2:
            return [one.cpu().numpy() for one in model(tensor).values()]
        foreign = SimpleNamespace(__dlpack__=tensor.__dlpack__, __dlpack_device__=tensor.__dlpack_device__)
        kept = model.run(None, {"x": foreign}, keep=["twice", "chosen"])
        return [torch.from_dlpack(one).cpu().numpy() for one in kept]


def threads(calls: int, options: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    model = trtmend.load(onnx.parser.parse_model(MODEL), sizes={"N": (1, 32, MOST_ROWS)}, contexts=4, **options)

    def count_wrong(seed: int, count: int) -> int:
        random, wrong = np.random.default_rng(seed), 0
        for call in range(count):
            if call % CALLS_A_SHAPE == 0:
                rows, way = int(random.integers(1, MOST_ROWS + 1)), int(random.integers(4))
            x = random.standard_normal((rows, 16), np.float32)
            twice, chosen = outputs_of(model, x, way)
            wrong += not (np.array_equal(twice, 2 * x) and np.array_equal(chosen, 2 * x[x[:, 0] > 0]))
        return wrong

    with model, ThreadPoolExecutor(THREADS) as pool:
        # The buffers reach their largest size in these first calls.
        wrong = sum(pool.map(count_wrong, range(THREADS), [calls // THREADS // 5] * THREADS))
        before = used_mib(model.device)
        wrong += sum(pool.map(count_wrong, range(THREADS, 2 * THREADS), [-(-calls // THREADS)] * THREADS))
        after = used_mib(model.device)
    yield f"{wrong} wrong results in {calls} calls and their warm-up", wrong == 0
    for place, first, last in zip(("host", "GPU"), before, after, strict=False):
        yield f"{place} memory went from {first:.1f} to {last:.1f} MiB", last - first < SLACK_MIB
