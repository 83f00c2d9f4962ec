"""Caches are recognised, give a decoder its sizes and its profiles, and are verified by generating."""

import numpy as np
import onnx
import pytest
from cases import run_model
from decoders import FRAMES, WIDTH, group_query_decoder, merged_decoder, plain_decoder
from interfaces import parsed

SIZES = "--sizes=batch=1:1:2,new=1:1:12,old=0:8:44"


def profiles_in(command):
    """For each profile of a printed command, the three shapes of each input."""
    profiles = []
    for part in command.split("--minShapes=")[1:]:
        ends = [word.split("=")[-1] for word in part.split()[:3]]
        entries = [dict(entry.split(":") for entry in end.split(",")) for end in ends]
        profiles.append({name: [end[name] for end in entries] for name in entries[0]})
    return profiles


def printed_profiles(trtmend, model, *flags):
    return profiles_in(trtmend.json("fix", model, "--no-verify", *flags)["next_steps"]["command"])


@pytest.mark.parametrize("total", ["old + new", "old + 1", "anything"])
def test_a_decoder_gets_a_profile_for_the_prompt_and_one_for_the_step(trtmend, total):
    prompt, step = printed_profiles(trtmend, plain_decoder(trtmend.folder / "m.onnx", total), SIZES, "--target=rtx")
    assert [prompt[name] for name in "abc"] == [
        ["1x1", "1x7", "2x12"],
        ["1x1", "1x7", "2x56"],
        ["1x0x16", "1x0x16", "2x44x16"],
    ]
    assert [step[name] for name in "abc"] == [
        ["1x1", "1x1", "2x1"],
        ["1x1", "1x9", "2x45"],
        ["1x0x16", "1x8x16", "2x44x16"],
    ]


def test_the_width_of_a_head_need_not_be_typed(trtmend):
    whole, _ = printed_profiles(trtmend, group_query_decoder(trtmend.folder / "m.onnx"), SIZES, "--target=10.7")
    assert whole["c"] == ["1x1x0x16", "1x1x0x16", "2x1x44x16"]


@pytest.mark.parametrize(
    "flags",
    [
        [SIZES, "--target=8.5"],
        [SIZES, "--target=rtx", "--profile=0"],
        [SIZES, "--target=rtx", "--shapes=a:1x1,e:1x1"],
        ["--sizes=batch=1,new=1,old=0:8:44", "--target=rtx"],
        ["--sizes=batch=1,new=1:4:12,old=0", "--target=rtx"],
    ],
)
def test_a_decoder_keeps_one_profile_where_two_cannot_be_or_were_not_asked_for(trtmend, flags):
    assert len(printed_profiles(trtmend, plain_decoder(trtmend.folder / "m.onnx"), *flags)) == 1


def test_inputs_that_are_only_joined_are_no_cache(trtmend):
    model = trtmend.model("g (float[1,old,4] a, float[1,new,4] b) => (float[1,?,4] y) { y = Concat <axis = 1> (a, b) }")
    assert len(printed_profiles(trtmend, model, "--sizes=new=1:1:12,old=0:8:44", "--target=rtx")) == 1
    assert trtmend.json("verify", model, model, "--sizes=new=1:12,old=0:44")["verification"]["decoding_steps"] == 0


@pytest.mark.parametrize(
    ("decoder", "sizes", "steps"),
    [
        (plain_decoder, SIZES, 32),
        (plain_decoder, "--sizes=batch=2,new=1,old=5:14", 10),
        (group_query_decoder, SIZES, 32),
        (group_query_decoder, "--sizes=batch=1,new=1:1:12,old=24,total=24", 17),
        (merged_decoder, f"--sizes=batch=1:2,frames={FRAMES},old=0:8:44", 32),
    ],
)
def test_a_decoder_is_verified_on_its_own_steps(trtmend, decoder, sizes, steps):
    model = decoder(trtmend.folder / "m.onnx")
    verification = trtmend.json("verify", model, model, sizes)["verification"]
    assert (verification["verdict"], verification["decoding_steps"]) == ("equal", steps)


def test_a_fault_that_only_the_models_own_caches_show_is_found(trtmend):
    """The other model clips its cache, which does nothing to small noise."""
    model = plain_decoder(trtmend.folder / "m.onnx")
    other = onnx.load(plain_decoder(trtmend.folder / "other.onnx", keys="clipped, k"))
    other.graph.node.insert(0, onnx.helper.make_node("Clip", ["c", "", "most"], ["clipped"]))
    other.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(4), "most"))
    onnx.save(other, trtmend.folder / "other.onnx")
    report = trtmend.json("verify", model, "other.onnx", SIZES, code=1)
    assert "on step 2 of generating" in report["verification"]["detail"]

    step = dict(np.load(trtmend.folder / "other.mismatch.npz"))
    assert (step["c"].shape, step["e"].tolist(), step["b"].tolist()) == ((1, 8, WIDTH), [[8]], [[1] * 9])


