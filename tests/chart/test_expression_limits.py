"""A chart file is data: it reaches nothing of the interpreter, and cannot loop or grow without bound."""

import os
import sys
import tracemalloc
from types import SimpleNamespace

import pytest

from fsm_actors import Chart, ChartError, DataError, Machine, MailboxFull, World, limits
from fsm_actors.chart.language import sizes

DATA = {"out": None, "n": 3, "x": 1.5, "s": "ab", "items": [1], "m": {}, "big": 10**10}


def machine(do, **top):
    doc = {"data": DATA, "on": {"go": {"do": do}}, **top}
    return Machine(Chart.from_dict(doc, {"os": os, "Thing": SimpleNamespace, "note": print}))


@pytest.mark.parametrize(
    "do",
    [
        *("import os", "__import__('os')", "open('f')", "eval('1')", "out = getattr(s, 'x')", "out = type(s)"),
        *("os.getcwd()", "out = os.sep", "out = Thing.mro", "out = s.__class__", "out = event._x", "out = me"),
        *("out = me.world", "out = me.program", "out = me.data", "me.spawn(1)", "me.data = 1", "me.log.bind()"),
        *("out = event.g.gi_frame", "out = event.t.tb_frame", "out = '{0.real}'.format(n)", "s.format_map(m)"),
        *("out = s.center(big)", "out = '%9999999999d' % 1", "out = f'{n:9999999999}'", "out = f'{n:{big}}'"),
        *("out = sorted(items, key=note)", "items.sort(key=note)", "out = max(1, 2, key=note)", "event.f()"),
        *("m['f']()", "out = lambda: 1", "out = [i for i in items]", "while n: pass", "for n, x in items: pass"),
        *("out = (n := 1)", "note(*items)", "note(**m)", "out = {**m}", "out = b'x'", "del m['k']", "raise n"),
        *("random.seed(1)", "out = random.getrandbits(big)", "log('x', exc_info=True)", "js.send('x')"),
        *("event.items.append(1)", "me.meta.clear()", "me.sender.data.hp = 0", "me.emit_after(1, 'x')"),
        *("out = " + "9" * 400, "out = " + "-" * 5000 + "1", "out = " + "[" * 300 + "]" * 300, "n = 1\0"),
        "out = " + "+".join("n" * 4000),
        "out = '" + "x" * limits.EXPRESSION_LENGTH + "'",
    ],
    ids=lambda do: ascii(do[:40]),
)
def test_refused_at_load(do):
    with pytest.raises(ChartError):
        machine(do)


@pytest.mark.parametrize(
    "text",
    [
        *("'x' * 10**10", "big * items", "s * big", "9**9**9", "n ** big", "1 << big", "round(1, -10**9)"),
        *("(s + '%9999999999d') % 1", "random.choices(items, k=big)", "[[0] * 1000] * 1000", "int('9' * 5000)"),
        *("(s * 9999).replace('', s * 9999)", "(s * 9999).join(s * 9999)", "random.gammavariate(inf, 1)"),
        *("(s * 9999).strip(s * 9999)", "(-8) ** 0.5", "((((big**9)**9)**9)**9)**9"),
    ],
)
def test_refused_before_the_memory_is_taken(text):
    running = machine(f"out = {text}")
    tracemalloc.start()
    try:
        with pytest.raises(DataError):
            running.send("go")
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("text", ["sum([], items) * 99999999999", "sum([items, items], [])", "s * dt"])
def test_what_is_taken_for_a_number_is_one(text):
    with pytest.raises(TypeError):
        machine(f"out = {text}").send("go")


