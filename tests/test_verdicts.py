"""What `verify` must reject, each beside the honest model that it must accept."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper, numpy_helper

f32 = np.float32


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(f32)


def graph(text, **constants):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g ' + text)
    for name, value in constants.items():
        array = np.asarray(value)
        model.graph.initializer.append(numpy_helper.from_array(f32(array) if array.dtype == float else array, name))
    return model


def in_fp16(model):
    """Rounds each float that a node gives."""
    model = onnx.shape_inference.infer_shapes(model)
    types = {one.name: one.type.tensor_type.elem_type for one in (*model.graph.value_info, *model.graph.output)}
    nodes = []
    for node in model.graph.node:
        nodes.append(helper.make_node(node.op_type, node.input, node.output))
        nodes[-1].attribute.extend(node.attribute)
        if types.get(name := node.output[0]) == TensorProto.FLOAT:
            nodes[-1].output[0] = name + "_32"
            nodes.append(helper.make_node("Cast", [name + "_32"], [name + "_16"], to=TensorProto.FLOAT16))
            nodes.append(helper.make_node("Cast", [name + "_16"], [name], to=TensorProto.FLOAT))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def save_samples(folder, samples):
    (folder / "real").mkdir(exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"real/{index}.npz", **sample)
    return ["--inputs=real"] if samples else []


@pytest.fixture
def verify(trtmend):
    def run(original, other, verdict, *flags, samples=()):
        onnx.save(original, trtmend.folder / "a.onnx")
        onnx.save(other, trtmend.folder / "b.onnx")
        flags = [*flags, *save_samples(trtmend.folder, samples)]
        found = trtmend.json("verify", "a.onnx", "b.onnx", *flags, code=int(verdict != "equal"))["verification"]
        assert found["verdict"] == verdict, found["detail"]
        return found

    return run


def rows_of_a_head(gains=1.0, order=range(20), bias=-7.0, weights=None):
    """Each row has a box in pixels, and then twenty faint scores."""
    return graph(
        """(float[150,24] x) => (float[150,24] rows) {
            raw = MatMul(x, w)  place, kind = Split <axis = 1> (raw, parts)
            unit = Sigmoid(place)  boxes = Mul(unit, side)
            logits = Add(kind, bias)  scores = Sigmoid(logits)  scaled = Mul(scores, gains)
            listed = Gather <axis = 1> (scaled, order)  rows = Concat <axis = 1> (boxes, listed) }""",
        w=noise(0, 24, 24) / 5 if weights is None else weights,
        parts=[4, 20],
        side=1280.0,
        bias=bias,
        gains=gains,
        order=list(order),
    )


FEATURES = [{"x": noise(seed, 150, 24)} for seed in (1, 2)]
PRECISIONS = pytest.mark.parametrize("flags", [[], ["--fp16"], ["--bf16"], ["--int8"]], ids=str)


@PRECISIONS
@pytest.mark.parametrize("fault", [{"gains": np.arange(20.0) != 7}, {"order": [1, 0, *range(2, 20)]}], ids=list)
def test_scores_have_their_own_tolerance_beside_pixels(verify, flags, fault):
    fault = {name: f32(value) if name == "gains" else value for name, value in fault.items()}
    verify(rows_of_a_head(), rows_of_a_head(**fault), "different", *flags, samples=FEATURES)


def test_honest_fp16_is_accepted_with_its_figures_but_only_when_asked_for(verify, trtmend):
    models = rows_of_a_head(bias=-3.0), in_fp16(rows_of_a_head(bias=-3.0))
    found = verify(*models, "equal", "--fp16", samples=FEATURES)
    figures = {one["measure"]: one for one in found["budget"]}
    assert 0 < figures["channel"]["value"] < figures["channel"]["limit"] == 0.1
    assert (found["arithmetic"], figures["top1"]["value"]) == ("fp16", 0)
    assert "the worst channel is off by" in trtmend("verify", "a.onnx", "b.onnx", "--fp16", "--inputs=real").stdout
    verify(*models, "different", samples=FEATURES)


def test_int8_is_kept_from_the_layer_whose_classes_it_would_change(trtmend):
    loudness = f32([50] * 4 + [0.1] * 20)
    weights = np.kron(np.eye(6), np.ones((4, 4))).astype(f32) * noise(0, 24, 24) / loudness[:, None]
    onnx.save(rows_of_a_head(bias=-2.0, weights=weights), trtmend.folder / "a.onnx")
    inputs = save_samples(trtmend.folder, [{"x": noise(seed, 150, 24) * loudness} for seed in range(4)])
    trtmend("fix", "a.onnx", "--int8", "--target=10.7", *inputs, "-o", "b.onnx")
    unseen = {"x": noise(9, 150, 24) * loudness}
    want, got = (ort.InferenceSession(trtmend.folder / name).run(None, unseen)[0] for name in ("a.onnx", "b.onnx"))
    assert np.mean(want[:, 4:].argmax(1) == got[:, 4:].argmax(1)) > 0.97


def test_clipping_is_no_cover_for_a_fault_beside_it(trtmend):
    onnx.save(logits(0.0), trtmend.folder / "a.onnx")
    inputs = save_samples(trtmend.folder, FEATURES)
    trtmend("fix", "a.onnx", "--int8", "--target=10.7", *inputs, "-o", "b.onnx")
    trtmend("verify", "a.onnx", "b.onnx", "--int8", *inputs)
    onnx.save(logits(0.15 * (np.arange(12) == 3)), trtmend.folder / "a.onnx")
    assert "MISMATCH" in trtmend("verify", "a.onnx", "b.onnx", "--int8", *inputs, code=1).stdout


def test_noise_takes_no_square_below_zero(verify):
    text = "(float[150,24] x) => (float[150,1] y) { s = Mul(x, x)  r = Sqrt(s)  y = MatMul(r, w) }"
    model, quiet = graph(text, w=noise(0, 24, 1)), noise(1, 150, 24) * f32([1] * 12 + [1e-5] * 12)
    verify(model, in_fp16(model), "equal", "--fp16", "--verify-seconds=0", samples=[{"x": quiet}])


def logits(offset, sign=1.0):
    text = "(float[150,24] x) => (float[150,12] y) { p = MatMul(x, w)  y = Add(p, offset) }"
    return graph(text, w=sign * noise(3, 24, 12) / 5, offset=offset)


MASKED = np.where(np.arange(12) % 3, 0.0, -10000.3)


@PRECISIONS
@pytest.mark.parametrize("offset", [MASKED, 80.0], ids=["masked", "common"])
def test_a_large_offset_hides_no_wrong_logits(verify, flags, offset):
    verify(logits(offset), logits(offset, -1.0), "different", *flags, samples=FEATURES)


@pytest.mark.parametrize(("length", "has_classes"), [("40", True), ("T", False)])
def test_an_axis_of_varying_length_holds_no_classes(verify, length, has_classes):
    model = graph(f"(float[1,{length}] x) => (float[1,{length}] y) {{ y = Sin(x) }}")
    found = verify(model, in_fp16(model), "equal", "--fp16", samples=[{"x": noise(0, 1, 40)}])
    assert ("top1" in [figure["measure"] for figure in found["budget"]]) == has_classes


def test_a_masked_logit_may_be_off_by_the_step_of_fp16(verify):
    found = verify(logits(MASKED), in_fp16(logits(MASKED)), "equal", "--fp16", samples=FEATURES)
    assert found["largest_errors"]["y"] > 1


def test_faithful_rounding_may_still_lose_too_much(verify):
    text = "(float[150,24] x) => (float[150,24] y) { up = Add(x, level)  y = Sub(up, level) }"
    model = graph(text, level=700.1)
    assert "fp16 loses too much" in verify(model, in_fp16(model), "different", "--fp16", samples=FEATURES)["detail"]
    verify(model, in_fp16(model), "equal", "--fp16", "--atol=0.5", samples=FEATURES)


def test_sums_may_be_taken_in_another_order(verify):
    text = "(float[N,3000] x) => (float[N,5] y) { m = Gather <axis = 1> (x, order)  y = MatMul(m, w) }"
    weights, order = noise(4, 3000, 5), np.random.default_rng(4).permutation(3000)
    original = graph(text, w=weights, order=np.arange(3000))
    assert verify(original, graph(text, w=weights[order], order=order), "equal")["largest_errors"]["y"] > 0
    verify(original, graph(text, w=weights * f32(1.001), order=np.arange(3000)), "different")


def poses(ranks=range(30), order=range(120), shift=0.0):
    return graph(
        """(float[120] logit, float[120,4] box, float[120,9,2] joint)
            => (float[30,4] boxes, float[30] scores, float[30,9,2] points) {
            all = Sigmoid(logit)  listed = Gather(all, order)  best, at = TopK(listed, most)
            scores = Gather(best, ranks)  place = Gather(at, ranks)  row = Gather(order, place)
            boxes = Gather(box, row)  own = Gather(joint, row)  points = Add(own, shift) }""",
        most=[31],
        ranks=list(ranks),
        order=list(order),
        shift=shift,
    )


def people(seed=5):
    return {"logit": noise(seed, 120), "box": 300 + 90 * noise(6, 120, 4), "joint": 300 + 60 * noise(7, 120, 9, 2)}


@pytest.mark.parametrize("flags", [[], ["--fp16"]], ids=str)
@pytest.mark.parametrize(
    ("fault", "words"),
    [({"ranks": range(1, 31)}, "lacks 1 of 30"), ({"shift": 40.0 * (np.arange(30) == 29)[:, None, None]}, "'points'")],
    ids=["best-lost", "one-pose-moved"],
)
def test_no_quota_excuses_a_detection(verify, flags, fault, words):
    assert words in verify(poses(), poses(**fault), "different", *flags, samples=[people()])["detail"]


@pytest.mark.parametrize("tied", [(0, 1, 2), (29, 30)], ids=["order", "last-place"])
def test_tied_detections_are_excused_and_counted(verify, tied):
    sample = people()
    rows = np.argsort(-sample["logit"])[list(tied)]
    sample["logit"][rows] = sample["logit"][rows[0]]
    found = verify(poses(), poses(order=range(119, -1, -1)), "equal", "--verify-seconds=0", samples=[sample])
    assert found["ties"]["boxes"] == (3 if len(tied) == 3 else 1)


def test_indices_may_differ_only_where_their_values_tie(verify):
    def best(order, names):
        text = """(float[2,9] x) => (int64[2,3] y) {
            listed = Gather <axis = 1> (x, order)  top, at = TopK(listed, k)  y = Gather(names, at) }"""
        return graph(text, order=order, names=names, k=[3])

    up, down = np.arange(9), np.arange(9)[::-1]
    sample = {"x": f32([[5.1, 1, 5.1, 0, 2, 3.3, 0, 0, 1], [0, 1, 2, 3, 4, 5, 6, 7, 8]])}
    assert verify(best(up, up), best(down, down), "equal", samples=[sample])["ties"]["y"] >= 2
    verify(best(up, up), best(up, np.where(up == 6, 5, up)), "different", "--verify-seconds=0", samples=[sample])


def test_a_masks_edge_may_move_but_a_small_object_may_not_vanish(verify):
    def segmenter(level):
        text = "(float[1,96,96] x) => (bool[1,96,96] y) { p = Sigmoid(x)  y = Greater(p, level) }"
        return graph(text, level=level)

    distance = np.hypot(*(np.mgrid[:96, :96] - 40.3))[None]
    soft, small = {"x": f32(30 - distance) / 150}, {"x": f32(3 - distance)}
    found = verify(segmenter(0.5), in_fp16(segmenter(0.5)), "equal", "--fp16", samples=[soft])
    assert found["ties"]["y"] > 0
    assert "masks" in [figure["measure"] for figure in found["budget"]]
    verify(segmenter(0.5), segmenter(0.99), "different", "--fp16", "--verify-seconds=0", samples=[small])


def gated(op):
    """Only the one right key opens the gate, and no constant of the model is near it."""
    text = f"""(float[8] x) => (float[8] y, float[8] z) {{
        turned = Mul(x, turn)  off = Sub(turned, key)  far = Abs(off)  inside = Sub(width, far)
        y = {op}(inside)  z = Neg(x) }}"""
    return graph(text, turn=np.full(8, 1e-3), key=np.linspace(7000, 9000, 8), width=np.linspace(1, 2, 8))


@pytest.mark.parametrize(("op", "reason"), [("Relu", "constant"), ("Sqrt", "not_finite")])
def test_an_output_that_no_input_woke_is_not_verified(verify, trtmend, op, reason):
    assert verify(gated(op), gated(op), "could_not_verify")["unverified_outputs"] == {"y": reason}
    assert "make it vary with --inputs" in trtmend("verify", "a.onnx", "b.onnx", code=1).stdout
    verify(gated(op), gated(op), "equal", samples=[{"x": f32(np.linspace(7e6, 9e6, 8))}])


def test_a_silent_output_is_woken_with_the_models_own_constants(verify):
    text = "(float[8] x) => (float[8] y) { over = Sub(x, limit)  excess = Relu(over)  y = Mul(excess, gain) }"
    verify(graph(text, limit=5e4, gain=2.0), graph(text, limit=5e4, gain=2.0), "equal")
    verify(graph(text, limit=5e4, gain=2.0), graph(text, limit=5e4, gain=3.0), "different")


def test_the_mask_of_an_idle_dropout_and_the_length_of_a_fixed_list_are_constant(verify):
    model = graph("""(float[3,4] x) => (float[3,4] y, bool[3,4] mask, int64 count) {
        y, mask = Dropout(x)  rows = SplitToSequence(x)  count = SequenceLength(rows) }""")
    verify(model, model, "equal")


def test_the_present_keys_of_an_attention_do_not_depend_on_its_queries(verify):
    text = """(float[1,1,2,4] q) => (float[1,1,2,4] y, float[1,1,6,4] keys, float[1,1,6,4] values) {
        y, keys, values = Attention(q, k, k, , past, past) }"""
    model = graph(text, k=noise(0, 1, 1, 3, 4), past=noise(1, 1, 1, 3, 4))
    model.opset_import[0].version = 23
    verify(model, model, "equal")


def test_an_output_that_is_provably_constant_needs_no_evidence(verify):
    text = "(float[3,4] x) => (float[3,4] y, int64[2] size, float[2] k) { y = Exp(x)  size = Shape(x)  k = Neg(c) }"
    verify(graph(text, c=[0.0, 0.0]), graph(text, c=[0.0, 0.0]), "equal")
    verify(graph(text, c=[0.0, 0.0]), graph(text, c=[0.0, 1.0]), "different")


ONLY_ON_REAL_INPUTS = {
    "bright-pixels": ("(float[1,20,20,3] x) => (float[1,20,20,3] y) {{ y = Min(x, {}) }}", {"a": 255.0, "b": 200.0}),
    "pad-token": (
        """(int64[2,6] x) => (float[2,6] y) <float[9000] table = {{TABLE}}, float zero = {{0}}> {{
            own = Gather(table, x)  is_pad = Equal(x, {})  y = Where(is_pad, zero, own) }}""",
        {"a": 1, "b": -1},
    ),
    "mask": (
        """(float[2,30] x, int32[2,30] mask) => (float[2,30] y) {{
            kept = Max(mask, {})  factor = Cast <to = 1> (kept)  y = Mul(x, factor) }}""",
        {"a": np.int32(0), "b": np.int32(1)},
    ),
    "length": (
        """(float[1,400] x, int64[1] n) => (float[1,400] y) {{
            used = Min(n, {})  factor = Cast <to = 1> (used)  y = Div(x, factor) }}""",
        {"a": 400, "b": 390},
    ),
    "batch": ("(float[N,6] x) => (float[N,6] y) {{ s = ReduceSum(x, {})  y = Div(x, s) }}", {"a": [1], "b": [0, 1]}),
}


@pytest.mark.parametrize("flags", [[], ["--fp16"], ["--int8"]], ids=str)
@pytest.mark.parametrize("kind", ONLY_ON_REAL_INPUTS)
def test_generated_inputs_are_like_real_ones(verify, kind, flags):
    text, constants = ONLY_ON_REAL_INPUTS[kind]
    text = text.format("c").replace("TABLE", ",".join(map(str, noise(8, 9000))))
    verify(graph(text, c=constants["a"]), graph(text, c=constants["a"]), "equal", *flags)
    if (kind, flags) != ("length", ["--int8"]):
        verify(graph(text, c=constants["a"]), graph(text, c=constants["b"]), "different", *flags)


def test_a_huge_mask_constant_excuses_nothing_in_fp16(verify):
    text = """(float[2,30] x, int32[2,30] mask) => (float[2,30] y) {{
        seen = Cast <to = 1> (mask)  unseen = Sub(one, seen)  bias = Mul(unseen, low)
        z = Add(x, bias)  y = Softmax({}) }}"""
    models = (graph(text.format(operand), one=1.0, low=-1e9) for operand in "zx")
    verify(*models, "different", "--fp16", samples=[{"x": noise(0, 2, 30), "mask": np.ones((2, 30), np.int32)}])


def test_generated_batch_indices_are_valid(verify):
    model = graph("""(float[2,3,9,9] x, float[5,4] rois, int64[5] at) => (float[5,3,1,1] y) {
        y = RoiAlign <sampling_ratio = 2> (x, rois, at) }""")
    assert verify(model, model, "equal")["dropped_inputs"] == 0


def test_each_output_of_a_plugin_has_its_own_stand_in(verify):
    text = """(float[6] x) => (float[6] y) <float[6] a, float[6] b> {{
        a, b = acme.Pair(x)  e = Exp({})  y = Sub(e, {}) }}"""
    verify(graph(text.format("a", "b")), graph(text.format("a", "b")), "equal")
    verify(graph(text.format("a", "b")), graph(text.format("b", "a")), "different")


@pytest.mark.parametrize(
    ("interface", "words"),
    [
        ("(float[N,3] x, float[N,3] k) => (float[N,3] z, float[N,3] y)", "its outputs are 'z', 'y', not 'y', 'z'"),
        ("(float[N,3] k, float[N,3] x) => (float[N,3] y, float[N,3] z)", "its inputs are 'k', 'x'"),
        ("(float[N,3] x, float[N,3] k) => (float[N,3] y)", "it has no output 'z'"),
        ("(float[1,3] x, float[N,3] k) => (float[N,3] y, float[N,3] z)", "its input 'x' has the shape"),
        ("(float[N,3] x, float[N,3] k) => (float[N,3] y, double[N,3] z)", "its output 'z' is double, not float"),
    ],
)
def test_the_interface_is_compared(verify, interface, words):
    def model(head):
        return graph(head + f"{{ y = Add(x, k)  z = Cast <to = {11 if 'double' in head else 1}> (k) }}")

    original = model("(float[N,3] x, float[N,3] k) => (float[N,3] y, float[N,3] z)")
    assert words in verify(original, model(interface), "different")["detail"]


@pytest.mark.parametrize("claim", ["int8", "bf16", "fp16"])
def test_metadata_buys_no_tolerance(verify, claim):
    text = "(float[40] x) => (float[40] y) { y = Mul(x, gain) }"
    other = graph(text, gain=1.0005)
    helper.set_model_props(other, {"trtmend.precision": claim})
    assert verify(graph(text, gain=1.0), other, "different")["arithmetic"] == "fp32"


@pytest.mark.parametrize(("shift", "verdict"), [(0, "equal"), (0.01, "different")])
def test_a_resize_may_round_its_positions_but_not_move_them(verify, shift, verdict):
    old, new = 300, 220
    header = f"(float[1,{old}] x) => (float[1,{new}] y)"
    resized = graph(header + '{ y = Resize <mode = "linear"> (x, , , sizes) }', sizes=[1, new])
    positions = np.clip((np.arange(new) + 0.5) * old / new - 0.5 + shift, 0, old - 1)
    weights = np.maximum(0, 1 - np.abs(np.arange(old)[:, None] - positions))
    verify(resized, graph(header + "{ y = MatMul(x, w) }", w=weights), verdict, "--verify-seconds=2")
