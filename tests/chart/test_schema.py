"""The JSON Schema says what the reader does."""

import json
import re
from importlib import resources
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fsm_actors import Chart, ChartError, limits
from fsm_actors.chart.data import KINDS
from fsm_actors.chart.formats import charts
from fsm_actors.chart.formats.documents import SUFFIXES, Reader

SCHEMA = json.loads((resources.files("fsm_actors") / "schemas/chart.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)


def test_it_is_a_schema_with_the_keys_of_the_reader():
    Draft202012Validator.check_schema(SCHEMA)
    top, parts = SCHEMA["properties"], SCHEMA["$defs"]
    for schema, keys in [
        (SCHEMA, charts.TOP_KEYS),
        (top["limits"], charts.LIMIT_KEYS),
        (parts["state"], charts.STATE_KEYS),
        (parts["state"]["properties"]["include"]["anyOf"][1], charts.INCLUDE_KEYS),
        (parts["rule"]["anyOf"][1], charts.RULE_KEYS),
        (parts["hook"]["anyOf"][1], charts.HOOK_KEYS),
        (parts["task"]["anyOf"][1], charts.TASK_KEYS),
    ]:
        assert sorted(schema["properties"]) == sorted(keys)
    assert top["fields"]["additionalProperties"]["anyOf"][0]["enum"] == list(KINDS)
    most = [limit["maximum"] for limit in top["limits"]["properties"].values()]
    assert most == [usual * limits.LIMIT_FACTOR for usual in (limits.STEPS, limits.FRAMES, limits.DEFERRED)]


@pytest.mark.parametrize(
    ("doc", "valid"),
    [
        ({"states": {"a": None, "b": {"on": {"go": ["a", {"to": ["a"], "when": True, "do": ["stop()"]}]}}}}, True),
        ({"enter": ["stop()", {"do": "stop()", "order": 1}], "defer": "x", "after": {"1s": {}}}, True),
        ({"data": {"größe": 1}, "fields": {"pose": ["low", "high"], "who": "ref"}, "parallel": "no"}, True),
        ({"states": {"a": None, "h": {"history": "deep", "default": "a"}}}, True),
        ({}, False),
        ({"state": {}}, False),
        ({"final": True}, False),
        ({"states": ["a"]}, False),
        ({"states": {"a/b": None}}, False),
        ({"states": {"a": {"states": {"b": {"entr": "stop()"}}}}}, False),
        ({"states": {"a": None, "h": {"history": "wide"}}}, False),
        ({"states": {"a": {"include": {"data": {}}}}}, False),
        ({"on": {"go": None}}, False),
        ({"on": {"go": {"priority": "high"}}}, False),
        ({"on": {"go": {"to": "a", "push": "a"}}, "states": {"a": None}}, False),
        ({"enter": {"order": 1}}, False),
        ({"data": {"me": 1}}, False),
        ({"data": {"max hp": 1}}, False),
        ({"fields": {"n": "integer"}}, False),
        ({"limits": {"steps": 0}}, False),
    ],
)
def test_it_agrees_with_the_reader(doc, valid):
    assert VALIDATOR.is_valid(doc) == valid
    if valid:
        Chart.from_dict(doc)
    else:
        with pytest.raises(ChartError):
            Chart.from_dict(doc)


def test_every_example_chart_fits():
    project, reader, checked = Path(__file__).parents[2], Reader(), 0
    files = {str(path): path.read_bytes() for path in (project / "examples").rglob("*") if path.suffix in SUFFIXES}
    manual = (project / "docs/chart-files.md").read_text(encoding="utf-8")
    files |= {name: text.encode() for name, text in re.findall(r'(?s)```yaml title="(.*?)"\n(.*?)```', manual)}
    for name, content in files.items():
        doc = reader.plain(reader.parse(content, name))
        if isinstance(doc, dict) and ("chart" in doc or "states" in doc):
            assert [error.message for error in VALIDATOR.iter_errors(json.loads(json.dumps(doc)))] == [], name
            checked += 1
    assert checked
