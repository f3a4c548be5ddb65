"""SCXML as editors and other runtimes' users save it: scripts, bindings, events for the host, and what cannot run."""

import json
import runpy
import shutil
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pytest
from typer.testing import CliRunner

from fsm_actors import Chart, ChartError, Machine, Observer, World, load
from fsm_actors.api.loading import load_sources
from fsm_actors.cli import app
from fsm_actors.store import Replay, record

DATA = '<datamodel><data id="out"/><data id="n" expr="3"/><data id="list" expr="[3, 10, 2]"/></datamodel>'


def document(body, attributes=""):
    return f'<scxml xmlns="http://www.w3.org/2005/07/scxml" xmlns:app="urn:shop" {attributes}>{body}</scxml>'


def chart(body, attributes="", **bindings):
    return load_sources({"c.scxml": document(body, attributes).encode()}, bindings)


def script(text, **bindings):
    return Machine(chart(f"{DATA}<state><onentry><script>{escape(text)}</script></onentry></state>", **bindings)).data


def through_json(saved):
    return json.loads(json.dumps(saved))


def listened(*charts):
    """A world with an actor of the first chart, and the list of what it publishes."""
    heard, ear = [], Chart("ear")
    ear.state("on", subscribe="*").on("*", do=lambda me, event: heard.append((event.type, vars(event))))
    world = World(headless=True)
    world.spawn(ear)
    return world, world.spawn(charts[0], "it"), heard


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, words)


def findings(result):
    return [(one["line"], one["code"], one["severity"]) for one in json.loads(result.stdout)["findings"]]


@pytest.mark.parametrize("datamodel", ["", 'datamodel="null"'])
def test_what_qt_creator_writes(command, datamodel):
    body = """<qt:editorinfo initialGeometry="1;2"/><parallel id="p"><state id="lid.is-shut"/><state id="r">
        <initial><transition type="external" event="Transition_1" target="cold"><qt:editorinfo/></transition></initial>
        <state id="cold"><transition event="go" cond="In(lid.is-shut)" target="hot"><log expr="it's warm, 90 °C"/>
        <send type="qt:signal" event="go"/><send event="lamp.on"/></transition></state>
        <final id="hot"/></state></parallel>"""
    Path("k.xml").write_text(document(body, f'{datamodel} xmlns:qt="http://www.qt.io/2015/02/scxml-ext"'), "utf-8")
    Path("pom.xml").write_text("<project><scxml/></project>")
    world, kettle, heard = listened(load("k.xml"))
    kettle.send_nowait("go")
    world.step()
    assert kettle.is_in("hot") and heard == [("go", {}), ("lamp.on", {})]
    checked = command("check", ".", "--json")
    assert (checked.exit_code, json.loads(checked.stdout)["checked"]) == (0, ["k.xml"])
    assert "its root is <project>" in command("check", "pom.xml").stdout


def test_plain_text_is_logged_as_it_is(caplog):
    caplog.set_level("INFO")
    Machine(chart('<state><onentry><log expr="warming up"/></onentry></state>'))
    assert "warming up" in caplog.text
    with pytest.raises(ChartError, match="did you mean 'list'"):
        chart(f'{DATA}<state><onentry><log expr="lsit"/></onentry></state>')


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("['key.a_b_c'.substr(4), 'a_b_c'.replace('_', '[$&]'), 'a.b.c'.lastIndexOf('.')]", ["a_b_c", "a[_]b_c", 3]),
        ("['😀'.length, 'a😀b'.indexOf('b'), '😀'[0] + '😀'[1], '😀' < '\\uff5e']", [2, 3, "😀", True]),
        ("Object.keys({b: 1, 10: 1, 2: 1}) + JSON.stringify({b: 1e21, 1: 2})", '2,10,b{"1":2,"b":1e+21}'),
        ("['7'.padStart(3, 0), 'ab'.split('').reverse().join(''), (255).toString(16)]", ["007", "ba", "ff"]),
        ("[list.sort().join(), list.splice(1, 1, 'x', 'y'), list.shift(), list]", ["10,2,3", [2], 10, ["x", "y", 3]]),
        ("[5 & 3, 1 << 31, ~n, 2.9 | 0, Math.round(0.49999999999999994)]", [1, -(2**31), -4, 2, 0]),
    ],
)
def test_methods_give_what_ecmascript_does(text, value):
    assert script(f"out = {text}").out == value


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_random_expressions_agree_with_node():
    assert runpy.run_path(str(Path(__file__).parents[1] / "conformance/ecmascript.py"))["main"](150) == 0


