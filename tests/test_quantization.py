"""--int8, --fp8, --int4, --max-error and --best."""

import cases
import numpy as np
import onnx
import onnx.numpy_helper
import onnx.reference
import pytest
from onnx import TensorProto

WIDTH = 64
BLOCK = f"""g (float[1,32,{WIDTH}] x) => (float[1,32,{WIDTH}] y) <float scale = {{0.125}}> {{
    [query] q = MatMul(x, wq)  [key] k = MatMul(x, wk)  [value] v = MatMul(x, wv)
    turned = Transpose <perm = [0, 2, 1]> (k)  [scores] s = MatMul(q, turned)  scaled = Mul(s, scale)
    soft = Softmax(scaled)  [mix] mixed = MatMul(soft, v)  sum = Add(x, mixed)  [out] y = MatMul(sum, wo) }}"""
LINEAR = f"g (float[1,32,{WIDTH}] x) => (float[1,32,{WIDTH}] y) {{ y = MatMul(x, wo) }}"


def model_of(trtmend, text, channels=1, **gains):
    """Also writes real.npz, and returns its arrays."""
    random = np.random.default_rng(0)
    model = onnx.load(trtmend.model(text))
    for name in sorted({name for node in model.graph.node for name in node.input if name.startswith("w")}):
        weights = random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)) * gains.get(name, 1)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
    onnx.save(model, trtmend.folder / "model.onnx")
    inputs = {"x": (random.normal(size=(1, 32, WIDTH)) * channels).astype(np.float32)}
    np.savez(trtmend.folder / "real.npz", **inputs)
    return inputs


def result_of(trtmend, inputs):
    """The error by ONNX's reference evaluator, and the types that enter and leave each DequantizeLinear."""
    model = onnx.shape_inference.infer_shapes(onnx.load(trtmend.folder / "model.fixed.onnx"), strict_mode=True)
    [got] = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    want = cases.run_model(trtmend.folder / "model.onnx", inputs)["y"]
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    types |= {tensor.name: tensor.data_type for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type == "DequantizeLinear"]
    return np.linalg.norm(got - want) / np.linalg.norm(want), [(types[n.input[0]], types[n.output[0]]) for n in nodes]


@pytest.mark.parametrize(
    ("flags", "kind", "products", "operands", "most"),
    [
        (["--int8", "--fp16"], TensorProto.INT8, 4, 8, 0.03),
        (["--fp8"], TensorProto.FLOAT8E4M3FN, 6, 10, 0.08),
        (["--int4", "--max-error=50%"], TensorProto.INT4, 4, 4, 0.2),
    ],
)
def test_quantized_products_have_halves_between_them(trtmend, flags, kind, products, operands, most):
    inputs = model_of(trtmend, BLOCK)
    types = trtmend.build("model.onnx", *flags, "--inputs=real.npz", "--max-error=top1=50%")["precision"]["types"]
    assert [one["products"] for one in types] == [products, 6]
    error, dequantized = result_of(trtmend, inputs)
    # TensorRT-RTX would let the sums of int8 overflow in FP16. Each product gets its own operands.
    assert dequantized == operands * [(kind, TensorProto.FLOAT if kind == TensorProto.INT8 else TensorProto.FLOAT16)]
    assert 0.002 < error < most


def test_the_fp8_weights_of_a_convolution_have_a_scale_for_each_channel(trtmend):
    model = onnx.load(trtmend.model("g (float[1,32,8,8] x) => (float[1,16,8,8] y) { y = Conv(x, w) }"))
    random = np.random.default_rng(0)
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(size=(16, 32, 1, 1)).astype("f"), "w"))
    onnx.save(model, trtmend.folder / "model.onnx")
    np.save(trtmend.folder / "x.npy", random.normal(size=(1, 32, 8, 8)).astype("f"))
    trtmend.build("model.onnx", "--fp8", "--inputs=x.npy", "--max-error=50%")
    nodes = onnx.load(trtmend.folder / "model.fixed.onnx").graph.node
    assert sorted(len(node.attribute) for node in nodes if node.op_type == "QuantizeLinear") == [0, 1]


@pytest.mark.parametrize(("flag", "target"), [("--fp8", "8.6"), ("--int4", "9.3")])
def test_a_type_that_the_target_lacks_is_refused(trtmend, flag, target):
    model_of(trtmend, LINEAR)
    assert " lacks " in trtmend("fix", "model.onnx", flag, "--inputs=real.npz", "--target", target, code=2).stderr


