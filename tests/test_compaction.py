"""A NonZero that is padded finds the same places as ONNX Runtime's, in each of its forms."""

import numpy as np
import onnx
import pytest
from cases import run_model, trimmed


@pytest.mark.parametrize(("length", "sums"), [(3840, 0), (8192, 1), (8193, 2), (10000, 2)])
def test_each_form_finds_the_same_places(trtmend, length, sums):
    model = trtmend.model(f"g (bool[{length}] mask) => (int64[1,K] y) {{ y = NonZero(mask) }}")
    fixed = trtmend.folder / "fixed.onnx"
    trtmend.build(model, "-o", fixed, "--static-shapes", "--no-verify")
    assert sum(node.op_type == "CumSum" for node in onnx.load(fixed).graph.node) == sums
    places = np.arange(length)
    for mask in (places < 0, places >= 0, places == length - 1, np.random.default_rng(0).random(length) < 0.3):
        assert trimmed(run_model(fixed, {"mask": mask}), fixed)["y"].tolist() == [places[mask].tolist()]
