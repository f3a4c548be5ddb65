"""What a name or an attribute means.

A name is looked up among `me`, `event` and `dt`, then the fields, the bindings and the built-ins.
(Conditions come after the fields; `syntax` has replaced them already.)
"""

from __future__ import annotations

import ast
import re
from enum import Enum
from inspect import getattr_static
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from fsm_actors.chart.callbacks import arity_of, is_async, open_parameters
from fsm_actors.chart.data import RESERVED, Field, Schema
from fsm_actors.chart.events import Event, type_of
from fsm_actors.chart.language import access, functions
from fsm_actors.chart.language.source import Source, Writer, literal
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.chart.model import Part
from fsm_actors.chart.returns import PLAIN, Use, checked_result, needs_check
from fsm_actors.errors import suggest

_FRAME_ATTRIBUTES = re.compile(
    r"(gi|cr|ag)_(frame|code|await|yieldfrom)|tb_(frame|next)|f_(back|builtins|code|globals|locals)|co_(code|consts)"
)


class Stored(NamedTuple):
    """A place in the entity's data: a field, or the data of a chart."""

    text: str
    what: Field | Schema

    def path(self, part: Part) -> str:
        """Its dotted name in the data of the whole machine, where `part` is that of the expression."""
        start, *names = self.text.split(".")
        return ".".join(names[1:] if start == "me" else [*part.names, *names])  # a host's begins with `me.root`


def check_attribute(name: str) -> str:
    if name.startswith("_") or _FRAME_ATTRIBUTES.fullmatch(name):
        raise Refused(f"the attribute {name!r} is internal, and closed to expressions; use a Python binding")
    return name


