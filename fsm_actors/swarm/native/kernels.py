"""Calling the kernel of a piece of code: fetching its inputs, and finding the form compiled for their types."""

from __future__ import annotations

import ast
import marshal
from collections.abc import Callable, Hashable
from enum import Enum
from time import perf_counter
from typing import Any, Final

import numpy as np

from fsm_actors.swarm.language.batch import Batch, GiveUp
from fsm_actors.swarm.language.lookups import is_long
from fsm_actors.swarm.language.statements import Place
from fsm_actors.swarm.native import threads
from fsm_actors.swarm.native.expressions import Expressions, Write
from fsm_actors.swarm.native.index import Search
from fsm_actors.swarm.native.loading import Failed, address, load
from fsm_actors.swarm.native.source import Source, Uncompilable, letter_of
from fsm_actors.swarm.rows import Array, Block
from fsm_actors.swarm.values import HIGHEST, LOWEST, Choice, Lookup, Unfit, value_of

LONGEST: Final = 600
"""Nodes of the tree of one kernel. Numba's time grows faster than the code."""

_SPARSE: Final = 32  # with fewer than one entity in this many selected, even a light kernel is faster on their rows
_LONG: Final = 10_000  # checking so many items for changes takes longer than a run on NumPy
_FORMS: Final = 64  # the most that are kept of one kernel; each text that an event brings can make one


def length_of(node: ast.AST) -> int:
    return sum(1 for _ in ast.walk(node))


class _Form:
    """A kernel for one set of types."""

    def __init__(self, source: Source, write: Write, *, dense: bool, gives: bool) -> None:
        result = write(source)
        result = None if not gives else result if result.name else source.new(result.kind, source.text(result))
        text = source.finished(dense=dense, result=result)
        self.dtype = None if result is None else result.sample.dtype
        self.declines, self._arguments = bool(source.doubts), source.arguments  # which keep their tables alive
        head = f"ii{'i' if dense else 'I'}BB{'B' if result is None else letter_of(result.sample)}"
        self._function = load(text, head + "".join(one.letter for one in source.arguments))
        self._fixed = [
            address(one.fixed) if isinstance(one.fixed, np.ndarray) else one.fixed for one in self._arguments
        ]
        self._changing = [(at, one.get, one.letter.isupper()) for at, one in enumerate(self._arguments) if one.get]
        self._groups, self._scratch = source.groups, source.scratch
        self._seconds = 0.0  # that an entity has taken lately

    def run(self, batch: Batch, inputs: list[Any], mask: Array | None) -> tuple[Any, Array | None]:
        size, crowd, arguments = batch.size, batch.crowd, self._fixed.copy()
        for at, get, is_array in self._changing:
            arguments[at] = address(get(crowd, inputs)) if is_array else get(crowd, inputs)
        for places, get in self._groups:
            arguments[places] = get(crowd, inputs)
        declined = np.empty(size, bool) if self.declines else None
        results = None if self.dtype is None else np.empty(size, self.dtype)

        def work(start: int, stop: int) -> int:
            """It holds all the arrays, so they outlive a thread that an interrupt has left running."""
            own, spaces = arguments.copy(), []
            for places, get in self._scratch:
                spaces.append(get(crowd, inputs))
                own[places] = map(address, spaces[-1])
            where = (address(batch.rows), 0) if mask is None else (batch.rows.start, address(mask))
            head = (*where, declined is not None and address(declined), results is not None and address(results))
            began = perf_counter()
            count = self._function(start, stop, *head, *own)
            if stop - start > 64:  # else the time is that of the call
                taken = (perf_counter() - began) / (stop - start)
                self._seconds = min(taken, 1.5 * self._seconds or taken)  # one call may have been interrupted
            return count

        seconds = self._seconds * size
        count = work(0, size) if seconds < 2 * threads.WORTH_A_THREAD else threads.spread(work, size, seconds)
        return results, declined if count else None