@pytest.mark.parametrize("text", ["'ab'.repeat(1e9)", "''.padEnd(1e9)", "'a'.repeat(1e5).replaceAll('', '$`')"])
def test_a_text_cannot_outgrow_the_limit(text, caplog):
    assert script(f"out = {text}").out is None and "cannot make a value" in caplog.text


def test_half_an_emoji_is_saved():
    cut = chart(f"""{DATA}<state><onentry><assign location="out" expr="'😀'.charAt(0)"/></onentry></state>""")
    world = World(headless=True)
    world.spawn(cut, "it")
    again = World.restore(through_json(world.snapshot()), [cut], headless=True)
    assert again["it"].data.out == "\ud83d" and again.digest() == world.digest()


def test_a_script_declares_assigns_and_calls():
    calls = []
    data = script(
        """'use strict'; var total = n * 2, spare; // a remark
        let seen = {}
        seen.first = list.pop(); n++
        --total; list[0] += '!'; made = out = 1
        if (total > 9) out = 'big'; else if (total == 5) { out = 'five'; note(out, n) } else {}
        console.log('done')""",
        note=lambda *given: calls.append(given),
    )
    assert (data.total, data.spare, data.seen, data.list, data.made) == (5, None, {"first": 2}, ["3!", 10], 1)
    assert calls == [("five", 4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("for (;;) {}", "loop with <foreach>"),
        ("out = list.map(x => x)", "the method 'map'"),
        ("out = 'a'.replace(/a/g, '')", "regular expression"),
        ("out = n++ + 1", "is not supported here"),
        ("list[list.pop()] += 1", "a call inside the place"),
        ("_event.data.x = 1", "an event is read-only"),
        ("eval('1')", "nothing declares 'eval'"),
        ("__import__('os').system('true')", "the method 'system'"),
        ("_event.data.push(1)", "an event is read-only"),
        ("undefined = 1", "cannot be assigned"),
        ("if (n) {", "ends too soon"),
    ],
)
def test_a_script_that_is_more_than_that_is_refused(text, cause):
    with pytest.raises(ChartError, match=cause):
        script(text)


def test_files_beside_the_chart_are_a_part_of_it(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "prices.json").write_text('{"tea": 2}')
    (folder / "start.js").write_text("var cost = prices.tea * speed;")
    body = """<datamodel><data id="prices" src="file:prices.json"/><data id="speed" expr="3" type="int32"/>
        <data id="#_SIZE" expr="1"/></datamodel><script src="{}"/>
        <state><onentry><assign location="#_SIZE" expr="cost"/></onentry></state>"""
    (folder / "c.scxml").write_text(document(body.format("start.js")))
    assert Machine(load(folder / "c.scxml")).data.SIZE == 6
    world = World(headless=True)
    with record(world, tmp_path / "run.db"):
        world.spawn(load(folder / "c.scxml"), "it")
        world.step()
    (folder / "start.js").rename(tmp_path / "start.js")
    with Replay(tmp_path / "run.db") as replay:
        assert replay.seek(replay.last)["it"].data.cost == 6
    (folder / "c.scxml").write_text(document(body.format("../start.js")))
    with pytest.raises(ChartError, match="outside the chart's folder"):
        load(folder / "c.scxml")


def test_custom_actions_and_cpp_calls_are_bindings():
    calls = []
    body = f"""{DATA}<state id="a"><onentry><app:play-sound from="door" timesexpr="n + 1">ding</app:play-sound>
        <app:beep times="2"/></onentry></state>"""
    play = lambda me, from_, times, text: calls.append((me.data.n, from_, times, text))  # noqa: E731
    Machine(chart(body, play_sound=play, beep=lambda times: calls.append(times)))
    assert calls == [(3, "door", 4, "ding"), "2"]
    body = '<state id="a"><transition cond={} target="b"/></state><state id="b"/>'
    pump = chart(body.format(quoteattr("ready() && !dry(2)")), 'datamodel="cplusplus:P:p.h"', ready=lambda: 1, dry=id)
    assert Machine(pump).states == ["a"]
    with pytest.raises(ChartError, match=r"is C\+\+"):
        chart(body.format('"level() / 2"'), 'datamodel="cplusplus:P:p.h"', level=lambda: 1)