def test_generating_goes_on_from_a_given_prompt_with_the_chosen_token(trtmend):
    model = plain_decoder(trtmend.folder / "m.onnx")
    empty = np.zeros((1, 0, WIDTH), np.float32)
    prompt = {
        "a": np.int64([[3, 1, 4]]),
        "b": np.int64([[1, 1, 1]]),
        "c": empty,
        "d": empty,
        "e": np.int64([[0, 1, 2]]),
    }
    np.savez(trtmend.folder / "prompt.npz", **prompt)
    trtmend(
        "verify", model, plain_decoder(trtmend.folder / "o.onnx", keys="k, c"), SIZES, "--inputs=prompt.npz", code=1
    )
    step, outputs = np.load(trtmend.folder / "o.mismatch.npz"), run_model(model, prompt)
    assert (step["a"].item(), step["e"].item()) == (outputs["y"][0, -1].argmax(), 3)
    np.testing.assert_allclose(step["d"], outputs["r"], atol=1e-5)


def test_an_engine_is_compared_in_both_profiles(trtmend):
    python = trtmend.stand_in(version="10.7.0.23")
    report = trtmend.json("build", group_query_decoder(trtmend.folder / "m.onnx"), SIZES, "--python", python)
    assert report["run"]["verification"]["verdict"] == "equal"
    assert report["run"]["verification"]["decoding_steps"] >= 31


@pytest.mark.parametrize("target", ["8.2", "10.7", "rtx"])
def test_a_merged_decoder_has_no_output_larger_than_its_profile_implies(trtmend, target):
    flags = [merged_decoder(trtmend.folder / "m.onnx"), "-o", "f.onnx", f"--sizes=batch=1:2,frames={FRAMES},old=0:8:30"]
    report = trtmend.build(*flags) if target == "rtx" else trtmend.json("fix", *flags, "--target", target)
    assert report["verification"]["verdict"] == "equal"
    frames = np.ones((2, FRAMES, WIDTH), np.float32)
    for uses_cache in (False, True):
        feed = {"a": np.int64([[1], [2]]), "f": frames, "c": np.ones((2, 30, WIDTH)), "d": frames}
        outputs = run_model(trtmend.folder / "f.onnx", feed | {"s": np.array([uses_cache])})
        assert outputs["p"].size <= 2 * 31 * WIDTH
        assert outputs["r"].size <= frames.size


@pytest.mark.parametrize("decoder", [plain_decoder, group_query_decoder])
def test_fixed_caches_leave_only_the_new_tokens_to_vary(trtmend, decoder):
    report = trtmend.build(decoder(trtmend.folder / "m.onnx"), "-o", "f.onnx", SIZES, "--fixed-caches")
    assert (report["verification"]["verdict"], report["verification"]["decoding_steps"]) == ("equal", 32)
    contract = report["contract"]
    assert (contract["replayable"], contract["padding"], len(contract["profiles"])) == (True, [], 2)
    assert contract["fixed_caches"]["masks"] == [{"input": "b", "axis": 1}]
    shapes = {one["name"]: one["shape"] for one in contract["inputs"] + contract["outputs"]}
    assert [shapes["b"][-1], shapes["c"][-2], shapes["p"][-2]] == 3 * [44 + 12]
    assert trtmend.json("fix", "f.onnx", "-o", "again.onnx", "--target=rtx")["contract"]["caches"] == contract["caches"]


def test_fixed_caches_ignore_what_lies_beyond_the_count_and_take_the_originals_samples(trtmend):
    model = plain_decoder(trtmend.folder / "m.onnx")
    past = np.random.default_rng(0).standard_normal((1, 2, WIDTH), np.float32)
    feed = {"a": np.int64([[3, 1]]), "b": np.int64([[1, 0, 1, 1]]), "c": past, "d": -past, "e": np.int64([[2, 3]])}
    np.savez(trtmend.folder / "step.npz", **feed)
    report = trtmend.json("fix", model, "-o", "f.onnx", SIZES, "--fixed-caches", "--inputs=step.npz", "--target=10.7")
    assert report["verification"]["given_inputs"] == 1

    junk = np.full((1, 54, WIDTH), np.nan, np.float32)
    padded = feed | {name: np.concatenate([feed[name], junk], 1) for name in "cd"}
    padded |= {"b": np.pad(feed["b"], [(0, 0), (0, 52)], constant_values=7), "trtmend_cached_tokens": np.int32([[2]])}
    got, want = run_model(trtmend.folder / "f.onnx", padded), run_model(model, feed)
    np.testing.assert_allclose(got["y"], want["y"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(got["p"][:, :4], want["p"], rtol=1e-4, atol=1e-4)
    assert got["trtmend_cached_tokens_after"].item() == 4
    wrong = run_model(trtmend.folder / "f.onnx", padded | {"trtmend_cached_tokens": np.int32([[-1]])})
    assert np.isnan(wrong["y"]).all()


def test_fixed_caches_need_a_cache_and_its_sizes(trtmend):
    model = plain_decoder(trtmend.folder / "m.onnx")
    assert "needs the sizes of" in trtmend.json("fix", model, "--fixed-caches", code=2)["error"]
    other = "g (float[N] x) => (float[N] y) { y = Relu(x) }"
    onnx.save(parsed(other), trtmend.folder / "other.onnx")
    assert "has no cache" in trtmend.json("fix", "other.onnx", "--fixed-caches", code=2)["error"]
