"""Too much nesting in a large file is refused before a parser runs, and nothing that loads is."""

import json
import random
import tomllib
from xml.parsers import expat

import pytest

from fsm_actors import ChartError, limits
from fsm_actors.api.loading import load_sources
from fsm_actors.chart.formats import from_yaml, nesting

MOST = limits.NESTING


def lists(levels):
    return "[" * levels + "]" * levels


def steps(keys, indent=" ", start=""):
    return "".join(f"{start}{indent * level}{key}:\n" for level, key in enumerate(keys))


def states(levels):
    return ["states", "s"] * levels


def scxml(inside):
    return f'<scxml xmlns="http://www.w3.org/2005/07/scxml">\n{inside}</scxml>'


SHAPES = {  # each loads with MOST levels, and not with one more
    "flow.yaml": lambda n: f"meta: {lists(n)}\n",
    "maps.yaml": lambda n: "meta: " + "{a: " * n + "1" + "}" * n,
    "lines.yaml": lambda n: "meta: # ]]\n" + "  [ ']', # ]\n" * n + "  ]\n" * n,
    "quoted.yaml": lambda n: f"'data':\n  a: it's\n  \"b\": &b {lists(n)}\n",
    "dashes.yaml": lambda n: "meta:\n" + "- " * n + "x\n",
    "block.yaml": lambda n: steps(["meta", *"k" * n]),
    "mixed.yaml": lambda n: steps(["meta", *"k" * 30])[:-1] + f" {lists(n - 30)}\n",
    "siblings.yaml": lambda n: f"on:\n  go:\n  - when: 'true'\n    meta: {lists(n)}\n",
    "stray.yaml": lambda n: f'data:\n  a: sad :[\n  b: |\n    ]]] "\n  c: {lists(n)}\n',
    "states.yaml": lambda n: steps(states(n), "  ")[:-1] + " {}\n",
    "states-flow.yaml": lambda n: "states: {s: {" * n + "}}" * n,
    "both.yaml": lambda n: steps([*states(MOST), "meta"])[:-1] + f" {lists(n)}\n",
    "json.yaml": lambda n: f'{{"chart":"]]\\"]","meta":{lists(n)}}}',
    "value.json": lambda n: f'{{"chart": "]]\\"]\\\\", "meta":\n{lists(n)}}}',
    "field.json": lambda n: f'{{"data": {{"a": {lists(n)}}}}}',
    "states.json": lambda n: '{"states": {"s": ' * n + "{}" + "}}" * n,
    "value.toml": lambda n: f"chart = ''']]'\n]''' # ]\nmeta = {lists(n)}",
    "dotted.toml": lambda n: "meta" + ".k" * n + " = 1.5",
    "states.toml": lambda n: f"[{'.'.join(states(n))}.on]",
    "states.scxml": lambda n: scxml(
        "<!-- </a></a> -->" + "".join(f'<state id="s{i}">' for i in range(n)) + "</state>" * n
    ),
}


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(nesting, "SMALL", 0)


@pytest.mark.parametrize("name", SHAPES)
def test_the_limit_is_found_with_no_parser(name, monkeypatch):
    load_sources({name: SHAPES[name](MOST).encode()})
    for module, parser in ((from_yaml, "_compose"), (json, "loads"), (tomllib, "loads"), (expat, "ParserCreate")):
        monkeypatch.setattr(module, parser, None)
    for levels in (MOST + 1, 150, 1000):
        with pytest.raises(ChartError, match="nested too deeply"):
            load_sources({name: SHAPES[name](levels).encode()})


@pytest.mark.parametrize("name", ["flow.yaml", "dashes.yaml", "value.json", "value.toml", "dotted.toml"])
def test_the_refusal_has_the_line(name):
    text = "\n" * 40_000 + SHAPES[name](100)
    with pytest.raises(ChartError) as caught:
        load_sources({name: text.encode()})
    assert caught.value.line == text.rstrip().count("\n") + 1


NOISE = ("[" * 300, "{a: " * 300, "- " * 300, "k: " + "[" * 300, "<a>" * 300, "a." * 300, steps("k" * 300).rstrip())


def texts(noise):
    """Files that hold the noise as text or in a comment."""
    indented, line = noise.replace("\n", "\n    "), noise.replace("\n", " ")
    for style in ("|", ">-", "|2", "!!str | # c", "&a |+"):
        yield "a.yaml", f"meta: {style}\n    first\n\n    {indented}\n"
        yield "a.yaml", f"meta:\n- k: {style.replace('2', '')}\n    {indented}\n"
    for quote in "'\"":
        yield "a.yaml", f"meta: {quote}\n    {indented}{quote}\n"
        yield "a.yaml", f"chart: rock, {quote}n roll\nmeta: [1,\n  {quote}\nk:\n{noise}{quote}]\n"
        yield "a.toml", f"meta = {quote}{line}{quote}"
        yield "a.toml", f"meta = {quote * 3}\n{noise}{quote * 3}"
    if ":" not in noise:
        yield "a.yaml", f"meta: a {noise}\n"
        yield "a.yaml", f"meta: a\n  {noise}\n"
        yield "a.yaml", f"meta:\n  a\n  {noise}\n"
        yield "a.yaml", f"meta:\n- a\n  {noise}\n"
    yield "a.yaml", f"# {line}\nmeta: [1, # {line}\n  2]"
    yield "a.toml", f"meta = [1, # {line}\n2]"
    yield "a.json", json.dumps({"meta": ["\\", '"', noise]})
    yield "a.scxml", scxml(f'<!--{noise} --><?pi {noise}?><state id="a"><![CDATA[{noise}]]></state>')


@pytest.mark.parametrize("noise", NOISE, ids=lambda noise: noise[:6])
def test_text_and_comments_are_no_nesting(noise):
    for name, text in texts(noise):
        load_sources({name: text.encode()})


def test_the_deepest_charts_load_whatever_their_names():
    chance = random.Random(1)
    for _ in range(30):
        value = 1
        for _ in range(MOST):
            value = chance.choice([[value], {chance.choice(["k"] * 30 + ["states", "meta", "data"]): value}])
        rule = {"meta": value}
        state = chance.choice([rule, {"on": {"data": [rule]}}, {"meta": 1, "after": {"1s": [{}, rule]}}])
        for _ in range(chance.choice([0, 1, MOST])):
            state = {"states": {chance.choice(["s", "meta", "data", "states", "metadata"]): state}}
        text = json.dumps(state, indent=chance.choice([None, 1]))
        load_sources({"a.json": text.encode()})
        load_sources({"a.yaml": text.encode()})