@pytest.mark.parametrize(
    "do",
    [
        *("s += s", "s = f'{s}{s}'", "s = str([s, s])", "n *= n", "n += n", "n -= -n", "n = n * 2", "n <<= 1"),
        *("items += items", "items.extend(items)", "items = [items, items]", "items = [items]", "m = {'a': m}"),
        *("items.append(1)", "items.insert(0, s * 99)", "items.append(items)", "m[len(m)] = 1", "m['a'] = m"),
        *("m.update({len(m): s})", "m.setdefault(len(m), [])", "out = [out, event]", "set(items=items + items)"),
        *("items.append([]); items[-1].extend([0] * 50)", "me.mode = [me.mode, me.mode]", "emit('less', by=0 - n)"),
        "m = m | {len(m): s * 99}",
    ],
)
def test_repeating_a_statement_meets_a_limit(do, monkeypatch):
    monkeypatch.setattr(limits, "VALUE_SIZE", 500)
    monkeypatch.setattr(sizes.weigh, "__defaults__", (500, 0))
    running = machine(do, states={"a": {"on": {"less": {"do": "n -= event.by"}}}})
    with pytest.raises(DataError, match="an expression cannot"):
        for _ in range(1100):
            running.send("go")


@pytest.mark.parametrize(
    ("do", "most"),
    [
        ("items.append([0] * (5000 // (len(items) + 1) - 2))", 1.3),
        ("items.append([0] * (5000 // (len(items) + 1) // 4))", 1.3),
        ("m[len(m)] = 'x' * (50000 // (len(m) + 1) - 30)", 1.3),
        ("items.extend([[0] * (2500 // (len(items) + 2) - 2)] * 2)", 1.3),
        ("items.append(0); items[-1] = [0] * (5000 // (len(items) + 1) - 2)", 1.3),
        ("if n == 3 or len(items[-1]) > 5000 // len(items) - 3: items.append([]); n = 0\nitems[-1].append(0)", 1.3),
    ],
)
def test_ever_smaller_steps_do_not_carry_a_field_far_past_the_limit(do, most, monkeypatch):
    monkeypatch.setattr(limits, "VALUE_SIZE", 5000)
    running = machine(do)
    with pytest.raises(DataError, match="cannot make a value"):
        for _ in range(20_000):
            running.send("go")
    assert sizes.weigh([running.data.items, running.data.m], 10**9) < most * 5000


@pytest.mark.parametrize(
    "do", ["f{} = s * 25000", "f{} = f'{{s * 25000}}'", "f{} = [0] * 5000", "f{}.extend([0] * 5000)"]
)
def test_many_large_fields_meet_a_limit(do, monkeypatch):
    monkeypatch.setattr(limits, "DATA_SIZE", 100_000)
    data = {"s": "ab", **{f"f{i}": [] for i in range(40)}}
    running = Machine(Chart.from_dict({"data": data, "on": {f"e{i}": {"do": do.format(i)} for i in range(40)}}))
    for i in range(19):
        running.send(f"e{i}")
    with pytest.raises(DataError, match="data past 100,000 items"):
        for i in range(19, 22):
            running.send(f"e{i}")


@pytest.mark.parametrize("part", ["s * 5000", "items * 1000", "str(s * 5000)"])
def test_so_do_the_many_large_parts_of_one_expression(part, monkeypatch):
    monkeypatch.setattr(limits, "DATA_SIZE", 100_000)
    machine(f"n = len([{', '.join([part] * 40)}])").send("go")
    with pytest.raises(DataError, match="100,000 items in all"):
        machine(f"n = len([{', '.join([part] * 200)}])").send("go")


LARGE = ("'x' * 9999", "[0] * 1000", "{'k': [s * 5000]}")
SENDS = (
    *("send_after(1e9, me.ref, 'x', v={})", "send('paused', 'x', v={})", "publish('news', v={})"),
    *(
        "emit('later', v={})",
        "send(me.ref, 'later', v={})",
    ),
)


@pytest.mark.parametrize(
    "do", [*(send.format(value) for send in SENDS for value in LARGE), "emit('later.' + s * 4000)"]
)
def test_waiting_events_hold_a_bounded_amount_whatever_the_actors(do, monkeypatch):
    monkeypatch.setattr(limits, "MAIL_SIZE", 100_000)
    world = World(headless=True)
    world.spawn(Chart.from_dict({"subscribe": "news"}), "paused").pause()
    hog = Chart.from_dict({"data": {"s": "ab"}, "every": {"1s": {"do": "s = s[::-1]; " + do}}, "defer": "later.*"})
    for _ in range(20):
        world.spawn(hog, on_error="resume")
    world.step(seconds=4)
    with pytest.raises(MailboxFull, match="hold more than 100,000 items"):
        world.step(seconds=5)


