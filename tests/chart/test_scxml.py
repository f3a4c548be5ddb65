"""SCXML import. The public suite is run by tests/conformance/scxml.py; these charts are our own."""

import json
import math
import runpy
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest

from fsm_actors import ChartError, Machine, World, limits
from fsm_actors.api.loading import load_sources

HEAD = '<scxml xmlns="http://www.w3.org/2005/07/scxml" xmlns:qt="http://www.qt.io/2015/02/scxml-ext" version="1.0"'
DATA = """<datamodel><data id="out"/><data id="n" expr="3"/><data id="list">[1, 2]</data>
<data id="o" expr="{a: {b: 1}}"/><data id="trail" expr="''"/></datamodel>"""


def start(body, attributes="", bindings=None):
    return Machine(load_sources({"c.scxml": f"{HEAD} {attributes}>{body}</scxml>".encode()}, bindings))


def entering(content, **options):
    return start(f'{DATA}<state id="a"><onentry>{content}</onentry></state>', **options)


def mark(text):
    return f"""<assign location="trail" expr="trail + '{text} '"/>"""


def marked(name, inside="", tag="state"):
    return (
        f'<{tag} id="{name}"><onentry>{mark("+" + name)}</onentry><onexit>{mark("-" + name)}</onexit>{inside}</{tag}>'
    )


def trail(machine, event):
    machine.set(trail="")
    machine.send(event)
    return machine.data.trail.strip()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3 - 2 ** 3 ** 0", 5),
        ("[7 / 2, 6 / 2, -7 % 3, 1 / 0, '6' * '2', +'4', 0x10]", [3.5, 3, -1, math.inf, 12, 4, 16]),
        ("'n=' + n + 0.5 + true + list + (4 / 2)", "n=30.5true1,22"),
        (
            "[n == '3', n === '3', n !== 3, 1 === true, out == null, 0 == null]",
            [True, False, False, False, True, False],
        ),
        ("['10' < '9', '10' < 9, out < 1, 3 > 2 > 1]", [True, False, False, False]),
        ("[![], !'', !NaN, [] && 1, 0 || 'x', !n === false]", [False, True, True, 1, "x", True]),
        ("n > 2 ? 'big' : n > 1 ? 'some' : 'none';", "big"),
        ("[o.a.b, o['a'].c, list[1], list[5], list.length, 'a' in o]", [1, None, 2, None, 2, True]),
        ("[typeof n, typeof nothing, typeof o, list instanceof Array]", ["number", "undefined", "object", True]),
        ("[Math.max(n, 4), Math.round(2.5), Math.floor(-0.5), parseInt('12px'), isNaN('x')]", [4, 3, -1, 12, True]),
        ("[list.concat([3], 4).join('-'), list.indexOf(2), 'a\\u00e9'.toUpperCase()]", ["1-2-3-4", 1, "AÉ"]),
        ("[In('a'), _name, (1.5).toFixed(2), JSON.stringify(o)] // a remark", [True, "c", "1.50", '{"a":{"b":1}}']),
        ("[list.push(7), list, twice(n)]", [3, [1, 2, 7], 6]),
        ("[(2.5).toFixed(0), (-0.125).toFixed(2), (1.005).toFixed(2), NaN.toFixed(1)]", ["3", "-0.13", "1.00", "NaN"]),
        ("[0.00001, 1e-7, 1e16, 1e21, 100, -0.5].join(undefined)", "0.00001,1e-7,10000000000000000,1e+21,100,-0.5"),
        ("[Math.log(0), 0 ** -1, Math.pow(-10, 401), isNaN(1 ** NaN)]", [-math.inf, math.inf, -math.inf, True]),
        ("[Number('0x1f'), '\\u{41}', 'abc'.charAt(3 / 2), 'a0b'.split(0)]", [31, "A", "b", ["a", "b"]]),
        ("JSON.stringify([NaN, -1 / 0, 'NaN'])", '[null,null,"NaN"]'),
        ("_sessionid.__class__ || Math.pow(10, 400) + 9 ** 9 ** 9", math.inf),
    ],
)
def test_expressions_mean_what_ecmascript_says(text, value):
    machine = entering(f'<assign location="out" expr={quoteattr(text)}/>', bindings={"twice": lambda n: 2 * n})
    assert machine.data.out == value


