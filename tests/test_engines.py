"""How trtmend runs an engine and explains a mismatch, against the stand-in of stand_ins/."""

import numpy as np
import pytest

CHAIN = """g (float[N,4] x, int64[N,4] k) => (float[N,4] y) {
    a = Cast <to = 1> (k)  b = Mul(x, a)  c = Sin(b)  d = Cos(c)  e = Add(d, x)  f = Tanh(e)
    [culprit] g = Sub(f, c)
    h = Neg(g)  i = Sin(h)  j = Add(i, x)  y = Mul(j, j) }"""
SELECTS = "g (float[6] x) => (int64[1,?] at) <float zero = {0}> { positive = Greater(x, zero)  at = NonZero(positive) }"
SHAPES = ["--minShapes=x:1x4,k:1x4", "--optShapes=x:2x4,k:2x4", "--maxShapes=x:5x4,k:5x4"]


def build(trtmend, *flags, fault="", version="8.5.3.1", code=0):
    python = trtmend.stand_in(fault, version)
    return trtmend.json("build", trtmend.model(CHAIN), *SHAPES, "--python", python, *flags, code=code)


@pytest.mark.parametrize("version", ["8.2.1.8", "8.5.3.1"])
def test_a_right_engine_is_compared_timed_and_its_outputs_saved(trtmend, version):
    x, k = np.ones((3, 4), np.float32), np.zeros((3, 4), np.int64)
    np.savez(trtmend.folder / "real.npz", x=x, k=k)
    run = build(trtmend, "--inputs=real.npz", "--save-outputs=out", version=version)["run"]
    assert (run["gpu"], run["verification"]["verdict"]) == ("stand-in GPU", "equal")
    assert run["latency_ms"] > 0
    expected = (np.sin(-np.tanh(2)) + 1) ** 2
    np.testing.assert_allclose(np.load(trtmend.folder / "out/outputs0.npz")["y"], expected * x, rtol=1e-4)


def test_a_wrong_engine_is_set_aside_and_its_first_wrong_tensor_named(trtmend):
    (trtmend.folder / "model.engine").write_text("earlier")
    report = build(trtmend, "--saveEngine=model.engine", "--retry-seconds=30", fault="always", code=1)
    found = report["run"]["divergence"]
    assert (found["tensor"], found["node"], found["op"], found["type"]) == ("g", "culprit", "Sub", "float")
    assert (found["untried_tensors"], found["expose"]) == (0, [])
    assert (trtmend.folder / report["run"]["wrong_engine"]).exists()
    assert (trtmend.folder / report["run"]["verification"]["saved_input"]).exists()
    assert (trtmend.folder / "model.engine").read_text() == "earlier"


def test_an_exposed_tensor_becomes_an_output(trtmend):
    report = build(trtmend, "--noTF32", "--expose=f", fault="fused")
    assert (report["run"]["verification"]["verdict"], report["run"]["cure"]) == ("equal", None)


def test_an_engine_that_tf32_spoils_is_built_without(trtmend):
    run = build(trtmend, fault="tf32")["run"]
    assert run["dropped_tf32"]
    assert run["verification"]["arithmetic"] == "fp32"
    assert not list(trtmend.folder.glob("*.mismatch*"))


def test_a_refusal_is_not_blamed_on_complaints_about_the_timing_cache(trtmend):
    engine = build(trtmend, "--timingCacheFile=cache", fault="memory", code=1)["engine"]
    assert "timing cache will not be used" in (trtmend.folder / engine["log"]).read_text()
    assert engine["failure"].endswith("(out of memory)")
    assert engine["error"]["kind"] == "memory"


def test_an_engine_that_is_wrong_now_and_then_is_a_mismatch(trtmend):
    run = build(trtmend, "--max-rebuilds=0", fault="race", code=1)["run"]
    assert "right in some runs and wrong in others" in run["verification"]["detail"]


def test_an_engine_that_crashes_is_a_mismatch(trtmend):
    run = build(trtmend, "--max-rebuilds=0", fault="crash", code=1)["run"]
    assert "crashed" in run["verification"]["detail"]


def test_verify_takes_an_engine_and_the_profile_from_it(trtmend):
    build(trtmend, "--skipInference", fault="always")
    verify = ["verify", "model.onnx", "model.engine", "--python", trtmend.stand_in()]
    assert "MISMATCH: the engine differs" in trtmend(*verify, code=1).stdout
    build(trtmend, "--skipInference")
    assert "the engine matches the original" in trtmend(*verify).stdout
    (trtmend.folder / "model.engine").write_text("damaged")
    assert "this is no plan" in trtmend(*verify, code=2).stderr


@pytest.mark.parametrize("flags", [[], ["--static-shapes"]])
def test_outputs_whose_size_depends_on_data_are_read_padded_or_not(trtmend, flags):
    python = ["--python", trtmend.stand_in()]
    assert trtmend.json("build", trtmend.model(SELECTS), *python, *flags)["run"]["verification"]["verdict"] == "equal"
    for model in ["model.onnx", *trtmend.folder.glob("model.fixed.onnx")]:
        assert trtmend.json("verify", model, "model.engine", *python)["verification"]["verdict"] == "equal"


def test_without_a_gpu_the_report_says_that_nothing_ran(trtmend, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    model, python = trtmend.model(CHAIN), ["--python", trtmend.rtx]
    assert "built but NOT RUN" in trtmend("build", model, *SHAPES, *python).stdout
    assert "cannot run model.engine" in trtmend("verify", model, "model.engine", *python, code=3).stderr


def test_an_engine_that_ties_alone_decide_is_neither_blamed_nor_handed_over(trtmend):
    """Rounding decides the comparison, so the original differs from itself when its input moves a little."""
    model = trtmend.model("""g (float[64] x) => (bool[64] y) <float large = {100}> {
        raised = Add(x, large)  back = Sub(raised, large)  y = Less(x, back) }""")
    np.save(trtmend.folder / "x.npy", np.linspace(0.1, 0.9, 64, dtype=np.float32))
    flags = ["--noTF32", "--inputs=x.npy", "--verify-seconds=0", "--python", trtmend.stand_in("always")]
    run = trtmend.json("build", model, *flags, code=1)["run"]
    assert run["verification"]["verdict"] == "could_not_verify"
    assert run["verification"]["noisy_inputs"] > 0
    assert [file.name for file in trtmend.folder.glob("*.engine")] == [run["unverified_engine"]]


def test_a_fault_of_the_worker_is_not_blamed_on_the_model(trtmend):
    found = build(trtmend, fault="api", code=1)["run"]["verification"]
    assert found["verdict"] == "could_not_verify"
    assert "no fault of the model" in found["detail"]
    assert not (trtmend.folder / "model.engine").exists()
    assert not list(trtmend.folder.glob("*.mismatch*"))


@pytest.mark.parametrize(("fault", "code"), [("no-context", 1), ("no-room", 0)])
@pytest.mark.parametrize("is_rtx", [True, False])
def test_an_engine_that_cannot_prepare_a_run_fails_unless_memory_is_short(trtmend, fault, code, is_rtx):
    model = trtmend.model("g (float[4] x) => (float[4] y) { y = Relu(x) }")
    python = trtmend.rtx_stand_in(fault) if is_rtx else trtmend.stand_in(fault, "10.7.0.23")
    report = trtmend.json("build", model, "--python", python, code=code)
    assert "could not prepare a run" in report["text"]
    assert (trtmend.folder / "model.engine").exists() == (code == 0)
