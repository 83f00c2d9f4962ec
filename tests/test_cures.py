"""How `build` cures a wrong engine. The faults are planted in the stand-in, and say nothing of TensorRT."""

import json

import numpy as np
import onnx
import pytest
from cases import run_model
from test_engines import CHAIN, SHAPES, build
from test_repairs import FIXTURES

PLANTED = [case for case in FIXTURES if "fault" in case.header]


def attempts(report):
    return [(attempt["remedy"], attempt["result"]) for attempt in report["run"]["cure"]["attempts"]]


def outputs_of(path):
    return [value.name for value in onnx.load(path).graph.output]


def test_a_barrier_cures_a_fusion_and_leaves_the_interface_alone(trtmend):
    report = build(trtmend, "--noTF32", fault="adjacent")
    run = report["run"]
    assert attempts(report) == [("barrier", "built")]
    assert (run["divergence"]["expose"], run["verification"]["verdict"]) == (["f"], "equal")
    assert min(run["latency_ms"], run["latency_before_cure_ms"]) > 0
    assert [found["code"] for found in report["findings"] if found["status"] == "repaired"] == ["TM502"]
    assert outputs_of(trtmend.folder / report["output"]) == ["y"]
    assert not list(trtmend.folder.glob("*.mismatch*"))
    trtmend("verify", "model.onnx", "model.engine", "--noTF32", "--python", trtmend.stand_in())


def test_a_fault_that_needs_an_earlier_run_is_located_too(trtmend):
    for size in (1, 2):
        np.savez(trtmend.folder / f"{size}.npz", x=np.ones((size, 4), np.float32), k=np.ones((size, 4), np.int64))
    report = build(trtmend, "--noTF32", "--inputs", "1.npz", "2.npz", fault="stale")
    assert (report["run"]["divergence"]["expose"], attempts(report)) == (["f"], [("barrier", "built")])


def test_kernels_for_single_shapes_are_checked_and_cured(trtmend):
    report = build(trtmend, "--noTF32", fault="specialized")
    assert "once TensorRT has compiled kernels for single shapes" in report["run"]["cure"]["first_failure"]
    assert (report["run"]["divergence"]["expose"], attempts(report)) == (["f"], [("barrier", "built")])


def test_an_output_is_added_only_where_a_barrier_does_not_help(trtmend):
    report = build(trtmend, "--noTF32", fault="fused")
    assert attempts(report) == [("barrier", "differs"), ("cut-fusion", "built")]
    assert report["added_outputs"] == ["f"]


@pytest.mark.parametrize("case", PLANTED, ids=lambda case: case.name)
def test_a_fixture_gets_the_cure_that_it_names(trtmend, case):
    report = trtmend.json("build", case.path, "--noTF32", "--python", trtmend.stand_in(*case.header["fault"]))
    assert report["run"]["verification"]["verdict"] == "equal"
    if case.header["expect"] == ["clean"]:
        assert (report["run"]["cure"], report["findings"], report["output"]) == (None, [], None)
    else:
        assert attempts(report) == [(*case.header["remedy"], "built")]


def test_another_optimization_level_is_the_last_resort_and_is_kept(trtmend):
    report = build(trtmend, "--noTF32", fault="level", version="8.6.1.6")
    assert attempts(report)[-1] == ("optimization-level", "built")
    assert "--builderOptimizationLevel=2: BUILT" in report["text"]
    assert report["output"] is None
    assert build(trtmend, "--noTF32", fault="level", version="8.6.1.6")["run"]["cure"] is None


def test_the_next_build_applies_the_cure_at_once_also_with_other_weights(trtmend):
    def build_scaled(factor):
        text = CHAIN.replace(" {", f" <float w = {{{factor}}}> {{", 1).replace("Mul(j, j)", "Mul(j, w)")
        return trtmend.json("build", trtmend.model(text), *SHAPES, "--noTF32", "--python", trtmend.stand_in("adjacent"))

    assert build_scaled(2)["engine"]["remedies"] == "model.remedies.json"
    report = build_scaled(3)
    assert (report["run"]["cure"], report["run"]["verification"]["verdict"]) == (None, "equal")
    assert [found["code"] for found in report["findings"] if found["status"] == "repaired"] == ["TM502"]


@pytest.mark.parametrize("change", [{"for": "another graph"}, {"remedies": [{"remedy": "none"}]}, {"remedies": 3}])
def test_remedies_that_do_not_fit_are_passed_over_and_their_file_is_kept(trtmend, change):
    build(trtmend, "--noTF32", fault="adjacent")
    file = trtmend.folder / "model.remedies.json"
    file.write_text(edited := json.dumps(json.loads(file.read_text()) | change))
    report = build(trtmend, "--noTF32", fault="adjacent")
    assert (attempts(report), report["engine"]["remedies"]) == ([("barrier", "built")], None)
    assert file.read_text() == edited


def test_remedies_that_no_longer_help_are_removed_only_if_trtmend_wrote_the_file(trtmend):
    file = trtmend.folder / "model.remedies.json"
    build(trtmend, "--noTF32", fault="adjacent")
    text = file.read_text()
    build(trtmend, "--noTF32", fault="memory", code=1)
    assert not file.exists()
    file.write_text(text + "\n")
    build(trtmend, "--noTF32", fault="memory", code=1)
    assert file.exists()


def test_without_a_cure_a_reduced_model_is_left_and_the_saved_outputs_are_the_kept_engines(trtmend):
    sample = {"x": np.ones((2, 4), np.float32), "k": np.ones((2, 4), np.int64)}
    np.savez(trtmend.folder / "real.npz", **sample)
    report = build(trtmend, "--noTF32", "--inputs=real.npz", "--save-outputs=out", fault="always", code=1)
    cure = report["run"]["cure"]
    assert {attempt["result"] for attempt in cure["attempts"]} == {"differs"}
    reduced = onnx.load(trtmend.folder / cure["reduction"]["output"])
    assert [node.op_type for node in reduced.graph.node if node.op_type != "Constant"] == ["Sub"]
    assert (trtmend.folder / cure["reduction"]["bug_report"]).exists()
    assert (report["output"], report["engine"]["path"], report["engine"]["remedies"]) == (None, None, None)
    wrong = run_model(trtmend.folder / trtmend.model(CHAIN.replace("Sub", "Add"), "wrong.onnx"), sample)
    np.testing.assert_allclose(np.load(trtmend.folder / "out/outputs0.npz")["y"], wrong["y"], rtol=1e-5)


def test_the_number_of_rebuilds_holds(trtmend):
    run = build(trtmend, "--noTF32", "--max-rebuilds=2", "--retry-seconds=20", fault="always", code=1)["run"]
    assert run["divergence"]["builds"] + len(run["cure"]["attempts"]) == 2
    assert run["cure"]["ran_out_of_budget"]
