"""Stores a column of references as whole numbers, which are called *codes*.

The *owner* of a reference is an actor's reference or name. A `Book` lists the owners, and a code's upper bits are a
position in that list. Its lower bits are 0 for that actor itself, or else one more than the id of an entity in the
swarm that it hosts. The code of None is 0.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.swarm.rows import Array

ID_BITS: Final = 38
ID_MASK: Final = (1 << ID_BITS) - 1


@dataclass(eq=False)
class Absent:
    """Stands for an owner while a swarm is in no world. With no name, it is the swarm's own host."""

    name: str
    was_alive: bool
    alive = False


class Book:
    """The owners that codes refer to. It only grows, so a code keeps its meaning."""

    __slots__ = ("owners", "_places")

    def __init__(self, owners: Iterable[Any] = ()) -> None:
        self.owners: list[Any] = [None, *owners]
        self._places = {owner: place for place, owner in enumerate(self.owners)}

    def place(self, owner: Any) -> int:
        if (place := self._places.setdefault(owner, len(self.owners))) == len(self.owners):
            self.owners.append(owner)
        return place

    def code(self, ref: Any) -> int:
        if type(ref) is EntityRef:
            return self.place(ref._host) << ID_BITS | ref.id + 1
        return self.place(ref) << ID_BITS

    def ref(self, code: int) -> Any:
        owner = self.owners[code >> ID_BITS]
        return EntityRef(owner, (code & ID_MASK) - 1) if code & ID_MASK else owner


class Refs:
    __slots__ = ("codes", "book")

    def __init__(self, codes: Array, book: Book) -> None:
        self.codes, self.book = codes, book

    @staticmethod
    def of(host: Any, ids: Array) -> Refs:
        """References to these entities of the swarm whose actor has the reference `host`."""
        return Refs(ids + (1 << ID_BITS | 1), Book([host]))

    @staticmethod
    def listed(refs: Iterable[Any]) -> Refs:
        book = Book()
        return Refs(np.fromiter(map(book.code, refs), np.int64), book)

    def __getitem__(self, places: Any) -> Refs:
        return Refs(self.codes[places], self.book)

    def __repr__(self) -> str:
        return "references"

    def codes_in(self, book: Book) -> Array:
        """The same references in another book, which gains their owners."""
        if book is self.book:
            return self.codes
        places, owners = self.codes >> ID_BITS, self.book.owners
        if len(owners) > 8:
            used, places = np.unique(places, return_inverse=True)
            owners = [owners[place] for place in used.tolist()]
        codes: Array = np.array([book.place(owner) << ID_BITS for owner in owners], np.int64)[places]
        codes |= self.codes & ID_MASK
        return codes

    def tidied(self) -> Refs:
        """A copy whose book has only the owners in use, in order of first use, so equal columns get equal codes."""
        used, first = np.unique(self.codes >> ID_BITS, return_index=True)
        order = [place for place in used[np.argsort(first)].tolist() if place]
        places = np.zeros(len(self.book.owners), np.int64)
        places[order] = np.arange(1, len(order) + 1) << ID_BITS
        return Refs(places[self.codes >> ID_BITS] | self.codes & ID_MASK, Book(self.book.owners[one] for one in order))

    def ids_in(self, host: Any) -> Array:
        """The ids of those that are entities of that swarm, and -1 for the others."""
        return np.where(self.codes >> ID_BITS == self.book._places.get(host, -1), self.codes & ID_MASK, 0) - 1

    def by_owner(self) -> Iterator[tuple[Any, Array, Array]]:
        """Each owner, or None, with its places and their ids. The id -1 means the owner itself."""
        owners, ids = self.codes >> ID_BITS, (self.codes & ID_MASK) - 1
        if len(owners) and not np.count_nonzero(owners != owners[0]):
            yield self.book.owners[owners[0]], np.arange(len(ids)), ids
        elif len(owners):
            order = np.argsort(owners, kind="stable")
            for places in np.split(order, np.diff(owners[order]).nonzero()[0] + 1):
                yield self.book.owners[owners[places[0]]], places, ids[places]

    def decoded(self) -> Array:
        return np.fromiter(map(self.book.ref, self.codes.tolist()), object, len(self.codes))

    def valid(self) -> Array:
        """Whether each is a name, or leads to one that has not ended."""
        found = np.zeros(len(self.codes), bool)
        for owner, places, ids in self.by_owner():
            if isinstance(owner, str):
                found[places] = True
            elif owner is not None and owner.alive:
                found[places] = True if ids.max() < 0 else (ids < 0) | (owner.data.swarm._crowd.living_rows(ids) >= 0)
        return found
