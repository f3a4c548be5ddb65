"""A sweep over a function, as from a script or a notebook. The function travels to the workers by cloudpickle."""

from __future__ import annotations

import inspect
import json
import pickle
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from types import CodeType, FunctionType
from typing import Any, Final

from fsm_actors.api.chart import Chart
from fsm_actors.chart.callbacks import is_async, is_generator
from fsm_actors.chart.handles import spec_of
from fsm_actors.cluster import packing
from fsm_actors.cluster.connection import reserve_global_random
from fsm_actors.cluster.sweeps.grid import Grid, column_for, listed
from fsm_actors.errors import UsageError
from fsm_actors.extras import require
from fsm_actors.persist.readable import readable

_LABEL: Final = 200  # characters; a longer value is shown by its type and a hash


class FunctionGrid(Grid):
    """The runs of `function(seed=, **values)`. The setting of a value is its place among those of its name."""

    run_columns = ()

    def __init__(self, function: Callable[..., Any], values: Mapping[str, Any], seeds: int | Iterable[int]) -> None:
        self.function, self.given = function, {name: listed(name, choices) for name, choices in values.items()}
        _check_call(function, self.given)
        self.take_seeds(seeds, 0, self.given)
        self.axes = {column_for(name): _labelled(choices) for name, choices in self.given.items()}
        # The rows show only the name of a function or a chart, so a change in one must change the fingerprint.
        code = [
            one for name in sorted(self.given) for one in self.given[name] if callable(one) or isinstance(one, Chart)
        ]
        self.take_fingerprint([list(_traits((function, *code), set())), sorted(self.axes)])

    def pack(self) -> bytes:
        """The code of the user's own module goes along if it can, since a worker may be unable to import it."""
        cloudpickle, work = require("cloudpickle", "cluster"), (self.function, self.given)
        module = sys.modules.get(getattr(getattr(self.function, "func", self.function), "__module__", ""))
        installed = "-packages" in (getattr(module, "__file__", None) or "")
        if module and not installed and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            try:
                with suppress(Exception):
                    return bytes(cloudpickle.dumps(work))
            finally:
                cloudpickle.unregister_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(work))
        except Exception as error:
            advice = "make worlds, swarms and open files inside the function"
            raise UsageError(f"the function and what it uses cannot be sent to a worker ({error}); {advice}") from None


def _check_call(function: Callable[..., Any], names: Iterable[str]) -> None:
    try:
        if is_async(function) or is_generator(function):
            raise TypeError("it is async or has a `yield`")
        if "seed" in names:
            raise TypeError("the seeds go in `seeds`, not among the values")
        with suppress(ValueError):  # it has no signature
            inspect.signature(function).bind(seed=0, **dict.fromkeys(names))
    except TypeError as error:
        call = ", ".join(f"{name}=..." for name in dict.fromkeys(("seed", *names)))
        raise UsageError(f"a sweep cannot call this as function({call}): {error}; change it, or the values") from None


def _labelled(choices: list[Any]) -> list[tuple[Any, str]]:
    """Each value as the rows show it. Plain values that repeat count once, and other objects are told apart."""
    found: dict[str, tuple[Any, str]] = {}
    for place, choice in enumerate(choices):
        label = _label(choice)
        if json.dumps(label) in found and not isinstance(choice, str | int | float | None):
            label = f"{label} #{place}"
        found.setdefault(json.dumps(label), (label, str(place)))
    return list(found.values())


def _label(value: Any) -> Any:
    """A resumed sweep finds its rows by these, so the label of a long value must still depend on all of it."""
    if isinstance(value, Chart):
        return value.name
    if callable(value) or hasattr(value, "columns"):
        return getattr(value, "__name__", type(value).__name__)
    label = readable(value)
    if len(text := json.dumps(label)) > _LABEL or (label is None and value is not None):
        return f"{type(value).__name__} {blake2b(text.encode(), digest_size=6).hexdigest()}"
    return label


def _traits(value: Any, seen: set[int]) -> Iterator[Any]:
    """What tells a function from an edited one: its code, and the functions, charts and plain values that it uses."""
    if value is None or isinstance(value, str | int | float):
        yield repr(value)
    elif id(value) in seen:
        return
    elif isinstance(value, list | tuple | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _traits(item, seen if isinstance(value, tuple) else seen | {id(value)})
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, Chart):
        yield [value.name, *(content.hex() for content in spec_of(value).sources.values())]
    elif isinstance(value, partial):
        yield from _traits((value.func, value.args, value.keywords), seen)
    elif isinstance(value, CodeType):
        yield value.co_code.hex(), value.co_names
        yield from _traits(value.co_consts, seen)
    elif isinstance(value, FunctionType):
        seen.add(id(value))
        used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is empty
                used.append(cell.cell_contents)
        own = [one for one in used if not isinstance(one, FunctionType) or one.__module__ == value.__module__]
        yield from _traits((value.__code__, value.__defaults__, value.__kwdefaults__, *own), seen)
    else:
        yield type(value).__name__


def _names_in(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant))
    return [*code.co_names, *inner]


def call_once(packed: bytes, places: Sequence[str], seed: int) -> dict[str, Any]:
    """On a worker. Each run unpacks the function afresh, so none sees what another has left in a global."""
    reserve_global_random()
    try:
        function, given = pickle.loads(packed)
        values = {name: choices[int(place)] for (name, choices), place in zip(given.items(), places, strict=True)}
        found = function(seed=seed, **values)
        if not isinstance(found, Mapping):
            raise UsageError(f"the function of a sweep must return a dict of its results, not {found!r:.60}")
        return {"measures": readable(found)}
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        place = "".join(f" (in {frame.name}, line {frame.lineno})" for frame in frames)
        return {"error": packing.as_text(error, None) + place}
