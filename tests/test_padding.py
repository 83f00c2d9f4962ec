"""What a user sees of bounds: counts, the overflow output, and the flags."""

import re
from pathlib import Path

import numpy as np
import pytest
from cases import run_model

ROOT = Path(__file__).resolve().parents[1]
POSITIVES = """g (float[6] x) => (float[M] y) <float zero = {0}> { keep = Greater(x, zero)  y = Compress(x, keep) }"""
# Nothing limits how far this counts.
RAMP = """g (float x) => (float[M] y) <float zero = {0}, float one = {1}> { y = Range(zero, x, one) }"""
RAMP_IN_LOOP = """g (float[3] x) => (float[3] y) <float zero = {0}, float one = {1}, int64 trips = {3}, bool go = {1}> {
    y = Loop(trips, go) <body = turn (int64 i, bool c) => (bool again, float sum) {
        again = Identity(c)  end = Gather(x, i)  ramp = Range(zero, end, one)  sum = ReduceSum <keepdims = 0> (ramp)
    }>
}"""


def fix(trtmend, text, *flags, **options):
    return trtmend.json("fix", trtmend.model(text), "-o", "fixed.onnx", *flags, **options)


def run(trtmend, x):
    outputs = run_model(trtmend.folder / "fixed.onnx", {"x": np.array(x)})
    return {name: array.tolist() for name, array in outputs.items()}


def test_a_padded_output_has_a_count_and_zeros(trtmend):
    report = fix(trtmend, POSITIVES, "--target=7.1")
    assert report["padding"] == [{"output": "y", "axis": 0, "count": "y_count"}]
    assert report["added_outputs"] == ["y_count"]
    assert [(bound["size"], bound["proven"]) for bound in report["bounds"]] == [("6", True)]
    assert run(trtmend, [-1, 2, np.nan, 4, -5, -6]) == {"y": [2, 4, 0, 0, 0, 0], "y_count": [2]}


@pytest.mark.parametrize("target", ["rtx", "10.9"])
def test_a_target_that_can_trim_keeps_the_interface(trtmend, target):
    report = fix(trtmend, POSITIVES, "--target", target)
    assert (report["padding"], report["added_outputs"]) == ([], [])
    assert run(trtmend, [-1, 2, np.nan, 4, -5, -6]) == {"y": [2, 4]}


def test_the_overflow_output_turns_true_beyond_an_assumed_bound(trtmend):
    (bound,) = fix(trtmend, RAMP, "--target=7.1")["bounds"]
    assert (bound["name"], bound["size"], bound["proven"]) == ("y", "1024", False)
    assert [run(trtmend, x)["trtmend_overflow"] for x in (0, 1024, 1025)] == [[False], [False], [True]]


def test_an_overflow_in_any_iteration_reaches_the_output(trtmend):
    fix(trtmend, RAMP_IN_LOOP, "--target=rtx", "--bound", "ramp=4")
    assert run(trtmend, [4, 0, 3]) == {"y": [6, 0, 3], "trtmend_overflow": [False]}
    for x in ([5, 0, 0], [0, 5, 0], [0, 0, 5]):
        assert run(trtmend, x)["trtmend_overflow"] == [True]


def test_a_chosen_bound_below_the_proven_one_is_watched(trtmend):
    (name,) = (bound["name"] for bound in fix(trtmend, POSITIVES, "--target=7.1")["bounds"])
    report = fix(trtmend, POSITIVES, "--target=7.1", "--bound", f"{name}=2")
    assert report["verification"]["overflowed_inputs"] > 0
    assert run(trtmend, [-1, 2, -3, 4, -5, -6]) == {"y": [2, 4], "y_count": [2], "trtmend_overflow": [False]}
    assert run(trtmend, [1, 2, -3, 4, -5, -6])["trtmend_overflow"] == [True]


def test_a_given_input_that_overflows_keeps_the_model_from_being_written(trtmend):
    np.save(trtmend.folder / "far.npy", np.float32(9))
    report = fix(trtmend, RAMP, "--target=7.1", "--bound=y=8", "--inputs=far.npy", code=1)
    assert "raise it with --bound" in report["verification"]["detail"]
    assert not (trtmend.folder / "fixed.onnx").exists()


@pytest.mark.parametrize(
    ("bound", "message"), [("y", "is not a bound"), ("y=0", "is not a bound"), ("z=4", "needs no bound")]
)
def test_a_wrong_bound_gets_a_plain_message(trtmend, bound, message):
    assert message in fix(trtmend, RAMP, "--target=7.1", "--bound", bound, code=2)["error"]


def test_the_manual_s_reader_trims_a_stored_model():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/padded-outputs.md").read_text(), re.DOTALL)
    manual = {}
    exec(code, manual)
    stored = ROOT / "tests/formats/format_1_padded.onnx"
    padding = manual["read_padding"](stored)
    assert manual["trim"](run_model(stored, {"x": np.array(3)}), padding)["y"].tolist() == [0, 1, 2]
    with pytest.raises(OverflowError):
        manual["trim"](run_model(stored, {"x": np.array(9)}), padding)


def test_a_stored_padded_model_still_verifies_and_builds(trtmend):
    stored = ROOT / "tests/formats/format_1_padded.onnx"
    assert trtmend.json("verify", trtmend.model(RAMP), stored)["verification"]["verdict"] == "equal"
    assert trtmend.build(stored)["repairs"] == 0
