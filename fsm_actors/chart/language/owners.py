"""Tracks which actor owns an object, so that an expression cannot change another actor's data.

Plain containers are copied when they are stored or sent. Other objects are not, since their identity may matter, so
two actors can come to hold one. When an expression stores or sends such an object, `note` records who may have held
it before. When an expression is about to change it, `check` looks into the data of those actors, earliest first. The
first that still holds the object owns it: an object that was given away belongs to its receiver, and one that was
taken from `me.shared` belongs to all.

The record is only a list of where to look, and the verdict comes from the data itself. So it knows an object by its
`id` and an owner weakly, keeps nothing alive, and does no harm if it is out of date.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Final, TypeAlias

from fsm_actors.chart.events import Event
from fsm_actors.chart.language import permissions, sizes
from fsm_actors.errors import DataError, FsmError

_Holder: TypeAlias = "weakref.ref[Any]"  # of an actor's reference, or of a world for its `shared`
_LEEWAY: Final = 1024
_SMALL: Final = 4  # items in a payload that is not worth counting, such as a position


class _Record:
    def __init__(self) -> None:
        self.holders: dict[int, dict[_Holder, None]] = {}  # by the id of the object, earliest first
        self.room = _LEEWAY  # the notes that may be made before those that are out of date are pruned

    def prune(self) -> None:
        held: dict[_Holder, set[int]] = {}
        for key, holders in self.holders.copy().items():
            for holder in list(holders):
                if holder not in held:
                    held[holder] = _held_by(holder())
                if key not in held[holder]:
                    holders.pop(holder, None)
            if not holders:
                self.holders.pop(key, None)
        self.room = _LEEWAY + len(self.holders) + sum(map(len, held.values())) // 4


_record: Final = _Record()


def stored(value: Any, me: Any, *sources: Any) -> Any:
    """Checks and copies `value` for a field of `me`. `sources` are the sender and all that the statement has read."""
    if type(value) is int and -(2**62) < value < 2**62:
        return value
    if (weight := sizes.weigh(value)) > sizes.LARGE:
        me.check_room(weight)
    objects: list[Any] = []
    value = sizes.copied(value, objects)
    if objects:
        note(objects, me, sources)
    return value


def sent(value: Any, me: Any, *sources: Any) -> Any:
    """Checks and copies `value` for an event that `me` sends."""
    if (weight := sizes.weigh(value)) > _SMALL:
        me.count_payload(weight)
    objects: list[Any] = []
    value = sizes.copied(value, objects)
    if objects:
        note(objects, me, sources, leaving=True)
    return value


def sent_event(event: Any, me: Any, *sources: Any) -> Any:
    """The event that `me` sends, if it is not a literal: a name, or an object that is passed on as it is."""
    if isinstance(sizes.event_name(event), str):
        if len(event) >= sizes.SHORT_TEXT:
            me.count_payload(sizes.weigh(event))
    else:
        note(sizes.objects_in(vars(event) if isinstance(event, Event) else event), me, sources, leaving=True)
    return event


def noted(value: Any, me: Any, leaving: bool, *sources: Any) -> Any:
    """`value` as it is, on its way into a container or a record."""
    if objects := sizes.objects_in(value):
        note(objects, me, sources, leaving=leaving)
    return value


def note(objects: list[Any], me: Any, sources: Iterable[Any], *, leaving: bool = False) -> None:
    """Records that the objects came from `sources`, and that they are `leaving` the data of `me`."""
    if not (objects := [thing for thing in objects if permissions.can_change(thing)]):
        return
    if _record.room < 0:
        _record.prune()
    own, world = _own(me)
    others = [source for source in sources if permissions.is_actor(source) and source is not own]
    earlier = [holder for source in sources for holder in list(_record.holders.get(id(source), ()))]
    earlier += map(weakref.ref, others)
    if world is not None and any(source is world.shared for source in sources):
        earlier.append(weakref.ref(world))
    mine = None if own is None else weakref.ref(own)
    held: set[int] | None = None
    for thing in objects:
        found = earlier or _actor_with(thing, me, world)
        if not found and not (leaving and mine):
            continue
        holders = _record.holders.setdefault(id(thing), {})
        if others and mine in holders:  # what it gave away earlier is no longer its own
            held = _held_by(own) if held is None else held
            if id(thing) not in held:
                del holders[mine]
        holders.update(dict.fromkeys([*found, mine] if leaving and mine else found))
        _record.room -= 1


def check(me: Any, way: Iterable[Any]) -> None:
    """Raises `DataError` if one of the objects on the `way` to a change is another actor's."""
    for thing in way:
        if not (holders := _record.holders.get(id(thing))):
            continue
        own = _own(me)[0]
        for holder in list(holders):
            owner = holder()
            if owner is not None and (owner is own or (len(holders) == 1 and not permissions.is_actor(owner))):
                break
            if (held := _held_by(owner)).isdisjoint(map(id, way)):
                if not held or held.isdisjoint(_reach(thing)):  # else it wraps something that is not the changer's
                    holders.pop(holder, None)
            elif not permissions.is_actor(owner):
                break
            else:
                raise DataError(
                    f"an expression cannot change another actor, and this {type(thing).__name__} is in the data of "
                    f"{owner.name!r}; send it an event, or copy the values that are needed into fields"  # type: ignore[union-attr]
                )


