"""Which runs a sweep has. Every value is tried on the scenario here, so that a mistake shows before any run."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import islice, product
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.options import positive
from fsm_actors.scenario import Scenario

OWN_COLUMNS: Final = ("seed", "digest", "tick", "error", "scenario")
COUNT: Final = "count."
_PIECES: Final = re.compile(r"""(?<!\w)"(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|.""", re.DOTALL)


class Case(NamedTuple):
    """One run: its values by column, the same as arguments of `--set`, and its seed."""

    values: dict[str, Any]
    sets: tuple[str, ...]
    seed: int


class Grid:
    def __init__(self, scenario: Scenario, values: Mapping[str, Any], seeds: int | Iterable[int]) -> None:
        self.seeds = _seeds(scenario, seeds)
        given = {name: _texts(name, choices) for name, choices in values.items()}
        if math.prod(map(len, given.values())) * len(self.seeds) > limits.SWEEP_RUNS:
            raise UsageError(f"a sweep has at most {limits.SWEEP_RUNS:,} runs; use fewer values or seeds")
        self.axes: dict[str, list[tuple[Any, str]]] = {}  # by column: each value, and the `--set` for it
        for name, texts in given.items():
            choices = [(_value(scenario, name, text), f"{name}={text}") for text in texts]
            column = f"set.{name}" if name in OWN_COLUMNS or name.startswith(COUNT) else name
            self.axes[column] = list({json.dumps(value): (value, setting) for value, setting in choices}.values())
        files = [content.hex() for content in scenario.sources.values()]
        identity = json.dumps([files, scenario.until, scenario.sets, sorted(self.axes)]).encode()
        self.fingerprint = "s" + blake2b(identity, digest_size=6).hexdigest()  # the letter keeps it text in a sheet

    def cases(self) -> Iterator[Case]:
        for choices in product(*self.axes.values()):
            values = {column: value for column, (value, _) in zip(self.axes, choices, strict=True)}
            sets = tuple(setting for _, setting in choices)
            yield from (Case(values, sets, seed) for seed in self.seeds)


def _seeds(scenario: Scenario, seeds: int | Iterable[int]) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        seeds = range(scenario.seed, scenario.seed + positive("seeds", seeds))
    listed = list(islice(seeds, limits.SWEEP_RUNS + 1))
    if not listed or not all(hasattr(seed, "__index__") for seed in listed):
        raise UsageError(f"seeds is how many to run, or a list of whole numbers, not {listed!r:.60}")
    return list(dict.fromkeys(map(int, listed)))


def _texts(name: str, choices: Any) -> list[str]:
    """Values as one would type them after `--set name=`."""
    if isinstance(choices, str | Mapping) or not isinstance(choices, Iterable):
        choices = [choices]
    try:
        texts = [
            choice if isinstance(choice, str) else json.dumps(choice, default=lambda value: value.tolist())
            for choice in islice(choices, limits.SWEEP_RUNS + 1)
        ]
    except AttributeError:
        raise UsageError(f"the values of {name!r:.80} must be numbers, text, or lists and dicts of those") from None
    if not texts:
        raise UsageError(f"there are no values for {name!r:.80}; give some, or leave it out")
    return texts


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