def is_name(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def is_of_me(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == name and is_name(node.value, "me")


def stored(writer: Writer, node: ast.expr) -> Stored | None:
    """The data that `node` names (`hp`, `left.ammo`, `me.data.hp`), if it does."""
    schema = writer.part.schema
    if is_of_me(node, "data"):
        return Stored(writer.local("data"), schema)
    if isinstance(node, ast.Name):
        if node.id in RESERVED or (node.id not in schema.fields and node.id not in schema.parts):
            return None
        outer, name = writer.local("data"), node.id
    elif isinstance(node, ast.Attribute) and _levels_up(writer, node):
        return None
    elif isinstance(node, ast.Attribute) and (above := _holder(writer, node.value)) and isinstance(above.what, Schema):
        outer, schema, name = above.text, above.what, node.attr
    else:
        return None
    check_attribute(name)
    return Stored(f"{outer}.{name}", schema.parts[name][0] if name in schema.parts else schema.field(name))


def _holder(writer: Writer, node: ast.expr) -> Stored | None:
    """As `stored`, for what stands before a dot. That may also be the data of a chart around this one."""
    if not (levels := _levels_up(writer, node)):
        return stored(writer, node)
    writer.local("data")
    if host := _above(writer.part, levels):
        return Stored(".".join(("me.root", *host.names)), host.schema)
    writer.uses.add("host")  # its fields are checked once the chart is included
    return Stored("me.root", Schema(SimpleNamespace))


def _levels_up(writer: Writer, node: ast.expr) -> int:
    """1 for `host` and `me.host`, 2 for `host.host`, and 0 for all else. A chart's own `host` comes first."""
    if is_of_me(node, "host"):
        return 1
    if isinstance(node, ast.Attribute) and node.attr == "host" and (levels := _levels_up(writer, node.value)):
        host = _above(writer.part, levels)
        return 0 if host is None or host.outer is None or _declares_host(host) else levels + 1
    part = writer.part
    if not is_name(node, "host") or writer.variable == "host" or part.spec.origin == "scxml":
        return 0
    return int(not _declares_host(part) and "host" not in part.spec.bindings)


def _declares_host(part: Part) -> bool:
    return "host" in part.schema.fields or "host" in part.schema.parts


def _above(part: Part | None, levels: int) -> Part | None:
    return _above(part.outer, levels - 1) if part and levels else part


def is_bound(writer: Writer, name: str) -> bool:
    bindings = writer.part.spec.bindings
    return name in bindings and name not in RESERVED and not isinstance(bindings[name], ModuleType)


def is_builtin(writer: Writer, node: ast.expr, name: str) -> bool:
    """Whether `node` is the built-in `name`, spelt `me.name` or bare and hidden by nothing."""
    return is_of_me(node, name) or (is_name(node, name) and not stored(writer, node) and not is_bound(writer, name))


def binding(writer: Writer, name: str, value: Any) -> str:
    if is_async(value):
        raise Refused(f"{name!r} is async, but an expression never waits; run it as a `task`")
    key = f"_b{writer.part.root.index}_{name}"  # an included chart may bind the same name to something else
    writer.names[key] = value
    return key


_DECLARE = "declare it in `data`, or pass it in `bindings`; the name of an event or a state goes in quotes"


def unknown(writer: Writer, name: str, advice: str = _DECLARE) -> Refused:
    spec, schema = writer.part.spec, writer.part.schema
    if isinstance(spec.bindings.get(name), ModuleType):
        return Refused(f"{name!r} is a module, which is closed to expressions; bind its functions one by one")
    if name == "data":
        return Refused("a field needs no `data.` in front; write its name alone")
    if name == "host":
        return Refused(
            f"the name 'host' is unknown; name a field of the chart around this one, as in host.x, or {advice}"
        )
    if name[0] != "_" and (member := getattr_static(schema.cls, name, None)) is not None:
        is_method = callable(member) or isinstance(member, classmethod)
        return Refused(
            f"the name {name!r} is unknown, since an expression reads only fields, and this is a "
            f"{'method' if is_method else 'property'} of {schema.cls.__name__}; write a Python function, as in "
            f"`lambda me: me.data.{name}{'()' * is_method}`, or pass one of that name in `bindings`"
        )
    bound = [str(key) for key in spec.bindings]
    known = [*schema.fields, *schema.parts, *spec.conditions, *bound, *RESERVED, *functions.NAMES]
    return Refused(f"the name {name!r} is unknown{suggest(name, known, advice)}")


def name(writer: Writer, node: ast.Name) -> Source:
    word = node.id
    if word == "me":
        raise Refused("`me` itself can only be passed to a binding; for this actor's reference write `me.ref`")
    if word in RESERVED:
        return Source(writer.local(word), "float" if word == "dt" else "any")
    if found := stored(writer, node):
        return _field(found, node)
    if is_bound(writer, word):
        return _bound(writer, word)
    if word in functions.CONSTANTS:
        return literal(functions.CONSTANTS[word])
    if word in functions.CLOCKS:
        return Source(f"{writer.local('me')}.{word}", "small")
    if word == "cell":
        raise Refused("`cell` has the layers of a grid; name one, as in cell.grass")
    if word in functions.NAMES:
        raise Refused(f"{word!r} is a function; call it, as in {word}(...)")
    raise unknown(writer, word)


def _field(found: Stored, node: ast.expr) -> Source:
    if isinstance(found.what, Schema):
        example = f"{ast.unparse(node)}.{next(iter(found.what.fields), 'x')}"
        raise Refused(f"{ast.unparse(node)!r} is a chart's whole data; name one field, as in {example}")
    return Source(found.text, "stored")


def _bound(writer: Writer, word: str) -> Source:
    """A bound value, or the result of a bound function, called as a callback would be."""
    value = writer.part.spec.bindings[word]
    key = binding(writer, word, value)
    if not callable(value) or isinstance(value, type):
        return Source(key, {float: "float", int: "small", bool: "small"}.get(type(value), "any"))
    count = arity_of(value, "guard", word)
    timed = [parameter.name for parameter in open_parameters(value, 2)][1:2] == ["dt"]
    arguments = ("me", "dt") if timed else ("me", "event")[:count]
    text = f"{key}({', '.join(map(writer.local, arguments))})"
    return Source(checked_call(writer, word, text, "kept"), "fresh")


def checked_call(writer: Writer, word: str, call: str, use: Use) -> str:
    """The `call` of a bound function, with an error if it returns work that would never run."""
    if not needs_check(writer.part.spec.bindings[word]):
        return call
    held, plain = writer.temporary(), writer.helper(PLAIN, "PLAIN")
    # The temporary lets go of the result, because the check asks whether anything else holds it.
    check = writer.apply(checked_result, f"({held}, {held} := None)[0]", repr(f"the function {word!r}"), repr(use))
    return f"({held} if {writer.apply(type, f'{held} := {call}')} in {plain} else {check})"


def attribute(writer: Writer, node: ast.Attribute) -> Source:
    holder, word = node.value, check_attribute(node.attr)
    if found := stored(writer, node):
        return _field(found, node)
    if _levels_up(writer, node):
        raise Refused(f"`{ast.unparse(node)}` is a chart's whole data; name one field, as in {ast.unparse(node)}.x")
    if is_name(holder, "me"):
        if word in functions.ACTIONS or word == "random":
            raise Refused(f"`me.{word}` is a function; call it")
        if word not in functions.ME_VALUES:
            raise Refused(f"an expression cannot read `me.{word}`{suggest(word, (*functions.ME_VALUES, 'data'))}")
        return Source(f"{writer.local('me')}.{word}", "small" if word in functions.CLOCKS else "any")
    if is_name(holder, "event"):
        event = writer.local("event")
        if word != "type":
            return Source(f"{event}.{word}", "given")
        plain = f"{writer.apply(type, event)} is {writer.helper(Event)}"
        return Source(f"({event}.type if {plain} else {writer.apply(type_of, event)})", "text")
    if isinstance(holder, ast.Name) and not stored(writer, holder) and is_bound(writer, holder.id):
        value = writer.part.spec.bindings[holder.id]
        if isinstance(value, type):
            if not issubclass(value, Enum):
                raise Refused(f"{holder.id!r} is a class, whose attributes are closed to expressions; bind the value")
            if word not in value.__members__:
                raise Refused(f"{holder.id} has no member {word!r}{suggest(word, value.__members__)}")
            return Source(f"{binding(writer, holder.id, value)}.{word}", "fresh")
    return Source(writer.apply(access.attribute, writer.source(writer.value(holder).text), repr(word)))
