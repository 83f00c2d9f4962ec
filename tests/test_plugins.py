"""Models with custom operators."""

import onnx
import pytest

# A fault on each side of the custom operator.
MODEL = """<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]>
g (uint8[N,3] x) => (int16[N,3] y) <float[N,3] h> {
    doubled = %s(x, x)  real = Cast <to = 1> (doubled)  h = vendor.Magic <power = %d> (real)
    bounded = Tanh(h)  y = Cast <to = 5> (bounded)
}"""


def test_an_operator_that_nobody_provides_is_an_error(trtmend):
    report = trtmend.json("fix", trtmend.model(MODEL % ("Add", 1)), "--target=10.9", code=1)
    (finding,) = (found for found in report["findings"] if found["status"] == "open")
    assert "no plugin is known to provide it" in finding["summary"]
    assert (report["repairs"], report["verification"]["verdict"]) == (2, "equal")


@pytest.mark.parametrize("flag", ["--assume-plugin=Magic", "--plugins=./magic.so"])
def test_a_declared_operator_is_left_alone_and_the_rest_is_repaired(trtmend, flag):
    (trtmend.folder / "magic.so").write_bytes(b"\x7fELF\0Other\0Magic\0001\0")
    model = trtmend.model(MODEL % ("Add", 1))
    report = trtmend.json("fix", model, "--target=10.9", flag)
    assert [found["code"] for found in report["findings"]] == ["TM401", "TM401"]
    assert report["verification"]["stood_in_for"] == ["Magic"]
    (kept,) = (node for node in onnx.load(trtmend.folder / report["output"]).graph.node if node.op_type == "Magic")
    assert kept == onnx.load(model).graph.node[2]


def test_a_library_that_lacks_the_operator_does_not_declare_it(trtmend):
    (trtmend.folder / "other.so").write_bytes(b"\x7fELF\0MagicWand\0")
    report = trtmend.json("check", trtmend.model(MODEL % ("Add", 1)), "--target=10.9", "--plugins=./other.so", code=1)
    assert report["findings"][0]["code"] == "TM101"


def test_a_plugin_for_a_standard_operator_keeps_it_from_being_decomposed(trtmend):
    model = trtmend.model("g (float[1,1,2,2] x, float[1,2,2,2] grid) => (float[1,1,2,2] y) { y = GridSample(x, grid) }")
    assert trtmend.json("check", model, "--target=8.2", "--assume-plugin", "GridSample")["findings"] == []


def test_a_mistyped_operator_gets_a_plain_message(trtmend):
    done = trtmend("check", trtmend.model(MODEL % ("Add", 1)), "--target=10.9", "--assume-plugin=magic", code=2)
    assert "has no such operator" in done.stderr


@pytest.mark.parametrize(
    ("edited", "detail"),
    [
        (MODEL % ("Mul", 1), "input 0 of Magic"),
        (MODEL % ("Add", 2), "input 0 of Magic"),
        (MODEL.replace("Tanh", "Ceil") % ("Add", 1), "the output 'y'"),
    ],
    ids=["before", "attribute", "after"],
)
def test_a_change_to_any_piece_shows(trtmend, edited, detail):
    original, other = trtmend.model(MODEL % ("Add", 1)), trtmend.model(edited, "other.onnx")
    assert detail in trtmend.json("verify", original, other, code=1)["verification"]["detail"]