@pytest.mark.parametrize(("outlier", "multiplications"), [(1, 0), (200, 1)])
def test_a_channel_of_outliers_is_smoothed_into_the_weights(trtmend, outlier, multiplications):
    channels = np.where(np.arange(WIDTH) == 3, outlier, 1)
    inputs = model_of(trtmend, LINEAR, channels, wo=1 / channels[:, None])
    trtmend("fix", "model.onnx", "--int8", "--fp16", "--inputs=real.npz", "--target=10.7")
    operators = [node.op_type for node in onnx.load(trtmend.folder / "model.fixed.onnx").graph.node]
    assert (operators.count("Mul"), operators.count("QuantizeLinear")) == (multiplications, 2)
    assert result_of(trtmend, inputs)[0] < 0.03


def test_the_products_that_move_the_outputs_most_are_taken_back(trtmend):
    """Large queries make the Softmax steep, although each product alone is as exact as the others."""
    model_of(trtmend, BLOCK, wq=30)
    report = trtmend.json("fix", "model.onnx", "--int8", "--inputs=real.npz", "--max-error=channel=4%,top1=50%")
    assert {one["name"] for one in report["precision"]["types"][0]["kept"]} == {"query", "key"}
    limits = {one["measure"]: one["limit"] for one in report["precision"]["verification"]["budget"]}
    assert (limits["channel"], limits["top1"], limits["best_few"]) == (0.04, 0.5, 0.2)


def with_weights(trtmend, text, inputs, **weights):
    model = onnx.load(trtmend.model(text))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(one.astype("f"), name) for name, one in weights.items())
    onnx.save(model, trtmend.folder / "model.onnx")
    np.save(trtmend.folder / "x.npy", inputs.astype("f"))


def test_a_residual_block_is_quantized_whole_or_not_at_all(trtmend):
    """One weight in each channel of c1 is so large that the others round to zero, and it reads a silent channel."""
    random = np.random.default_rng(0)
    weights = {f"w{conv}{i}": random.normal(0, 0.1, (32, 32, 1, 1)) for conv in "abc" for i in range(4)}
    weights["wb1"][0], weights["wc1"][:, 0] = 0, 100
    blocks = " ".join(
        f"""[a{i}] a{i} = Conv(x{i}, wa{i})  r{i} = Relu(a{i})  [b{i}] b{i} = Conv(r{i}, wb{i})
        [c{i}] c{i} = Conv(b{i}, wc{i})  x{i + 1} = Add(c{i}, x{i})"""
        for i in range(4)
    )
    text = f"g (float[2,32,8,8] x0) => (float[2,32,8,8] x4) {{ {blocks} }}"
    with_weights(trtmend, text, random.normal(size=(2, 32, 8, 8)), **weights)
    report = trtmend.json("fix", "model.onnx", "--int8", "--inputs=x.npy", "--max-error=channel=6%,top1=50%")
    assert {one["name"] for one in report["precision"]["types"][0]["kept"]} == {"a1", "b1", "c1"}


@pytest.mark.parametrize(
    ("product", "inputs", "weights", "axis"),
    [
        ("MatMul", (4, 64, 256), (256, 32), 2),
        ("Gemm <transB = 1>", (256, 256), (32, 256), 1),
        ("Conv", (4, 32, 10, 10), (32, 32, 3, 3), 1),
        ("Conv <group = 2>", (4, 64, 10, 10), (32, 32, 3, 3), 1),
    ],
)
def test_the_rounding_of_int8_weights_does_not_shift_a_channel(trtmend, product, inputs, weights, axis):
    random = np.random.default_rng(0)
    means = random.uniform(0, 4, [length if own == axis else 1 for own, length in enumerate(inputs)])
    x, w = (means + random.normal(0, 0.2, inputs)).astype("f"), random.normal(size=weights)
    text = f"g (float{list(inputs)} x) => (float[{','.join('?' * len(inputs))}] y) {{ y = {product} (x, w) }}"

    def shift_by(path):
        others = tuple(own for own in range(len(inputs)) if own != axis)
        return np.linalg.norm((cases.run_model(trtmend.folder / path, {"x": x})["y"] - want).mean(others))

    with_weights(trtmend, text, x, w=w)
    want = cases.run_model(trtmend.folder / "model.onnx", {"x": x})["y"]
    trtmend("fix", "model.onnx", "--int8", "--inputs=x.npy", "--max-error=100%")
    scales = np.abs(w).max(0 if product == "MatMul" else tuple(range(1, w.ndim)), keepdims=True) / 127
    with_weights(trtmend, text, x, w=np.round(w / scales) * scales)
    assert shift_by("model.fixed.onnx") < shift_by("model.onnx") / 4


