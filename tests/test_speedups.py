"""The rewrites for speed. The real TensorRT-RTX builds each result, and a stand-in runs those that are timed."""

import collections

import cases
import numpy as np
import onnx
import onnx.numpy_helper
import onnx.reference
import pytest


def prepared(trtmend, text, shape, opset=17, **weights):
    """Writes the model with random weights of these shapes, and a sample."""
    random = np.random.default_rng(0)
    model = onnx.load(trtmend.model(f'<ir_version: 8, opset_import: ["" : {opset}]> {text}'))
    for name, dims in weights.items():
        values = random.normal(0, np.prod(dims[1:] if len(dims) > 2 else dims[:1]) ** -0.5, dims)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(model, trtmend.folder / "model.onnx")
    np.savez(trtmend.folder / "real.npz", x=random.normal(size=shape).astype(np.float32))


def applied(trtmend, *flags, gain=1):
    """Returns the speedups and the operators, once ONNX's own evaluator agrees that the model means the same."""
    report = trtmend.build("model.onnx", "--fp16", "--inputs=real.npz", "--verify-seconds=1", *flags)
    narrowed = onnx.load(trtmend.folder / "model.fixed.onnx")
    onnx.checker.check_model(narrowed, full_check=True)
    inputs = {"x": gain * np.load(trtmend.folder / "real.npz")["x"]}
    wanted = cases.run_model(trtmend.folder / "model.onnx", inputs)
    for name, want in wanted.items():
        [got] = onnx.reference.ReferenceEvaluator(narrowed).run([name], inputs)
        np.testing.assert_allclose(got, want, atol=0.01 * np.abs(want).max())
    speedups = {one["name"]: one["places"] for one in report["precision"]["speedups"]}
    return speedups, collections.Counter(node.op_type for node in narrowed.graph.node)


def convolution(trtmend, attributes, window, size, channels=3, outputs=64, opset=17):
    shape = (2, channels, *size)
    text = f"g (float{list(shape)} x) => (float[2,{outputs},?,?] y) {{ y = Conv <{attributes}> (x, w, b) }}"
    prepared(trtmend, text, shape, opset, w=(outputs, channels, *window), b=(outputs,))


@pytest.mark.parametrize(
    ("attributes", "window", "size", "opset"),
    [
        ("strides = [2,2], pads = [3,3,3,3]", (7, 7), (16, 20), 17),
        ("strides = [2,2], pads = [3,3,3,3]", (7, 7), (15, 17), 17),
        ("strides = [2,2], pads = [0,1,1,0]", (3, 5), (12, 14), 17),
        ("strides = [4,4], pads = [2,2,2,2]", (11, 11), (24, 23), 17),
        ("strides = [7,7]", (7, 7), (14, 21), 11),
        ("pads = [1,1,1,1]", (3, 3), (9, 10), 17),
    ],
)
def test_a_convolution_of_few_channels_gets_its_stride_packed(trtmend, attributes, window, size, opset):
    convolution(trtmend, attributes, window, size, opset=opset)
    assert applied(trtmend)[0] == {"pack-strides": 1}


@pytest.mark.parametrize(
    ("attributes", "more"),
    [
        ("strides = [2,2]", {"channels": 8}),
        ("strides = [2,2]", {"outputs": 32}),
        ("strides = [2,1]", {}),
        ("strides = [2,2], dilations = [2,2]", {}),
        ('strides = [2,2], auto_pad = "SAME_UPPER"', {}),
        # The last row and column are in no patch.
        ("strides = [3,3]", {}),
    ],
)
def test_other_convolutions_keep_their_form(trtmend, attributes, more):
    convolution(trtmend, attributes, (3, 3), (16, 16), **more)
    assert applied(trtmend)[0] == {}


@pytest.mark.parametrize(
    ("channels", "batch", "flags", "groups"),
    [
        (512, 2, [], 8),
        (512, "N", ["--sizes=N=1:2:4"], 8),
        (512, "N", ["--sizes=N=1:2:256"], 8),
        (512, "N", ["--sizes=N=1:256:256"], 1),
        (512, "N", ["--sizes=N=1:2:2500"], 1),
        (256, 2, [], 1),
        (520, 2, [], 1),
    ],
)
def test_long_sums_of_a_small_result_are_spread(trtmend, channels, batch, flags, groups):
    text = f"""g (float[{batch},{channels},5,6] x) => (float[{batch},8,5,6] y) {{
        y = Conv <pads = [1,1,1,1]> (x, w, b) }}"""
    prepared(trtmend, text, (2, channels, 5, 6), w=(8, channels, 3, 3), b=(8,))
    speedups, operators = applied(trtmend, *flags)
    assert speedups == ({"spread-sums": 1} if groups > 1 else {})
    assert operators["Slice"] == (groups if groups > 1 else 0)


