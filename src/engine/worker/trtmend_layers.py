"""The time of each of an engine's layers."""

import json
import re
import statistics
from typing import Any, Dict, List

from trtmend_common import Json
from trtmend_engine import Engine

RUNS = 9


def nodes_of_layers(engine: Engine) -> Dict[str, List[str]]:
    """TensorRT tells them only of an engine that was built with the detailed profiling verbosity."""
    if not hasattr(engine.engine, "create_engine_inspector"):
        return {}
    text = engine.engine.create_engine_inspector().get_engine_information(engine.trt.LayerInformationFormat.JSON)
    layers = [layer for layer in json.loads(text, strict=False)["Layers"] if isinstance(layer, dict)]
    return {one["Name"]: re.findall(r"\[ONNX Layer: ([^\x1e\x1f]*)\]", one.get("Metadata", "")) for one in layers}


def time_layers(engine: Engine) -> List[Json]:
    """In the order of their first run. A layer in a loop has the sum of its turns."""
    runs: List[Dict[str, float]] = []

    def report_layer_time(_self: Any, name: str, milliseconds: float) -> None:
        runs[-1][name] = runs[-1].get(name, 0) + milliseconds / 1000

    profiler = type("Profiler", (engine.trt.IProfiler,), {"report_layer_time": report_layer_time})()
    engine.owners.append(profiler)
    engine.context.profiler = profiler
    for _ in range(RUNS):
        runs.append({})
        engine.execute()
    times = {name: statistics.median(run.get(name, 0) for run in runs) for name in runs[-1]}
    nodes = nodes_of_layers(engine)
    return [{"name": name, "seconds": time, "nodes": nodes.get(name, [])} for name, time in times.items() if time > 0]
