import re
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from fsm_actors import Chart, Machine, UsageError, limits
from fsm_actors.api.loading import load_sources
from fsm_actors.chart.handles import model_of
from fsm_actors.describe import diagrams
from fsm_actors.describe.diagrams.outline import Outline

SVG = "{http://www.w3.org/2000/svg}"
ODD_NAMES = [
    *('a"b', "<img src=x onerror=alert(1)>", "x\\N\\G\\", "a --> b: c; d", "%%{init: {}}%%", "direction TB", "} {"),
    *("&amp; &#60; #35;", "_i_ `c` $$x$$", "fa:fa-car", "style x:#f;", "日本語", "<<fork>>", "]]>", "<!-- x -->"),
]


def deck():
    chart = Chart("deck", data={"n": 0})
    off, on = chart.state("off"), chart.state("on", parallel=True)
    tape, sound = on.state("tape"), on.state("sound")
    off.on("power", to=on.state("last", history="deep"))
    off.on("demo", to=["playing", "loud"])
    on.on("reset", to=on, reenter=True)
    tape.state("stopped").on("play", to="playing", when=lambda me: me.data.n > 0)
    tape.state("playing").after("3min", to="ended").on("menu", push="menu").every(1, do="n -= 1")
    tape.state("menu").on("back", pop=True)
    tape.state("ended", final=True)
    sound.state("quiet").on("up", do=lambda me: me.goto("loud"))
    sound.state("loud")
    sound.on("mute", to="quiet").on("unplug", to="quiet", reenter=True)
    return chart


def odd_chart():
    chart = Chart(ODD_NAMES[1], data={"text": ""})
    for name in ODD_NAMES:
        chart.state(name).on(name, to=ODD_NAMES[0], when=f"text != {name!r}")
    chart.state("two\nlines\x1b[0m\x00")
    return model_of(chart)


def test_the_outline_has_each_kind_of_arrow():
    def name(end):
        return getattr(end, "name", None) or f"({end.kind})"

    arrows = {
        (name(source), kind, name(target), *(" ".join(filter(None, caption)) for caption in captions))
        for source, target, kind, captions in Outline(model_of(deck())).arrows
        if kind != "start"
    }
    assert arrows == {
        ("off", "to", "last", "event power"),
        ("off", "to", "(fork)", "event demo"),
        ("(fork)", "to", "playing"),
        ("(fork)", "to", "loud"),
        ("(any)", "to", "(restart)", "event reset"),
        ("stopped", "to", "playing", "event play [n > 0]"),
        ("playing", "to", "ended", "timer after 3min"),
        ("playing", "push", "menu", "event menu"),
        ("menu", "pop", "playing", "event back"),
        ("quiet", "to", "loud", "code up"),
        ("(any)", "to", "quiet", "event mute", "event unplug (reenter)"),
    }


def test_names_stay_text_in_svg():
    pytest.importorskip("pygraphviz")
    picture = ElementTree.fromstring(diagrams.svg(odd_chart()))
    texts = {(text.text or "").replace("\xa0", " ") for text in picture.iter(f"{SVG}text")}
    assert texts >= {*ODD_NAMES, "two\\nlines\\x1b[0m\\x00"}
    assert {part.tag.removeprefix(SVG) for part in picture.iter()} <= {
        "svg",
        "g",
        "title",
        "text",
        "path",
        "polygon",
        "ellipse",
    }


def test_names_stay_text_in_mermaid():
    source = diagrams.mermaid(odd_chart())
    titles = re.findall(r'^ *state "(.*)" as s\d+$', source, re.MULTILINE)
    labels = re.findall(r"^ *s\d+ --> s\d+ : (.*)$", source, re.MULTILINE)
    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), title) for title in titles][:-1] == ODD_NAMES
    assert len(labels) == len(ODD_NAMES)
    for text in titles + labels:
        assert not re.search(r"""["<>{}%&`$:;#\\]|direction|style""", re.sub(r"#\d+;", "?", text))


