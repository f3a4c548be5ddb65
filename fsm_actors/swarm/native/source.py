"""The Python source of a kernel, as it is being written.

No text of a chart gets into it. Names are numbered, and constants are arguments, so charts that differ only in their
names and numbers share one kernel.

The code for one entity has hardly any branches: both sides of an `if` are worked out, and `pick` takes one. Numba
compiles that faster, and the processor can then work on several entities at once. So every operation must be harmless
for any operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final, NamedTuple

import numpy as np

from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import HIGHEST, LOWEST, Choice, Column, kind_of

SAMPLES: Final[dict[str, Array]] = {"b": np.empty(0, bool), "i": np.empty(0, np.int64), "f": np.empty(0)}
ZEROS: Final = {"b": "False", "i": "0", "f": "0.0"}
_CASTS: Final = {"i": "int64", "f": "float64"}
_WHOLE: Final = {1: "B", 2: "H", 4: "J", 8: "I"}
_MOST_ARGUMENTS: Final = 500  # ctypes passes at most 1,024


class Uncompilable(Exception):
    """Its text is the reason why NumPy runs this code."""


class Value(NamedTuple):
    """`sample` is what the NumPy back end gives for no entities, and so tells the type. A constant has no `name`."""

    sample: Any
    name: str | None = None

    @property
    def kind(self) -> str:
        return kind_of(self.sample)


class Argument(NamedTuple):
    """`letter` is `i` or `f` for a number, and `F` for an array of floats. `B`, `H`, `J` and `I` are arrays of ints of
    1, 2, 4 and 8 bytes.

    `get` takes the swarm's state and the inputs of a call. Without it, the argument is always `fixed`.
    """

    letter: str
    get: Callable[[Any, list[Any]], Any] | None = None
    fixed: Any = None


def letter_of(array: Array) -> str:
    return "F" if array.dtype.kind == "f" else _WHOLE[array.itemsize]


class Source:
    """In the code, `i` is the entity's place in the batch and `row` its row."""

    def __init__(self, batch: Batch, inputs: list[Any]) -> None:
        self.batch, self.inputs = batch, inputs  # of the first call, which later ones equal in their types
        self.arguments: list[Argument] = []
        self.groups: list[tuple[slice, Callable[[Any, list[Any]], Any]]] = []
        self.scratch: list[tuple[slice, Callable[[Any, list[Any]], Any]]] = []
        self.loads: list[str] = []
        self.lines: list[str] = []
        self.doubts: list[str] = []  # the entity is declined if one of these is true
        self.conditions: list[str] = []  # the last one says whether the entity reaches the code that is being written
        self.known: dict[Any, Any] = {}  # what has been loaded or worked out, for later code to use again
        self.stores: dict[str, tuple[str, str]] = {}  # for each changed item, the names of its old and its new value
        self.fields: dict[str, Value] = {}
        self.order = "turn"  # the place of the entity whose turn it is
        self._count = 0

    def probe(self, size: int = 0) -> Batch:
        """A batch in which to ask the NumPy back end what an operation gives."""
        return Batch(self.batch.crowd, self.batch.action, self.batch.event, slice(0, size))

    # Arguments

    def argument(self, argument: Argument) -> str:
        if len(self.arguments) >= _MOST_ARGUMENTS:
            raise Uncompilable("it has too many numbers and fields")
        self.arguments.append(argument)
        return f"a{len(self.arguments) - 1}"

    def group(self, letters: str, get: Callable[[Any, list[Any]], Any], *, per_thread: bool = False) -> list[str]:
        """Arguments that `get` gives together: numbers and addresses, or else arrays that are made `per_thread`."""
        first, names = len(self.arguments), [self.argument(Argument(letter)) for letter in letters]
        (self.scratch if per_thread else self.groups).append((slice(first, first + len(names)), get))
        return names

    def constant(self, number: Any) -> str:
        kind = kind_of(number)
        if kind == "b":
            return "True" if number else "False"
        if kind == "i" and not LOWEST <= number <= HIGHEST:
            raise Uncompilable("it has an int of more than 64 bits")
        return self.argument(Argument(kind, fixed=float(number) if kind == "f" else int(number)))

    def table(self, array: Array) -> str:
        return self.argument(Argument(letter_of(array), fixed=np.ascontiguousarray(array)))

    def array(self, like: Array, get: Callable[[Any, list[Any]], Array]) -> str:
        return self.argument(Argument(letter_of(like), get))

    # Lines

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def let(self, text: str, lines: list[str] | None = None) -> str:
        (self.lines if lines is None else lines).append(f"{(name := self.fresh())} = {text}")
        return name

    def new(self, kind: str, text: str) -> Value:
        return Value(SAMPLES[kind], self.let(text))

    def costly(self, kind: str, text: str) -> Value:
        """Like `new`, for a call that is worth skipping where the entity does not reach it."""
        return self.new(kind, f"{text} if {self.conditions[-1]} else {ZEROS[kind]}" if self.conditions else text)

    def item(self, like: Any, text: str, lines: list[str] | None = None) -> Value:
        """The value of `text`, which reads an item of the array or the `Choice` that is `like`."""
        if isinstance(like, Choice):
            return Value(Choice(SAMPLES["i"], like.values), self.let(f"int64({text})", lines))
        kind = kind_of(like)
        return Value(SAMPLES[kind], self.let(f"{text} != 0" if kind == "b" else text, lines))

    def text(self, value: Value, kind: str | None = None) -> str:
        """A bool, an int or a float, as one of `kind`."""
        if value.kind == "O":
            raise Uncompilable("it calculates with something other than numbers")
        if value.name is None:
            return self.constant(float(value.sample) if kind == "f" else +value.sample if kind == "i" else value.sample)
        return value.name if kind in (None, value.kind) else f"{_CASTS[str(kind)]}({value.name})"

    # Conditions

    def reached(self, test: str) -> str:
        return f"{self.conditions[-1]} & ({test})" if self.conditions else test

    @contextmanager
    def only_if(self, test: str) -> Iterator[None]:
        self.conditions.append(self.let(self.reached(test)))
        yield
        self.conditions.pop()

    @contextmanager
    def branch(self, test: str) -> Iterator[None]:
        """Puts the code into a real `if`. Of what it works out, only fields, draws and doubts outlive it."""
        lines, doubts, stores = self.lines, self.doubts, dict(self.stores)
        self.lines, self.doubts = [], []
        yield
        for item, (first, new) in self.stores.items():
            if (before := stores.get(item, (first, first))[1]) != new:
                lines.append(f"{new} = {before}")
        if self.doubts:
            doubts.append(self.let("False", lines))
            self.lines.append(f"{doubts[-1]} = {' | '.join(self.doubts)}")
        lines += [f"if {test}:", *(f"    {line}" for line in self.lines or ["pass"])]
        self.lines, self.doubts = lines, doubts

    def decline(self, test: str) -> None:
        self.doubts.append(self.let(self.reached(test)))

    def changed(self, old: str, new: str) -> str:
        """`new` for an entity that reaches this code, and `old` for another."""
        return self.let(f"pick({self.conditions[-1]}, {new}, {old})" if self.conditions else new)

    # Fields

    def field(self, column: Column) -> Value:
        name = column.name
        if name not in self.fields:
            stored = self.batch.crowd.data[name]
            item = f"{self.array(stored, lambda crowd, _: crowd.data[name])}[row]"
            self.fields[name] = value = self.item(column.read(stored), item, self.loads)
            self.known[column] = item, value.name
        return self.fields[name]

    def assign(self, column: Column, text: str) -> None:
        old = self.field(column)
        new = self.changed(str(old.name), text)
        self.fields[column.name] = Value(old.sample, new)
        item, first = self.known[column]
        self.stores[item] = first, new

    def finished(self, *, dense: bool, result: Value | None) -> str:
        """The whole source. A `dense` kernel takes a run of rows and a mask; another takes a list of rows."""
        outcome = None if result is None else self.text(result)
        body = ["row = where + i", "chosen = mask[i] != 0"] if dense else ["row = where[i]", "chosen = True"]
        body += [*self.loads, *self.lines]
        if self.doubts:
            body += [f"doubt = chosen & ({' | '.join(self.doubts)})", "declined[i] = doubt", "total += int64(doubt)"]
        body.append("good = chosen ^ doubt" if self.doubts else "good = chosen")
        body += [f"{item} = stored(good, {new}, {old}, start >> 63)" for item, (old, new) in self.stores.items()]
        if result is not None:
            body.append(
                f"results[i] = good & {outcome}" if result.kind == "b" else f"results[i] = pick(good, {outcome}, 0)"
            )
        names = "".join(f", a{number}" for number in range(len(self.arguments)))
        head = [f"def kernel(start, stop, where, mask, declined, results{names}):", "    total = 0"]
        loop = [
            "    for turn in range(start, stop):",
            f"        i = {self.order}",
            *(f"        {line}" for line in body),
        ]
        return "\n".join([*head, *loop, "    return total", ""])
