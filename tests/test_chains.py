"""A property of the lowering to bounds: no chain of producers and consumers changes its result.

TRTMEND_CHAINS=N tries more seeds.
"""

import os

import onnx
import onnxruntime as ort
import pytest
from cases import assert_same, trimmed
from chains import Chain
from onnxruntime.capi import onnxruntime_pybind11_state as errors

TARGETS = {"rtx": [], "7.1": [], "8.5": ["--static-shapes"], "10.9": ["--static-shapes"]}


def runner(path):
    # Optimized, ONNX Runtime is itself wrong on some empty tensors.
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return lambda sample: dict(zip(names, session.run(None, sample), strict=True))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("TRTMEND_CHAINS", "64"))))
def test_a_random_chain_keeps_its_result(trtmend, seed, target):
    chain = Chain(seed, target)
    print(chain.place, *chain.steps)
    model, fixed = trtmend.model(chain.text()), trtmend.folder / "fixed.onnx"
    trtmend("fix", model, "-o", fixed, "--target", target, *TARGETS[target], "--no-verify", *chain.flags())
    onnx.checker.check_model(fixed)
    run_original, run_fixed = runner(model), runner(fixed)
    compared = 0
    for sample in chain.samples():
        try:
            expected = run_original(sample)
        except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
            continue  # Some operators take no empty tensor.
        assert_same(trimmed(run_fixed(sample), fixed), expected)
        compared += 1
    assert compared > 0
