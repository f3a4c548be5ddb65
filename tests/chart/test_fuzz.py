"""Whatever the parsers are given, only our own errors come out."""

import ast
import json
import warnings
from contextlib import suppress
from types import SimpleNamespace
from xml.sax.saxutils import quoteattr

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fsm_actors import Chart, ChartError, DataError, Livelock, Machine
from fsm_actors.api.loading import load_sources
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.formats import charts
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.language import functions
from tests.effort import scaled

fuzz = settings(
    max_examples=scaled(30),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
DATA = {"n": 3, "x": -1.5, "s": "ab", "items": [1, 2], "m": {"k": 1}, "no": None, "out": None}


def words(text):
    return st.sampled_from(text.split())


def grammar(leaves, *forms):
    def grow(inner):
        return st.builds(lambda form, *parts: form.format(*parts), st.sampled_from(forms), inner, inner, inner)

    return st.recursive(leaves, grow, max_leaves=12)


def soup(text):
    return st.lists(words(text) | st.sampled_from([" ", "\n", "\t", "\n  "]) | st.text(max_size=1), max_size=14).map(
        "".join
    )


def check_code(chart):
    """Whatever loads is Python that compiles without a warning, and names only what it is given."""
    for action in model_of(chart).actions():
        with warnings.catch_warnings(action="error"):
            compile(action.expression.python, "generated", "exec")
        names = {node.id for node in ast.walk(ast.parse(action.expression.python)) if isinstance(node, ast.Name)}
        assert {name for name in names if not name.startswith("_t")} - {"me"} <= {
            *action.expression.names,
            *action.expression.uses,
        }


SIGNS = ["+", "-", "*", "/", "//", "%", "&", "|", "^", ">>", "<", ">=", "==", "!=", "in", "and", "or"]
ARITHMETIC = grammar(
    words("n x s items 0 1 2 7 0.5 True"),
    *(f"({{}} {sign} {{}})" for sign in SIGNS),
    *("(-{})", "(not {})", "({} ** 2)", "({} < {} <= {})", "({} == {} > {})", "({} if {} else {})", "[{}, {}]"),
    *("min({}, {})", "abs({})", "len({})", "items[{}:{}]", "str({})"),
)


def outcome(function):
    try:
        return function()
    except (ArithmeticError, TypeError, ValueError, LookupError):
        return "raises"


@fuzz
@given(ARITHMETIC)
def test_the_checks_do_not_change_what_python_would_give(text):
    def ours():
        machine.send("go")
        return machine.data.out

    with suppress(ChartError):  # `%` on text
        machine = Machine(Chart.from_dict({"data": DATA, "on": {"go": {"do": f"out = {text}"}}}))
        with warnings.catch_warnings(action="ignore"):
            expected = outcome(lambda: eval(text, dict(DATA)))
        found = outcome(ours)
        assert repr(found) == repr(expected) or (found == "raises" and "%" in text and "s" in text)


ANYTHING = grammar(
    words("n x s items m no me event dt ok f 1 -2 1e999 'a' None () ... 1j b'' me.data me.shared me.mode")
    | st.sampled_from(functions.NAMES),
    *(f"({{}} {sign} {{}})" for sign in [*SIGNS, "**", "<<", "is", "is not", "@"]),
    *("{}({})", "{}({}, {})", "{}({}, k={})", "{}()", "{}.k", "{}.pop({})", "{}.get({})", "{}[{}]", "{}[{}:{}]"),
    *("{}[{}:, {}]", 'f"{{{}:5}}"', "{{{}: {}}}", "{{{}}}", "({}, *{})", "random.shuffle({})", "({} < {} is {})"),
)
FORMS = ["out = {}", "{}", "{} = {}", "{} += {}", "{} = {} = {}", "{}, {} = {}", "if {}: {}\nelse: out = {}"]
STATEMENTS = st.builds(lambda form, *parts: form.format(*parts), st.sampled_from(FORMS), ANYTHING, ANYTHING, ANYTHING)


@fuzz
@given(STATEMENTS | soup("n = ( ) [ ] { } ' \" f' \\ if : else ; . , 1 e _ + # lambda é ﬁ"))
def test_expressions(text):
    for key in ("do", "when"):
        with suppress(ChartError):
            doc = {"data": DATA, "conditions": {"ok": "n > 1"}, "on": {"go": {key: text}}}
            check_code(Chart.from_dict(doc, SimpleNamespace(f=lambda *given, k=None: 1)))


@fuzz
@given(soup("1 0 9999 . , : e e999 - + s ms min h ٣ ² inf nan") | st.floats() | st.integers() | st.none())
def test_durations(value):
    with suppress(DataError):
        assert 0 <= to_seconds(value) <= 1e12


NAMES = words("a b c a/b / go * n 1s n+=1 n>0 stop() deep skip int mro self c.json")
SCALARS = NAMES | st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.just("")
KEYS = st.sampled_from([*charts.TOP_KEYS, *charts.STATE_KEYS, *charts.RULE_KEYS, *charts.HOOK_KEYS, "run", "steps"])
JUNK = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS | NAMES | SCALARS, inner, max_size=3),
    max_leaves=6,
)
STATES = st.recursive(
    st.dictionaries(st.sampled_from(charts.STATE_KEYS), JUNK, max_size=2),
    lambda inner: st.builds(
        lambda own, states: {**own, "states": states}, inner, st.dictionaries(NAMES, inner, max_size=3)
    ),
    max_leaves=4,
)


