"""--fp16, --bf16 and --int8. The real TensorRT-RTX builds each result."""

from pathlib import Path

import cases
import numpy as np
import onnx
import onnx.numpy_helper
import onnx.reference
import onnxruntime as ort
import pytest

NETWORK = """g (float[2,8,12,12] x) => (float[2,10] y) {
    [first] a = Conv <pads = [1,1,1,1]> (x, w1)  b = Relu(a)
    [second] c = Conv <pads = [1,1,1,1]> (b, w2)  d = Add(c, b)  e = Relu(d)
    f = ReduceMean <axes = [2,3], keepdims = 0> (e)
    [head] y = MatMul(f, w3) }"""
WEIGHTS = {"w1": (32, 8, 3, 3), "w2": (32, 32, 3, 3), "w3": (32, 10)}


def network(trtmend, **gains):
    return with_weights(trtmend, NETWORK, WEIGHTS, gains)


def with_weights(trtmend, text, shapes, gains):
    random = np.random.default_rng(0)
    model = onnx.load(trtmend.model(text))
    for name, shape in shapes.items():
        weights = gains.get(name, 1) * random.normal(0, 0.1, shape)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
    onnx.save(model, trtmend.folder / "model.onnx")
    return trtmend.folder / "model.onnx"


def sample(trtmend, name="real.npz", gain=1):
    inputs = {"x": gain * np.random.default_rng(len(name)).normal(size=(2, 8, 12, 12)).astype(np.float32)}
    np.savez(trtmend.folder / name, **inputs)
    return inputs


def error_of(trtmend, inputs):
    """ONNX's reference evaluator really computes in the narrow types, which ONNX Runtime may not."""
    narrowed = onnx.load(trtmend.folder / "model.fixed.onnx")
    onnx.checker.check_model(narrowed, full_check=True)
    [got] = onnx.reference.ReferenceEvaluator(narrowed).run(None, inputs)
    want = cases.run_model(trtmend.folder / "model.onnx", inputs)["y"]
    assert got.dtype == np.float32
    return np.abs(got - want).max() / np.abs(want).max()


@pytest.mark.parametrize(("flag", "share"), [("--fp16", 0.02), ("--bf16", 0.05)])
def test_every_product_is_narrowed_and_the_interface_stays(trtmend, flag, share):
    inputs = sample(trtmend)
    precision = trtmend.build(network(trtmend), flag, "--inputs=real.npz")["precision"]
    assert (precision["types"][0]["products"], precision["types"][0]["kept"]) == (3, [])
    assert precision["types"][0]["others_in_float"]["ReduceMean"] == 1
    assert precision["verification"]["largest_errors"]["y"] > 1e-5, "the verification did not round"
    assert 0 < error_of(trtmend, inputs) < share


def test_a_safe_softmax_a_residual_sum_and_a_norm_are_no_islands_of_fp32(trtmend):
    text = """g (float[1,32,32] x) => (float[1,32,32] y) <float zero = {0}> {
        scores = MatMul(x, w1)  soft = Softmax(scores)  is_nan = IsNaN(soft)  safe = Where(is_nan, zero, soft)
        mixed = MatMul(safe, w2)  sum = Add(x, mixed)  normal = LayerNormalization(sum, gain)
        y = MatMul(normal, w3) }"""
    model = with_weights(trtmend, text, dict.fromkeys(("w1", "w2", "w3"), (32, 32)) | {"gain": (32,)}, {})
    inputs = {"x": np.random.default_rng(0).normal(size=(1, 32, 32)).astype(np.float32)}
    np.savez(trtmend.folder / "real.npz", **inputs)
    trtmend.build(model, "--fp16", "--inputs=real.npz")
    assert [node.op_type for node in onnx.load(trtmend.folder / "model.fixed.onnx").graph.node].count("Cast") == 2
    assert 0 < error_of(trtmend, inputs) < 0.02


def test_a_norm_that_is_spelt_out_keeps_only_its_statistics_in_fp32(trtmend):
    text = """g (float[1,32,32] x) => (float[1,32,32] y) <float two = {2}, float tiny = {1e-12}> {
        stream = MatMul(x, w1)  mean = ReduceMean <axes = [-1]> (stream)  centred = Sub(stream, mean)
        square = Pow(centred, two)  variance = ReduceMean <axes = [-1]> (square)  safe = Add(variance, tiny)
        deviation = Sqrt(safe)  normal = Div(centred, deviation)  scaled = Mul(normal, gain)
        branch = MatMul(scaled, w2)  sum = Add(stream, branch)  y = MatMul(sum, w3) }"""
    model = with_sample(trtmend, text, (1, 32, 32), gain=(32,), **dict.fromkeys(("w1", "w2", "w3"), (32, 32)))
    [narrowed] = trtmend.build(model, "--fp16", "--inputs=real.npz")["precision"]["types"]
    assert narrowed["others_in_float"] == {"ReduceMean": 2, "Sub": 1, "Pow": 1, "Add": 1, "Sqrt": 1, "Div": 1}
    assert 0 < error_of(trtmend, dict(np.load(trtmend.folder / "real.npz"))) < 0.02