def claims(keys: Iterable[int]) -> Iterator[tuple[int, list[Any]]]:
    """For a snapshot: of the objects with these ids, those that are on record, each with all who still hold it."""
    held: dict[_Holder, set[int]] = {}
    for key in keys:
        holders = list(_record.holders.get(key, ()))
        held.update({holder: _held_by(holder()) for holder in holders if holder not in held})
        if found := [holder() for holder in holders if key in held[holder]]:
            yield key, found


def restore_claim(thing: Any, holders: Iterable[Any]) -> None:
    _record.holders[id(thing)] = dict.fromkeys(map(weakref.ref, holders))
    _record.room -= 1


def notes_on(objects: Mapping[int, Any]) -> dict[int, dict[_Holder, None]]:
    """For a checkpoint: a copy of what is on record for these objects, which are given by id."""
    return {key: dict(_record.holders.get(key, ())) for key in _record.holders.keys() & objects.keys()}


def put_back(objects: Mapping[int, Any], notes: dict[int, dict[_Holder, None]]) -> None:
    for key in _record.holders.keys() & objects.keys():
        _record.holders.pop(key, None)
    _record.holders.update({key: dict(holders) for key, holders in notes.items()})


def _own(me: Any) -> tuple[Any, Any]:
    """The reference and the world of `me`. A machine that runs alone has neither."""
    try:
        return me.ref, me.world
    except FsmError:
        return None, None


def _actor_with(thing: Any, me: Any, world: Any) -> list[_Holder]:
    """The actor whose whole data is `thing`, as when the host has sent that. Only a data class is worth the search."""
    if world is None or not (type(thing).__name__ == "Data" or type(thing) is type(me.root)):
        return []
    if any(id(thing) in _held_by(holder()) for holder in list(_record.holders.get(id(thing), ()))):
        return []
    _record.holders.pop(id(thing), None)  # it is out of date, or tells of an earlier object with the same id
    return [weakref.ref(actor) for actor in world.actors if actor.data is thing]


def _held_by(owner: Any) -> set[int]:
    """The ids of all that an actor or a world's blackboard holds. One that has ended has given up all but its data."""
    if owner is not None:
        with suppress(FsmError):  # an actor on another shard, with which nothing is shared
            if not permissions.is_actor(owner):
                return _reach(owner.shared)
            if not owner.alive:
                return {id(owner.data)}
            return _reach(owner.data).union(*(_reach(call.hidden) for call in owner._me.calls or ()))
    return set()


def _reach(root: Any) -> set[int]:
    """The ids of `root` and of all that can change inside it, short of other actors and of code."""
    found: set[int] = set()
    level = [root]
    while level:
        new = {id(thing): thing for thing in level if id(thing) not in found and permissions.can_change(thing)}
        found.update(new)
        level = gc.get_referents(*(thing for thing in new.values() if not permissions.is_own(thing)))
    return found
