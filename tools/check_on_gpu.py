"""Repairs cases for a real TensorRT, builds and runs them on a GPU, and compares with the originals in ONNX Runtime.

A case is a folder with a case.json, or a fixture from tests/rules/ that the target should end up accepting.
This script needs tests/requirements.txt; the interpreter given as --python needs tensorrt and numpy.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

import cases  # noqa: E402


def execute(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, check=False)
    if done.returncode:
        reason = (done.stderr or done.stdout).rpartition("NO ENGINE.")[2]
        raise RuntimeError(f"exit {done.returncode}: {reason[-700:]}")
    return done.stdout


def original_result(case: Any, sample: Any) -> Any:
    """None where a fixture's profile includes sizes on which the original itself fails."""
    try:
        return cases.run_model(case.path, sample)
    except Exception:
        if not case.header:
            raise
        return None


def check(case: Any, options: argparse.Namespace, work: Path) -> str:
    fixed, engine = work / "fixed.onnx", work / "model.engine"
    fix = [options.trtmend, "fix", case.path, "-o", fixed, "--target", options.target, "--verify-seconds=5"]
    repairs = json.loads(execute(*fix, *case.flags(), *options.flag, "--format=json"))["repairs"]
    build = [options.trtmend, "build", fixed, f"--saveEngine={engine}", "--python", options.python]
    execute(*build, *case.flags(), "--noTF32", "--tacticSources=-CUDNN")

    expected = [(sample, result) for sample in case.samples() if (result := original_result(case, sample))]
    samples = [sample for sample, _ in expected]
    if not samples:
        raise RuntimeError("the original runs on no sample")
    files = [work / f"{index}.npz" for index in range(len(samples))]
    for file, sample in zip(files, samples, strict=True):
        np.savez(file, **sample)
    execute(options.python, ROOT / "tools/run_engine.py", engine, *files)
    for file, (_, result) in zip(files, expected, strict=True):
        cases.assert_same(cases.trimmed(np.load(file.with_suffix(".out.npz")), fixed), result)
    return f"{repairs}\t{len(samples)}\tmatches"


def verdict(case: Any, options: argparse.Namespace) -> str:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as work:
        try:
            result = check(case, options, Path(work))
        except Exception as error:
            result = f"\t\tFAILS: {' '.join(str(error).split())[:700]}"
    return f"{case.name}\t{time.monotonic() - start:.0f}\t{result}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--python", required=True)
    parser.add_argument("--target", default="8.5")
    parser.add_argument("--trtmend", default=ROOT / "build/trtmend")
    parser.add_argument("--flag", action="append", default=[], help="for 'trtmend fix', as in --flag=--static-shapes")
    parser.add_argument("--jobs", type=int, default=12)
    options = parser.parse_args()

    def applies(case: Any) -> bool:
        return not case.header or (options.target in case.header["target"] and case.header["expect"] != ["open"])

    chosen = list(filter(applies, map(cases.Case.load, options.paths)))
    print("case\tseconds\trepairs\tsamples\tverdict")
    failures = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for future in as_completed(pool.submit(verdict, case, options) for case in chosen):
            line = future.result()
            print(line, flush=True)
            failures += not line.endswith("\tmatches")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
