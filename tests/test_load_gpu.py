"""The logic of trtmend.load's GPU path, on the stand-ins of stand_ins/streams/. It is no evidence about TensorRT."""

import gc
import importlib
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cuda.core.utils  # noqa: F401  It must see the real bindings when it is imported.
import numpy as np
import onnx
import pytest
import trtmend
from cases import run_model
from conftest import ROOT
from decoders import plain_decoder
from interfaces import BRIGHT, BRIGHT_SHAPES, COLUMNS, DOUBLED, assert_as_original, parsed, pixels, saved
from stand_ins.streams import driver, runtime, torch
from trtmend._load import open_engine
from trtmend._runtime.cuda import gpu_at
from trtmend._runtime.engine import Settings
from trtmend._runtime.library import library_of

ROWS = {"x": [(0, 4), (2, 4), (64, 4)]}
POSITIVE = "g (float[N,4] x) => (int32[2,K] y) <float zero = {0}> { is = Greater(x, zero)  at = NonZero(is)"
POSITIVE += "  y = Cast <to = 6> (at) }"
GROWING = """g (float[N,4] past, float[1,4] new) => (float[?,4] present, float[1,1] sum) {
    present = Concat <axis = 0> (past, new)  sum = ReduceSum(present) }"""
BRANCHING = """g (float[N,4] x) => (float[N,4] y) <bool yes = {1}> { y = If(yes) <
    then_branch = a () => (float[N,4] one) { one = Neg(x) },
    else_branch = b () => (float[N,4] two) { two = Abs(x) }> }"""


@pytest.fixture(autouse=True)
def gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "gpu", driver.Gpu())
    monkeypatch.setattr(runtime, "contexts", [])
    monkeypatch.setattr(torch.cuda, "stream", 0)
    for name, module in {"cuda.bindings.driver": driver, "tensorrt": runtime, "torch": torch}.items():
        monkeypatch.setitem(sys.modules, name, module)
    # The program builds and verifies with the other stand-in.
    variables = {"STAND_IN_FAULT": "", "STAND_IN_VERSION": "10.7.0.23", "PYTHONPATH": f"{ROOT}/tests/stand_ins"}
    for name, value in (variables | {"TRTMEND_CACHE": str(tmp_path / "cache")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    yield driver.gpu
    assert getattr(driver.gpu.thread, "depth", 0) == 0, "the caller's context is not current again"
    gpu_at.cache_clear()
    library_of.cache_clear()


def engine(model, *profiles, **options):
    with open("model.engine", "wb") as file:
        file.write(runtime.plan_of(parsed(model) if isinstance(model, str) else model, *profiles))
    return trtmend.load("model.engine", **options)


def repaired_engine(text, profile, **options):
    """As if trtexec had built it from the repaired model."""
    report = trtmend.fix(parsed(text), **options)
    return engine(report.proto, profile, contract=report)


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 4)).astype(np.float32)


def test_a_model_is_built_once_for_each_tensorrt_and_gpu_and_its_engine_alone_has_the_interface(tmp_path, monkeypatch):
    path, feed = saved(COLUMNS, tmp_path / "model.onnx"), {"x": rows(3).reshape(2, 6)}
    model = trtmend.load(path, static_shapes=True)
    assert model.report.padding
    assert model.report.run.verification.verdict == "equal"
    assert_as_original(model(feed), COLUMNS, feed)
    (tmp_path / "alone.bin").write_bytes(model.report.engine.path.read_bytes())
    assert_as_original(trtmend.load("alone.bin")(feed), COLUMNS, feed)

    # A build would now end with an engine that nobody has run.
    monkeypatch.setattr("trtmend._load.build", lambda *_, **__: SimpleNamespace(run=SimpleNamespace(not_run="why")))
    assert trtmend.load(path, static_shapes=True).report.engine.path == model.report.engine.path
    for changed in (gpu_at(0), library_of("tensorrt")):
        with monkeypatch.context() as other:
            other.setattr(changed, "name", "another")
            with pytest.raises(trtmend.MissingError, match="was not run"):
                trtmend.load(path, static_shapes=True)


def test_an_engine_without_a_contract_has_its_own_interface_and_ranges():
    model = engine(DOUBLED, ROWS)
    assert model.get_inputs() == [trtmend.TensorSpec("x", "tensor(float)", [None, 4])]
    results = [(x, model(x)) for x in [rows(3), rows(0), rows(64), rows(6)[::2], rows(3, 1)]]
    for x, outputs in results:
        assert_as_original(outputs, DOUBLED, {"x": x})
    with pytest.raises(trtmend.UsageError, match=r"outside the range from \[0,4\] to \[64,4\]"):
        model(rows(65))


