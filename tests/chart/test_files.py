"""Chart files: the three formats, their faults, includes, and files as people save them."""

import json
import re
from types import SimpleNamespace

import pytest

from fsm_actors import Chart, ChartError, DataError, Machine, limits, load
from fsm_actors.api.loading import load_sources
from fsm_actors.chart.formats.documents import Reader
from fsm_actors.chart.handles import model_of, spec_of
from fsm_actors.chart.loading import load_bindings

YAML = """\
chart: door
data: {opened: 0, sign: Tür 门}
states:
  shut:
    on:
      open: {to: ajar, do: opened += 1}
  ajar:
    after: {1.5s: shut}
"""
DOC = {
    "chart": "door",
    "data": {"opened": 0, "sign": "Tür 门"},
    "states": {"shut": {"on": {"open": {"to": "ajar", "do": "opened += 1"}}}, "ajar": {"after": {"1.5s": "shut"}}},
}
TOML = """\
chart = "door"
data = {opened = 0, sign = "Tür 门"}
[states.shut]
on.open = {to = "ajar", do = "opened += 1"}
[states.ajar.after]
"1.5s" = "shut"
"""
TEXTS = {"door.yaml": YAML, "door.json": json.dumps(DOC, indent=2, ensure_ascii=False), "door.toml": TOML}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def refusal(path, **options):
    with pytest.raises(ChartError) as caught:
        load(path, **options)
    return caught.value


def check_door(chart):
    machine = Machine(chart)
    machine.send("open")
    machine.tick(1.4)
    assert (chart.name, machine.states, machine.data.opened, machine.data.sign) == ("door", ["ajar"], 1, "Tür 门")
    machine.tick(0.1)
    assert machine.states == ["shut"]


SAVINGS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("  ", "\t").replace(": ", ":\t").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", TEXTS)
def test_every_format_and_way_of_saving_gives_the_same_chart(write, name, saving):
    check_door(load(write(name, SAVINGS[saving](TEXTS[name]))))


@pytest.mark.parametrize("name", ["door.yml", "DOOR.YAML", "my charts/дверь 1.Yml"])
def test_names_of_files(write, name):
    check_door(load(str(write(name, YAML))))


@pytest.mark.parametrize("delay", ["1.5", "1500ms", "1.5 s", "00:00:01.5", "0.025 min", "opened + 0.5"])
def test_ways_to_write_a_delay(write, delay):
    check_door(load(write("door.yaml", YAML.replace("1.5s", delay))))


@pytest.mark.parametrize("name", ["on", "off", "yes", "no", "true", "010", "1.50", "2024-01-01", "на месте", "a b"])
@pytest.mark.parametrize("header", ["", "%YAML 1.1\n---\n"])
def test_names_stay_as_they_are_spelt(write, name, header):
    path = write("c.yaml", f"{header}states:\n  first:\n    on:\n      {name}: {name}\n  {name}:\n")
    machine = Machine(load(path))
    machine.send(name)
    assert machine.states == [name]


def test_a_mapping_from_a_yaml_1_1_parser():
    machine = Machine(Chart.from_dict({"states": {1: {True: {"go": 2}}, 2: None}}))
    machine.send("go")
    assert machine.states == ["2"]
    with pytest.raises(ChartError, match="off, no or false, put that in quotes"):
        Chart.from_dict({"states": {False: None}})


def test_anchors_and_merges(write):
    text = "states:\n  a: &both {on: {go: c}, meta: 1}\n  b: {<<: *both, meta: 2}\n  c: *both\ninitial: b\n"
    chart = load(write("c.yaml", text))
    assert (chart.name, chart["b"].meta, chart["c"].meta) == ("c", 2, 1)
    machine = Machine(chart)
    machine.send("go")
    assert machine.states == ["c"]


FAULTY = {
    "c.yaml": "data: {hp: 1}\nstates:\n  idle:\n    entr: hp = 1\n    poll:\n      - to: idle\n"
    "      - when: hpp > 0\n        to: idel\n",
    "c.json": '{"data": {"hp": 1},\n"states":\n{"idle": {\n"entr": "hp = 1",\n"poll": [\n{"to": "idle"},\n'
    '{"when": "hpp > 0",\n"to": "idel"}]}}}',
    "c.toml": 'data.hp = 1 # [x]\n[[states.idle.poll]]\n[states."idle"]\nentr = """a\n[b]"""\n'
    "[[states.idle.poll]]\nwhen = 'hpp > 0'\nto = ['idel']\n",
}


