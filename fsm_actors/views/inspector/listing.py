"""The list: failed actors, living ones, other ended ones, and members of swarms. A search or a state narrows it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

from fsm_actors.chart.model import Model, Node
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.run.program import Lazy
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views.inspector.budget import Job, pieces
from fsm_actors.views.inspector.counts import Series, series_of
from fsm_actors.views.inspector.ended import End, has_failed, how_it_ended
from fsm_actors.views.inspector.previews import label, name_label, states_preview

_WORDS: Final = 8

Id = tuple[int, int | None]
"""The number of an actor, and for a member of its swarm, that member's id."""
Wanted = Callable[[Series], bool]
"""Whether a leaf is counted in the band of a graph that was clicked."""


def rows(
    monitor: Monitor,
    ended: Mapping[int, Actor],
    search: str,
    wanted: Wanted | None,
    stretch: tuple[int, int],
    sought: Id | None,
) -> Job[dict[str, Any]]:
    """Each word of `search` must be part of the name, of the chart's name, or of an active state's path.

    `stretch` is the place of the first row to give, and how many. The answer tells the `place` of the one `sought`.
    """
    (first, count), (number, member) = stretch, sought or (None, None)
    words, living = _words_in(search), list(monitor.actors.values())
    hosts = [monitor.actors[name] for name in monitor.swarms if name in monitor.actors]
    actors, total = living, len(ended) + len(living)
    if wanted is not None:
        actors = yield from _matching(actors, None, lambda model, leaf: wanted(series_of(model, leaf)))
    for word in words:
        actors = yield from _matching(actors, word, _has_word(word))
    failed: list[Actor] = []
    others: list[Actor] = []
    for piece in pieces(sorted(ended) if wanted is None else ()):
        for actor in map(ended.__getitem__, piece):
            if all(word in _words_for_ended(actor) for word in words):
                (failed if has_failed(actor) else others).append(actor)
        yield
    actors = [*failed, *actors, *others] if ended else actors
    shown, found = [_row(actor) for actor in actors[first : first + count]], len(actors)
    place = None if number is None or member is not None else (yield from _place_of(number, actors))
    for host in hosts:
        from fsm_actors.views.inspector import members

        everyone, ids = yield from members.matching(host, words, wanted)
        if host.number == number and member is not None and (among := members.place_of(member, ids)) is not None:
            place = found + among
        start = max(first - found, 0)
        shown += members.rows(host, ids[start : start + count - len(shown)])
        total, found = total + everyone, found + len(ids)
    return {"total": total, "ended": len(ended), "found": found, "first": first, "rows": shown, "place": place}


def first_to_end(ends: Sequence[End], search: str) -> Job[dict[str, Any] | None]:
    """How many of these ends a search matches, and the time of the earliest."""
    words, times = _words_in(search), list[int]()
    for piece in pieces(ends):
        times += [end.time for end in piece if all(word in _words_for_ended(end.actor) for word in words)]
        yield
    return {"found": len(times), "time": min(times) / SECOND} if times else None


def _words_in(search: str) -> list[str]:
    return search.casefold().split()[:_WORDS]


def _place_of(number: int, actors: Sequence[Actor]) -> Job[int | None]:
    passed = 0
    for piece in pieces(actors):
        if number in (numbers := [actor.number for actor in piece]):
            return passed + numbers.index(number)
        passed += len(piece)
        yield
    return None


def _has_word(word: str) -> Callable[[Model, Node], bool]:
    return lambda model, leaf: word in model.name.casefold() or word in leaf.path.casefold()


def _words_for_ended(actor: Actor) -> str:
    return f"{actor.name} {actor.program.model.name} ended {how_it_ended(actor)}".casefold()


def _matching(actors: Sequence[Actor], word: str | None, fits: Callable[[Model, Node], bool]) -> Job[list[Actor]]:
    """Those that have `word` in their name, or are in a leaf that fits. A swarm's actor has no states of its own."""

    def leaves_of(model: Model) -> set[int]:
        return {node.index for node in model.nodes if not node.states and fits(model, node)}

    leaves, found = Lazy(leaves_of), []
    for piece in pieces(actors):
        for actor in piece:
            program = actor.program
            if (word and word in actor.name.casefold()) or (
                not leaves[program.model].isdisjoint(actor.at[: program.width]) and swarm_in(actor.ref) is None
            ):
                found.append(actor)
        yield
    return found


def _row(actor: Actor) -> list[Any]:
    """Its number, name and states. The row of one that has ended says how, and has a fourth item."""
    if not actor.alive:
        return [actor.number, name_label(actor.name), how_it_ended(actor), "ended"]
    if (swarm := swarm_in(actor.ref)) is not None:
        states = label(f"swarm of {swarm.chart.name}", 80)
    else:
        states = states_preview(actor.leaves())
    return [actor.number, name_label(actor.name), states]
