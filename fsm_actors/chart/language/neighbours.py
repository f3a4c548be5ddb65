"""The spatial parts of expressions: generators over `nearby(...)`, which are the only loops, and `cell`'s layers.

A loop becomes a list comprehension over the sightings that the world keeps, so it makes no object for a neighbour and
no call for a field. Loops do not nest, which keeps the time of an expression linear in the number of neighbours.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import Any, Final, NamedTuple

from fsm_actors.chart.data import RESERVED
from fsm_actors.chart.language import functions, names, sizes
from fsm_actors.chart.language.source import Source, Writer
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.chart.model import Model
from fsm_actors.errors import DataError, suggest
from fsm_actors.space.members import FIELD, OWN_NAMES, Neighbour

SEARCHES: Final = ("nearby", "nearest", "neighbour")
_SIGHTING: Final = "_to"
_MEASURES: Final = {"dx": "_tdx", "dy": "_tdy", "distance": "_tdistance"}
_ROW: Final = ", ".join([_SIGHTING, *_MEASURES.values()])
_EXAMPLE: Final = "count(o for o in nearby(2) if o.group == group)"


def _total(items: list[Any]) -> Any:
    return reduce(add, items, 0)  # not `sum`, whose rounding differs between versions of Python


def _or_default(word: str, default: tuple[Any, ...]) -> Any:
    if not default:
        raise DataError(
            f"`{word}` has no neighbours to work on; say what it gives then, as in {word}((...), default=0)"
        )
    return default[0]


def _mean(items: list[Any], *default: Any) -> Any:
    return reduce(add, items, 0) / len(items) if items else _or_default("mean", default)


def _least(items: list[Any], *default: Any) -> Any:
    return min(items) if items else _or_default("min", default)


def _greatest(items: list[Any], *default: Any) -> Any:
    return max(items) if items else _or_default("max", default)


REDUCERS: Final[dict[str, Callable[..., Any]]] = {
    "count": len,
    "sum": _total,
    "mean": _mean,
    "min": _least,
    "max": _greatest,
    "any": any,
    "all": all,
}


class Loop(NamedTuple):
    """`word(element for variable in search if conditions, default=default)`.

    `count` counts those that pass the conditions and whose element is true. `any` and `all` work out every element.
    """

    word: str
    element: ast.expr
    variable: str
    search: ast.Call
    conditions: list[ast.expr]
    default: ast.expr | None


def loop_in(node: ast.AST) -> Loop | None:
    """The loop that `node` is, if it is a call on a generator. No field or binding hides these words."""
    if not (isinstance(node, ast.Call) and node.args and isinstance(generator := node.args[0], ast.GeneratorExp)):
        return None
    if not isinstance(node.func, ast.Name) or (word := node.func.id) not in REDUCERS:
        return None
    clause, *more = generator.generators
    if more or clause.is_async or not isinstance(clause.target, ast.Name):
        raise Refused(f"a generator has one `for` with one name, as in {_EXAMPLE}")
    if not isinstance(clause.iter, ast.Call) or _called(clause.iter) != "nearby":
        raise Refused(f"an expression cannot loop, except over nearby(...), as in {_EXAMPLE}; use a Python binding")
    allowed = ["default"] if word in ("mean", "min", "max") else []
    if len(node.args) > 1 or [keyword.arg for keyword in node.keywords] not in ([], allowed):
        raise Refused(f"`{word}` takes a generator and {'`default=`' if allowed else 'nothing else'}")
    default = node.keywords[0].value if node.keywords else None
    return Loop(word, generator.elt, clause.target.id, clause.iter, clause.ifs, default)


def _called(node: ast.Call) -> str | None:
    if isinstance(node.func, ast.Attribute):
        return node.func.attr if names.is_name(node.func.value, "me") else None
    return node.func.id if isinstance(node.func, ast.Name) else None


def arguments_of(node: ast.Call, word: str) -> dict[str, ast.expr]:
    """The arguments of one of `functions.PARAMETERS` by name, in the order in which they are written."""
    parameters = functions.PARAMETERS[word]
    given = dict(zip(parameters, node.args, strict=False))
    if len(node.args) > len(parameters):
        raise Refused(f"`{word}` takes only {', '.join(parameters)}")
    for keyword in node.keywords:
        if keyword.arg not in parameters:
            raise Refused(f"`{word}` takes no keyword {keyword.arg!r}{suggest(keyword.arg, parameters)}")
        if keyword.arg in given:
            raise Refused(f"`{word}` is given {keyword.arg!r} twice; remove one")
        given[keyword.arg] = keyword.value
    if word in ("nearby", "neighbour") and parameters[0] not in given:
        raise Refused(
            f"`{word}` needs a {parameters[0]}, as in {'nearby(5)' if word == 'nearby' else 'neighbour(foe)'}"
        )
    match given.get("radius"):
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as size)) if size:
            raise Refused(f"a radius must be a number from 0 up, not {-size}")
        case ast.Constant(str() as text):
            raise Refused(f"the radius comes first; write {word}(5, {text!r}) or chart={text!r}")
    return given


def loop(writer: Writer, found: Loop) -> Source:
    word, variable, spec = found.word, found.variable, writer.part.spec
    if writer.variable is not None:
        raise Refused("a generator cannot stand inside another; keep the inner result in a field first")
    if variable in (*RESERVED, *spec.conditions) or not names.is_builtin(writer, ast.Name(variable), variable):
        raise Refused(f"the name {variable!r} is taken; give the generator's neighbour another")
    if not names.is_builtin(writer, found.search.func, "nearby"):
        raise Refused("a field or a binding hides `nearby`; the built-in is still there as me.nearby(...)")
    given = arguments_of(found.search, "nearby")
    arguments = ", ".join(
        ("" if value in found.search.args else f"{name}=") + writer.value(value).text for name, value in given.items()
    )

    writer.variable, writer.measures = variable, False
    tests = [writer.value(condition).text for condition in found.conditions]
    if word != "count":
        element = writer.value(found.element)
    else:
        element = Source("1")
        tests += [] if names.is_name(found.element, variable) else [writer.value(found.element).text]
    target, search = (_ROW, "_rows") if writer.measures else (_SIGHTING, "_sightings")
    writer.variable = None
    writer.sources = [text for text in writer.sources if not text.startswith(_SIGHTING)]  # unknown outside the loop
    calls = any(isinstance(node, ast.Call) for part in (found.element, *found.conditions) for node in ast.walk(part))
    if search == "_sightings" and word in ("count", "any", "all") and not calls and not spec.bindings:
        search = "_scan"  # nothing can tell the order, so it saves the sorting

    value = element.text
    if word in ("any", "all"):
        value = f"not not {value}"
    elif element.kind in ("any", "text") and value != "1":  # a crowd of large values would take all memory
        value = writer.number_or(_small, value)
    # Python allows no `:=` in what a comprehension runs over, so the search comes before it.
    held = writer.temporary()
    items = f"[{value} for {target} in {held}{''.join(f' if {test}' for test in tests)}]"
    items = f"(({held} := {writer.local('me')}.{search}({arguments})) and {items})"
    default = [writer.value(found.default)] if found.default else []
    kind = "small" if word in ("count", "any", "all") else "any"
    if word in ("sum", "mean") and all(source.numeric for source in default):
        kind = "number"
    result = writer.apply(REDUCERS[word], items, *(source.text for source in default))
    if search == "_scan" and word == "count" and "state" not in given and (equal := _equality(writer, found, given)):
        tallied = f"{writer.local('me')}._count_equal({equal}, {arguments})"
        result = f"({held} if ({held} := {tallied}) is not None else {result})"
    return Source(result, kind)


def _equality(writer: Writer, found: Loop, given: dict[str, ast.expr]) -> str | None:
    """Source for the attribute and the value, if a count asks only whether a field of the neighbour has that value.

    The value and the arguments must be constants or fields, since it must not matter how often they are read.
    """

    def is_plain(node: ast.expr) -> bool:
        return isinstance(node, ast.Constant) or (isinstance(node, ast.Name) and node.id in writer.part.schema.fields)

    match found.conditions if names.is_name(found.element, found.variable) else [*found.conditions, found.element]:
        case [ast.Compare(ast.Attribute(ast.Name(found.variable), field), [ast.Eq()], [value])]:
            if field not in OWN_NAMES and all(map(is_plain, [value, *given.values()])):
                return f"{FIELD + field!r}, {writer.value(value).text}"
    return None


def _small(value: Any) -> Any:
    try:
        sizes.weigh(value, 100)
    except DataError:
        raise DataError("a generator gives numbers or other small values, of at most 100 items each") from None
    return value


def of_neighbour(writer: Writer, node: ast.expr) -> Source | None:
    """Source for `node`, if it is the neighbour of the loop in hand or is read straight from it."""
    match node:
        case ast.Name(name) if name == writer.variable:
            writer.measures = True
            return Source(writer.apply(Neighbour, f"({_ROW})"))
        case ast.Attribute(ast.Attribute(ast.Name(name), "data"), field) if name == writer.variable:
            return Source(f"{_SIGHTING}.{FIELD}{names.check_attribute(field)}", "stored")
        case ast.Attribute(ast.Name(name), field) if name == writer.variable:
            if field in _MEASURES:
                writer.measures = True
                return Source(_MEASURES[field], "small")
            if field in ("data", "is_in"):
                raise Refused(f"write {name}.data.hp for a field, or {name}.is_in('state') for a state")
            return Source(f"{_SIGHTING}.{'' if field == 'ref' else FIELD}{names.check_attribute(field)}", "stored")
        case ast.Call(ast.Attribute(ast.Name(name), "is_in"), [state], []) if name == writer.variable:
            return Source(f"{_SIGHTING}.is_in({writer.value(state).text})", "small")
    return None


def layer_in(writer: Writer, node: ast.expr) -> str | None:
    """The layer that `node` names, as `cell.grass` does."""
    if not isinstance(node, ast.Attribute) or not names.is_builtin(writer, node.value, "cell"):
        return None
    return None if writer.variable == "cell" else names.check_attribute(node.attr)


def fields_read(model: Model) -> frozenset[str]:
    """The fields that the expressions of a chart may read of neighbours."""
    if fields_read not in model.compiled:
        trees = [action.expression.tree for action in model.actions() if action.expression]
        model.compiled[fields_read] = frozenset(name for tree in trees for name in _fields_in(tree))
    fields: frozenset[str] = model.compiled[fields_read]
    return fields


def _fields_in(tree: ast.AST) -> Iterator[str]:
    nodes = list(ast.walk(tree))
    variables = {getattr(node.target, "id", "") for node in nodes if isinstance(node, ast.comprehension)}

    def is_neighbour(node: ast.AST) -> bool:
        return _called(node) in SEARCHES if isinstance(node, ast.Call) else getattr(node, "id", None) in variables

    for node in nodes:
        if isinstance(node, ast.Attribute) and any(map(is_neighbour, ast.walk(node.value))):
            holder = getattr(node.value, "attr", None)
            is_live = holder == "ref" or (holder == "data" and getattr(node.value.value, "attr", None) == "ref")  # type: ignore[attr-defined]
            if not is_live and (node.attr not in OWN_NAMES or holder == "data"):
                yield node.attr
