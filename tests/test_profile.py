"""`trtmend profile`, on a stand-in whose every node is a layer of 0.1 ms. It says nothing of TensorRT."""

import numpy as np

ATTENTION = """g (float[1,8,32] x) => (float[1,8,32] y) {
    ["/block/turn/Transpose"] keys = Transpose <perm = [0, 2, 1]> (x)
    ["/block/attention/MatMul"] scores = MatMul(x, keys)  ["/block/attention/Softmax"] soft = Softmax(scores)
    ["/block/attention/MatMul_1"] mixed = MatMul(soft, x)  ["/head/Relu"] y = Relu(mixed) }"""


def test_layers_are_told_by_the_users_nodes_and_modules_with_what_would_help(trtmend):
    report = trtmend.json("profile", trtmend.model(ATTENTION), "--python", trtmend.stand_in(version="10.7.0.23"))
    layers = [(one["kind"], one["module"], one["nodes"][0]["op"]) for one in report["run"]["layers"]]
    attention = [("unfused_attention", "/block/attention", op) for op in ("MatMul", "Softmax", "MatMul")]
    assert layers == [("reformat", "/block/turn", "Transpose"), *attention, ("compute", "/head", "Relu")]
    assert "0.300 ms  60.0%  /block/attention\n" in report["text"]
    assert "20% reformats, 0% casts, 0% waiting for the host, 60% unfused attention." in report["text"]
    assert "fuses an attention whose two products are in FP16" in report["text"]


def test_build_has_one_line_of_it_and_a_cast_is_put_down_to_the_users_node(trtmend):
    python = trtmend.stand_in(version="10.7.0.23")
    np.save(trtmend.folder / "x.npy", np.random.default_rng(0).standard_normal((1, 8, 32), np.float32))
    flags = ["--fp16", "--inputs=x.npy", "--verify-seconds=0", "--python", python]
    report = trtmend.json("build", trtmend.model(ATTENTION), *flags)
    assert "'trtmend profile' says more" in report["text"]
    assert "slowest" not in report["text"]
    casts = [node["name"] for one in report["run"]["layers"] if one["kind"] == "cast" for node in one["nodes"]]
    assert "/block/turn/Transpose" in casts


def test_without_a_gpu_it_says_what_is_missing(trtmend):
    assert "needs a GPU" in trtmend("profile", trtmend.model(ATTENTION), "--python", trtmend.rtx, code=3).stderr