def test_repeated_shapes_replay_one_graph_with_new_values_and_no_new_memory(gpu):
    model = engine(DOUBLED, ROWS)
    model(rows(8))
    gpu.calls.clear()
    for seed, count in enumerate([8] * 10 + [2] + [8] * 10):
        assert_as_original(model(rows(count, seed)), DOUBLED, {"x": rows(count, seed)})
    assert (gpu.calls["cuGraphInstantiate"], gpu.calls["cuGraphLaunch"], len(gpu.graphs)) == (2, 15, 1)
    assert gpu.calls["cuMemAlloc"] == gpu.calls["cuMemHostAlloc"] == 0


@pytest.mark.parametrize(("text", "graphs", "tries"), [(BRANCHING, True, 1), (POSITIVE, True, 0), (DOUBLED, False, 0)])
def test_what_cannot_or_may_not_be_captured_is_enqueued(gpu, text, graphs, tries):
    model = engine(text, ROWS, cuda_graphs=graphs)
    for seed in range(8):
        assert_as_original(model(rows(5, seed)), text, {"x": rows(5, seed)})
    assert (gpu.calls["cuStreamBeginCapture"], gpu.calls["cuGraphLaunch"]) == (tries, 0)


@pytest.mark.parametrize(
    ("text", "strategy"),
    [
        (DOUBLED, "WHOLE_GRAPH_CAPTURE"),
        (POSITIVE, "DISABLED"),
        (BRANCHING.replace("If(yes)", "If(is)").replace("{ y =", "{ s = ReduceSum(x)  is = IsNaN(s)  y ="), "DISABLED"),
        ("g (float[N,4] x) => (float[N,4] y) { noise = RandomNormalLike(x)  y = Add(x, noise) }", "DISABLED"),
        (None, "DISABLED"),
    ],
)
def test_tensorrt_rtx_captures_only_a_run_that_is_known_to_repeat(gpu, monkeypatch, text, strategy):
    monkeypatch.delitem(sys.modules, "tensorrt")
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", runtime)
    model = repaired_engine(text, ROWS, target="10.7", flags=["--no-verify"]) if text else engine(DOUBLED, ROWS)
    for _ in range(8):
        model(rows(2))
    assert runtime.contexts[0].config.cuda_graph_strategy.name == strategy
    assert gpu.calls["cuStreamBeginCapture"] == 0


def test_tensorrt_rtx_gets_the_kernels_that_it_has_compiled_before(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "tensorrt")
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", runtime)
    monkeypatch.setattr(runtime, "loaded_kernels", [])
    (tmp_path / "model.engine").write_bytes(runtime.plan_of(parsed(DOUBLED), ROWS))
    (tmp_path / "saved").write_bytes(b"kernels")
    for name in ("absent", "saved"):
        open_engine(tmp_path / "model.engine", 0, None, Settings(1, True, False, [], tmp_path / name)).close()
    assert runtime.loaded_kernels == [b"kernels"]


@pytest.mark.parametrize("keep", [[], ["y"]])
def test_sizes_that_depend_on_data_grow_shrink_and_vanish(keep):
    model = engine(POSITIVE, ROWS)
    inputs = [-abs(rows(3)), rows(2), abs(rows(64)), rows(2, 1), rows(2, 2), rows(0)]
    for x, outputs in [(x, model.run(None, {"x": x}, keep=keep)) for x in inputs]:
        assert_as_original(outputs, POSITIVE, {"x": x})


def test_a_shape_input_is_read_on_the_host_and_new_values_end_a_graph():
    text = "g (float[1,4] x, int32[2] size) => (float[?,?] y) { long = Cast <to = 7> (size)  y = Expand(x, long) }"
    model = engine(text, {"size": [(1, 4), (2, 4), (8, 4)]})
    for count in [2] * 6 + [5] * 6 + [2]:
        feed = {"x": rows(1, count), "size": np.int32([count, 4])}
        assert_as_original(model(feed), text, feed)
    assert model(rows(1), torch.Tensor(np.int32([3, 4])))["y"].shape == (3, 4)
    with pytest.raises(trtmend.UsageError, match=r"the values \[9,4\], outside the range from \[1,4\] to \[8,4\]"):
        model(rows(1), [9, 4])


