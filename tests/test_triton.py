"""--triton. Each configuration is parsed with the schema of NVIDIA's client."""

import subprocess

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

BATCHED = """g (float[N,3,W] x, int64[N] k) => (float[N,3,W] y, int64[N] "twice k") {
    y = Relu(x)  "twice k" = Add(k, k) }"""
SHAPES = ["--minShapes=x:1x3x2,k:1", "--optShapes=x:2x3x4,k:2", "--maxShapes=x:8x3x9,k:8"]


def config_in(trtmend):
    return text_format.Parse((trtmend.folder / "models/model/config.pbtxt").read_text(), schema.ModelConfig())


def ports(entries):
    return [(entry.name, schema.DataType.Name(entry.data_type), list(entry.dims)) for entry in entries]


def test_build_writes_the_engine_and_batches_on_a_shared_first_axis(trtmend):
    trtmend.build(trtmend.model(BATCHED), *SHAPES, "--triton=models")
    config = config_in(trtmend)
    assert (config.name, config.platform, config.max_batch_size) == ("model", "tensorrt_plan", 8)
    assert ports(config.input) == [("x", "TYPE_FP32", [3, -1]), ("k", "TYPE_INT64", [1])]
    assert ports(config.output) == [("y", "TYPE_FP32", [3, -1]), ("twice k", "TYPE_INT64", [1])]
    assert config.input[1].HasField("reshape")
    assert (trtmend.folder / "models/model/1/model.plan").read_bytes() == (trtmend.folder / "model.engine").read_bytes()


def test_fix_writes_a_script_and_the_types_of_that_release(trtmend):
    trtmend("fix", trtmend.model(BATCHED), *SHAPES, "--target=8.5", "--triton=models")
    assert ports(config_in(trtmend).input)[1] == ("k", "TYPE_INT32", [1])
    trtexec = trtmend.script("bin/trtexec", '#!/bin/sh\ntest -s "${1#*=}" && echo "$@" > "${2#*=}"\n')
    script = trtmend.folder / "models/model/build_engine.sh"
    subprocess.run([script], env={"PATH": f"{trtexec.parent}:/usr/bin:/bin"}, check=True)
    assert "--maxShapes=" in (trtmend.folder / "models/model/1/model.plan").read_text()


def test_padded_outputs_are_listed_with_their_count_and_not_batched(trtmend):
    model = trtmend.model("g (bool[N] mask) => (int64[1,?] at) { at = NonZero(mask) }")
    shapes = ["--minShapes=mask:1", "--optShapes=mask:4", "--maxShapes=mask:8"]
    report = trtmend.json("fix", model, *shapes, "--target=rtx", "--static-shapes", "--triton=models")
    config = config_in(trtmend)
    assert config.max_batch_size == 0
    assert ports(config.input) == [("mask", "TYPE_BOOL", [-1])]
    assert (report["padding"][0]["count"], "TYPE_INT32", [1]) in ports(config.output)


def test_a_configuration_of_the_users_own_is_never_overwritten(trtmend):
    fix = ["fix", trtmend.model(BATCHED), *SHAPES, "--triton=models"]
    trtmend(*fix)
    trtmend(*fix)
    (trtmend.folder / "models/model/config.pbtxt").write_text("max_batch_size: 4")
    assert "would overwrite" in trtmend(*fix, code=2).stderr
    assert config_in(trtmend).max_batch_size == 4
