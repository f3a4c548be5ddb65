"""Which runs a sweep has. Every value is tried on the scenario here, so that a mistake shows before any run."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from hashlib import blake2b
from itertools import islice, product
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.chart.data import unwrapped
from fsm_actors.chart.handles import model_of
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.options import positive
from fsm_actors.scenario import Scenario

OWN_COLUMNS: Final = ("seed", "digest", "tick", "error", "scenario")
COUNT: Final = "count."
INPUTS: Final = "scenario.inputs"  # only in the file: the digests of the files that a run's own code read
_NUMBER: Final = r"\s*([-+]?(?:(?:0|[1-9]\d{0,29})(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,2})?)\s*"
_RANGE: Final = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")
_PIECES: Final = re.compile(r"""(?<!\w)"(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|.""", re.DOTALL)


class Case(NamedTuple):
    """One run: its values by column, the same as arguments of `--set`, and its seed."""

    values: dict[str, Any]
    sets: tuple[str, ...]
    seed: int


class Grid:
    """The runs of a scenario."""

    run_columns: tuple[str, ...] = ("digest", "tick")  # what each run gives, besides its counts and measures
    folder = "."  # where the paths of `INPUTS` start

    def __init__(self, scenario: Scenario, values: Mapping[str, Any], seeds: int | Iterable[int]) -> None:
        self.folder = os.path.dirname(scenario.path) or "."
        given = {name: _texts(scenario, name, choices) for name, choices in values.items()}
        self.take_seeds(seeds, scenario.seed, given)
        self.axes: dict[str, list[tuple[Any, str]]] = {}  # by column: each value, and the `--set` for it
        for name, texts in given.items():
            choices = [(_value(scenario, name, text), f"{name}={text}") for text in texts]
            self.axes[column_for(name)] = list({json.dumps(choice[0]): choice for choice in choices}.values())
        files = [content.hex() for content in scenario.sources.values()]
        self.take_fingerprint([files, scenario.until, scenario.sets, sorted(self.axes)])

    def take_seeds(self, seeds: int | Iterable[int], first: int, given: Mapping[str, Sequence[Any]]) -> None:
        self.seeds = _seeds(first, seeds)
        if math.prod(map(len, given.values())) * len(self.seeds) > limits.SWEEP_RUNS:
            raise UsageError(f"a sweep has at most {limits.SWEEP_RUNS:,} runs; use fewer values or seeds")

    def take_fingerprint(self, identity: list[Any]) -> None:
        digest = blake2b(json.dumps(identity).encode(), digest_size=6).hexdigest()
        self.fingerprint = f"s{digest}"  # the letter keeps it text in a sheet

    def cases(self) -> Iterator[Case]:
        for choices in product(*self.axes.values()):
            values = {column: value for column, (value, _) in zip(self.axes, choices, strict=True)}
            sets = tuple(setting for _, setting in choices)
            yield from (Case(values, sets, seed) for seed in self.seeds)


def column_for(name: str) -> str:
    return f"set.{name}" if name in OWN_COLUMNS or name.startswith(COUNT) else name


def _seeds(first: int, seeds: int | Iterable[int]) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        seeds = range(first, first + positive("seeds", seeds))
    found = list(islice(seeds, limits.SWEEP_RUNS + 1))
    if not found or not all(hasattr(seed, "__index__") for seed in found):
        raise UsageError(f"seeds is how many to run, or a list of whole numbers, not {found!r:.60}")
    return list(dict.fromkeys(map(int, found)))


def listed(name: str, choices: Any) -> list[Any]:
    """The values to try. Text, a mapping or a frame is one value."""
    if isinstance(choices, str | Mapping) or not isinstance(choices, Iterable) or hasattr(choices, "columns"):
        return [choices]
    if not (found := list(map(unwrapped, islice(choices, limits.SWEEP_RUNS + 1)))):
        raise UsageError(f"there are no values for {name!r:.80}; give some, or leave it out")
    return found


def _texts(scenario: Scenario, name: str, choices: Any) -> list[str]:
    """Values as one would type them after `--set name=`."""
    texts = []
    for choice in listed(name, choices):
        if not isinstance(choice, str):
            try:
                texts.append(json.dumps(choice, default=lambda value: value.tolist()))
            except AttributeError:
                kinds = "numbers, text, or lists and dicts of those"
                raise UsageError(f"the values of {name!r:.80} must be {kinds}") from None
        elif (bounds := _RANGE.fullmatch(choice)) and not _takes_text(scenario, name):
            texts += _range(f"{name}={choice}", bounds[1], bounds[2], bounds[3] or "1")
        else:
            texts.append(choice)
    return texts


def _takes_text(scenario: Scenario, name: str) -> bool:
    """Whether `1:30:15` could be meant as it stands, as a duration is."""
    if name in scenario.params:
        return isinstance(scenario.params[name], str)
    schemas = [model_of(chart).schema for chart in scenario.charts]
    fields = (schema.field(field) for schema in schemas for field in schema.names() if name.endswith(f".{field}"))
    return any(field.kind in ("text", "enum") for field in fields)


def _range(given: str, *bounds: str) -> list[str]:
    """From the first to the last, both included. Fractions keep 0.1 + 0.2 from becoming 0.30000000000000004."""
    first, last, step = map(Fraction, bounds)
    if not step or (last - first) / step < 0 or abs(step) > abs(last - first) > 0:
        raise UsageError(f"cannot sweep over {given!r:.200}; a range is FIRST:LAST:STEP, as in 1:3:0.5 or 3:1:-1")
    if (count := (last - first) // step + 1) > limits.SWEEP_RUNS:
        raise UsageError(
            f"a sweep has at most {limits.SWEEP_RUNS:,} runs, and {given!r:.200} is more; take longer steps"
        )
    kind = int if first.denominator == step.denominator == 1 else float
    return [repr(kind(first + number * step)) for number in range(count)]


def _value(scenario: Scenario, name: str, text: str) -> Any:
    varied = scenario.vary(sets=[f"{name}={text}"])
    if name in varied.params:
        return varied.params[name]
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def values_from(options: Sequence[str]) -> dict[str, list[str]]:
    """The grid for `--set name=a,b`. A comma inside brackets or quotes is part of a value."""
    values: dict[str, list[str]] = {}
    for option in options:
        name, equals, text = (part.strip() for part in option.partition("="))
        choices: list[list[str]] = [[]]
        depth = 0
        for piece in _PIECES.findall(text):
            depth += (piece in "[{") - (piece in "]}")
            if piece == "," and depth <= 0:
                choices.append([])
            else:
                choices[-1].append(piece)
        texts = ["".join(choice).strip() for choice in choices]
        if not (name and equals and all(texts)):
            advice = "write param=1,2,3 or 'pattern.field=1,2,3', with no empty value"
            raise UsageError(f"cannot sweep over {option!r:.200}; {advice}")
        values.setdefault(name, []).extend(texts)
    return values


def seeds_from(option: str) -> int | Sequence[int]:
    """What `--seeds` means: `100` is how many; `5-9` and `1,4,9` are which."""
    text = option.strip()
    if re.fullmatch(r"\d{1,18}", text):
        return int(text)
    if (span := re.fullmatch(r"(\d{1,18}) *- *(\d{1,18})", text)) and int(span[1]) <= int(span[2]):
        return range(int(span[1]), int(span[2]) + 1)
    if re.fullmatch(r"(-?\d{1,20} *, *)+(-?\d{1,20})?", text):
        return [int(seed) for seed in text.split(",") if seed.strip()]
    raise UsageError(f"--seeds takes how many (100), a range (5-9) or a list (1,4,9), not {option!r:.60}")