@pytest.mark.parametrize("name", FAULTY)
def test_all_faults_come_together_with_their_lines(write, name):
    error = refusal(path := write(name, FAULTY[name]))
    found = [(fault.where.line, re.findall("did you mean '(.*)'", fault.cause)) for fault in error.faults]
    assert found == [(4, ["enter"]), (7, ["hp"]), (8, ["idle"])]
    assert (error.file, error.line) == (str(path), 4)


@pytest.mark.parametrize(
    ("name", "text", "line", "message"),
    [
        ("c.yaml", "states:\n  a:\n  a:\n", 3, "given twice (first on line 2)"),
        ("c.json", '{"chart": "a",\n"chart": "b"}', 2, "given twice"),
        ("c.toml", "chart = 'a'\nchart = 'b'\n", 2, "each key once"),
        ("c.json", '{"chart": "a",\n}', None, "not valid JSON"),
        ("c.yaml", "# nothing\n", 1, "empty"),
        ("c.yaml", "- a\n", 1, "must be a mapping"),
        ("c.yaml", "chart: a\n---\nchart: b\n", 3, "second document"),
        ("c.yaml", "states:\n  a:\n\tb:\n", 3, "tab"),
        ("c.yaml", "on:\n  *: a\n", 2, "starts with * in quotes"),
        ("c.yaml", "on:\n  go: {do: emit('a', n=1)}\n", 2, "quotes around an expression that has a comma"),
        ("c.yaml", "on:\n  go: {when: event['a'], to: b}\n", 2, "put quotes around"),
        ("c.yaml", "meta: !!python/object/apply:os.getcwd []\n", 1, "tag"),
        ("c.yaml", "meta: &a [*a]\n", 1, "its own anchor"),
        ("c.yaml", "chart: a\nmeta: caf\xe9\n".encode("latin-1"), 2, "save the file as UTF-8"),
        ("c.yaml", "states: [a, b]\n", 1, "as a mapping"),
        ("c.yaml", "on:\n  go:\n", 2, "{} to do nothing"),
        ("c.yaml", "on: {go: {to: a, pop: true}}\nstates: {a: {}}\n", 1, "not both"),
        ("c.yaml", "parallel: maybe\n", 1, "true or false"),
        ("c.yaml", "after: {2 sek: {}}\n", 1, "not a duration"),
        ("c.yaml", "data: {n: a}\nfields:\n  n: itn\n", 3, "did you mean 'int'"),
        ("c.yaml", "fields: {n: int}\ndata:\n  n: a\n", 3, "takes int"),
        ("c.yaml", "data: {ammo: 1}\ntransient: [amo]\n", 2, "did you mean 'ammo'"),
        ("c.yaml", "data: {dt: 1}\n", 1, "reserved"),
        ("c.yaml", "limits: {steps: 1000000000}\n", 1, "at most 1,000,000"),
        ("c.toml", "[after]\n1.5s = 'a'\n", 2, "needs quotes"),
        ("c.yaml", "chart:\u00a0a\nstates: {}\n", 1, "no-break spaces"),
        ("c.json", "```json\n{}\n```\n", 1, "backticks"),
        ("c.toml", "\nchart = “a”\n", 2, "curly quotes"),
        ("c.txt", "chart: a\n", None, "ending"),
    ],
)
def test_faults_name_their_cause(write, name, text, line, message):
    error = refusal(write(name, text))
    assert any(message in fault.cause and line in (None, fault.where.line) for fault in error.faults), error


def test_a_missing_file_names_its_neighbour(write):
    assert "did you mean 'door.yaml'" in str(refusal(write("door.yaml", YAML).with_name("dor.yaml")))


