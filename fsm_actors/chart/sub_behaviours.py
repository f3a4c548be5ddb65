"""Checks the `args` with which a rule calls an included chart, when the chart is built and when code makes a call."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from fsm_actors.chart import scopes
from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Action, Node, Part, Rule
from fsm_actors.chart.spec import Constant, Reference
from fsm_actors.errors import DataError, Fault, IllegalTransition, suggest


def own_top(reference: Reference, source: Node, part: Part) -> Reference:
    """With `args`, a chart's own name means its top, so that it can call itself. A state of that name comes first."""
    is_own = reference == part.spec.root.name and not part.finder.candidates(part.spec.root.name, source)
    return "/" if is_own else reference


def callee_of(rule: Rule) -> Part:
    """The included chart that gets the `args` of a rule, which has its targets. Raises `IllegalTransition`."""
    called = list(dict.fromkeys(target.part for target in rule.targets if rule.scope.holds(target.part.root)))
    if len(called) > 1:
        names = " and ".join(repr(part.root.path) for part in called[:2])
        raise IllegalTransition(f"`args` cannot go to both {names}; include the two in one chart, and call that")
    if called:
        return called[0]
    target = rule.targets[0]
    if target.part.outer is None:
        raise IllegalTransition(f"`args` go to an included chart, and {target.path!r} is none; set fields in `do`")
    top = target.part.root.path
    raise IllegalTransition(f"`args` start a new visit of {top!r}, but this move stays inside it; make it the target")


def presets_of(part: Part) -> dict[str, Any]:
    """By dotted name, the values that the `data` of its include, and of those around that, give its fields."""
    values: dict[str, Any] = {}
    inner, prefix = part, ""
    while inner.outer is not None:
        given = inner.schema.checked(inner.outer.schema.parts[inner.root.name][1])
        values |= {name.removeprefix(prefix): value for name, value in given.items() if name.startswith(prefix)}
        inner, prefix = inner.outer, f"{inner.root.name}.{prefix}"
    return values


def check_names(part: Part, names: Collection[Any]) -> None:
    """Raises `DataError` for a name that is no field of `part`, and for a field that needs a value and is not named."""
    schema = part.schema
    for name in names:
        if not isinstance(name, str) or not (name in schema.parts or _is_field(schema, name)):
            hint = suggest(name, schema.names()) or "; declare it in that chart's `data`"
            raise DataError(f"{part.root.path!r} takes no argument {name!r:.80}{hint}")
    for name in part.required:
        if name not in names:
            raise DataError(f"{part.root.path!r} needs the argument {name!r}, which has no default; add it to `args`")


def _is_field(schema: Schema, name: str) -> bool:
    try:
        schema.field(name)
    except DataError:
        return False
    return True


def checked_values(part: Part, args: Any) -> dict[str, Any]:
    """The `args` of a `me.goto` or `me.push` as their fields store them. Raises `DataError`."""
    if not isinstance(args, Mapping):
        raise DataError(f"`args` must be a mapping of fields to values, not {args!r:.80}")
    check_names(part, args)
    return part.schema.checked(args)


def check_value(part: Part, name: str, value: Action) -> None:
    """A literal value must have the type of its field. Raises `DataError`."""
    if value.expression and isinstance(tree := value.expression.tree, ast.Constant):
        part.schema.checked({name: tree.value})
    elif isinstance(value.function, Constant):
        given = value.function()
        part.schema.checked({name: given})
        items = given.values() if isinstance(given, dict) else given if isinstance(given, list | tuple) else ()
        for item in items:
            if isinstance(item, str) and (item in value.part.schema.fields or item.startswith(("event.", "host."))):
                advice = "put quotes around the whole value to make it an expression"
                raise DataError(f"inside the argument {name!r}, {item!r:.80} would be plain text; {advice}")


def check_literal_calls(action: Action) -> None:
    """Checks each `goto` and `push` of an expression whose target and names of `args` are literals."""
    assert action.expression is not None
    for call in ast.walk(action.expression.tree) if action.expression.states else ():
        match call:
            case ast.Call(args=[ast.Constant(value=str(reference))]):
                given = next((word.value for word in call.keywords if word.arg == "args"), None)
                if ast.unparse(call.func).removeprefix("me.") not in ("goto", "push"):
                    continue
                if isinstance(given, ast.Dict) and all(isinstance(key, ast.Constant) for key in given.keys):
                    target = action.part.find(reference, action.node)
                    if target.part.outer is None and target.parent is not None:
                        raise DataError(f"`args` go to an included chart, and {target.path!r} is none")
                    check_names(target.part, [getattr(key, "value", None) for key in given.keys])


def required_of(part: Part) -> tuple[str, ...]:
    """The fields of an included chart that have no default, and no value from its include."""
    lacking = [name for name, field in part.schema.fields.items() if not field.default]
    return tuple(name for name in lacking if name not in presets_of(part))


def leave_required_fields_to_args(root: Node, rules: Sequence[Rule]) -> Iterator[Fault]:
    """Lets the required fields of an included chart be None between calls, if rules give them values with `args`.

    Yields a fault for each rule that would enter such a chart without `args`.
    """
    first = set(scopes.inside(root, (), {}))
    callees = dict.fromkeys(rule.args.part for rule in rules if rule.args and rule.args.part.required)
    for part in callees:
        if part.outer is None or part.root in first:
            continue
        part.schema.awaited = part.required
        for name in part.required:
            part.schema.fields[name].default = lambda: None
        for rule in rules:
            called = rule.args is not None and rule.args.part is part
            if rule.targets and not called and part.root in scopes.entering(rule, {}):
                cause = f"{part.root.path!r} needs the argument {part.required[0]!r}, which has no default"
                yield Fault(rule.where, f"in {rule.node.path or rule.node.name!r}: {cause}; give this rule `args`")