def test_what_no_transition_names_is_published():
    world, ref, heard = listened(
        chart(f"""{DATA}<state id="a"><onentry><send event="own"/><send eventexpr="'lamp.' + n" namelist="n"/>
        <send event="late" delay="1s"/><send event="never" id="x" delay="1s"/><cancel sendid="x"/></onentry>
        <transition event="own"/><transition event="end" target="z"/>
        <transition event="*"><script>list.push(_event.name)</script></transition></state>
        <final id="z"><onentry><send event="bye"/></onentry></final>""")
    )
    world.step(seconds=0.9)
    assert heard == [("lamp.3", {"n": 3})]
    world.step(seconds=0.2)
    ref.send_nowait("end")
    world.step()
    assert [name for name, _ in heard] == ["lamp.3", "late", "bye"]
    assert ref.data.list[3:] == ["lamp.3", "late"]


def test_the_host_of_a_lone_machine_observes_them():
    class Host(Observer):
        def on_unhandled(self, actor, event):
            heard.append(event.type)

    heard = []
    sends = '<send type="qt:signal" event="go"/><send event="lamp"/><send event="late" delay="1s"/>'
    machine = Machine(chart(f'<state><transition event="go">{sends}</transition></state>'), observer=Host())
    machine.send("go")
    machine.tick(1)
    assert heard == ["go", "lamp", "late"]


INVOKING = f"""{DATA}<state id="a"><invoke id="job" {{}} namelist="n"/><transition event="quit" target="c"/>
    <transition event="poke"><send event="poke" target="#_job"/></transition>
    <transition event="again" target="a"/><transition event="error.execution" target="failed"/>
    <transition event="done.invoke.job" target="b"><assign location="out" expr="[_event.data, _event.invokeid]"/>
    </transition></state><state id="b"/><state id="failed"/>
    <state id="c"><transition event="*" target="failed"/></state>"""