def test_assign_if_and_foreach():
    data = entering("""<foreach array="list" item="class" index="$i">
        <assign location="list[list.length]" expr="class * 10"/>
        <if cond="$i == 0"><assign location="o.a.b" expr="[]"/><elseif cond="[]"/>
        <assign location="o.z">two  words</assign>
        <else/><assign location="n" expr="0"/></if></foreach>""").data
    assert (data.list, data.o, data.n, data.class_, data.i) == (
        [1, 2, 10, 20],
        {"a": {"b": []}, "z": "two words"},
        3,
        2,
        1,
    )


def test_nested_loops_share_one_bound():
    loops = '<foreach array="list" item="x">' * 8 + '<assign location="n" expr="n + 1"/>' + "</foreach>" * 8
    assert 5000 < entering(f'<assign location="list">{list(range(50))}</assign>{loops}').data.n <= 10_000


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("inner", "-c +c"),
        ("outer", "-c -b +b +c"),
        ("up", "-r -c -b -p +p +b +c +r"),
        ("across", "-r -c -b -p +p +b +c +r"),
    ],
)
def test_a_transition_leaves_its_w3c_domain(event, expected):
    rules = '<transition event="inner" target="c" type="internal"/><transition event="across" target="r"/>'
    if event == "outer":
        body = marked("b", '<transition event="outer" target="c"/>' + marked("c"))
    else:
        regions = marked("b", rules + marked("c")) + marked("r")
        body = marked("p", '<transition event="up" target="c" type="internal"/>' + regions, "parallel")
    assert trail(start(DATA + body), event) == expected


def test_descriptors_match_by_whole_prefix():
    rules = (
        f'<transition event="key.up door.*">{mark("one")}</transition><transition event="*">{mark("any")}</transition>'
    )
    machine = start(f'{DATA}<state id="a">{rules}</state>')
    assert [trail(machine, name) for name in ("key.up.left", "door", "key", "doorbell")] == ["one", "one", "any", "any"]


def test_an_error_ends_its_block_and_is_an_event_that_may_go_unheard():
    blocks = f'<onentry><assign location="out.x" expr="1"/>{mark("never")}</onentry><onentry>{mark("next")}</onentry>'
    assert start(f'{DATA}<state id="a">{blocks}</state>').data.trail == "next "
    for descriptor in ("*", "error"):
        body = f'<state id="a">{blocks}<transition event="{descriptor}" target="b"/></state><state id="b"/>'
        assert start(DATA + body).states == ["b"]


@pytest.mark.parametrize("regions", [2, 60])
def test_done_events(regions):
    region = """<state id="r{0}"><state><transition event="go" target="f{0}"/></state>
        <final id="f{0}"><donedata><param name="k" expr="n + {0}"/></donedata></final></state>"""
    machine = start(f"""{DATA}<parallel id="p">{"".join(map(region.format, range(regions)))}
        <transition event="done.state.r1"><assign location="out" expr="_event.data.k"/></transition>
        <transition event="done.state.p" target="end"/></parallel><final id="end"/>""")
    machine.send("go")
    assert (machine.data.out, machine.outcome) == (4, "end")


def test_delayed_sends_are_bounded(caplog):
    machine = start("""<state id="a"><transition event="more"><send event="late" delay="1s"/></transition></state>""")
    for _ in range(limits.DEFERRED):
        machine.send("more")
    assert not caplog.text
    machine.send("more")
    assert "10,000 delayed events are waiting" in caplog.text


def test_send_outlives_its_state_and_can_be_cancelled():
    machine = start(f"""{DATA}<state id="a"><onentry>
        <send event="late" delay="1s" namelist="n"/><send event="never" id="x" delay="500ms"/><cancel sendid="x"/>
        <send event="never" idlocation="out" delay="1"/><cancel sendidexpr="out"/>
        <send eventexpr="'so' + 'on'"><content>7</content></send><send event="first" target="#_internal"/>
        </onentry><transition target="b"/></state>
        <state id="b"><transition event="*">
        <assign location="trail" expr="trail + _event.name + JSON.stringify(_event.data) + ' '"/>
        </transition></state>""")
    machine.tick(0.9)
    assert machine.data.trail == "firstnull soon7 "
    machine.tick(0.1)
    assert machine.data.trail == 'firstnull soon7 late{"n":3} '