def test_the_rest_of_the_keys():
    async def connect(me):
        pass

    doc = {
        "$schema": "chart.json",
        "limits": {"steps": 5, "frames": 6, "deferred": 7},
        "data": {"socket": None},
        "transient": "socket",
        "subscribe": "alarm",
        "update": ["socket = 1", {"do": ["socket = 2", "socket = 3"], "order": -1, "mode": "fast"}],
        "on": {"go": {"meta": {"label": "Go"}, "priority": 2}},
        "task": {"run": "connect", "done": "a", "error": [{"to": "a"}], "detached": "yes"},
        "states": {"a": None},
    }
    model = model_of(Chart.from_dict(doc, SimpleNamespace(connect=connect)))
    root, spec = model.root, model.spec
    assert (spec.max_steps, spec.max_frames, spec.max_deferred) == (5, 6, 7)
    assert model.schema.fields["socket"].transient
    assert [[action.mode for action in hook] for hook in root.hooks["update"]] == [["fast", "fast"], [None]]
    assert (root.subscribe, root.rules[0].meta, root.rules[0].priority) == (("alarm",), {"label": "Go"}, 2)
    (task,) = root.tasks
    assert (task.run.function, task.detached, len(task.done), len(task.error)) == (connect, True, 1, 1)


def test_a_loaded_chart_takes_python_hooks_and_typed_fields(write):
    chart, seen = load(write("door.yaml", YAML)), []
    chart["shut"].on_enter(lambda me: seen.append(me.data.opened))
    with pytest.raises(DataError, match="takes int"):
        Machine(chart).set(opened="twice")
    assert seen == [0]


GUN = "data: {ammo: 6}\non: {fire: {do: ammo -= 1}}\nstates: {ready: }\n"
HANDS = """\
parallel: true
states:
  left: {include: {chart: parts/gun.yaml, data: {ammo: 2}}}
  right: {include: .\\parts\\..\\parts\\gun.yaml}
"""


def test_includes_are_read_once_and_load_again_without_a_disk(write, monkeypatch):
    gun, parsed, parse = write("parts/gun.yaml", GUN), [], Reader.parse
    monkeypatch.setattr(Reader, "parse", lambda *arguments: parsed.append(1) or parse(*arguments))
    chart = load(write("hands.yaml", HANDS))
    sources = spec_of(chart).sources
    assert list(sources.items()) == [("hands.yaml", HANDS.encode()), ("parts/gun.yaml", GUN.encode())]
    assert len(parsed) == 2
    gun.unlink()
    for loaded in (chart, load_sources(sources)):
        machine = Machine(loaded)
        machine.send("left.fire")
        assert (machine.data.left.ammo, machine.data.right.ammo) == (1, 6)


def test_a_fault_in_an_included_file_names_that_file(write):
    gun = write("parts/gun.yaml", GUN.replace("ammo -=", "amo -="))
    assert [tuple(fault.where) for fault in refusal(write("hands.yaml", HANDS)).faults] == [(str(gun), 2)]


def test_a_cycle_of_includes(write):
    write("b.yaml", "states:\n  x: {include: a.yaml}\n")
    error = refusal(write("a.yaml", "states: {x: {include: b.yaml}}"))
    assert "a.yaml -> b.yaml -> a.yaml" in error.cause
    assert (error.file[-6:], error.line, len(error.faults)) == ("b.yaml", 2, 1)


@pytest.mark.parametrize("way", ["../gun.yaml", "link.yaml", "{folder}/gun.yaml"])
def test_nothing_outside_the_folder_unless_allowed(write, tmp_path, way):
    gun = write("gun.yaml", GUN)
    path = write("inner/c.yaml", f"states: {{x: {{include: '{way.format(folder=tmp_path)}'}}}}")
    path.with_name("link.yaml").symlink_to(gun)
    assert "outside the chart's folder" in refusal(path).cause
    assert Machine(load_sources(spec_of(load(path, allow_outside=True)).sources)).states == ["x/ready"]


def test_a_mapping_includes_charts_but_no_files(write, tmp_path, monkeypatch):
    gun = load(write("gun.yaml", GUN))
    monkeypatch.chdir(tmp_path)
    assert Machine(Chart.from_dict({"states": {"x": {"include": "gun"}}}, {"gun": gun})).states == ["x/ready"]
    with pytest.raises(ChartError, match="has no folder"):
        Chart.from_dict({"states": {"x": {"include": "gun.yaml"}}})


