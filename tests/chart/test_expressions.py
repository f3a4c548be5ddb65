"""What expressions mean, and which mistakes are caught at load."""

import ast
import math
import os
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace

import numpy as np
import pytest

from fsm_actors import Chart, ChartError, DataError, Machine, World
from fsm_actors.chart.handles import model_of

DATA = {"out": None, "n": 3, "x": 1.5, "s": "ab", "items": [3, 1, 2], "m": {"k": 1}, "tags": ["a", "b"], "no": None}


class Stance(Enum):
    LOW = "low"
    HIGH = "high"


@dataclass
class Hit:
    damage: int


def chart(do, bindings=None, **top):
    doc = {"data": DATA, "fields": {"tags": "set", "pose": ["low", "high"]}, "meta": {"speed": 4}, **top}
    return Chart.from_dict({**doc, "on": {"*": {"do": do}}, "states": {"a": None, "b": None}}, bindings)


def run(do, bindings=None, event="go", **top):
    machine = Machine(chart(do, bindings, **top))
    machine.send(event, **({"damage": 2} if event == "go" else {}))
    return machine.data


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("n * 2 + x * x - 7 // 2 + 7 % 4 + 2**3 + (1 << 2)", 20.25),
        ("s + 'c' * 2", "abcc"),
        ("items + [4]", [3, 1, 2, 4]),
        ("[true, false, null, True, None]", [True, False, None, True, None]),
        ("[no < 1, no >= 1, 1 > no, no <= no, 0 < no < 9, not no < 1]", [False] * 5 + [True]),
        ("[1 < n <= 3 != x, 1 < n < x, no is None, n is not None, 'a' in tags]", [True, False, True, True, True]),
        ("[event.type, event.damage, event['damage']]", ["go", 2, 2]),
        ("[min(items), max(n, x), min([], default=7), abs(-n), len(s), sum(items)]", [1, 3, 7, 3, 2, 6]),
        ("[round(x), round(1.26, 1), int('12'), float(n), bool(s), str(items)]", [2, 1.3, 12, 3.0, True, "[3, 1, 2]"]),
        ("[sqrt(4), hypot(3, 4), floor(x), ceil(x), atan2(0, -1) == pi, -inf]", [2, 5, 1, 2, True, -math.inf]),
        (
            "[clamp(n, 0, 2), near(x, 1.5009), near(x, 1.502), near(x, 2, 1), near(no, 0)]",
            [2, True, False, True, False],
        ),
        ("[all_of(tags, ['a', 'b']), all_of(tags, ['a', 'c']), any_of(tags, ['c', 'b'])]", [True, False, True]),
        ("[none_of(tags, 'c'), any_of(tags, 'ab'), valid(no), valid(0)]", [True, False, False, True]),
        ("[sorted(items, reverse=True), items[1:], items[-1], m.k, m.get('z', 5)]", [[3, 2, 1], [1, 2], 2, 1, 5]),
        ("f'{s!r}:{x:>6.2f}|{tags}'", "'ab':  1.50|{'a', 'b'}"),
        ("['-'.join(tags), s.upper(), 'a b'.split(), m.keys(), set([1, 1])]", ["a-b", "AB", ["a", "b"], ["k"], {1}]),
        ("[is_in('a'), me.is_in('b'), now, time_in_state, me.meta.speed, me.data.n]", [True, False, 0, 0, 4, 3]),
        ("no or ('yes' if n else 'no')", "yes"),
    ],
)
def test_values(text, value):
    assert run(f"out = {text}").out == value


