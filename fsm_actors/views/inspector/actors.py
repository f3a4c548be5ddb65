"""Actors as the page shows them: rows of the list, and all about the chosen one.

The page knows an actor by its place in the order of spawning, which is short and never used again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Final

from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Model, Node
from fsm_actors.describe import captions
from fsm_actors.engine.clock import NEVER, SECOND
from fsm_actors.engine.observers import RuleInfo, Step
from fsm_actors.engine.run.calls import living
from fsm_actors.engine.run.claims import all_claims
from fsm_actors.engine.run.program import Lazy
from fsm_actors.engine.run.records import Armed
from fsm_actors.persist.world.controls import NAMES
from fsm_actors.runtime.core.actor import Actor, Blocked, actor_of
from fsm_actors.runtime.core.letters import Letter, control_in, event_in
from fsm_actors.runtime.monitor import Monitor
from fsm_actors.views.inspector import sight
from fsm_actors.views.inspector.budget import Job, pieces
from fsm_actors.views.inspector.following import Entry, Trail
from fsm_actors.views.inspector.previews import event_preview, label, members, preview

ROWS: Final = 200  # of data
_ITEMS: Final = 20  # of timers, letters and the like
_WORDS: Final = 8
_WAITS: Final = {Blocked.PAUSED: "paused", Blocked.HANDLING: "in a handler", Blocked.RESTARTING: "restarting"}


def search(actors: Sequence[Actor], text: str) -> Job[Sequence[Actor]]:
    """Those for which each word is part of the name, of the chart's name, or of an active state's path."""
    for word in text.casefold().split()[:_WORDS]:
        actors = yield from _matching(actors, word)
    return actors


def _matching(actors: Sequence[Actor], word: str) -> Job[list[Actor]]:
    def leaves_of(model: Model) -> set[int]:
        everyone = word in model.name.casefold()
        return {node.index for node in model.nodes if everyone or word in node.path.casefold()}

    leaves, found = Lazy(leaves_of), []
    for piece in pieces(actors):
        for actor in piece:
            program = actor.program
            if word in actor.name.casefold() or not leaves[program.model].isdisjoint(actor.at[: program.width]):
                found.append(actor)
        yield
    return found


def row(actor: Actor) -> list[Any]:
    states = " · ".join(leaf.name[:40] for leaf in actor.leaves()[:6] if leaf.parent)
    return [actor.number, label(actor.name, 80), label(states, 80)]


def details(trail: Trail) -> dict[str, Any]:
    actor, monitor = trail.actor, trail.monitor
    model, parent, (waiting, mail) = actor.program.model, actor.spawner, monitor.mailbox(actor)
    reason, error = actor.ending or (None, None)
    ended = f"finished in {actor.outcome}" if actor.outcome else reason
    return {
        "id": actor.number,
        "name": label(actor.name),
        "alive": actor.alive,
        "status": label(ended or ", ".join(words for why, words in _WAITS.items() if why in actor.blocked)),
        "error": error and preview(error),
        "parent": parent and [parent.number, label(parent.name, 80)],
        "active": [] if actor.finished else [node.index for node in actor.active(model.root)],
        "paused": [visit.node.index for visit in actor.paused()],
        "data": list(islice(chain(_data(actor.root, model.schema, ""), _paused_data(actor)), ROWS + 1)),
        "held": [label(name) for name in sorted(islice(actor.inputs.held, _ITEMS))] if actor.inputs else [],
        "claims": [label(f"{claim.node.name} {captions.claim(claim)}") for claim in islice(all_claims(actor), _ITEMS)],
        "sight": sight.listed(monitor, actor),
        "stacks": [
            [label(owner), [label(" + ".join(frame)) for frame in frames[-_ITEMS:]]]
            for owner, frames in islice(actor.ref.stacks.items(), _ITEMS)
        ],
        "timers": list(islice(_timers(actor, monitor), _ITEMS)) if actor.alive else [],
        "waiting": waiting + len(actor.deferred or ()),
        "mail": list(islice(chain(_mail(mail), _mail(actor.deferred or (), "deferred")), _ITEMS)),
        "steps": [_entry(entry, trail) for entry in reversed(trail.entries)],
    }


def _data(holder: object, schema: Schema, prefix: str) -> Iterator[list[Any]]:
    """Name, value, and for a reference the actor that it leads to."""
    for name, value in members(holder):
        if name in schema.parts:
            yield from _data(value, schema.parts[name][0], f"{prefix}{name}.")
        else:
            link = actor_of(value).number if isinstance(value, ActorRef) and value.alive else None
            yield [label(prefix + name), preview(value), link]


def _paused_data(actor: Actor) -> Iterator[list[Any]]:
    """The data of the paused visits that have their own. Those of one include are numbered from the oldest."""
    paused, numbers = set(actor.paused()), Counter[Node]()
    for visit, _ in living(actor) if actor.calls else ():
        if visit in paused and visit.call is not None and visit.call.is_own:
            numbers[visit.node] += 1
            part = visit.node.part
            yield from _data(visit.call.data, part.schema, f"{'.'.join(part.names)} (paused {numbers[visit.node]}).")


def _timers(actor: Actor, monitor: Monitor) -> Iterator[list[Any]]:
    """What, whose, the seconds that are left, and whether it stands still."""
    paused, own_time = Blocked.PAUSED in actor.blocked, monitor.own_time(actor)
    running = sorted(armed for armed in actor.timers[: 10 * _ITEMS] if armed[0] < NEVER)
    waiting = [(armed, own_time, paused) for armed in running]
    waiting += [(armed, 0, True) for visit in actor.paused() for armed in visit.timers]
    for armed, now, stands_still in waiting:
        due, what, whose = _timer(armed)
        if armed[2] is not None and armed[2].calendar is not None:  # no pause holds up the calendar
            now, stands_still = min(due, monitor.now), False
        yield [what, whose, (due - now) / SECOND, stands_still]
    for appointment in monitor.delayed_sends(actor):
        if appointment.letter and appointment.target:
            what, target = _letter(appointment.letter), label(appointment.target.name)
            yield [f"send {what}", f"to {target}", (appointment.due - monitor.now) / SECOND, False]


def _timer(armed: Armed) -> tuple[int, str, str]:
    """When, what and whose."""
    due, _, timer, detail = armed
    if timer is None:
        _, event, _ = detail
        return due, f"emit {event_preview(event)}", ""
    return due, label(captions.timer(timer)), label(timer.node.name)


def _mail(mail: Iterable[Letter], note: str = "") -> Iterator[list[str]]:
    for letter in mail:
        _, _, sender, ask = letter
        notes = note, "asked" if ask else "", f"from {label(sender.name)}" if sender else ""
        yield [_letter(letter), ", ".join(filter(None, notes))]


def _letter(letter: Letter) -> str:
    if carried := event_in(letter):
        _, event, _, _ = carried
        return event_preview(event)
    return f"({NAMES[type(control_in(letter))].replace('_', ' ')})"


def _entry(entry: Entry, trail: Trail) -> dict[str, Any]:
    time = entry.time / SECOND
    shown = {"kind": entry.kind, "time": time, "times": entry.times}
    if entry.kind != "step":
        return {**shown, "cause": (preview if entry.kind == "error" else event_preview)(entry.what)}
    step: Step = entry.what
    rule = step.rules[0] if step.rules else None
    return {
        **shown,
        "cause": _cause(step, rule, trail.actor.program.model),
        "by": label(_last_name(rule.state) or step.chart) if rule else "",
        **{kind: _leaves(getattr(step, kind)) for kind in ("exited", "paused", "entered", "resumed")},
    }


def _cause(step: Step, rule: RuleInfo | None, model: Model) -> str:
    if rule is None or rule.trigger == "on" or rule.number < 0:
        return event_preview(step.event) if step.event is not None else "code"
    node = model.root
    for name in filter(None, rule.state.split("/")):
        node = node.children.get(name, node)
    if node.path != rule.state or rule.number >= len(node.rules):
        return rule.trigger  # the chart has been reloaded since
    return label(f"{captions.trigger(node.rules[rule.number])} {captions.guard(node.rules[rule.number])}".strip(), 100)


def _leaves(paths: Sequence[str]) -> str:
    around = {path.rpartition("/")[0] for path in paths}
    return label(", ".join(_last_name(path) for path in paths if path not in around))


def _last_name(path: str) -> str:
    return path.rpartition("/")[2]
