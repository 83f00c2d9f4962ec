"""Races trtmend's reduced precisions against other tools' on a GPU, in latency and in error.

A case is a folder, as 'tools/export models --trained' writes them. Each CASE/modelopt_*.onnx is a rival, and is built
by TensorRT alone. trtmend gets the first half of the samples, and the error is measured on the others. An engine that
is in --work already is not built again. It needs tests/requirements.txt; --python needs tensorrt and numpy.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tests import cases
from tools.paths import TRTMEND

ALONE = Path(__file__).with_name("tensorrt_alone.py")
FLAGS = {
    "tf32": [],
    "fp16": ["--fp16"],
    "fp16_plain": ["--fp16", "--no-speedups"],
    "fp16_without_gpu": ["--fp16", "--skipInference"],
    "int8": ["--int8", "--fp16", "--skipInference"],
    "fp8": ["--fp8", "--skipInference"],
    "best": ["--best"],
}


def halves_of_samples(folder: Path) -> tuple[list[Path], list[Path]]:
    samples = sorted(folder.glob("samples/*.npz"))
    return samples[: len(samples) // 2], samples[len(samples) // 2 :]


def build(folder: Path, name: str, options: argparse.Namespace) -> None:
    case, engine = cases.Case.load(folder), options.work / folder.name / f"{name}.engine"
    engine.parent.mkdir(parents=True, exist_ok=True)
    given, unseen = halves_of_samples(folder)
    command = [options.python, ALONE, "build-typed", folder / f"{name}.onnx", engine, json.dumps(case.shapes)]
    if name in FLAGS:
        command = [options.trtmend, "build", case.path, f"--saveEngine={engine}", "-o", engine.with_suffix(".onnx")]
        command += [*case.flags(), "--python", options.python, "--format=json", f"--runtimeCacheFile={engine}.kernels"]
        command += [*FLAGS[name], *options.flag, "--inputs", *given]
    if not engine.exists():
        start = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        engine.with_suffix(".json").write_text(done.stdout or done.stderr)
        print(f"{case.name} {name}: exit {done.returncode} after {time.monotonic() - start:.0f} s", flush=True)
    if engine.exists():
        subprocess.run([options.python, ALONE, "run", engine, *unseen], check=False)


def error_of(engine: Path, expected: list[cases.Tensors]) -> float:
    """The largest relative L2 error of an output. Where the outputs differ in size, there is none."""
    errors: list[Any] = []
    for index, wanted in enumerate(expected):
        for name, want in wanted.items():
            got = np.load(f"{engine}.{index}.npz")[name]
            errors.append(np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.nan)
    return float(np.max(errors))


def report(folder: Path, options: argparse.Namespace) -> None:
    unseen = halves_of_samples(folder)[1]
    expected = [cases.run_model(folder / "model.onnx", dict(np.load(path))) for path in unseen]
    engines = [one for one in sorted((options.work / folder.name).glob("*.engine")) if Path(f"{one}.0.npz").exists()]
    answer = subprocess.run([options.python, ALONE, "race", unseen[0], *engines], stdout=subprocess.PIPE, check=True)
    for engine, (plain, replayed) in zip(engines, json.loads(answer.stdout.splitlines()[-1]), strict=True):
        print(
            f"{folder.name}\t{engine.stem}\t{plain:.3f}\t{replayed:.3f}\t{error_of(engine, expected):.2g}", flush=True
        )


def main(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE")
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--entrants", nargs="*", choices=FLAGS, default=["fp16", "best"], help="trtmend's")
    parser.add_argument("--flag", action="append", default=[], help="one more for trtmend; may be repeated")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--trtmend", default=TRTMEND)
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--only", choices=["build", "time"], help="one step; time on an idle machine")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        builds = [
            pool.submit(build, folder, name, options)
            for folder in (options.cases if options.only != "time" else [])
            for name in [*options.entrants, *(rival.stem for rival in folder.glob("modelopt_*.onnx"))]
        ]
    for one in builds:
        one.result()
    if options.only != "build":
        print("case\tengine\tmilliseconds\tas a CUDA graph\terror")
        for folder in options.cases:
            report(folder, options)