@pytest.mark.parametrize(
    ("do", "name", "value"),
    [
        ("n += 1; n *= 2\nn -= event.damage", "n", 6),
        ("if n > 5:\n  n = 0\nelif n > 2:\n  n = 1\nelse:\n  n = 2", "n", 1),
        ("if n > 5: n = 0; out = 1", "out", None),
        ("n, out = out, n", "out", 3),
        ("out = n = 9", "out", 9),
        ("m['k'] += 1; m.k += 1; m['l'] = []; m['l'].append(1)", "m", {"k": 3, "l": [1]}),
        ("items.append(items); items[3].sort(); items.pop(0)", "items", [1, 2, [1, 2, 3]]),
        ("out = items; out.clear()", "items", [3, 1, 2]),
        ("tags.add('c'); tags -= {'a'}; tags |= {'d'}", "tags", {"b", "c", "d"}),
        ("tags = ['z']", "tags", {"z"}),
        ("set(n=8, pose='high')", "pose", "high"),
        ("n = 0; unset('n')", "n", 3),
        ("me.mode = 'fast'; out = me.mode", "out", "fast"),
        ("out = []; items[out.append(1) or 0] += 1", "out", [1]),
    ],
)
def test_statements(do, name, value):
    assert getattr(run(do), name) == value


@pytest.mark.parametrize("power", ["x ** 9999", "x ** 2**63", "n ** 1e9"])
def test_a_power_that_overflows_says_so(power):
    with pytest.raises(OverflowError, match=r"^the power is too large for a float"):
        run(f"x = {power}")


def test_a_whole_number_written_to_a_float_field_is_a_float():
    assert type(run("x = 0").x) is float


def test_the_type_of_a_dataclass_event_is_its_class_name():
    assert run("out = [event.type, event.damage]", event=Hit(4)).out == ["Hit", 4]


def test_a_payload_is_a_copy():
    doc = {"data": {"items": [1], "got": None}, "enter": "emit('e', items=items); items.clear()"}
    assert Machine(Chart.from_dict({**doc, "on": {"e": {"do": "got = event.items"}}})).data.got == [1]


def test_ln_is_the_natural_logarithm_unless_the_chart_has_its_own():
    def result(text, data=(), **bindings):
        chart = Chart("c", {"out": 0.0, **dict(data)}, bindings=bindings)
        chart.on_enter(f"out = {text}")
        return Machine(chart).data.out

    assert result("ln(exp(2))") == pytest.approx(2)
    assert result("ln + 1", {"ln": 4}) == result("ln + 1", ln=4) == result("ln(2, 3)", ln=lambda a, b: a + b) == 5
    with pytest.raises(DataError, match="`ln` needs a number above 0"):
        result("ln(0)")


def test_random_draws_from_the_entity_stream():
    drawn = []
    twin = Chart("twin")
    twin.on_enter(lambda me: drawn.extend([me.random.uniform(1, 2), me.random.choice("ab"), me.random.random()]))
    Machine(twin)
    assert run("out = [random.uniform(1, 2), random.choice(tags), random()]").out == drawn


def test_bindings_are_values_callbacks_or_called_as_written():
    bindings = {"LIMIT": 7, "double": lambda value: value * 2, "sees": lambda me, event: me.data.n + event.damage}
    bindings |= {"Stance": Stance, "peek": lambda me, name: getattr(me.data, name)}
    do = "out = [LIMIT, double(n), sees + 1, alert, Stance.LOW, peek(me, name='s')]"
    assert run(do, bindings, conditions={"alert": "sees"}).out == [7, 6, 6, 5, Stance.LOW, "ab"]


def test_a_field_hides_a_builtin():
    assert run("age += 1 + me.age('age')", data={"age": 40}).age == 41
    with pytest.raises(ChartError, match=r"me\.age"):
        chart("age = age('age')", data={"age": 40})


def test_python_charts_use_enums_and_nested_records():
    @dataclass
    class Body:
        stance: Stance = Stance.LOW
        last: Hit = field(default_factory=lambda: Hit(0))

    soldier = Chart("soldier", Body).on("go", do="stance = 'high'; last.damage += 2").on("slip", do="last.damge = 1")
    machine = Machine(soldier)
    machine.send("go")
    assert machine.data == Body(Stance.HIGH, Hit(2))
    with pytest.raises(DataError, match="did you mean 'damage'"):
        machine.send("slip")


