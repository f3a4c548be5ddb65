"""Pieces of generated source, and the record of what they refer to."""

from __future__ import annotations

import ast
import math
from typing import Any, Final, NamedTuple

from fsm_actors.chart.language import owners, sizes
from fsm_actors.chart.model import Part

NUMERIC: Final = ("float", "small", "number", "stepped")
FEW: Final = 24  # operations of one expression whose sizes are not added up
TALLY: Final = "_t0"  # the local that holds the sum for the others
_HARMLESS: Final = ("float", "small", "stepped", "lessened", "text", "none", "fresh")  # stored as they are


class Source(NamedTuple):
    """Source that can stand as an operand, and what is known at load of its value, unless it raises.

    `kind` decides which checks of size the value needs. It is "float", "text", "none", "any", or one of these:

    - "small": a bool, or a number within the limit on bits.
    - "number": a number of any size.
    - "stored": read from a field.
    - "given": read from the event.
    - "stepped": a stored number plus or minus a small one, which would take far too long to outgrow the limit.
    - "lessened": a stored value minus a given one.
    - "fresh": made by a binding, and so taken as it is.
    """

    text: str
    kind: str = "any"
    unchecked: str | None = None  # the same without its check of size, for a caller that makes one anyway

    @property
    def numeric(self) -> bool:
        return self.kind in NUMERIC


def literal(value: Any) -> Source:
    text = repr(value)
    if isinstance(value, float):
        text = text if math.isfinite(value) else text.replace("inf", "1e999").replace("nan", "(1e999 * 0)")
    kind = {float: "float", str: "text", type(None): "none"}.get(type(value), "small")
    return Source(f"({text})" if text[0] == "-" else text, kind)


def literal_texts(node: ast.expr) -> list[str]:
    """The string literals that `node` is, or holds as a list, a tuple or a set."""
    items = node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else [node]
    return [item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)]


class Writer:
    """What the rewriting of one expression collects."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.names: dict[str, Any] = {}
        self.uses: set[str] = set()
        self.states: list[str] = []
        self.temporaries = 0
        self.made = 0  # operations so far that may make a large value
        self.unused: set[ast.expr] = set()  # the nodes whose value is thrown away
        self.sources: list[str] = []  # what the statement in hand has looked into so far, for `owners`
        self.optional: dict[str, None] = {}  # temporaries that may be read on a path that has not set them
        self.handed: set[ast.expr] = set()  # the arguments of bound functions, which may start a coroutine
        self.variable: str | None = None  # inside a generator, the name of its neighbour
        self.measures = False  # whether that generator needs to know where its neighbours are

    def value(self, node: ast.expr) -> Source:
        raise NotImplementedError

    def local(self, name: str) -> str:
        self.uses.add(name)
        if name == "event" and "me.sender" not in self.sources:
            self.sources.append("me.sender")
        return name

    def temporary(self) -> str:
        self.temporaries += 1
        return f"_t{self.temporaries}"

    def helper(self, thing: Any, name: str | None = None) -> str:
        """The global under which the source finds one of this package's functions or constants."""
        home = thing.__module__.rpartition(".")[2] + "_" if name is None and thing.__module__ != "builtins" else ""
        name = f"_x_{home}{name or thing.__name__}"
        self.names[name] = thing
        return name

    def apply(self, function: Any, *arguments: str) -> str:
        return f"{self.helper(function)}({', '.join(arguments)})"

    def is_float(self, text: str) -> str:
        return f"{self.apply(type, text)} is {self.helper(float)}"

    def is_number(self, text: str) -> str:
        return f"{self.apply(type, text)} in {self.helper(sizes.NUMBERS, 'NUMBERS')}"

    def number_or(self, function: Any, text: str) -> str:
        """The value of `text`, passed through `function` unless it is a number."""
        held = self.temporary()
        return f"({held} if {self.is_number(f'{held} := {text}')} else {self.apply(function, held)})"

    def tallied(self, source: Source) -> Source:
        """The result of an operation. Past the first few of an expression, their sizes are added up as it runs."""
        if source.kind not in ("any", "text") or source.text.count("(") > 100:  # Python nests only so many brackets
            return source
        self.made += 1
        return Source(self.apply(sizes.tallied, source.text, TALLY), source.kind) if self.made > FEW else source

    def source(self, text: str) -> str:
        """`text` as an argument. Its value is noted in `sources`, since an item or an attribute will be read of it."""
        self.sources.append(held := self.temporary())
        return f"{held} := {text}"

    def with_sources(self, function: Any, value: str, *more: str) -> str:
        """A call of a function of `owners`. It needs no `me.running_action`, so this is no use of `me`."""
        self.optional.update(dict.fromkeys(name for name in self.sources if name.isidentifier()))
        return self.apply(function, value, "me", *more, *self.sources)

    def sent(self, source: Source) -> str:
        """`source` with the checks for a field of an event. A "stepped" one has them too, so "given" needs none."""
        if source.kind in ("float", "small", "none", "fresh") or source.text[0] in "'\"":
            return source.text
        held, kind = self.temporary(), self.temporary()
        plain = f"({kind} := {self.apply(type, f'{held} := {source.text}')}) is {self.helper(float)}"
        small = f"{kind} is {self.helper(int)} and {-(2**62)} < {held} < {2**62}"
        short = f"{kind} is {self.helper(str)} and {self.apply(len, held)} < {sizes.SHORT_TEXT}"
        fixed = f"{kind} is {self.helper(bool)} or {held} is None"
        return f"({held} if {plain} or {short} or {small} or {fixed} else {self.with_sources(owners.sent, held)})"

    def kept(self, source: Source, likely: str = "any") -> str:
        """`source` with the checks for storing it. A value of the `likely` kind of field costs no call."""
        if source.kind in _HARMLESS and (source.kind != "text" or source.text[0] in "'\""):
            return source.text
        held, text = self.temporary(), source.unchecked or source.text
        if likely == "float":
            test = self.is_float(f"{held} := {text}")
        elif likely == "int":
            test = f"{self.apply(type, f'{held} := {text}')} is {self.helper(int)} and {-(2**62)} < {held} < {2**62}"
        else:
            test = f"{self.apply(type, f'{held} := {source.text}')} in {self.helper(sizes.ATOMS, 'ATOMS')}"
            if source.kind in ("text", "any"):  # a text may be new
                short = f"{self.apply(len, held)} < {sizes.LARGE * sizes.TEXT_PER_ITEM}"
                test += f" and ({self.apply(type, held)} is not {self.helper(str)} or {short})"
        return f"({held} if {test} else {self.with_sources(owners.stored, held)})"

    def inserted(self, source: Source, place: ast.expr) -> str:
        """`source`, on its way into the `access.Place` that `place` names, which weighs and copies it."""
        shared = ast.unparse(place).startswith("me.shared")
        if source.kind in (*_HARMLESS, "number") or not (self.sources or shared):
            return source.text
        held = self.temporary()
        test = f"{self.apply(type, f'{held} := {source.text}')} in {self.helper(sizes.SCALARS, 'SCALARS')}"
        return f"({held} if {test} else {self.with_sources(owners.noted, held, str(shared))})"
