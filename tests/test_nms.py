"""NMS in plain operators equals ONNX Runtime's, row for row, in each form and on the inputs that are hardest for it."""

import numpy as np
import onnx
import pytest
from cases import run_model, trimmed
from conftest import ROOT

# Batches, classes, boxes, kept; and how many times the Loop goes over pairs of boxes, which tells the forms apart.
FORMS = {
    "fixed_point": ((1, 2, 300, 100), 4),
    "shared_matrix": ((2, 2, 300, 20), 0),
    "one_at_a_time": ((1, 2, 9001, 20), 0),
    "shortlists": ((2, 2, 9001, 40), 6),
    "shortlists_of_one_row": ((1, 1, 6000, 300), 6),
}


def in_a_row(starts):
    """Of width 4: those that start 1 apart suppress each other, and those that start 2 apart do not."""
    return np.stack([0 * starts, starts, 0 * starts + 1, starts + 4], -1)


def names_axes(reduction):
    return len(reduction.input) > 1 or any(one.name == "axes" for one in reduction.attribute)


def hard_inputs(batches, classes, count, kept):
    random = np.random.default_rng(0)
    places = np.broadcast_to(np.arange(count), (batches, count))
    scores = random.uniform(0.1, 1, (batches, classes, count))
    scattered = in_a_row(random.integers(0, count // 3, places.shape))
    falling = 1 - places[:, None] / (2 * count) + 0 * scores
    yield "scattered", scattered, scores
    yield "no candidate", scattered, 0 * scores
    yield "fewer than may be kept", scattered, scores * (random.random(scores.shape) < kept / 2 / count)
    yield "the last alone", scattered, scores * (places[:, None] == count - 1)
    yield "few scores", scattered, np.ceil(scores * 3)
    yield "one chain", in_a_row(places), falling
    yield "one chain of ties", in_a_row(places), 1 + 0 * scores
    yield "crowds that fill a shortlist", in_a_row(places // 700 * 10), falling
    yield "ties with the end of a chain", in_a_row(np.where(places < 20, places, places * 10)), 1 + 0 * scores
    yield "empty boxes", 0 * scattered, scores


@pytest.mark.parametrize(
    ("form", "target"), [*((form, "rtx") for form in FORMS), ("fixed_point", "8.5"), ("shortlists", "10.x")]
)
def test_each_form_keeps_the_same_boxes(trtmend, form, target):
    (batches, classes, count, kept), passes = FORMS[form]
    model = trtmend.model(f"""
        g (float[{batches},{count},4] boxes, float[{batches},{classes},{count}] scores) => (int64[K,3] y)
        <int64[1] most = {{{kept}}}, float[1] overlap = {{0.5}}, float[1] least = {{0}}>
        {{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }}""")
    fixed = trtmend.folder / "fixed.onnx"
    if target == "rtx":
        trtmend.build(model, "-o", fixed, "--static-shapes", "--no-verify")
    else:
        trtmend("fix", model, "-o", fixed, "--target", target, "--nms=plain", "--static-shapes", "--no-verify")
    loop = next(node for node in onnx.load(fixed).graph.node if node.op_type == "Loop")
    body = loop.attribute[0].g
    reductions = [node for node in body.node if node.op_type.startswith("Reduce") and names_axes(node)]
    products = [node for node in body.node if node.op_type == "MatMul"]
    assert (len(reductions), len(products)) == ((passes, 0) if target == "rtx" else (0, passes))
    for name, boxes, scores in hard_inputs(batches, classes, count, kept):
        sample = {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}
        assert trimmed(run_model(fixed, sample), fixed)["y"].tolist() == run_model(model, sample)["y"].tolist(), name


def suppression(trtmend, boxes, classes=1, kept=100):
    return trtmend.model(f"""
        g (float[1,{boxes},4] boxes, float[1,{classes},{boxes}] scores) => (int64[K,3] y)
        <int64[1] most = {{{kept}}}, float[1] overlap = {{0.5}}, float[1] least = {{0.25}}>
        {{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }}""")


@pytest.mark.parametrize(
    ("target", "sizes", "code"),
    [
        ("8.5+", (1000, 1, 100), None),
        ("8.5+", (5000, 1, 300), None),
        ("10.x", (3800, 1, 1000), None),
        ("8.5", (3800, 1, 1000), "TM115"),
        ("10.x", (5001, 1, 100), "TM204"),
        ("10.x", (100, 2, 100), "TM113"),
    ],
)
def test_the_target_s_layer_stays_unless_it_is_wrong_or_was_measured_as_slow(trtmend, target, sizes, code):
    report = trtmend.json("fix", suppression(trtmend, *sizes), "-o", "fixed.onnx", "--target", target, "--no-verify")
    repaired = [found["code"] for found in report["findings"] if found["status"] == "repaired"]
    assert repaired[:1] == ([code] if code else [])
    ops = {node.op_type for node in onnx.load(trtmend.folder / "fixed.onnx").graph.node}
    assert ("NonMaxSuppression" in ops) == (code is None)


@pytest.mark.parametrize(("target", "most"), [("8.0", 4096), ("jetpack-4.6.1", 2000), ("8.4", 5000), ("8.x", 2000)])
def test_the_plugin_is_described_as_the_target_has_it(trtmend, target, most):
    report = trtmend.json("fix", suppression(trtmend, 8), "-o", "fixed.onnx", "--target", target, "--nms=plugin")
    assert report["nms_plugin"] == {"op": "EfficientNMS_TRT", "nodes": 1, "most_candidates": most}
    (node,) = (node for node in onnx.load(trtmend.folder / "fixed.onnx").graph.node if node.domain)
    assert node.domain == "trt.plugins"
    assert onnx.helper.get_node_attr_value(node, "iou_threshold") == np.nextafter(np.float32(0.5), np.float32(1))


def test_the_plugin_keeps_a_box_whose_overlap_equals_the_threshold(trtmend):
    model = suppression(trtmend, 2)
    np.savez(
        trtmend.folder / "tie.npz", boxes=np.float32([[[0, 0, 1, 2], [0, 0, 1, 1]]]), scores=np.float32([[[0.9, 0.8]]])
    )
    trtmend("fix", model, "-o", "fixed.onnx", "--target=10.7", "--nms=plugin", "--inputs=tie.npz")


def test_a_model_that_was_stored_with_the_former_domain_still_verifies(trtmend):
    original, stored = (
        ROOT / "tests/rules/nms-by-choice/plugin.onnxtxt",
        ROOT / "tests/formats/format_1_nms_plugin.onnx",
    )
    assert "trtmend.tensorrt" in {node.domain for node in onnx.load(stored).graph.node}
    verification = trtmend.json("verify", original, stored)["verification"]
    assert (verification["verdict"], verification["stood_in_for"]) == ("equal", [])


def test_a_user_s_own_plugin_node_is_not_taken_for_trtmend_s(trtmend):
    model = trtmend.model("""<ir_version: 8, opset_import: ["" : 17, "trt.plugins" : 1]>
        g (float[1,8,4] boxes, float[1,8,3] scores)
        => (int32[1,1] count, float[1,4,4] kept, float[1,4] best, int32[1,4] labels)
        { count, kept, best, labels = trt.plugins.EfficientNMS_TRT <max_output_boxes = 4> (boxes, scores) }""")
    assert trtmend.json("verify", model, model)["verification"]["stood_in_for"] == ["EfficientNMS_TRT"]