def test_a_planted_overflow_stays_fp32_and_comes_out_finite(trtmend):
    inputs = sample(trtmend)
    [narrowed] = trtmend.build(network(trtmend, w2=3e4, w3=1e-2), "--fp16", "--inputs=real.npz")["precision"]["types"]
    assert {(kept["name"], kept["reason"]) for kept in narrowed["kept"]} == {("second", "range"), ("head", "range")}
    assert narrowed["products"] == 1
    assert error_of(trtmend, inputs) < 0.02


def test_a_product_that_loses_too_much_stays_fp32(trtmend):
    model = trtmend.model(
        """g (float[4,32] x, float[32,32] w) => (float[4,32] y, float[4,32] z)
        <float big = {200}, int64[1] axes = {0}> {
        shifted = Add(x, big)  [cancels] a = MatMul(shifted, w)
        sums = ReduceSum(w, axes)  b = Mul(sums, big)  y = Sub(a, b)  z = MatMul(x, w) }"""
    )
    x, w = np.random.default_rng(0).normal(size=(2, 32, 32)).astype(np.float32)
    np.savez(trtmend.folder / "real.npz", x=x[:4] / 10, w=w)
    [narrowed] = trtmend.json("fix", model, "--fp16", "--inputs=real.npz")["precision"]["types"]
    assert narrowed["kept"] == [{"name": "cancels", "op": "MatMul", "reason": "error"}]
    assert narrowed["products"] == 1


def test_int8_is_symmetric_by_channel_and_reports_its_error(trtmend):
    inputs = sample(trtmend)
    precision = trtmend.build(network(trtmend), "--int8", "--inputs=real.npz")["precision"]
    graph = onnx.load(trtmend.folder / "model.fixed.onnx").graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    constants |= {
        node.output[0]: onnx.numpy_helper.to_array(node.attribute[0].t)
        for node in graph.node
        if node.op_type == "Constant"
    }
    quantizers = [node for node in graph.node if node.op_type == "QuantizeLinear"]
    assert sorted(constants[node.input[1]].size for node in quantizers) == [1, 1, 1, 10, 32, 32]
    assert not any(constants[node.input[2]].any() for node in quantizers)
    unfused = ort.SessionOptions()
    unfused.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    [got] = ort.InferenceSession(trtmend.folder / "model.fixed.onnx", unfused).run(None, inputs)
    want = cases.run_model(trtmend.folder / "model.onnx", inputs)["y"]
    error = np.abs(got - want).max()
    assert 0 < error < 0.1 * np.abs(want).max()
    assert precision["verification"]["largest_errors"]["y"] == pytest.approx(error, rel=0.01)


def test_int8_needs_real_inputs_and_warns_of_others(trtmend):
    model = network(trtmend)
    assert "generated ones would give wrong scales" in trtmend("fix", model, "--int8", code=2).stderr
    sample(trtmend), sample(trtmend, "bright.npz", gain=255)
    done = trtmend("fix", model, "--int8", "--calibration-inputs=real.npz", "--inputs=bright.npz", code=1)
    assert "WARNING: 'x' ran from" in done.stdout
    assert not (trtmend.folder / "model.fixed.onnx").exists()


def test_a_narrowed_model_remembers_its_arithmetic(trtmend):
    model = network(trtmend)
    trtmend("fix", model, "--fp16")
    assert trtmend.json("verify", model, "model.fixed.onnx")["verification"]["arithmetic"] == "fp16"
    assert "narrowed to fp16 already" in trtmend("fix", "model.fixed.onnx", "--bf16", code=2).stderr
    assert "lacks BF16" in trtmend("fix", model, "--bf16", "--target=8.5", code=2).stderr


def test_a_stored_int8_model_of_format_1_keeps_its_arithmetic_and_calibration(trtmend):
    stored = Path(__file__).parent / "formats/format_1_int8.onnx"
    np.savez(trtmend.folder / "bright.npz", x=np.full((2, 20), 9, np.float32))
    verification = trtmend.json("verify", stored, stored, "--inputs=bright.npz")["verification"]
    assert (verification["arithmetic"], verification["tolerance_share"]) == ("int8", 0.1)
    assert verification["beyond_calibration"] == ["'x' ran from 9 to 9, but was calibrated from -1 to 1"]