def test_a_call_takes_the_narrowest_profile_that_holds_it():
    model = engine(DOUBLED, {"x": [(3, 4), (8, 4), (9, 4)]}, {"x": [(1, 4), (2, 4), (4, 4)]})
    for count, profile in [(2, 1), (8, 0), (4, 1), (5, 0), (5, 0)]:
        assert_as_original(model(rows(count)), DOUBLED, {"x": rows(count)})
        assert runtime.contexts[0].active_optimization_profile == profile
    with pytest.raises(trtmend.UsageError, match=r"for profile 0, .* to \[9,4\]; for profile 1, .* to \[4,4\]"):
        model(rows(10))


def test_a_decoders_caches_stay_on_the_gpu_and_its_steps_take_their_own_profile(gpu, tmp_path):
    path = plain_decoder(tmp_path / "m.onnx")
    report = trtmend.fix(path, target="10.7", sizes={"batch": 1, "new": (1, 1, 8), "old": (0, 4, 16)})
    profiles = [
        {name: [ends[end] for end in ("min", "opt", "max")] for name, ends in profile.items()}
        for profile in report.json["contract"]["profiles"]
    ]
    step = engine(onnx.load(path), *profiles, contract=report).sequence()
    step(a=[[3, 1, 4]], b=[[1] * 3], e=[[0, 1, 2]])
    assert runtime.contexts[0].active_optimization_profile == 0
    gpu.calls.clear()
    step(a=[[5]], b=[[1] * 4], e=[[3]])
    assert runtime.contexts[0].active_optimization_profile == 1
    assert [(type(cache), cache.shape) for cache in step.caches.values()] == 2 * [(trtmend.GpuArray, (1, 4, 16))]
    assert [gpu.calls[f"cuMemcpy{way}Async"] for way in ("HtoD", "DtoD", "DtoH")] == [3, 0, 1]


def test_the_steps_of_fixed_caches_replay_one_graph_and_move_all_caches_at_once(gpu, tmp_path):
    path = plain_decoder(tmp_path / "m.onnx")
    sizes = {"batch": 1, "new": (1, 1, 8), "old": (0, 4, 30)}
    report = trtmend.fix(path, tmp_path / "f.onnx", target="10.7", sizes=sizes, fixed_caches=True, verify_seconds=1)
    shapes = {"a": (1, 1), "e": (1, 1)}
    profile = {name: [shape, shape, (1, 8)] for name, shape in shapes.items()}
    profile |= {"b": 3 * [(1, 38)], "c": 3 * [(1, 38, 16)], "d": 3 * [(1, 38, 16)]}
    model = engine(onnx.load(tmp_path / "f.onnx"), profile, contract=report)
    texts = [(model.sequence(), dict.fromkeys("cd", np.zeros((1, 0, 16)))) for _ in range(2)]
    for index in range(12):
        for offset, (step, caches) in enumerate(texts):
            feed = {"a": np.int64([[index + offset]]), "b": np.ones((1, index + 1), np.int64), "e": np.int64([[index]])}
            gpu.calls.clear()
            want = run_model(path, feed | caches)
            np.testing.assert_allclose(step(feed)["y"], want["y"], rtol=1e-4, atol=1e-4)
            caches.update(c=want["p"], d=want["r"])
    assert [gpu.calls[name] for name in ("cuGraphLaunch", "cuMemcpyDtoDAsync", "cuMemAlloc")] == [1, 2, 0]
    np.testing.assert_allclose(np.asarray(step.caches["c"])[:, :12], caches["c"], rtol=1e-4, atol=1e-4)


def test_a_kept_output_feeds_the_next_call_without_a_copy_and_its_memory_is_used_again(gpu):
    model = engine(GROWING, {"past": ROWS["x"]})
    for _ in range(2):
        gpu.calls.clear()
        past = rows(0)
        for step in range(40):
            past, total = model.run(None, {"past": past, "new": np.ones((1, 4), np.float32)}, keep=["present"])
            assert (type(past), past.shape, total.item()) == (trtmend.GpuArray, (step + 1, 4), 4 * (step + 1))
    copies = [gpu.calls[f"cuMemcpy{way}Async"] for way in ("HtoD", "DtoD", "DtoH")]
    assert (copies, gpu.calls["cuMemAlloc"]) == ([40, 0, 40], 0)
    with pytest.raises(TypeError, match="cannot be copied"):
        pickle.dumps(past)