def test_an_included_chart_keeps_its_own_fields_and_bindings():
    def outer(do):
        gun = Chart("gun", {"ammo": 1}, bindings={"BONUS": 10}).on("go", do="ammo += BONUS")
        top = Chart("top", {"seen": 0}, bindings={"BONUS": 100}).on("look", do=do)
        top.include(gun, "left")
        return top

    machine = Machine(outer("left.ammo += BONUS; seen = left.ammo"))
    machine.send("go")
    machine.send("look")
    assert machine.data.seen == 111
    with pytest.raises(ChartError, match="did you mean 'ammo'"):
        Machine(outer("left.amo = 1"))


def test_conditions_use_each_other():
    assert run("out = ready", conditions={"ready": "loaded and x > 1", "loaded": "n > 0"}).out is True


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"p": "q", "q": "p"}, "p -> q -> p"),
        ({"unused": "itmes"}, "did you mean 'items'"),
        ({"n": "x > 1"}, "both a field and a condition"),
        ({"c0": "n", **{f"c{i + 1}": f"c{i} and c{i}" for i in range(14)}}, "more than 2,000 terms"),
    ],
)
def test_faulty_conditions(conditions, message):
    with pytest.raises(ChartError, match=message):
        chart("n = 1", conditions=conditions)


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ("out = itmes", "did you mean 'items'"),
        ("itmes = 1", "did you mean 'items'"),
        ("emitt('x')", "did you mean 'emit'"),
        ("out = random.unifrom(0, 1)", "did you mean 'uniform'"),
        ("items.apend(1)", "did you mean 'append'"),
        ("out = me.sendr", "did you mean 'sender'"),
        ("out = is_in('nowhere')", "no state 'nowhere'"),
        ("out = age('itmes')", "did you mean 'items'"),
        ("set(n='many')", "takes int"),
        ("pose = 'hihg'", "did you mean 'high'"),
        ("out = pose in ['low', 'hihg']", "did you mean 'high'"),
        ("emit('hit', 3)", "name=value"),
        ("n == 1", "does nothing"),
        ("n == max(n - 1, 0)", "does nothing"),
        ("clamp(x, 0, 1)", "does nothing"),
        ("tags.union(['c'])", "does nothing"),
        ("x = log(n)", "for a logarithm"),
        ("if log(x) > 1: n = 0", "for a logarithm"),
        ("emit('sum', value=log(x + 1))", "for a logarithm"),
        ("stop", "call it"),
        ("out = n > 1 && x", "write `and`"),
        ("n = 1; if x: n = 2", "`if`, `elif` and `else` must each begin a line"),
        ("if x: n = 2; else: n = 3", "must each begin a line"),
        ("if x: n = 2 elif n: n = 3", "must each begin a line"),
        ("if x: if n: n = 2", "must each begin a line"),
        ("log('done!'); if x: n = 2", "must each begin a line"),
        ("log('wait 5s; if so') n", "write it as in Python"),
        ("out = n is 1", "`is` goes with None"),
        ("double(1, 2)", "do not fit 'double'"),
        ("event.damage = 1", "cannot be changed"),
        ("out = wait()", "is async"),
    ],
)
def test_mistakes_are_load_errors(do, message):
    async def wait():
        pass

    with pytest.raises(ChartError, match=message):
        chart(do, {"double": lambda value: value * 2, "wait": wait})


def test_a_guard_is_one_value():
    with pytest.raises(ChartError, match="join tests with `and`"):
        chart("n = 1", conditions={"ready": "n > 1; s != 'a=b'"})


def test_a_faulty_condition_is_reported_once():
    with pytest.raises(ChartError) as caught:
        chart("out = p or q", conditions={"p": "q and n", "q": "itmes"})
    assert [fault.cause[:10] for fault in caught.value.faults] == ["in 'itmes'"]