@pytest.mark.parametrize("text", ["1", "top2=1%", "top1=", "-1%", "101%", "nan"])
def test_a_limit_that_cannot_be_read_is_refused(trtmend, text):
    assert "in --max-error" in trtmend("fix", trtmend.example, f"--max-error={text}", code=2).stderr


def test_best_keeps_the_fastest_engine_that_is_within_the_budget(trtmend, monkeypatch):
    inputs = model_of(trtmend, BLOCK)
    trtmend.list_gpus(monkeypatch)
    flags = ["model.onnx", "--best", "--inputs=real.npz", "--python", trtmend.stand_in("slow-floats", "10.7.0.23")]
    report = trtmend.json("build", *flags, "--verify-seconds=0", "--report=page.html", "--save-outputs=out")
    names = [one["precision"] for one in report["entrants"]]
    assert names[:4] == ["fp16", "fp32", "int8,fp16", "fp8,fp16"]
    assert [one["precision"] for one in report["entrants"] if one["chosen"]] == ["int8,fp16"]
    assert report["run"]["verification"]["arithmetic"] == "int8,fp16,tf32"
    assert result_of(trtmend, inputs)[1][0][0] == TensorProto.INT8
    handed_over = cases.run_model(trtmend.folder / "model.fixed.onnx", inputs)["y"]
    np.testing.assert_allclose(np.load(trtmend.folder / "out/outputs0.npz")["y"], handed_over, atol=1e-3)
    assert "int8,fp16 (chosen)</text>" in (trtmend.folder / "page.html").read_text()

    strict = trtmend.json("build", *flags, "--verify-seconds=0", "--max-error=channel=0.4%")["entrants"]
    assert [one["chosen"] for one in strict if one["precision"] == "int8,fp16"] == [False]
    assert sum(one["chosen"] for one in strict) == 1


@pytest.mark.parametrize(("fault", "wide_sums"), [("", 0), ("half-sums", 1)])
def test_on_a_gpu_half_precision_is_taken_back_only_if_the_engine_needs_it(trtmend, monkeypatch, fault, wide_sums):
    model = trtmend.model(
        """g (float[8,16384] x, float[16384,8] w) => (float[8,8] y) <float steep = {60}> {
        sums = MatMul(x, w)  phases = Mul(sums, steep)  y = Sin(phases) }"""
    )
    x, w = np.random.default_rng(0).normal(size=(2, 8, 16384)).astype(np.float16).astype(np.float32)
    np.savez(trtmend.folder / "real.npz", x=x / 256, w=w.T)
    trtmend.list_gpus(monkeypatch)
    python = trtmend.stand_in(fault, "10.7.0.23")
    report = trtmend.json("build", model, "--fp16", "--inputs=real.npz", "--verify-seconds=0", "--python", python)
    assert [(one["products"], one["wide_sums"]) for one in report["precision"]["types"]] == [(1, wide_sums)]


@pytest.mark.parametrize(
    ("flags", "head", "wide_sums"),
    [
        (["--target=10.7"], 32, 3),
        (["--target=10.7"], 16, 3),
        (["--target=10.7", "--layerPrecisions=first:fp32"], 32, 1),
        (["--target=rtx"], 32, 1),
    ],
)
def test_an_attention_gets_wide_sums_in_both_products_or_in_none(trtmend, flags, head, wide_sums):
    """Even the scores of a small head count as a product."""
    model = trtmend.model(
        f"""g (float[8,16384] x, float[16384,8] w, float[64,{head}] q) => (float[8,8] y, float[64,{head}] z)
        <float steep = {{60}}> {{ sums = MatMul(x, w)  phases = Mul(sums, steep)  y = Sin(phases)
        k = Transpose(q)  [first] scores = MatMul(q, k)  soft = Softmax(scores)  z = MatMul(soft, q) }}"""
    )
    random = np.random.default_rng(0)
    x, w = random.normal(size=(2, 8, 16384)).astype(np.float16).astype(np.float32)
    np.savez(trtmend.folder / "real.npz", x=x / 256, w=w.T, q=random.normal(0, 0.3, (64, head)).astype(np.float32))
    report = trtmend.json("fix", model, "--fp16", "--inputs=real.npz", "--verify-seconds=0", *flags)
    assert [one["wide_sums"] for one in report["precision"]["types"]] == [wide_sums]