@pytest.mark.parametrize(
    ("scale", "outputs", "folded"),
    [((1, 8, 1, 1), "", 1), ((8, 1, 1), "", 1), ((8,), "", 0), ((8, 1, 1), ", float[1,8,8,8] c", 0)],
)
def test_only_scales_by_channel_that_nothing_else_reads_go_into_the_weights(trtmend, scale, outputs, folded):
    text = f"""g (float[1,32,8,8] x) => (float[1,8,8,8] y{outputs}) {{
        c = Conv(x, w, b)  scaled = Mul(scale, c)  y = Add(scaled, shift) }}"""
    prepared(trtmend, text, (1, 32, 8, 8), w=(8, 32, 1, 1), b=(8,), scale=scale, shift=(8, 1, 1))
    speedups, operators = applied(trtmend)
    assert (speedups.get("fold-scales", 0), operators["Mul"]) == (folded, 1 - folded)


def attention(trtmend, batch=2, keys="[0,0,2,16]", opset=17):
    text = f"""g (float[{batch},8,32] x) => (float[{batch},2,8,16] y)
        <int64[4] heads = {{0,0,2,16}}, int64[4] cut = {{{keys[1:-1]}}},
         int64[4] again = {{0,8,2,16}}, float scale = {{0.25}}> {{
        [query] q1 = MatMul(x, wq)  q2 = Add(bq, q1)  q3 = Mul(q2, scale)  q4 = Reshape(q3, heads)
        k1 = MatMul(x, wk)  k2 = Reshape(k1, cut)  k3 = Reshape(k2, again)
        v1 = MatMul(x, wv)  v2 = Add(v1, bv)  v3 = Reshape(v2, heads)
        q = Transpose <perm = [0,2,1,3]> (q4)  k = Transpose <perm = [0,2,3,1]> (k3)
        v = Transpose <perm = [0,2,1,3]> (v3)
        scores = MatMul(q, k)  soft = Softmax <axis = 3> (scores)  y = MatMul(soft, v) }}"""
    prepared(trtmend, text, (2, 8, 32), opset, wq=(32, 32), wk=(32, 32), wv=(32, 32), bq=(32,), bv=(32,))


@pytest.mark.parametrize(
    ("more", "products"), [({}, 3), ({"opset": 12}, 3), ({"batch": "n"}, 3), ({"keys": "[0,4,4,16]"}, 4)]
)
def test_the_projections_of_an_attention_become_one_product(trtmend, more, products):
    attention(trtmend, **more)
    speedups, operators = applied(trtmend, *(["--sizes=n=1:2:4"] if "batch" in more else []))
    assert (speedups, operators["MatMul"], operators["Split"]) == ({"merge-projections": 1}, products, 1)


@pytest.mark.parametrize(
    ("position", "embedding", "products"),
    [("p", (1, 8, 32), 3), ("p", (32,), 3), ("p", (8, 1), 4), ("computed", (32,), 4)],
)
def test_a_constant_position_embedding_goes_into_the_bias_of_the_projections(trtmend, position, embedding, products):
    text = f"""g (float[2,8,32] x) => (float[2,2,8,16] y) <int64[4] heads = {{0,0,2,16}}, float scale = {{0.25}}> {{
        computed = Mul(x, p)  placed = Add(x, {position})
        q1 = MatMul(placed, wq)  q2 = Add(bq, q1)  q3 = Mul(q2, scale)  q4 = Reshape(q3, heads)
        k1 = MatMul(placed, wk)  k2 = Reshape(k1, heads)  v1 = MatMul(x, wv)  v2 = Reshape(v1, heads)
        q = Transpose <perm = [0,2,1,3]> (q4)  k = Transpose <perm = [0,2,3,1]> (k2)
        v = Transpose <perm = [0,2,1,3]> (v2)
        scores = MatMul(q, k)  soft = Softmax <axis = 3> (scores)  y = MatMul(soft, v) }}"""
    prepared(trtmend, text, (2, 8, 32), p=embedding, wq=(32, 32), wk=(32, 32), wv=(32, 32), bq=(32,))
    assert applied(trtmend)[1]["MatMul"] == products