@pytest.mark.parametrize("do", ["emit('later', v=[0] * 1000)", "emit('go'); emit('go', v=[0] * 1000)"])
def test_a_lone_machine_has_the_same_bound_and_no_rule_can_swallow_it(do, monkeypatch):
    monkeypatch.setattr(limits, "MAIL_SIZE", 100_000)
    running = machine(do, defer="later", states={"a": {"on": {"error.*": {}}}})
    with pytest.raises(MailboxFull, match="hold more than"):
        for _ in range(130):
            running.send("go")


def test_large_mail_that_is_handled_or_is_one_text_never_adds_up(monkeypatch):
    monkeypatch.setattr(limits, "MAIL_SIZE", 100_000)
    world = World(headless=True)
    do = "send(me.ref, 'got', v=[0] * 1000); send_after(1e9, me.ref, 'x', v=s)"
    doc = {"data": {"s": "x" * 10_000, "n": 0}, "every": {"1s": {"do": do}}, "on": {"got": {"do": "n += 1"}}}
    actor = world.spawn(Chart.from_dict(doc))
    world.step(seconds=300)
    assert actor.data.n == 300


def test_filling_a_list_takes_linear_work(monkeypatch):
    running, weighed, weigh = machine("items.append([1, 2])"), [], sizes.weigh
    monkeypatch.setattr(sizes, "weigh", lambda *arguments: weighed.append(1) or weigh(*arguments))
    for _ in range(1000):
        running.send("go")
    assert len(running.data.items) == 1001
    assert len(weighed) <= 20_000  # weighing it all each time would make 1,500,000


def test_a_large_list_from_python_can_be_read_and_have_numbers_replaced():
    running = machine("items[5] += 1; out = items[5] + len(items)")
    running.set(items=[0] * (2 * limits.VALUE_SIZE))
    running.send("go")
    assert running.data.out == 2 * limits.VALUE_SIZE + 1


@pytest.mark.parametrize(
    ("text", "thing"),
    [
        ("event.thing.sep", os),
        ("event.thing.inner", SimpleNamespace(inner=os)),
        ("event.thing.inner", SimpleNamespace(inner=print)),
        ("event.thing.mro", int),
        ("event.thing.f_lineno", sys._getframe()),
        ("event.thing.gi_running", (item for item in ())),
        ("event.thing.with_traceback", ValueError()),
        ("event.thing.obj", AttributeError(obj=[1])),
        ("event.thing.chart", machine("n = 1")),
        ("event.thing.get('x')", os.environ),
    ],
)
def test_attributes_lead_only_to_data(text, thing):
    with pytest.raises(DataError, match="an expression cannot"):
        machine(f"out = {text}").send("go", thing=thing)


def test_an_event_cannot_be_changed_through_a_field():
    with pytest.raises(DataError, match="cannot change an event"):
        machine("out = event; out.next = 1").send("go", next=None)


def test_an_error_can_be_read():
    running = machine("out = 1 // 0", states={"a": {"on": {"error.*": {"do": "out = str(event.error.args[0])"}}}})
    running.send("go")
    assert "by zero" in running.data.out


@pytest.mark.parametrize("wrap", ["({} + n)", "(x * {})", "-({})", "[{}][0]", "({} < n)", "str({})", "(n % {})"])
def test_the_deepest_expression_that_loads_also_compiles(wrap):
    text, deepest = "x", None
    with pytest.raises(ChartError, match="nested"):
        for _ in range(100):
            deepest = machine(f"out = {(text := wrap.format(text))}", states={"a": {"on": {"error.*": {}}}})
    deepest.send("go")
