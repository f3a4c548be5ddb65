"""Pairs a state's saved timers, gathers or tasks with those that it has now, by their `fingerprints`.

Two are the same if, in this order:

1. they have the same id (two that have different ids never are);
2. they are alike in all that was saved, and as many of that sort were saved as there are now;
3. none has moved, and they differ only in the values of their closures, which may vary from run to run;
4. they share a clue, such as their effects or their delay, that no other one in the state has;
5. they share a clue, and are all that has changed in the state.

What is left over is not paired. The caller decides whether that is harmless, a loss, or an error.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple

from fsm_actors.chart.durations import as_duration
from fsm_actors.persist.fingerprints import NAMELESS, PYTHON

_KINDS: Final = ("after", "every", "at", "gather", "run")
_ALL_CHECKSUMS: Final = 3  # the checksums in a fingerprint
_PROGRESS: Final = frozenset(("due", "order", "beat", "heard"))  # the keys of an entry that are not about the chart


class Traits(NamedTuple):
    """One entry, cut down to what both sides know. `when` is its label and then the fingerprint `waits`."""

    kind: str
    id: str | None
    when: tuple[Any, ...]
    to: str
    does: tuple[str, ...]

    def __str__(self) -> str:
        label = self.when[0]
        text = f"{self.kind} {as_duration(label)}" if isinstance(label, int | float) else f"{self.kind} {label:.60}"
        return repr(text if self.id is None else self.id)

    def may_be(self, other: Traits) -> bool:
        return self.kind == other.kind and (self.id is None or other.id is None or self.id == other.id)

    def clues(self) -> list[tuple[Hashable, bool]]:
        """What it may share with another version of itself, the best first, and whether that would say much."""
        label, waits, does, to = self.when[0], self.when[1:], self.does, self.to
        named = not waits[0].startswith(NAMELESS) if waits else label not in ("<lambda>", "partial")
        by_trigger = [(self.when, named or len(waits) > 1), (self.when[:2], named)]
        if self.kind == "run":  # another function that leads to the same state is another task
            return [*by_trigger, (waits[1:] or self.when, len(waits) > 1)]
        named = bool(does) and not does[0].startswith(NAMELESS)
        acts = named or len(does) > 1
        return [((to, does), bool(to) or acts), (does, acts), (does[:1], named), *by_trigger, (to, bool(to))]


def is_unchanged(saved: Sequence[Mapping[str, Any]], ours: Sequence[Mapping[str, Any]]) -> bool:
    """The common case, which needs no `Matching`."""
    if len(saved) != len(ours):
        return False
    for old, new in zip(saved, ours):  # noqa: B905 (the keyword would double the time)
        if new.items() <= old.items() and old.keys() - _PROGRESS <= new.keys():
            continue
        for key, value in old.items():
            if key not in _PROGRESS and new.get(key) != value:
                return False
    return True


def depth_of(saved: Sequence[Mapping[str, Any]]) -> int:
    """How many checksums of each fingerprint can be compared. The first release saved none."""
    if not all("does" in entry for entry in saved):
        return 0
    return _ALL_CHECKSUMS if all(entry.get("python", PYTHON) == PYTHON for entry in saved) else 1


def traits_of(
    entries: Iterable[Mapping[str, Any]], depth: int, moved: Callable[[str], str] = str
) -> tuple[Traits, ...]:
    """`moved` gives the new paths of an entry's targets."""
    found = []
    for entry in entries:
        kind = next((kind for kind in _KINDS if kind in entry), _KINDS[0])
        when = entry[kind], *entry.get("waits", "").split()[:depth]
        does = tuple(entry.get("does", "").split()[:depth])
        found.append(Traits(kind, entry.get("id"), when, moved(entry["to"]), does))
    return tuple(found)