def test_bindings_from_a_python_file(write):
    write("beside_rules.py", "BONUS = 4")
    names = load_bindings(write("rules.py", "from beside_rules import BONUS\n_own = 1\ndef f(): return BONUS"))
    assert (sorted(names), names["f"]()) == (["BONUS", "f"], 4)
    for text in ("\n\n1 / 0", "\n\ndef"):
        with pytest.raises(ChartError, match=r"rules\.py:3: running it raised"):
            load_bindings(write("rules.py", text))


def nested(levels):
    return '{"states": {"s": ' * levels + "{}" + "}}" * levels


@pytest.mark.parametrize("name", ["c.json", "c.yaml"])
def test_states_nest_to_the_limit(write, name):
    assert Machine(load(write(name, nested(limits.NESTING)))).states == ["/".join("s" * limits.NESTING)]
    assert "nested" in refusal(write(name, nested(limits.NESTING + 1))).cause


LAUGHS = "meta:\n  - &l0 [a, a]\n" + "".join(f"  - &l{i + 1} [*l{i}, *l{i}, *l{i}]\n" for i in range(30))
DOUBLED = {"conditions": {"c0": "1", **{f"c{i + 1}": f"c{i} + c{i}" for i in range(8)}}, "enter": ["c8"] * 9000}
TOO_MUCH = {
    "large.yaml": (lambda: b"#" * (limits.FILE_BYTES + 1), "larger than 16 MiB"),
    "laughs.yaml": (lambda: LAUGHS, "aliases"),
    "conditions.json": (lambda: json.dumps(DOUBLED), "expanded"),
    "fields.json": (lambda: json.dumps({"data": {f"f{i}": 0 for i in range(limits.FIELDS + 1)}}), "fields"),
    "delay.json": (lambda: json.dumps({"after": {"1" + " " * 100_000 + "(": {}}}), "longer than"),
    "deep.yaml": (lambda: "- " * 100_000, "nested"),
    "deep.json": (lambda: "[" * 100_000, "nested"),
    "deep.toml": (lambda: "a = " + "[" * 100_000, "nested"),
    "dotted.toml": (lambda: "a." * 100_000 + "a = 1", "nested"),
    "number.yaml": (lambda: "meta: " + "9" * 5000, "too long"),
    "number.json": (lambda: '{"meta": ' + "9" * 5000 + "}", "too long"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_limits(write, name):
    content, message = TOO_MUCH[name]
    assert message in refusal(write(name, content())).cause


def test_includes_that_multiply_are_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "STATES", 1000)
    write("0.json", json.dumps({"states": {"a": None}}))
    for level in range(1, 12):
        path = write(f"{level}.json", json.dumps({"states": {s: {"include": f"{level - 1}.json"} for s in "abcdef"}}))
    assert "more than 1,000 states" in refusal(path).cause


def test_a_mapping_that_holds_itself():
    doc = {}
    doc["states"] = {"a": doc}
    with pytest.raises(ChartError, match="nested"):
        Chart.from_dict(doc)


@pytest.mark.parametrize(
    ("name", "text"), [("a.yaml", "a: 1\n" * 500 + "]"), ("a.json", "{" + '"a": 1,' * 500 + '"b": 1}')]
)
def test_repeated_keys_end_the_reading_at_a_hundred_faults(write, name, text):
    error = refusal(write(name, text))
    assert len(error.faults) <= 100 and all("given twice" in fault.cause for fault in error.faults)


def test_keys_that_are_spelt_apart_but_equal_are_refused(write):
    error = refusal(write("a.yaml", "data:\n  versions:\n    1.1: old\n    1.10: new"))
    assert (error.line, error.cause) == (4, "the keys 1.1 and 1.10 are the same value; put them in quotes")


def test_yaml_reads_what_json_writes_and_a_guard_in_capitals(write):
    text = f"data: {json.dumps({'face': 'é😀'})}\nstates: {{a: {{always: {{when: TRUE, to: b}}}}, b: }}"
    machine = Machine(load(write("a.yaml", text)))
    assert (machine.data.face, machine.states) == ("é😀", ["b"])