@pytest.mark.parametrize(("terms", "products"), [(32, 1), (16384, 0)])
def test_a_long_sum_stays_fp32_since_an_engine_may_round_it_at_each_step(trtmend, terms, products):
    model = trtmend.model(
        f"""g (float[8,{terms}] x, float[{terms},8] w) => (float[8,8] y) <float steep = {{20}}> {{
        sums = MatMul(x, w)  phases = Mul(sums, steep)  y = Sin(phases) }}"""
    )
    random = np.random.default_rng(0)
    # FP16 holds these exactly, so only the sums are rounded.
    x, w = (random.normal(size=shape).astype(np.float16).astype(np.float32) for shape in ((8, terms), (terms, 8)))
    np.savez(trtmend.folder / "real.npz", x=x / 2 ** round(np.log2(terms) / 2 + 1), w=w)
    [narrowed] = trtmend.json("fix", model, "--fp16", "--inputs=real.npz")["precision"]["types"]
    assert narrowed["products"] == products


@pytest.mark.parametrize(("relabelled", "products"), [(1, 1), (2, 0)])
def test_the_choice_leaves_half_of_the_budget_for_the_engine(trtmend, relabelled, products):
    model = trtmend.model(
        """g (float[100,32] x, float[32,1] w, float[100,4] corners, float[100] ranks)
        => (float[100,4] boxes, float[100] scores, int32[100,1] labels) {
        sums = MatMul(x, w)  labels = Cast <to = 6> (sums)  boxes = Relu(corners)  scores = Relu(ranks) }"""
    )
    x = np.zeros((100, 32), np.float32)
    x[:, 0] = np.where(np.arange(100) < relabelled, 0.99999, 0.5)  # FP16 rounds the first to 1.
    corners, ranks = np.arange(400, dtype=np.float32).reshape(100, 4), np.linspace(0.9, 0.1, 100, dtype=np.float32)
    np.savez(trtmend.folder / "real.npz", x=x, w=np.ones((32, 1), np.float32), corners=corners, ranks=ranks)
    [narrowed] = trtmend.json("fix", model, "--fp16", "--inputs=real.npz")["precision"]["types"]
    assert narrowed["products"] == products


@pytest.mark.parametrize("target", ["8.0", "8.5", "10.3"])
@pytest.mark.parametrize("flags", [["--fp16"], ["--int8"], ["--int8", "--fp16"]])
def test_narrowing_brings_no_fault_for_the_target(trtmend, flags, target):
    sample(trtmend)
    trtmend("fix", network(trtmend), *flags, "--inputs=real.npz", "--target", target)
    assert trtmend.json("check", "model.fixed.onnx", "--target", target)["findings"] == []


def with_sample(trtmend, text, x, **shapes):
    np.savez(trtmend.folder / "real.npz", x=np.random.default_rng(1).normal(size=x).astype(np.float32))
    return with_weights(trtmend, text, shapes, {})


BRANCHES = """g (float[4,32] x) => (float[4,8] y) <float zero = {0}> {
    sum = ReduceSum <keepdims = 0> (x)  is_high = Greater(sum, zero)
    y = If(is_high) <then_branch = t () => (float[4,8] p) { p = MatMul(x, w) },
                     else_branch = e () => (float[4,8] q) { q = MatMul(x, v) }> }"""


def test_a_fault_that_narrowing_brings_is_repaired(trtmend):
    model = with_sample(trtmend, BRANCHES, (4, 32), w=(32, 8), v=(32, 8))
    assert trtmend.json("check", model, "--target=8.5")["findings"] == []
    report = trtmend.json("fix", model, "--fp16", "--inputs=real.npz", "--target=8.5")
    assert {(finding["code"], finding["status"]) for finding in report["findings"]} == {("TM307", "repaired")}
    assert report["repairs"] == len(report["findings"])
    assert report["precision"]["types"][0]["products"] == 2
    assert (report["verification"]["verdict"], "NOT VERIFIED" in report["text"]) == ("not_needed", False)
    assert trtmend.json("check", "model.fixed.onnx", "--target=8.5")["findings"] == []


def test_an_ignored_rule_stays_off_for_the_narrowed_model(trtmend):
    model = with_sample(trtmend, BRANCHES, (4, 32), w=(32, 8), v=(32, 8))
    report = trtmend.json("fix", model, "--fp16", "--inputs=real.npz", "--target=8.5", "--ignore=TM307")
    assert report["findings"] == []


