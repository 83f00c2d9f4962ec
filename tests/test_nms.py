"""NMS in plain operators equals ONNX Runtime's, row for row, in each form and on the inputs that are hardest for it."""

import numpy as np
import onnx
import pytest
from cases import run_model, trimmed

# Batches, classes, boxes, kept; and how many MatMuls the Loop holds, which tells the forms apart.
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


@pytest.mark.parametrize(("form", "target"), [*((form, "rtx") for form in FORMS), ("fixed_point", "8.5")])
def test_each_form_keeps_the_same_boxes(trtmend, form, target):
    (batches, classes, count, kept), products = FORMS[form]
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
    assert sum(node.op_type == "MatMul" for node in loop.attribute[0].g.node) == products
    for name, boxes, scores in hard_inputs(batches, classes, count, kept):
        sample = {"boxes": boxes.astype(np.float32), "scores": scores.astype(np.float32)}
        assert trimmed(run_model(fixed, sample), fixed)["y"].tolist() == run_model(model, sample)["y"].tolist(), name