@pytest.mark.parametrize("shared", [SimpleNamespace(score=0), {"score": 0}])
def test_in_a_world(shared):
    answer = "who = me.sender; me.shared.score += 2; out = [who.name, who.data.n, who.is_in('a'), valid(who)]"
    rules = {
        "start": {"do": "send('b', 'ping'); out = send_after('1s', 'b', 'never'); out.cancel(); out = out.pending"},
        "ping": {"do": answer},
        "never": {"do": "n = 0"},
        "end": {"do": "stop()"},
        "check": {"do": "out = valid(who)"},
    }
    doc = {"data": {"n": 3, "out": None}, "fields": {"who": "ref"}, "on": rules, "states": {"a": None}}
    world, talker = World(headless=True, shared=shared), Chart.from_dict(doc)
    a, b = world.spawn(talker, name="a"), world.spawn(talker, name="b")
    a.send_nowait("start")
    world.step(seconds=2)
    assert (a.data.out, b.data.out, b.data.n) == (False, ["a", 3, True, True], 3)
    assert shared in (SimpleNamespace(score=2), {"score": 2})
    a.send_nowait("end")
    world.step(1)
    b.send_nowait("check")
    world.step(1)
    assert b.data.out is False


@pytest.mark.parametrize("do", ["who = me.ref; who.data.n = 1", "out = me.ref.send_nowait", "out = me.ref.chart"])
def test_an_actor_is_open_only_for_reading(do):
    world = World(headless=True)
    world.spawn(chart(do, fields={"who": "ref"})).send_nowait("go")
    with pytest.raises(DataError, match="an expression cannot"):
        world.step(1)


def test_a_chart_without_data_has_no_names_of_fields():
    with pytest.raises(ChartError, match="declare it in `data`"):
        Chart.from_dict({"enter": "hp = 1"})


@pytest.mark.parametrize("text", ["x += x * dt", "n -= event.damage", "n += 1", "out = x > 1 and n <= x", "x /= n"])
def test_hot_arithmetic_calls_nothing(text):
    (action,) = model_of(chart(text)).actions()
    assert not any(isinstance(node, ast.Call) for node in ast.walk(ast.parse(action.expression.python)))
    assert "me" not in action.expression.uses


def test_sets_are_walked_alike_under_any_hash_seed():
    do = "out = [str(t), f'{[t]}', list(t), random.choice(t), random.sample(t, 2), ''.join(t), t.pop()]"
    doc = {"data": {"t": list("qwertyuiop"), "out": None}, "fields": {"t": "set"}, "enter": do}
    code = f"from fsm_actors import *; print(Machine(Chart.from_dict({doc!r})).data.out)"
    one, other = (
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert one == other
    assert b"'eiopqrtuwy', 'e']" in one


def test_log_may_stand_where_its_value_is_not_used_and_a_binding_hides_it():
    run("log(n); n > 1 and log(x); log(s) if n else log(m)")
    assert run("x = log(1)", {"log": math.log}).x == 0


def test_empty_braces_empty_a_set():
    assert run("tags = {}; tags.add('c')").tags == {"c"}


@pytest.mark.parametrize("given", [Counter(a=1), OrderedDict(a=[1]), defaultdict(list, a=[1])])
def test_the_maps_of_collections_are_copied_too(given):
    before = repr(given)
    data = run("m = GIVEN; m['b'] = 2; out = GIVEN; n > 1 and out.a != 1 and out.a.append(2)", {"GIVEN": given})
    assert repr(given) == before and type(data.m) is type(given) and data.m == {**given, "b": 2}


def test_a_set_of_numpy_numbers_is_walked_in_order():
    assert run("out = list(GIVEN)", {"GIVEN": {*np.array([9, 10, 2]), 5}}).out == [2, 5, 9, 10]
