"""The JSON Schemas say what the readers do."""

import copy
import json
import random
import re
from importlib import resources
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fsm_actors import Chart, ChartError, limits
from fsm_actors.api.loading import load_sources
from fsm_actors.chart.data import KINDS
from fsm_actors.chart.formats import charts
from fsm_actors.chart.formats.documents import SUFFIXES, Reader
from fsm_actors.scenario.reading import load_scenario_sources
from tests.effort import scaled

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
        (parts["timerRule"]["anyOf"][1], charts.TIMER_KEYS),
        (parts["atRule"]["anyOf"][1], charts.AT_KEYS),
        (parts["acquire"], charts.ACQUIRE_KEYS),
        (parts["hook"]["anyOf"][1], charts.HOOK_KEYS),
        (parts["task"]["anyOf"][1], charts.TASK_KEYS),
    ]:
        assert sorted(schema["properties"]) == sorted(keys)
    assert top["fields"]["additionalProperties"]["anyOf"][0]["enum"] == [*KINDS, None]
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


RULE = {"to": "a", "when": "n", "do": "n = 1", "priority": 1, "reenter": True, "within": "/", "missing": "skip"}
CHARTS = [
    {"chart": "c", "data": {"n": 1}, "fields": {"n": "int", "e": ["x"]}, "transient": "n", "conditions": {"c": "n"}},
    {"limits": {"steps": 5, "frames": 5, "deferred": 5}, "meta": 1, "defer": "x", "subscribe": ["x"]},
    {"data": {"n": 1}, "on": {"go": RULE}, "states": {"a": {"allow": "a"}}, "initial": "a"},
    {"after": {"1s": {"id": "t"}}, "every": {"1s": [{"pop": True, "result": "r"}]}, "poll": {"events": "x"}},
    {"states": {"a": {"always": {"push": "b"}, "final": False}, "b": {}, "h": {"history": "deep", "default": "a"}}},
    {"enter": {"do": "stop()", "order": 1, "mode": "m"}, "exit": ["stop()"], "task": {"run": "job", "detached": True}},
    {"states": {"a": {"include": {"chart": "c.json", "data": {"n": 2}}}, "b": {"include": "c.json"}}},
]
ACTOR = {"chart": "c.json", "name": "a"}
RESTART = {"limit": 1, "period": 1, "backoff": 1, "max_backoff": 2}
SCENARIOS = [
    {"rate": 10, "seed": 1, "until": "1s", "python": "p.py", "params": {"k": 1}, "actors": [{**ACTOR, "count": "$k"}]},
    {"actors": ACTOR, "limits": {"rounds": 1, "mail": 1, "catch_up": 1, "stall_after": 1}},
    {"actors": {**ACTOR, "swarm": False, "data": {"n": 1}, "on_error": {"restart": RESTART}, "update": {"every": 2}}},
    {"actors": ACTOR, "events": [{"at": 1, "to": "a", "send": "go", "data": {}}, {"at": 1, "publish": "go"}]},
    {"actors": ACTOR, "events": {"at": 1, "to": "a", "set": {"n": 1}}},
    {"actors": ACTOR, "space": {"grid": [2, 2], "wrap": True, "capacity": 1, "layers": {"a": 1}, "shows": "n"}},
]
VALUES = [
    *(None, True, False, 0, 1, -1, 2.0, 1.5, "", " ", "Yes", "OFF", "true", "a", "1", " 1 s", "stop()"),
    *([], [None], ["a"], [True], [[]], {}, [{}], {"a": None}),
]
FILES = {"c.json": b'{"data": {"n": 0}, "on": {"go": {}}, "subscribe": "go"}', "p.py": b""}


async def job(me):
    pass


def keys_of(schema):
    """Every key that a schema names, at any depth."""
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from keys_of(inner)


def places(value, keys, path=()):
    """The paths of all that a document holds, and of the keys that could be added to its mappings."""
    if isinstance(value, dict):
        yield from (((*path, key), True) for key in keys if key not in value)
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key), False
        yield from places(inner, keys, (*path, key))


def changed(doc, path, value):
    holder = doc = copy.deepcopy(doc)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return doc


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "docs", "load"),
    [
        ("chart", CHARTS, lambda files: load_sources(files, {"job": job})),
        ("scenario", SCENARIOS, load_scenario_sources),
    ],
    ids=["chart", "scenario"],
)
def test_a_schema_takes_all_that_loads_and_no_value_of_the_wrong_shape(name, docs, load):
    """Each key is tried empty, and a seeded sample with other values."""
    schema = json.loads((resources.files("fsm_actors") / f"schemas/{name}.json").read_text())
    validator, keys, chance = Draft202012Validator(schema), sorted(set(keys_of(schema))), random.Random(1)
    spots = [(doc, path, new) for doc in docs for path, new in places(doc, keys)]

    def refusal(doc):
        try:
            load({"main.json": json.dumps(doc).encode(), **FILES})
        except ChartError as error:
            return str(error)

    assert [refusal(doc) for doc in docs] == [None] * len(docs)
    useful = [(doc, path) for doc, path, new in spots if not new]
    added = [(doc, path) for doc, path, new in spots if new]
    useful += [(doc, path) for doc, path in added if "has no key" not in (refusal(changed(doc, path, None)) or "")]
    cases = [(*spot, value) for spot in useful for value in VALUES[1:]]
    cases = chance.sample(cases, min(len(cases), scaled(60)))
    loaded, wrong = 0, {}
    for doc, path, value in [*((*spot, None) for spot in useful), *cases]:
        doc = changed(doc, path, value)
        cause = refusal(doc)
        loaded += cause is None
        telling = cause is None or re.search(r"(takes|expected) (a |an |true ).*, not ", cause)
        if telling and validator.is_valid(doc) != (cause is None):
            wrong[f"{path[-2:]} = {value!r}"] = cause
    assert not wrong, "\n".join(f"{change}: {cause}" for change, cause in wrong.items())
    assert loaded > 100