def test_a_fault_that_stays_open_is_reported_once(trtmend):
    text = """g (float[N,T,32] x) => (float[?,8] y) <float zero = {0}, int64[2] rows = {-1, 8}> {
        a = MatMul(x, w)  high = Greater(a, zero)  b = Where(high, a, zero)
        flat = Reshape(b, rows)  low = Less(flat, zero)  y = Where(low, zero, flat) }"""
    flags = [with_sample(trtmend, text, (2, 3, 32), w=(32, 8)), "--target=8.5"]
    flags += ["--minShapes=x:1x1x32", "--optShapes=x:2x3x32", "--maxShapes=x:8x8x32"]
    for command in (["check"], ["fix", "--fp16", "--inputs=real.npz"]):
        assert [finding["code"] for finding in trtmend.json(*command, *flags)["findings"]] == ["TM205"]


@pytest.mark.parametrize("flag", ["--fp16", "--bf16"])
def test_a_narrowed_product_may_feed_a_recurrence(trtmend, flag):
    text = "g (float[5,2,32] x) => (float[5,1,2,8] y) { a = MatMul(x, p)  y = LSTM <hidden_size = 8> (a, w, r) }"
    model = with_sample(trtmend, text, (5, 2, 32), p=(32, 32), w=(1, 32, 32), r=(1, 32, 8))
    report = trtmend.build(model, flag, "--inputs=real.npz", "--max-retries=0")
    assert [finding["code"] for finding in report["findings"]] == ["TM407"]


def test_what_the_target_lacks_in_bf16_stays_fp32(trtmend):
    text = """g (float[2,32,8,8] x) => (float[2,8,8,8] y) {
        a = Conv(x, w)  b = HardSwish(a)  c = Conv(b, w)  [up] y = ConvTranspose <strides = [2,2]> (c, v) }"""
    model = with_sample(trtmend, text, (2, 32, 8, 8), w=(32, 32, 3, 3), v=(32, 8, 2, 2))
    report = trtmend.build(model, "--bf16", "--inputs=real.npz", "--max-retries=0")
    [narrowed] = report["precision"]["types"]
    assert (narrowed["products"], narrowed["kept"]) == (2, [{"name": "up", "op": "ConvTranspose", "reason": "target"}])
    assert (narrowed["others_in_float"], report["findings"]) == ({"HardSwish": 1}, [])


def test_tensorrt_8_gets_a_warning_of_rounding_around_a_loop(trtmend):
    model = trtmend.model(
        """g (float[4,32] x, float[32,32] w, int64 trips) => (float[4,32] y) <bool yes = {1}> {
        a = MatMul(x, w)
        looped = Loop(trips, yes, a) <body = b (int64 i, bool go, float[4,32] s) => (bool on, float[4,32] t) {
            on = Identity(go)  t = Tanh(s) }>
        y = Neg(looped) }"""
    )
    x, w = np.random.default_rng(0).normal(0, 0.3, size=(2, 32, 32)).astype(np.float32)
    np.savez(trtmend.folder / "real.npz", x=x[:4], w=w, trips=np.int64(3))

    def fixed(*flags):
        return trtmend.json("fix", model, "--fp16", "--inputs=real.npz", *flags)

    report = fixed("--target=8.5")
    [result] = report["precision"]["loop_results"]
    assert f"--expose={result}" in report["text"]
    exposed = fixed("--target=8.5", f"--expose={result}")
    assert (exposed["precision"]["loop_results"], exposed["added_outputs"]) == ([], [result])
    assert fixed("--target=10.3")["precision"]["loop_results"] == []


@pytest.mark.parametrize("looped", ["CumSum(a, axis)", "RNN <hidden_size = 8> (a, w, r)"])
def test_the_warning_covers_what_the_parser_writes_as_a_loop(trtmend, looped):
    text = f"""g (float[5,2,32] x) => (float[] y) <int64 axis = {{0}}> {{
        a = MatMul(x, p)  looped = {looped}  y = Neg(looped) }}"""
    model = with_sample(trtmend, text, (5, 2, 32), p=(32, 32), w=(1, 8, 32), r=(1, 8, 8))
    report = trtmend.json("fix", model, "--fp16", "--inputs=real.npz", "--target=8.5")
    assert report["precision"]["loop_results"] == ["looped"]


@pytest.mark.parametrize(("fault", "code", "again"), [("strict-pins", 0, 1), ("memory", 1, 0), ("", 0, 0)])
def test_only_a_region_that_fails_with_fp16_is_built_again_with_fewer_pins(trtmend, fault, code, again):
    model = with_sample(trtmend, "g (float[4,32] x) => (float[4,32] y) { y = MatMul(x, w) }", (4, 32), w=(32, 32))
    report = trtmend.json("build", model, "--fp16", "--inputs=real.npz", "--python", trtmend.stand_in(fault), code=code)
    assert (trtmend.folder / report["engine"]["log"]).read_text().count("fewer FP32 pins") == again