class Matching:
    """Entries are known by index. `pairs` maps new to old; `gone` and `fresh` are the unpaired old and new ones.

    `rivals` has, for each fresh one, groups of those that are gone and share a clue with it.
    """

    def __init__(self, old: Sequence[Traits], new: Sequence[Traits], depth: int, by_place: bool = False) -> None:
        self.old, self.new = old, new
        self.pairs: dict[int, int] = {}
        self.gone, self.fresh = dict.fromkeys(range(len(old))), dict.fromkeys(range(len(new)))
        self.rivals: dict[int, list[list[int]]] = {}
        if by_place:
            self._pair_by_place()
            return
        self._pair_alike(lambda one, _: one.id)
        self._pair_alike(lambda one, _: (one.when, one.to, one.does))
        if depth == _ALL_CHECKSUMS and self._is_in_place():
            self._pair_alike(
                lambda one, place: (place, one.when[:_ALL_CHECKSUMS], one.to, one.does[: _ALL_CHECKSUMS - 1])
            )
        if self.gone and self.fresh:
            self._pair_by_clues(trusting=depth < _ALL_CHECKSUMS or old[0].kind == "run")

    def _is_in_place(self) -> bool:
        return len(self.old) == len(self.new) and all(old == new for new, old in self.pairs.items())

    def _pair(self, old: int, new: int) -> None:
        if self.old[old].may_be(self.new[new]):
            self.pairs[new] = old
            del self.gone[old], self.fresh[new]

    def _pair_alike(self, key: Callable[[Traits, int], Hashable], evenly: bool = True) -> None:
        olds = _grouped(((self.old[at].kind, key(self.old[at], at)), at) for at in self.gone)
        news = _grouped(((self.new[at].kind, key(self.new[at], at)), at) for at in self.fresh)
        for shared, places in olds.items():
            if shared[1] is not None and (len(places) == len(news.get(shared, ())) or not evenly):
                for old, new in zip(places, news.get(shared, ()), strict=False):
                    self._pair(old, new)

    def _pair_by_place(self) -> None:
        """The first release's guesses, without which the reloads that it recorded would replay to other results."""
        self._pair_alike(lambda one, _: (one.when[0], one.to), evenly=False)
        self._pair_alike(lambda one, _: one.when[0], evenly=False)
        self._pair_alike(lambda one, _: one.to, evenly=False)
        self._pair_alike(lambda *_: (), evenly=False)

    def _pair_by_clues(self, trusting: bool) -> None:
        """With `trusting`, no better clues can be had, so one that says little counts for 5 and for `rivals`."""
        known = {new: old for new, old in self.pairs.items() if self.old[old].id and self.new[new].id}
        theirs, ours = _by_clue(self.old, set(known.values())), _by_clue(self.new, set(known))
        shared = sorted((clue for clue in ours if clue in theirs), key=lambda clue: clue[0])
        for clue in shared:
            (old, *others), (new, *more) = theirs[clue], ours[clue]
            alone = not (others or more) and old in self.gone and new in self.fresh
            if alone and clue[-1] and not self._are_from_one_factory(clue, old, new):
                self._pair(old, new)
        in_place = len(self.gone) == 1 and self._is_in_place()
        for clue in shared:
            if (clue[-1] or trusting) and (gone := [old for old in theirs[clue] if old in self.gone]):
                for new in [new for new in ours[clue] if new in self.fresh]:
                    if in_place and not self._are_from_one_factory(clue, gone[0], new):
                        self._pair(gone[0], new)
                    self.rivals.setdefault(new, []).append(gone)

    def _are_from_one_factory(self, clue: tuple[Any, ...], old: int, new: int) -> bool:
        """Whether the clue is only the name of functions that one factory made from different values."""
        theirs, ours = self.old[old], self.new[new]
        fingerprints = ((theirs.does, ours.does, ours.does[:1]), (theirs.when, ours.when, ours.when[:2]))
        return any(
            clue[2] == name and one != other and one[:-1] == other[:-1] != () for one, other, name in fingerprints
        )


def _by_clue(side: Sequence[Traits], known: set[int]) -> dict[tuple[Any, ...], list[int]]:
    """Places by (rank, kind, clue, whether it says much), less the `known` ones."""
    return _grouped(
        ((rank, one.kind, *clue), place)
        for place, one in enumerate(side)
        if place not in known
        for rank, clue in enumerate(one.clues())
    )


def _grouped(keyed: Iterable[tuple[tuple[Any, ...], int]]) -> dict[tuple[Any, ...], list[int]]:
    groups: dict[tuple[Any, ...], list[int]] = {}
    for key, place in keyed:
        groups.setdefault(key, []).append(place)
    return groups