def test_invoking_a_function():
    parent = chart(INVOKING.format('type="app:worker"'), worker=lambda n: 12 // n)
    machine, left = Machine(parent), Machine(parent)
    machine = Machine.restore(parent, through_json(machine.snapshot()))
    left.send("quit")
    machine.tick(0.1), left.tick(0.1)
    assert (machine.states, machine.data.out, left.states) == (["b"], [4, "job"], ["c"])
    assert Machine(parent, data={"n": 0}).states == ["failed"]


def test_each_copy_of_an_included_chart_gets_its_own_result():
    top = b"parallel: true\nstates: {l: {include: {chart: c.scxml, data: {n: 5}}}, r: {include: c.scxml}}"
    files = {"top.yaml": top, "c.scxml": document(INVOKING.format("")).encode()}
    machine = Machine(load_sources(files, {"job": lambda n: n}))
    machine.tick(0.1)
    assert (machine.data.l.out, machine.data.r.out) == ([5, "job"], [3, "job"])


@pytest.mark.parametrize(
    ("attributes", "job", "cause"),
    [
        ("", 3, "bound to a value"),
        ("", lambda: 1, r"is given \(n\), which does not fit"),
        ('autoforward="true"', lambda n: 1, "`autoforward` is not supported"),
        ('/><invoke id="job"', lambda n=0: 1, "an id of its own"),
    ],
)
def test_an_invoke_that_cannot_work_is_refused(attributes, job, cause):
    with pytest.raises(ChartError, match=cause):
        chart(INVOKING.format(attributes), job=job)


@pytest.mark.anyio
async def test_invoking_a_coroutine(tmp_path):
    async def job(me, n):
        await me.sleep(1)
        return {"share": 12 // n}

    parent = chart(INVOKING.format(""), job=job)
    async with World(headless=True) as world:
        with record(world, tmp_path / "run.db"):
            refs = [world.spawn(parent, f"p{n}", {"n": n}) for n in (3, 0, 1)]
            refs[2].send_nowait("quit")
            await world.run(seconds=2)
        assert [ref.states for ref in refs] == [["b"], ["failed"], ["c"]] and refs[0].data.out == [{"share": 4}, "job"]
    with Replay(tmp_path / "run.db", charts=[parent]) as replay:
        assert replay.seek(replay.last)["p3"].data.out == [{"share": 4}, "job"]


def test_invoking_a_chart(tmp_path):
    child = chart(
        """<datamodel><data id="n"/></datamodel><state><transition event="poke" target="end"/></state>
        <final id="end"><donedata><content expr="n * 2"/></donedata></final>""",
        'name="child"',
    )
    parent = chart(INVOKING.format('type="scxml" src="file:parts/child.scxml"'), child=child)
    world = World(headless=True)
    with record(world, tmp_path / "run.db"):
        ref, left = world.spawn(parent, "it"), world.spawn(parent, "left")
        ref.send_nowait("again")
        left.send_nowait("quit")
        world.step()
        assert [actor.name for actor in world.actors] == ["it", "left", "it/job@2"] and left.states == ["c"]
        again = World.restore(through_json(world.snapshot()), [parent, child], headless=True)
        for one in (world, again):
            one["it"].send_nowait("poke")
            one.step()
            assert (one["it"].states, one["it"].data.out) == (["b"], [6, "job"])
    assert again.digest() == world.digest()
    with Replay(tmp_path / "run.db", charts=[parent, child]) as replay:
        assert replay.seek(replay.last)["it"].data.out == [6, "job"]


def test_a_parameter_of_an_invoked_chart_reaches_a_field_that_was_renamed():
    child = chart('<datamodel><data id="from"/></datamodel><state/>', 'name="child"')
    world = World(headless=True)
    world.spawn(chart('<state><invoke id="job"><param name="from" expr="7"/></invoke></state>', job=child), "it")
    world.settle()
    assert world["it/job@1"].data.from_ == 7


def test_a_chart_that_cannot_run_is_drawn_and_checked(command):
    Path("c.scxml").write_text(
        document("""<state id="a"><onentry><script>function f() {}</script></onentry>
        <invoke type="scxml"><content><scxml><state id="inner"/></scxml></content></invoke>
        <transition event="go" cond="new Date()" target="b"/><transition event="go" cond="tank.full" target="b"/>
        </state><final id="b"/>
        <final id="island"/>""")
    )
    expected = [(line, "cannot-run", "warning") for line in (1, 2, 3)]
    expected += [(3, "unbound", "note"), (5, "unreachable", "warning")]
    assert findings(command("check", "c.scxml", "--json")) == expected
    drawn = command("draw", "c.scxml")
    assert drawn.exit_code == 0 and "new Date()" in drawn.stdout and "inner" not in drawn.stdout
    assert command("play", "c.scxml").exit_code == 2
    with pytest.raises(ChartError, match="defines no functions"):
        load("c.scxml")


def test_missing_bindings_fail_a_check_only_if_bindings_were_given(command):
    Path("c.scxml").write_text(document("<final><onentry><app:beep/></onentry></final>"))
    assert command("check", "c.scxml").exit_code == 0
    Path("none.py").write_text("")
    assert findings(command("check", "c.scxml", "--json", "--bindings", "none.py")) == [(1, "unbound", "error")]
    Path("host.py").write_text("def beep(): ...")
    assert findings(command("check", "c.scxml", "--json")) == []


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("lift.yaml", "# a lift\nstatechart:\n  name: lift\n  root state: {name: on}", "sismic"),
        ("lift.mmd", "flowchart LR", "Mermaid"),
        ("lift.txt", "---\ntitle: Lift\n---\nstateDiagram-v2\n  [*] --> up", "Mermaid"),
        ("lift.md", "A lift.\n\n```mermaid\nstateDiagram\n```", "Mermaid"),
        ("lift.yaml", "@startuml\n[*] --> up\n@enduml", "PlantUML"),
    ],
)
def test_the_file_of_another_tool_gets_one_line(name, text, kind):
    with pytest.raises(ChartError, match=f"^{name}: this is a {kind}[^\n]*$"):
        load_sources({name: text.encode("utf-16")})