@fuzz
@given(STATES, st.dictionaries(st.sampled_from(charts.TOP_KEYS), JUNK, max_size=2))
def test_chart_structure(root, top):
    doc = {"data": {"n": 0}, **root, **top}
    with suppress(ChartError):
        check_code(Chart.from_dict(doc))
    with suppress(ChartError):
        load_sources({"c.json": json.dumps(doc).encode()})


MARKS = "states meta a : = - ? , . [ ] [[ ]] { } ' \" ''' \"\"\" \\ \\U &a *a ! !! | > # % %YAML %TAG --- << 1 1.3 0x"


@fuzz
@given(soup(MARKS).map(lambda text: text.encode()) | st.binary(max_size=12))
def test_syntax(content):
    for name in ("c.yaml", "c.json", "c.toml", "c.scxml"):
        with suppress(ChartError):
            load_sources({name: content})


SCRIPT = grammar(
    words("n o 1 1e999 0.5 'a' null true _event.data _event.name _sessionid In('a') NaN [] Math.PI"),
    *(f"{{}} {sign} {{}}" for sign in ["+", "-", "/", "%", "**", "===", "!=", "<", "&&", "||", "in"]),
    *("!{}", "-({})", "typeof {}", "{} ? {} : {}", "[{}, {}]", "{{k: {}}}", "({}).k", "({}).if", "({})[{}]"),
    *("({}).push({})", "({}).slice({})", "Math.round({})", "parseInt({}, {})"),
) | soup("n . ( ) [ ] { } ' \\u : ? , ; /* 1 0x typeof In _event Math $ ²")
ATTRIBUTES = {
    **dict.fromkeys(["id", "target", "initial", "event", "item"], words("a b c n * done.state") | st.just("a b")),
    **dict.fromkeys(["cond", "expr", "location", "array"], words("n o") | SCRIPT),
    "type": words("deep internal"),
}
ELEMENTS = {
    "state": ("id initial", "state parallel final history initial transition transition onentry"),
    "parallel": ("id", "state state parallel history transition"),
    "final": ("id", "onentry"),
    "history": ("id type", "transition"),
    "initial": ("", "transition"),
    "transition": ("target event cond type", "assign raise send if foreach log"),
    "onentry": ("", "assign raise send if foreach log"),
    "if": ("cond", "assign else raise if"),
    "foreach": ("array item", "assign raise"),
    "assign": ("location expr", ""),
    "raise": ("event", ""),
    "send": ("event", ""),
    "log": ("expr", ""),
    "else": ("", ""),
}


@st.composite
def element(draw, tag, depth=0):
    keys, inside = (text.split() for text in ELEMENTS[tag])
    given = [key for key in keys if len(inside) < 3 or draw(st.booleans())]
    attributes = "".join(f" {key}={quoteattr(draw(ATTRIBUTES[key]))}" for key in given)
    tags = draw(st.lists(st.sampled_from(inside), max_size=3)) if inside and depth < 3 else []
    return f"<{tag}{attributes}>{''.join(draw(element(child, depth + 1)) for child in tags)}</{tag}>"


@fuzz
@given(element("state"), SCRIPT)
def test_scxml(state, script):
    data = '<datamodel><data id="n" expr="1"/><data id="o" expr="[1]"/></datamodel>'
    for body in (state, f'<state id="a"><onentry><assign location="n" expr={quoteattr(script)}/></onentry></state>'):
        with suppress(ChartError, Livelock):
            chart = load_sources({"c.scxml": f"<scxml>{data}{body}</scxml>".encode()})
            check_code(chart)
            Machine(chart).send("a")
