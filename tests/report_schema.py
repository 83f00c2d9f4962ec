"""docs/report_schema.json, as published and in a form that tolerates no field too many or too few."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

PUBLISHED = json.loads((Path(__file__).resolve().parents[1] / "docs/report_schema.json").read_text())


def tightened(schema):
    if isinstance(schema, list):
        return list(map(tightened, schema))
    if not isinstance(schema, dict):
        return schema
    exact = {"required": list(schema["properties"]), "additionalProperties": False} if "properties" in schema else {}
    return {key: tightened(value) for key, value in schema.items()} | exact


assert_valid_report = Draft202012Validator(PUBLISHED).validate
assert_current_report = Draft202012Validator(tightened(PUBLISHED)).validate