def test_kept_outputs_outlast_later_calls_graphs_and_the_model(gpu):
    with engine(DOUBLED, ROWS) as model:
        kept = [model.run(None, {"x": rows(3, seed)}, keep=["y"]) for seed in range(10)]
    assert gpu.calls["cuGraphLaunch"] > 0
    for seed in range(10):
        assert_as_original(kept[seed], DOUBLED, {"x": rows(3, seed)})
    with pytest.raises(trtmend.UsageError, match="closed"):
        model(rows(3))
    del kept
    gc.collect()
    assert (gpu.device, gpu.pinned, gpu.graphs, list(gpu.streams)) == ({}, {}, {}, [1])


def test_memory_that_another_library_has_seen_is_not_used_again():
    model = engine(DOUBLED, ROWS)
    (first,) = model.run(None, {"x": rows(3)}, keep=["y"])
    address = first.__cuda_array_interface__["data"][0]
    del first
    assert address not in [model.run(None, {"x": rows(count)}, keep=["y"])[0].address for count in (1, 2, 3)]


def test_an_update_in_place_leaves_the_callers_tensor_alone():
    proto = parsed(DOUBLED)
    onnx.helper.set_model_props(proto, {"updates": "y=x"})
    model, states = engine(proto, ROWS), [rows(3)]
    for _ in range(8):
        states += model.run(None, {"x": states[-1]}, keep=["y"])
    np.testing.assert_array_equal([np.asarray(state) for state in states], [rows(3) * 2**step for step in range(9)])


@pytest.mark.parametrize("is_default_stream", [True, False])
def test_torch_tensors_pass_without_a_copy_after_the_work_on_their_stream(gpu, is_default_stream):
    torch.cuda.stream = 0 if is_default_stream else gpu.new_stream()
    model, x = engine(DOUBLED, ROWS), torch.Tensor(rows(3))
    results = [model(x)["y"] for _ in range(6)]
    assert runtime.contexts[0].addresses["x"] == x.data_ptr()
    assert gpu.calls["cuMemcpyHtoDAsync"] == gpu.calls["cuMemcpyDtoHAsync"] == 0 < gpu.calls["cuGraphLaunch"]
    np.testing.assert_array_equal([y.numpy() for y in results], [2 * rows(3)] * 6)
    for array in (rows(3, 1), rows(0)):
        np.testing.assert_array_equal(model(torch.Tensor(array, offset=16))["y"].numpy(), 2 * array)
    assert_as_original(model.run(None, {"x": torch.Tensor(rows(5))}), DOUBLED, {"x": rows(5)})


class Foreign:
    """A GPU tensor that has only DLPack, and is written on a stream of its own. The real cuda.core reads it."""

    def __init__(self, array, device=0):
        block = np.zeros(array.nbytes + 256, np.uint8)
        block = driver.gpu.device[-(-block.ctypes.data // 256) * 256] = block[-block.ctypes.data % 256 :]
        self.array, self.device = block[: array.nbytes].view(array.dtype).reshape(array.shape), device
        self.write = lambda target=self.array: np.copyto(target, array)

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream, **options):
        driver.gpu.streams[stream].add(self.write)
        return self.array.__dlpack__(**options)


def test_any_dlpack_tensor_passes_without_a_copy_if_it_is_dense_and_on_this_gpu():
    model, x = engine(DOUBLED, ROWS), Foreign(rows(4))
    assert_as_original(model(x), DOUBLED, {"x": rows(4)})
    assert runtime.contexts[0].addresses["x"] == x.array.ctypes.data
    x.array = x.array.T
    with pytest.raises(trtmend.UsageError, match="Make it contiguous"):
        model(x)
    with pytest.raises(trtmend.UsageError, match="is on GPU 1, and the model runs on GPU 0"):
        model(Foreign(rows(4), device=1))


def test_outputs_on_the_gpu_are_trimmed_and_converted_too():
    bright = repaired_engine(BRIGHT, BRIGHT_SHAPES, target="8.2", shapes=BRIGHT_SHAPES), BRIGHT, {"pixels": pixels(9)}
    columns = repaired_engine(COLUMNS, {}, target="8.2"), COLUMNS, {"x": rows(3).reshape(2, 6)}
    text = COLUMNS.replace("[2,", "[1,")
    row = repaired_engine(text, {}, target="8.2"), text, {"x": rows(3).reshape(2, 6)[:1]}
    for model, text, feed in (bright, columns, row):
        kept = model.run(None, feed, keep=[one.name for one in model.get_outputs()])
        assert {type(one) for one in kept} == {trtmend.GpuArray}
        assert_as_original(kept, text, feed)
        outputs = model(*map(torch.Tensor, feed.values()))
        assert_as_original({name: tensor.numpy() for name, tensor in outputs.items()}, text, feed)


@pytest.mark.parametrize(("kind", "large"), [("int64", 2**31), ("double", 1e300)])
def test_a_value_that_the_engines_narrower_type_cannot_hold_is_refused(kind, large):
    text = f"g ({kind}[2] x) => ({kind}[2] y) {{ y = Neg(x) }}"
    model = repaired_engine(text, {}, target="8.5", flags=["--no-verify"])
    assert_as_original(model([1, -5]), text, {"x": np.array([1, -5], kind)})
    with pytest.raises(trtmend.UsageError, match="'x' has values that .*32 cannot hold"):
        model([1, large])


def test_after_a_refusal_or_a_lack_of_memory_the_next_call_is_right(gpu):
    text = "g (float[N,4] x, float[M,4] z) => (float[N,4] y) { y = Add(x, z) }"
    model = engine(text, {"x": ROWS["x"], "z": ROWS["x"]})
    model(rows(2), rows(2))
    with pytest.raises(trtmend.Error, match="refused the shapes of the inputs: .*broadcast"):
        model(rows(2), rows(3))
    assert_as_original(model(rows(2), rows(2, 1)), text, {"x": rows(2), "z": rows(2, 1)})
    model, gpu.largest_block = engine(POSITIVE, ROWS), 2000
    with pytest.raises(trtmend.MissingError, match="out of memory"):
        model(abs(rows(64)))
    assert_as_original(model(rows(2)), POSITIVE, {"x": rows(2)})


@pytest.mark.parametrize("contexts", [1, 3])
def test_threads_with_changing_shapes_get_their_own_results_in_bounded_memory(gpu, contexts):
    model = engine(DOUBLED, ROWS, contexts=contexts)

    def call(seed):
        x = rows(seed // 8 % 64, seed)
        return np.array_equal(model.run(None, {"x": x}, keep=["y"] * (seed % 2))[0], 2 * x)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(1500)))
    assert len(runtime.contexts) == contexts
    assert len(gpu.device) <= contexts * (2 + 8)


