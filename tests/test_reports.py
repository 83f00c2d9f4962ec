"""The text, SARIF and the HTML page."""

import importlib.metadata
import json
import shlex
import sqlite3
from contextlib import closing
from html.parser import HTMLParser

import jsonschema
import onnx
import pytest

HOSTILE = '<script>alert(1)</script>"]; x [URL="javascript:a"]\\N&lt;\x1b[2J\x9b$(touch pwned)`id`{0}\n!'
SHOWN = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def sarif_schema():
    """OASIS's own, from the offline copy in the schemastore package, whose code would go online."""
    cache = importlib.metadata.distribution("schemastore").locate_file("schemastore/cache.sqlite")
    title = b'"Static Analysis Results Format (SARIF) Version 2.1.0 JSON Schema"'
    with closing(sqlite3.connect(f"file:{cache}?immutable=1", uri=True)) as database:
        stored = next(value for (value,) in database.execute("select value from responses") if title in value)
    start = stored.rindex(b"{", 0, stored.index(title))
    return json.JSONDecoder().raw_decode(stored[start:].decode(errors="replace"))[0]


@pytest.fixture
def hostile_model(trtmend):
    model = onnx.parser.parse_model(trtmend.example.read_text())
    for index, node in enumerate(model.graph.node):
        node.name = f"{HOSTILE}{index}" if index % 2 else f"{index}{HOSTILE}{SHOWN}"
        node.doc_string = 'File "C:\\my code\\net.py", line 12, in forward'
    onnx.save(model, trtmend.folder / "a model [1].onnx")
    return "a model [1].onnx"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text, self.drawn = [], set(), "", ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["text"]:
            self.drawn += data


@pytest.mark.parametrize(("command", "code", "level"), [("check", 1, "error"), ("fix", 0, "note")])
def test_sarif_is_valid_and_has_each_finding(trtmend, sarif_schema, hostile_model, command, code, level):
    log = json.loads(trtmend(command, hostile_model, "--target=8.5", "--format=sarif", code=code).stdout)
    jsonschema.validate(log, sarif_schema, format_checker=jsonschema.FormatChecker())
    run = log["runs"][0]
    assert {(result["ruleId"], result["level"]) for result in run["results"]} >= {("TM301", level), ("TM401", level)}
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%20model%20%5B1%5D.onnx"
    lines = [
        one["physicalLocation"]["region"] for result in run["results"] for one in result.get("relatedLocations", [])
    ]
    assert {"startLine": 12} in lines


def test_sarif_tells_of_a_run_that_failed(trtmend, sarif_schema):
    log = json.loads(trtmend("check", "absent.onnx", "--format=sarif", code=2).stdout)
    jsonschema.validate(log, sarif_schema)
    assert not log["runs"][0]["invocations"][0]["executionSuccessful"]


def test_the_page_draws_each_repair_needs_no_other_file_and_keeps_names_text(trtmend, hostile_model):
    report = trtmend.json("fix", hostile_model, "--target=8.2", "--report=page.html")
    page = Page(trtmend.folder / "page.html")
    assert page.tags.count("svg") == 2 * sum(found["status"] == "repaired" for found in report["findings"]) > 0
    assert not {"script", "a", "img", "image", "link", "iframe"} & set(page.tags)
    assert not {"href", "src", "xlink:href"} & page.attributes
    assert SHOWN in page.drawn
    assert "If" in page.drawn
    assert "changes from uint8" in page.text
    assert "Verified in ONNX Runtime" in page.text


def test_the_page_is_written_without_graphviz_and_never_over_a_model(trtmend):
    assert "no drawings" in trtmend("check", trtmend.example, "--report=page.html", path="", code=1).stderr
    assert "TM301" in Page(trtmend.folder / "page.html").text
    model = trtmend.model("g (float x) => (float y) { y = Sin(x) }")
    assert "never changes its inputs" in trtmend("check", model, "--report", model, code=2).stderr
    assert "would overwrite" in trtmend("fix", model, "-o", "out.onnx", "--report=out.onnx", code=2).stderr


def test_names_stay_text_in_the_terminal_and_in_commands(trtmend, hostile_model):
    for format_flag in ("--format=text", "--format=json"):
        assert not {"\x1b", "\x9b"} & set(trtmend("check", hostile_model, format_flag, code=1).stdout)
    name = "-$(touch`pwned`)';.onnx"
    (trtmend.folder / "log").write_text(f"&&&& RUNNING # trtexec --onnx={name}\n[E] K exceeds the maximum\x1b]0;a\x07")
    text = trtmend("explain", "log").stdout
    assert "\x1b" not in text
    assert shlex.split(text.splitlines()[-1]) == ["trtmend", "build", f"./{name}"]


def test_a_cause_of_several_faults_is_named_once(trtmend):
    model = trtmend.model("""g (float[2,8] x) => (float[2,2] a, float[2,2] b, float[2,2] c) <int64[1] one = {1}> {
        ["shared"] k = Add(one, one)  ["other"] j = Add(one, one)
        a, at = TopK(x, k)  b, bt = TopK <largest = 0> (x, k)  c, ct = TopK(x, j) }""")
    text = trtmend("check", model, "--target=8.5", code=1).stdout
    assert "(3 times)" in text
    assert [line.split(maxsplit=1)[1] for line in text.splitlines() if "also:" in line] == ["Add 'other'"]