@pytest.mark.parametrize(("kind", "again"), [("deep", "+s +t +u"), ("shallow", "+s +t initial.t +u")])
def test_default_content_runs_only_when_the_default_is_taken(kind, again):
    def default(target, text):
        return f'<transition target="{target}">{mark(text)}</transition>'

    inner = marked("t", f"<initial>{default('u', 'initial.t')}</initial>{marked('u')}")
    history = f'<history id="h" type="{kind}">{default("t", "history")}</history>'
    outer = marked(
        "s", f'<initial>{default("u", "initial.s")}</initial>{history}{inner}<transition event="out" target="a"/>'
    )
    ways = "".join(f'<transition event="{name}" target="{name}"/>' for name in "hstu")
    machine, trails = start(f'{DATA}<state id="a">{ways}</state>{outer}'), []
    for event in "hhstu":
        trails.append(trail(machine, event))
        machine.send("out")
    assert trails == ["+s history +t initial.t +u", again, "+s initial.s +t +u", "+s +t initial.t +u", "+s +t +u"]


@pytest.mark.parametrize(("binding", "before"), [("early", 4), ("late", None)])
def test_binding(binding, before):
    body = """<state id="a"><transition event="go" target="b"/></state><state id="b">
        <datamodel><data id="v" expr="n + 1"/></datamodel>
        <transition event="go" target="b"><assign location="v" expr="v * 2"/></transition></state>"""
    machine = start(DATA + body, f'binding="{binding}"')
    assert machine.data.v == before
    machine.send("go")
    machine.send("go")
    assert machine.data.v == 8


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_a_file_from_an_editor(encoding):
    text = f"""\r\n<?xml version="1.0" encoding="{encoding}"?>\r\n{HEAD} qt:editorversion="4" datamodel="cplusplus">
        <qt:editorinfo geometry="1;2"><state id="ghost"/></qt:editorinfo><state id="tür">
        <transition type="external" event="go" cond="" target="b"><qt:editorinfo movePoint="1"/></transition>
        </state><state id="b"/></scxml>"""
    machine = Machine(load_sources({"C.SCXML": text.encode(encoding)}))
    assert machine.states == ["tür"]
    machine.send("go")
    assert machine.states == ["b"]


def test_the_words_of_jexl():
    body = '<state id="a"><transition cond="n gt 2 and not (n eq 4)" target="b"/></state><state id="b"/>'
    assert start(DATA + body, 'datamodel="jexl"').states == ["b"]


def test_what_is_not_supported_is_refused_by_line():
    lines = {
        "<invoke/>": "<invoke> needs 'idle_1'",
        "<onentry><script>function f() {}</script></onentry>": "defines no functions",
        '<onentry><my:beep xmlns:my="urn:sounds"/></onentry>': "custom element <beep>",
        '<onentry><send event="x" target="#_child"/></onentry>': "<send> to '#_child'",
        '<onentry><send event="x" type="http"/></onentry>': "of the type 'http'",
        '<onentry><send event="x" delay="soon"/></onentry>': "not a duration",
        '<onentry><assign location="1 + 1" expr="2"/></onentry>': "cannot be assigned",
        '<onentry><log expr="new Date()"/></onentry>': "'new' is not supported",
        '<onentry><log expr="list.map(f)"/></onentry>': "the method 'map'",
        '<datamodel><data id="d" src="d.json"/></datamodel>': "cannot read the `src` 'd.json'",
        '<transition cond="n = 1"/>': "compare with ==",
        '<transition cond="lsit"/>': "did you mean 'list'",
        """<transition cond="In('idel')"/>""": "did you mean 'idle'",
        '<transition target="idel"/>': "did you mean 'idle'",
        '<transition event="x" taget="idle"/>': "did you mean 'target'",
        "<onEntry/>": "did you mean 'onentry'",
        '<state id="idle"/>': "given twice",
        '<datamodel><data id="n" expr="1 + 1"/></datamodel>': "given twice",
        '<onentry><b:credit xmlns:b="http://bank.example/endpoint"/></onentry>': "custom element <credit>",
        '<onentry><b:setPosition xmlns:b="urn:guided-robots"/></onentry>': "custom element <setPosition>",
        '<transition cond="list.join(1, 1)"/>': "'join' with 2 arguments",
        '<transition cond="n == 010"/>': "octal",
    }
    with pytest.raises(ChartError) as caught:
        start(DATA + '<state id="idle">\n' + "\n".join(lines) + "</state>")
    assert [fault.where.line for fault in caught.value.faults] == list(range(3, 3 + len(lines)))
    for fault, message in zip(caught.value.faults, lines.values(), strict=True):
        assert message in fault.cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE s [<!ENTITY a "x">]><scxml name="&a;"/>', "DOCTYPE"),
        ("<html/>", "no SCXML"),
        ("<scxml><state></scxml>", "not valid XML"),
        ("<scxml>" + "<state>" * 1000, "nested"),
        ('<scxml datamodel="xpath"><state><transition cond="$a"/></state></scxml>', "datamodel 'xpath'"),
    ],
    ids=lambda text: text[:20],
)
def test_documents_that_are_refused(text, message):
    with pytest.raises(ChartError, match=message):
        load_sources({"c.scxml": text.encode()})