@pytest.mark.parametrize(("tokens", "products"), [(8, 1), (9000, 4)])
def test_the_projections_for_many_layers_are_merged_only_if_they_are_small(trtmend, tokens, products):
    layers = " ".join(f"m{i} = MatMul(x, w{i})  h{i} = Reshape(m{i}, heads)" for i in range(4))
    text = f"""g (float[1,{tokens},32] x) => (float[1,{tokens},2,16] y) <int64[4] heads = {{0,0,2,16}}> {{
        {layers}  y = Sum(h0, h1, h2, h3) }}"""
    prepared(trtmend, text, (1, tokens, 32), **{f"w{i}": (32, 32) for i in range(4)})
    assert applied(trtmend)[1]["MatMul"] == products


@pytest.mark.parametrize(
    ("keys", "outputs", "places"),
    [
        ("k = Mul(root, turned)", "", 1),
        ("k = Mul(turned, by_channel)", "", 0),
        ("k = Mul(turned, root)", ", float[2,16,8] k", 0),
    ],
)
def test_a_scale_of_the_keys_joins_that_of_the_queries(trtmend, keys, outputs, places):
    text = f"""g (float[2,8,16] x) => (float[2,8,16] y{outputs}) <float[1] root = {{0.5}}> {{
        q = Mul(x, root)  rows = MatMul(x, w)  turned = Transpose <perm = [0,2,1]> (rows)  {keys}
        scores = MatMul(q, k)  soft = Softmax(scores)  y = MatMul(soft, x) }}"""
    prepared(trtmend, text, (2, 8, 16), w=(16, 16), by_channel=(16, 1))
    speedups, operators = applied(trtmend)
    assert (speedups.get("join-scales", 0), operators["Mul"]) == (places, 2 - places)


@pytest.mark.parametrize(
    ("activation", "opset", "places"),
    [
        ("s = Sigmoid(h)  a = Mul(h, s)", 17, 3),
        ("s = Sigmoid(h)  a = Mul(h, s)", 11, 3),
        ("s = Mul(h, slopes)  a = Sigmoid(s)", 17, 1),
        ("a = HardSigmoid(h)", 17, 1),
    ],
)
def test_the_activations_of_a_squeeze_and_excitation_stay_with_their_products(trtmend, activation, opset, places):
    text = f"""g (float[2,32,4,4] x) => (float[2,32,4,4] y) {{
        mean = GlobalAveragePool(x)  h = Conv(mean, down)  {activation}  e = Conv(a, up)  gate = Sigmoid(e)
        y = Mul(x, gate) }}"""
    prepared(trtmend, text, (2, 32, 4, 4), opset, down=(24, 32, 1, 1), up=(32, 24, 1, 1), slopes=(24, 1, 1))
    speedups, operators = applied(trtmend)
    assert (speedups["attach-activations"], operators["Unsqueeze"]) == (places, 2)


def feed_forward(trtmend, activation, batch=2, opset=17):
    text = f"""g (float[{batch},8,32] x) => (float[{batch},8,32] y)
        <float root = {{1.4142135}}, float inverse = {{0.70710678}}, float one = {{1}}, float half = {{0.5}}> {{
        product = MatMul(x, up)  h = Add(bias, product)  {activation}  y = MatMul(a, down) }}"""
    prepared(trtmend, text, (2, 8, 32), opset, up=(32, 64), bias=(64,), down=(64, 32))


ERF = "s = Div(h, root)  e = Erf(s)  p = Add(e, one)"
GELU = f"{ERF}  m = Mul(h, p)  a = Mul(m, half)"


