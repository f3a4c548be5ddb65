"""Finding the state that a reference such as `running`, `legs/running` or `/alive` means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, Protocol, Self, TypeVar

from fsm_actors.errors import UnknownName, suggest


class Tree(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def parent(self) -> Self | None: ...
    @property
    def children(self) -> Mapping[str, Self]: ...
    def walk(self) -> Iterator[Self]: ...


T = TypeVar("T", bound=Tree)


def descend(state: T, names: Sequence[str]) -> T | None:
    for name in names:
        if name not in state.children:
            return None
        state = state.children[name]
    return state


class Finder(Generic[T]):
    """Resolves references among the states at and below `root`."""

    def __init__(self, root: T) -> None:
        self.root = root
        self._endings: dict[tuple[str, ...], list[T]] | None = None

    def find(self, reference: str, source: T, *, inside: bool = False) -> T:
        """The state meant from `source`; with `inside`, only those below it count. Raises `UnknownName`."""
        found = self.candidates(reference, source, inside=inside)
        if len(found) == 1:
            return found[0]
        if found:
            paths = ", ".join(repr(state.path) for state in found[:12])
            raise UnknownName(f"{reference!r} could mean {paths}; write more of its path")
        states = [state for _, state in zip(range(2000), (source if inside else self.root).walk(), strict=False)][1:]
        length = reference.strip("/").count("/") + 1
        known = dict.fromkeys("/".join(state.path.split("/")[-length:]) for state in states)
        if reference == "pop" or "=" in reference or "(" in reference:
            meant = "pop: true" if reference == "pop" else f"do: {reference}"
            raise UnknownName(f"there is no state {reference!r}; a bare value is a target, so write {{{meant}}}")
        place = f" inside {source.name!r}" if inside else ""
        raise UnknownName(f"there is no state {reference!r}{place}{suggest(reference, known)}")

    def candidates(self, reference: str, source: T, *, inside: bool = False) -> list[T]:
        names = reference.strip("/").split("/") if reference.strip("/") else []
        if reference.startswith("/"):
            found = descend(self.root, names)
            return [found] if found and (not inside or _is_below(found, source)) else []
        if not names:
            return []
        if not inside and source is not self.root and source.parent and (found := descend(source.parent, names)):
            return [found]
        if found := descend(source, names):
            return [found]
        endings = self._ending_in(tuple(names))
        return [state for state in endings if _is_below(state, source)] if inside else endings

    def _ending_in(self, names: tuple[str, ...]) -> list[T]:
        if self._endings is None:
            self._endings = {}
            for state in self.root.walk():
                self.add(state)
        return self._endings.get(names, [])

    def add(self, state: T) -> None:
        """Takes note of a state that has joined the tree."""
        if self._endings is None:
            return
        ending: tuple[str, ...] = ()
        above: T | None = state
        while above is not None and above is not self.root:
            ending = (above.name, *ending)
            self._endings.setdefault(ending, []).append(state)
            above = above.parent


def _is_below(state: T, ancestor: T) -> bool:
    above = state.parent
    while above is not None and above is not ancestor:
        above = above.parent
    return above is not None