def test_an_engine_from_elsewhere_names_both_sides(tmp_path):
    contract = trtmend.fix(parsed(DOUBLED), target="8.5").json["contract"]
    contract |= {"builder": "TensorRT 8.6.1.6", "gpus": "on NVIDIA T4"}
    (tmp_path / "old.engine").write_text("ftrt trtmend.contract=" + json.dumps(contract))
    with pytest.raises(trtmend.UsageError) as error:
        trtmend.load("old.engine")
    assert str(error.value) == (
        "TensorRT 10.7.0.23 on stand-in GPU cannot load old.engine: the plan is from another version. It was built by "
        "TensorRT 8.6.1.6 to run on NVIDIA T4. Build it again here with 'trtmend build', or give load the ONNX model."
    )
    (tmp_path / "old.engine").write_text("ftrt trtmend.contract={}")
    with pytest.raises(trtmend.UsageError, match="old.engine.contract.json is missing"):
        trtmend.load("old.engine")
    (tmp_path / "old.engine.contract.json").write_text(json.dumps(contract | {"stripped": True}))
    with pytest.raises(trtmend.UsageError, match="has no weights"):
        trtmend.load("old.engine")


def test_tritons_model_merges_requests_and_gives_an_error_only_to_the_one_at_fault(tmp_path, gpu, monkeypatch):
    utilities = SimpleNamespace(
        get_input_tensor_by_name=lambda request, name: request[name],
        InferenceResponse=lambda tensors=(), error=None: error or dict(tensors),
        Tensor=SimpleNamespace(from_dlpack=lambda name, array: (name, array)),
        TritonError=str,
    )
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", utilities)
    path = saved(DOUBLED, tmp_path / "model.onnx")
    trtmend.build(path, sizes={"N": (1, 2, 8)}, skip_inference=True, triton="models", triton_backend="python")
    model = importlib.import_module("trtmend.triton").TritonPythonModel()
    instance = {"model_instance_kind": "GPU", "model_instance_device_id": "0", "model_version": "1"}
    model.initialize(instance | {"model_repository": "models/model", "model_config": '{"max_batch_size": 8}'})
    requests = [{"x": rows(count, count)} for count in (1, 3, 2)]
    for request, response in zip(requests, model.execute(requests), strict=True):
        assert_as_original(response, DOUBLED, request)
    assert gpu.calls["execute_async_v3"] == 1
    good, bad = model.execute([requests[0], {"x": rows(9)}])
    assert_as_original(good, DOUBLED, requests[0])
    assert "outside the range" in bad
    model.finalize()