@pytest.mark.parametrize(
    ("activation", "batch", "opset"),
    [
        (GELU, 2, 13),
        (GELU, "n", 17),
        (f"{ERF}  m = Mul(half, p)  a = Mul(h, m)", 2, 17),
        ("s = Mul(inverse, h)  e = Erf(s)  p = Add(one, e)  m = Mul(h, half)  a = Mul(m, p)", 2, 17),
        ("a = Gelu(h)", 2, 20),
    ],
)
def test_gelu_is_computed_with_tanh_also_far_from_zero(trtmend, activation, batch, opset):
    feed_forward(trtmend, activation, batch, opset)
    speedups, operators = applied(trtmend, *(["--sizes=n=1:2:4"] if batch == "n" else []), gain=30)
    assert (speedups, operators["Erf"] + operators["Gelu"], operators["Tanh"]) == ({"approximate-gelu": 1}, 0, 1)


@pytest.mark.parametrize(
    "activation",
    [GELU.replace("m, half", "m, one"), GELU.replace("h, root", "root, h"), GELU.replace("h, p", "product, p")],
)
def test_what_only_looks_like_gelu_keeps_its_erf(trtmend, activation):
    feed_forward(trtmend, activation)
    report = trtmend.build("model.onnx", "--fp16", "--inputs=real.npz", "--verify-seconds=0")
    assert "approximate-gelu" not in [one["name"] for one in report["precision"]["speedups"]]


@pytest.mark.parametrize(("source", "sums"), [("table", 0), ("x", 1)])
def test_work_on_constants_is_done_once(trtmend, source, sums):
    text = f"""g (float[8,32] x) => (float[8,32] y) <int64 axis = {{0}}, float zero = {{0}}> {{
        places = CumSum({source}, axis)  placed = Add(x, places)  masked = Add(placed, zero)
        y = MatMul(masked, w) }}"""
    prepared(trtmend, text, (8, 32), w=(32, 32), **({"table": (8, 32)} if source == "table" else {}))
    operators = applied(trtmend)[1]
    assert (operators["CumSum"], operators["Add"]) == (sums, 1)


@pytest.mark.parametrize(
    "flags",
    [["--no-speedups"], ["--target=10.7"], ["--layerPrecisions=query:fp32", "--precisionConstraints=prefer"]],
)
def test_the_form_stays_on_request_for_another_target_or_where_layers_are_named(trtmend, flags):
    attention(trtmend)
    assert applied(trtmend, *flags)[0] == {}


def build_on_stand_in(trtmend, monkeypatch, fault, *flags, is_rtx=True):
    """The faults strike an engine with a Split, which only the speedup brings."""
    attention(trtmend)
    trtmend.list_gpus(monkeypatch)
    python = trtmend.rtx_stand_in(fault) if is_rtx else trtmend.stand_in(fault, "10.7.0.23")
    report = trtmend.json("build", "model.onnx", *flags, "--inputs=real.npz", "--verify-seconds=1", "--python", python)
    has_split = "Split" in [node.op_type for node in onnx.load(trtmend.folder / "model.fixed.onnx").graph.node]
    assert has_split == bool(report["precision"]["speedups"])
    assert report["run"]["verification"]["generated_inputs"] > 0
    return report, has_split


@pytest.mark.parametrize(("fault", "keeps"), [("fast-split", True), ("slow-split", False)])
def test_build_times_both_forms_and_keeps_the_faster(trtmend, monkeypatch, fault, keeps):
    report, has_split = build_on_stand_in(trtmend, monkeypatch, fault, "--fp16")
    chosen = [(one["precision"], one["chosen"]) for one in report["entrants"]]
    assert chosen == [("fp16", keeps), ("fp16, without speedups", not keeps)]
    assert all(one["latency_ms"] > 0 and one["replay_latency_ms"] > 0 for one in report["entrants"])
    assert has_split == keeps


@pytest.mark.parametrize("fault", ["wrong-split", "no-split", "stuck-split"])
def test_a_speedup_that_tensorrt_gets_wrong_or_refuses_is_dropped(trtmend, monkeypatch, fault):
    report, has_split = build_on_stand_in(trtmend, monkeypatch, fault, "--fp16")
    assert (has_split, report["run"]["cure"], report["retry"]) == (False, None, None)


def test_best_tries_the_speedups_on_any_tensorrt(trtmend, monkeypatch):
    report, has_split = build_on_stand_in(trtmend, monkeypatch, "fast-split", "--best", is_rtx=False)
    assert has_split
    assert [one["chosen"] for one in report["entrants"] if one["precision"].endswith("with speedups")] == [True]