def test_the_content_of_an_initial_comes_before_that_of_its_history():
    initial = f'<initial><transition target="h">{mark("initial")}</transition></initial>'
    history = f'<history id="h"><transition target="t">{mark("history")}</transition></history>'
    assert start(DATA + marked("s", initial + history + marked("t"))).data.trail == "+s initial history +t "


def test_actors_send_each_other_events():
    body = f"""{DATA}<state id="a"><transition event="go">
        <send event="hello" target="other" delay="1s" typeexpr="'scxml'"><param name="from" expr="_sessionid"/></send>
        </transition><transition event="hello"><send event="back" targetexpr="'#_scxml_' + _event.data.from"/>
        </transition><transition event="back" target="b"/></state><state id="b"/>"""
    world, chart = World(headless=True), start(body).chart
    one, other = world.spawn(chart, name="one"), world.spawn(chart, name="other")
    one.send_nowait("go")
    world.step(seconds=0.9)
    assert one.states == ["a"]
    world.step(seconds=0.2)
    assert (one.states, other.states) == (["b"], ["a"])


def test_a_chart_file_can_include_scxml():
    inner = f"""{HEAD}>{DATA}<state id="a"><onentry><send event="go" delay="1s"/></onentry>
        <transition event="go" cond="In('a') &amp;&amp; n == 5" target="b"/></state><final id="b"/></scxml>"""
    outer = b"states: {part: {include: {chart: c.scxml, data: {n: 5}}, done: over}, over: }"
    machine = Machine(load_sources({"top.yaml": outer, "c.scxml": inner.encode()}))
    machine.tick(1)
    assert machine.states == ["over"]


def test_the_conformance_script_reports_a_miss(tmp_path, capsys):
    for name, end in {"right": "b", "wrong": "a"}.items():
        body = '<state id="a"><transition event="t" target="b"/></state><final id="b"/>'
        script = {"initialConfiguration": ["a"], "events": [{"event": {"name": "t"}, "nextConfiguration": [end]}]}
        (tmp_path / f"{name}.scxml").write_text(f"{HEAD}>{body}</scxml>")
        (tmp_path / f"{name}.json").write_text(json.dumps(script))
    assert runpy.run_path(str(Path(__file__).parents[1] / "conformance/scxml.py"))["main"]([str(tmp_path)]) == 1
    assert capsys.readouterr().out == "MISS wrong.scxml: event 1 (t) leads to ['b'], not ['a']\n1 of 2 cases pass\n"


def test_a_history_whose_default_is_a_deeper_history_skips_the_initial_between():
    def default(target, text):
        return f'<transition target="{target}">{mark(text)}</transition>'

    inner = f'<initial>{default("u", "initial")}</initial><history id="g">{default("u", "g")}</history><state id="u"/>'
    outer = f'<history id="h" type="deep">{default("g", "h")}</history><state id="t">{inner}</state>'
    assert start(f'{DATA}<state id="s">{outer}</state>', 'initial="h"').data.trail == "h g "


def test_values_from_python_count_as_their_like():
    numpy = pytest.importorskip("numpy")
    text = "[_event.data.k + 1, !_event.data.no, _event.data.by[1], 1 in _event.data.by, '' + _event.data.half]"
    machine = start(f'{DATA}<state><transition event="go"><assign location="out" expr="{text}"/></transition></state>')
    machine.send("go", k=numpy.int64(2), no=numpy.False_, by={1: "one"}, half=numpy.float64(0.5))
    assert machine.data.out == [3, True, "one", True, "0.5"]


def test_an_error_still_queued_at_the_end_is_only_logged(caplog):
    body = '<state><onentry><log expr="out.x"/></onentry><transition target="end"/></state><final id="end"/>'
    assert start(DATA + body).outcome == "end"
    assert "cannot read 'x' of undefined" in caplog.text
