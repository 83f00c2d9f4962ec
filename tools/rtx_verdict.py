"""What the project's TensorRT-RTX makes of a model as it stands.

As a program, it takes a model and its shapes as JSON, prints the log, and exits 1 on a refusal.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx

ROOT = Path(__file__).resolve().parents[1]
WORKER = [ROOT / ".toolchain/tensorrt-rtx/bin/python", ROOT / "src/engine/worker/trtmend_worker.py"]


def rtx_verdict(model: Any, shapes: dict[str, Any]) -> tuple[bool | None, str]:
    """Whether it refuses, and its log. None where the values of a shape tensor are missing."""
    # As in trtexec, the entry of a static input holds its values.
    static = {value.name: all(dim.dim_value for dim in value.type.tensor_type.shape.dim) for value in model.graph.input}
    profile = {name: ends | {"values": static[name]} for name, ends in shapes.items() if name in static}
    request = {"prefers_rtx": True, "model": "model.onnx", "engine": "engine", "profile": profile, "pools": {}}
    request |= {"plugins": [], "tactic_sources": [], "previews": [], "old_timing_cache": None}
    request |= {"strongly_typed": False, "fp16": False, "int8": False, "no_tf32": False}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        onnx.save(model, work / "model.onnx")
        (work / "request").write_text(json.dumps(request))
        done = subprocess.run(
            [*WORKER, "request", "answer"], cwd=work, capture_output=True, text=True, errors="replace"
        )
        log = done.stdout + done.stderr
        if done.returncode > 0:
            raise RuntimeError(f"the worker failed: {log}")
        if done.returncode < 0:
            return True, log + "\nthe builder crashed"
        stage = json.loads((work / "answer").read_text())["stage"]
        return (None if stage == "usage" else stage != "done"), log


if __name__ == "__main__":
    refuses, printed = rtx_verdict(onnx.load(sys.argv[1]), json.loads(sys.argv[2]))
    print(printed)
    sys.exit(1 if refuses else 0)