class Kernel:
    """`write` was read by `reader`. If it `gives` a value, that is the result. `note` is told why NumPy had to run."""

    def __init__(self, reader: Expressions, write: Write, note: Callable[[str], None], *, gives: bool) -> None:
        self._fetches, self._write, self._note, self._gives = reader.inputs, write, note, gives
        self._written, self._is_light = [column.name for column in reader.assigned], reader.is_light
        self._forms: dict[Hashable, _Form | None] = {}

    def run_in(self, place: Place) -> tuple[Array | None, Array | None]:
        """For each entity of the block, its result or 0, and whether it is left to NumPy. None stands for all 0."""
        block, mask = place.block, place.living()
        if not len(mask):  # a dry run
            return None, mask
        if self._is_light and (mask is place.crowd.everyone or place.is_dense(_SPARSE)):
            return self.run(place, block, np.ascontiguousarray(mask)) or (None, mask)
        places = mask.nonzero()[0]
        rows = places + block.start if isinstance(block, slice) else np.asarray(block, np.int64)[places]
        if not len(rows) or (found := self.run(place, rows, None)) is None:
            return None, mask
        if len(rows) == len(mask):
            return found
        return _spread(found[0], places, len(mask)), _spread(found[1], places, len(mask))

    def run(self, like: Any, block: Block, mask: Array | None) -> tuple[Any, Array | None] | None:
        """Runs for a slice with its `mask`, or for rows, with the swarm, the action and the event of `like`.

        Returns the results and a mask of the declined, if there are any. None says that it has not run at all.
        """
        batch = Batch(like.crowd, like.action, like.event, block)
        batch.speculative = True
        inputs: list[Any] = []
        types: list[Any] = [mask is None]
        try:
            for batch.action, fetch in self._fetches:
                if (kind := type(value := fetch(batch, inputs))) is float:
                    types.append(float)
                elif kind is np.ndarray:
                    value = np.ascontiguousarray(value)
                    types.append(value.dtype.char)
                elif kind is Search:
                    types.append((value.within.sides, value.within.is_exact, type(value.radius)))
                else:
                    value = self._packed(batch, value)
                    types.append(_type_of(value))
                inputs.append(value)
        except (GiveUp, Unfit, OverflowError):
            return None
        except Uncompilable as reason:
            self._give_way(batch, reason)
            return None
        if (form := self._forms.get(key := tuple(types))) is None and key not in self._forms:
            if len(self._forms) >= _FORMS:
                self._forms.clear()
            form = self._forms[key] = self._form(Source(batch, inputs), dense=mask is not None)
        return form.run(batch, inputs, mask) if form else None

    def _form(self, source: Source, *, dense: bool) -> _Form | None:
        try:
            return _Form(source, self._write, dense=dense, gives=self._gives)
        except (GiveUp, OverflowError):
            self._note("a part of it raises for some choices, or for all entities")
        except (Uncompilable, Unfit) as reason:
            self._give_way(source.batch, reason)
        return None

    def _give_way(self, batch: Batch, reason: Exception) -> None:
        self._note(str(reason))
        if isinstance(reason, Failed):
            batch.crowd.warning = f"the compiled swarm of {batch.crowd.model.name!r} runs on NumPy, since {reason}"

    def _packed(self, batch: Batch, value: Any) -> Any:
        """`value`, with its array in one piece and of a type that kernels read."""
        if isinstance(value, Choice):
            return Choice(
                np.ascontiguousarray(value.codes, None if value.codes.itemsize == 1 else np.int64), value.values
            )
        if is_long(value, max(batch.size, _LONG)):
            raise Uncompilable("it reads a list or a map that has more items than the call has entities")
        if isinstance(value, Lookup):
            if value.array.ndim != 1 or not len(value.array) or value.array.dtype.kind not in "biuf":
                raise Uncompilable("it reads an array that is empty, has several dimensions or holds no numbers")
            if any(np.may_share_memory(value.array, batch.crowd.data[name]) for name in self._written):
                raise Uncompilable("it reads a bound array that is a column which it also writes")
            is_ready = value.array.dtype in (bool, np.int64, np.float64) and value.array.flags.c_contiguous
            if not is_ready and len(value.array) > 10 * max(batch.size, _LONG):
                raise Uncompilable("it would copy a long array for each call; bind a contiguous one of 64-bit numbers")
            return Lookup(np.require(value_of(value.array, len(value.array), "the array"), requirements=["C", "A"]))
        return value


def _spread(values: Array | None, places: Array, size: int) -> Array | None:
    if values is None:
        return None
    spread = np.zeros(size, values.dtype)
    spread[places] = values
    return spread


def _type_of(value: Any) -> Any:
    """All that the source of a kernel may depend on."""
    if type(value) is int and not LOWEST <= value <= HIGHEST:
        raise GiveUp
    if type(value) in (int, bool):
        return type(value)
    if isinstance(value, Choice):
        return value.codes.itemsize, _content(value.values)
    return (Lookup, value.array.dtype.kind) if isinstance(value, Lookup) else _content(value)


def _content(value: Any) -> Any:
    if isinstance(value, Enum | np.generic):
        return type(value), value
    try:
        return marshal.dumps(value, 2)  # the fastest way to tell 1 from 1.0 and True, throughout a long list
    except ValueError:
        if not isinstance(value, list | tuple | set | frozenset | dict):
            raise Uncompilable(f"it uses a value of the type {type(value).__name__}") from None
        return type(value), tuple(map(_content, value.items() if isinstance(value, dict) else value))
