"""Says whether TensorRT-RTX's parser translates ONNX's operator tests and their variants rightly, before and after
`trtmend fix`. It lists each that is not right afterwards. It needs tests/requirements.txt, but no GPU.
"""

import argparse
import subprocess
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator
from operator_variants import Variant, all_variants
from rtx_layers import Unmodelled
from rtx_network import Network, Refused

ROOT = Path(__file__).resolve().parents[1]


def right_results(variant: Variant) -> list[list[Any]]:
    """By ONNX Runtime and, as a second opinion where a result may vary, by ONNX's reference."""
    results = []
    with suppress(Exception):
        for runtime in (ort.InferenceSession, ReferenceEvaluator):
            results.append(list(map(np.asarray, runtime(variant.model.SerializeToString()).run(None, variant.sample))))
    return results


def is_close(got: Any, want: Any) -> bool:
    tolerance = 1e-2 if want.dtype == np.float16 else 1e-3
    return bool(got.shape == want.shape and np.allclose(got, want, tolerance, tolerance / 10, equal_nan=True))


def parsed(model: Any, variant: Variant, results: list[list[Any]]) -> str:
    try:
        outputs = Network(model).run(variant.sample)
    except Refused:
        return "refused"
    except Unmodelled:
        return "not modelled"
    except IndexError:
        return "wrong"
    got = [outputs[output.name] for output in variant.model.graph.output]
    return "right" if any(all(map(is_close, got, result)) for result in results) else "wrong"


def repaired(variant: Variant, trtmend: Path, *flags: str) -> Any:
    """Nothing unless trtmend exits 0."""
    command = [str(trtmend), "fix", "model.onnx", "-o", "fixed.onnx", "--target=rtx", *flags]
    (declared,) = variant.model.graph.input
    if any(dim.dim_param for dim in declared.type.tensor_type.shape.dim):
        command.append(f"--shapes={declared.name}:{'x'.join(map(str, variant.sample[declared.name].shape))}")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(variant.model, f"{folder}/model.onnx")
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        return None if done.returncode else onnx.load(f"{folder}/fixed.onnx")


class Child:
    """The parser and ONNX Runtime can crash."""

    def __init__(self) -> None:
        self.pool = ProcessPoolExecutor(1)

    def call(self, function: Any, *arguments: object) -> Any:
        try:
            return self.pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.pool = ProcessPoolExecutor(1)
            return None


def verdicts(variant: Variant, trtmend: Path, child: Child) -> tuple[str, str]:
    """On the model as it stands, and on what trtmend hands over."""
    if not (results := child.call(right_results, variant)):
        return "not run by ONNX Runtime", ""
    before = child.call(parsed, variant.model, variant, results) or "refused"
    fixed = repaired(variant, trtmend, "--no-verify")
    after = (child.call(parsed, fixed, variant, results) or "refused") if fixed else "reported"
    # Verifying them all would take an hour.
    return before, "reported" if after == "wrong" and not repaired(variant, trtmend) else after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="all, if none is named")
    parser.add_argument("--trtmend", type=Path, default=ROOT / "build/trtmend")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    ort.set_default_logger_severity(4)
    counts: Counter[tuple[str, str]] = Counter()
    child = Child()
    for variant in all_variants():
        if options.operators and variant.node.op_type not in options.operators:
            continue
        before, after = verdicts(variant, options.trtmend.resolve(), child)
        counts[before, after] += 1
        if after in ("wrong", "refused", "reported"):
            print(before, after, variant.node.op_type, variant.name, sep="\t", flush=True)
    print("models\tas they stand\tafter fix")
    for (before, after), count in sorted(counts.items()):
        print(count, before, after, sep="\t")


if __name__ == "__main__":
    main()