def test_a_machine_shows_itself_with_its_states_lit():
    pytest.importorskip("pygraphviz")
    machine = Machine(deck())
    machine.send("demo"), machine.send("menu")
    lit = {"active": set(), "paused": set()}
    for group in ElementTree.fromstring(machine._repr_mimebundle_()["image/svg+xml"]).iter(f"{SVG}g"):
        for word in lit.keys() & group.get("class").split():
            lit[word].add(group.findtext(f"{SVG}title").split("/")[-1])
    assert lit == {"active": {"deck", "on", "tape", "menu", "sound", "loud"}, "paused": {"playing"}}


def test_showing_a_chart_does_not_freeze_it():
    chart = deck()
    chart._repr_mimebundle_()
    chart.state("later")
    assert "later" in "".join(chart._repr_mimebundle_().values())


def test_without_the_extra_a_notebook_gets_mermaid(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    shown = Machine(deck())._repr_mimebundle_()
    assert shown.keys() == {"text/plain", "text/markdown"}
    assert "class s1 active" in shown["text/markdown"]


def test_arrows_keep_their_direction_in_a_large_diagram():
    chart = Chart("ring")
    for number in range(80):
        chart.state(f"s{number}").on("next", to=f"s{(number + 1) % 80}").on("home", to="s0")
    found = re.findall(r"^  s(\d+) -> s(\d+) (.*)$", diagrams.dot(model_of(chart)), re.MULTILINE)
    drawn = {(int(head), int(tail)) if "dir=back" in rest else (int(tail), int(head)) for tail, head, rest in found}
    assert drawn == {(rule.node.index, rule.targets[0].index) for rule in model_of(chart).rules()}


def test_a_chart_too_large_for_a_picture_is_refused():
    pytest.importorskip("pygraphviz")
    chart = Chart("large")
    for number in range(limits.PICTURE_PARTS):
        chart.state(f"s{number}")
    with pytest.raises(UsageError, match="DOT or Mermaid"):
        diagrams.svg(model_of(chart))


def test_an_arrow_out_of_a_box_to_an_earlier_state_is_laid_out_backwards():
    chart = Chart("kettle")
    chart.state("off").on("go", to="busy")
    busy = chart.state("busy").on("stop", to="off")
    busy.state("first").on("next", to=busy.state("second"))
    found = re.findall(r"^  (\w+) -> (\w+) (.*)$", diagrams.dot(model_of(chart)), re.MULTILINE)
    [(tail, head, rest)] = [arrow for arrow in found if ">stop<" in arrow[2]]
    assert (tail, head) == ("s1", "start2_0")
    assert "dir=back" in rest and "lhead=cluster2" in rest


def test_scxml_is_drawn_in_its_own_words():
    text = """<scxml><datamodel><data id="n" expr="0"/></datamodel>
        <state id="off"><transition event="go *" cond="_event.data.k !== 3" target="on">
            <assign location="n" expr="n + 1"/></transition></state>
        <state id="on"><initial><transition target="end"><raise event="begun"/></transition></initial>
            <onentry><if cond="n"><send event="ring" delay="9s"/></if></onentry><final id="end"/></state></scxml>"""
    outline = Outline(model_of(load_sources({"c.scxml": text.encode()})))
    assert [caption[1:] for arrow in outline.arrows for caption in arrow.captions] == [
        (trigger, "[_event.data.k !== 3]", "n = n + 1") for trigger in ("go", "*")
    ]
    assert [line.effect for lines in outline.lines.values() for line in lines] == [
        "if n: send ring after 9s",
        "initial: raise begun",
    ]


def test_mermaid_gets_no_divider_around_nested_boxes():
    assert "\n    --\n" in diagrams.mermaid(model_of(deck()))
    chart = deck()
    chart["loud"].state("booming")
    source = diagrams.mermaid(model_of(chart))
    assert not re.search("^ *--$", source, re.MULTILINE)
    assert 'state "on · parallel"' in source and "class s3,s8 region" in source
