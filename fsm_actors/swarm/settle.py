"""Offers events to many entities and lets them settle, as `engine.run.settle` does for one machine.

Nothing here raises the user's errors. One that must reach the caller is left in `crowd.failure`.
"""

from __future__ import annotations

from collections import deque
from typing import Any, Final

import numpy as np

from fsm_actors.chart.events import ERROR, Event
from fsm_actors.chart.model import Node, Rule
from fsm_actors.chart.spec import RuleSpec
from fsm_actors.engine.run.settle import DONE
from fsm_actors.errors import Livelock
from fsm_actors.swarm.choose import choose, fire, takers
from fsm_actors.swarm.language.layers import in_turns
from fsm_actors.swarm.refs import Book, Refs
from fsm_actors.swarm.rows import Array, count, joined, pick, rows_of
from fsm_actors.swarm.state import Raised, SwarmState
from fsm_actors.swarm.step import exit_all, is_done, take
from fsm_actors.swarm.values import Choice, Spread

_LOOP_SAMPLE: Final = 100  # the steps before a livelock whose states it names


def receive(crowd: SwarmState, selection: Array, name: str, event: Any, sender: Any = None) -> None:
    """Handles an event from outside."""
    crowd.sender = sender
    if crowd.plan.program.inbound[name].bits:
        crowd.sent.setdefault(name, np.zeros(crowd.size, bool))[selection] = True
    _offer(crowd, selection, name, event)
    settle(crowd, selection, event)
    crowd.sender = None


def hold(crowd: SwarmState, selection: Array, name: str, held: bool) -> None:
    if crowd.plan.program.inbound[name].bits:
        crowd.held.setdefault(name, np.zeros(crowd.size, bool))[selection] = held


def _offer(crowd: SwarmState, selection: Array, name: str, event: Any, inside: Node | None = None) -> Array:
    """Returns the rows that took the event. With `inside`, it asks only states in that one, and counts no misses."""
    waves = in_turns(crowd, crowd.plan.rules_for(name), selection)
    return joined([_offer_at_once(crowd, some, name, event, inside) for some in waves])


def _offer_at_once(crowd: SwarmState, selection: Array, name: str, event: Any, inside: Node | None) -> Array:
    rules = crowd.plan.rules_for(name)
    chosen = choose(crowd, [rule for rule in rules if inside.holds(rule.node)] if inside else rules, selection, event)
    taken = takers(crowd, chosen)
    # Gathers note the event before the step, so that it does not count for a state that it enters.
    for rule in crowd.plan.program.inbound[name].gathers:
        rows = taken if inside else rows_of(selection)
        listeners = pick(rows, crowd.table.has(rule.node, rows))
        crowd.table["heard", rule.node.cell][listeners] |= crowd.plan.heard_bits[rule][rule.part.local(name)]
    take(crowd, chosen, event)
    if inside is None and (missed := count(selection) - len(taken)):
        error = getattr(event, "error", None) if name == ERROR else None
        if isinstance(error, Exception):
            crowd.escape(error, rows_of(crowd.without(selection, [taken])))
        else:
            crowd.unhandled += missed
    return taken


def settle(crowd: SwarmState, selection: Array, event: Any) -> None:
    """Runs `always` rules and raised events until none is left. `selection` has all that have just taken a step."""
    looping: deque[tuple[Array, list[Array]]] = deque(maxlen=_LOOP_SAMPLE)
    _rest(crowd, selection, event, looping)
    place = 0
    while crowd.queue:
        for raised in crowd.queue.pop(place, {}).values():
            rows, event = _unpack(crowd, raised)
            going = crowd.going(pick(rows, crowd.table.has(crowd.model.root, rows)))
            if len(going) < len(rows):
                _drop(crowd, raised, crowd.without(rows, [going]))
            if len(going):
                event = _handle(crowd, raised, going, event)
                _rest(crowd, _count_step(crowd, going, looping), event, looping)
        place += 1
    for rows in crowd.counted.clear():
        crowd.queued[rows] = crowd.steps[rows] = 0
    crowd.broken.clear()


def _rest(crowd: SwarmState, selection: Array, event: Any, looping: deque[tuple[Array, list[Array]]]) -> None:
    """Takes `always` steps while there are any. Those that end meanwhile exit, and see `event` as they do."""
    _raise_errors(crowd)
    while crowd.plan.always and len(selection):
        stepped = fire(crowd, crowd.plan.always, crowd.going(selection), event)
        _raise_errors(crowd)
        selection = _count_step(crowd, stepped, looping)
    if crowd.ending:
        ended = joined(crowd.ending.parts)
        crowd.ended.append(ended)
        exit_all(crowd, ended, event)
        _raise_errors(crowd)
        crowd.ending.clear()


def _count_step(crowd: SwarmState, rows: Array, looping: deque[tuple[Array, list[Array]]]) -> Array:
    """Returns those of `rows` that may go on."""
    model, rows = crowd.model, crowd.going(rows)
    if not len(rows):
        return rows
    crowd.counted.add(rows)
    crowd.steps[rows] = steps = crowd.steps[rows] + 1
    limit = model.spec.max_steps
    if steps.max() + _LOOP_SAMPLE <= limit:
        return rows
    sample = rows[np.argsort(-steps, kind="stable")[:8]]
    looping.append((sample, [leaves[sample] for leaves in crowd.table.slots()]))
    if len(stuck := pick(rows, steps > limit)):
        leaves = (int(leaf) for some, slots in looping for at in slots for leaf in at[some == sample[0]])
        states = ", ".join(repr(model.nodes[leaf].label) for leaf in dict.fromkeys(leaves) if leaf >= 0)
        advice = "break the loop of `always` rules or raised events, or raise the chart's `max_steps`"
        advice += " (in a file, `limits: {steps: ...}`)"
        text = f"the chart {model.name!r} took {limit:,} steps without coming to rest, in {states}; {advice}"
        crowd.abort(Livelock(text), stuck)
    return crowd.going(rows)


def _raise_errors(crowd: SwarmState) -> None:
    for error, action, rows in crowd.errors:
        crowd.enqueue(rows, "error", ERROR, {"error": error, "state": action.node.path}, like=(action, type(error)))
    crowd.errors.clear()


def _unpack(crowd: SwarmState, raised: Raised) -> tuple[Array, Event]:
    rows, fields = joined([rows for rows, _ in raised.parts]), dict(raised.same)
    for field, first in raised.parts[0][1].items():
        values = [own[field] for _, own in raised.parts]
        if isinstance(first, Choice):
            codes = np.concatenate([value.codes for value in values])
            fields[field] = Spread(crowd.size, rows, Choice(codes, first.values))
        elif isinstance(first, Refs):
            book = Book()
            fields[field] = Spread(crowd.size, rows, Refs(joined([value.codes_in(book) for value in values]), book))
        else:
            fields[field] = Spread(crowd.size, rows, np.concatenate(values))
    return rows, Event(raised.name, **fields)


def _drop(crowd: SwarmState, raised: Raised, rows: Array) -> None:
    if raised.kind == "error":
        crowd.escape(raised.same["error"], rows)
    elif raised.kind != "done":
        crowd.unhandled += count(~crowd.table.has(crowd.model.root, rows))


def _handle(crowd: SwarmState, raised: Raised, rows: Array, event: Event) -> Event:
    """Takes the step of one raised item, and returns the event that `always` rules see next."""
    node = raised.node
    if raised.kind == "done":
        assert node is not None
        fire(crowd, crowd.plan.done[node], pick(rows, is_done(crowd, node, rows)), DONE)
        return DONE
    if raised.kind == "result":
        assert node is not None
        visits, event = event["visit"].value, Event(raised.name)
        rows = _unwind(crowd, node, visits, rows, event)
    _offer(crowd, rows, raised.name, event)
    return event


def _unwind(crowd: SwarmState, scope: Node, visits: Array, rows: Array, event: Event) -> Array:
    """Pops frames until a state inside `scope` takes the result. Returns those that have no frame left."""
    table, rule, bare = crowd.table, Rule(RuleSpec(move="pop"), scope, scope.part, "unwind"), []
    while len(rows):
        same = table.has(scope, rows) & (table["visit", scope.cell][rows] == visits[rows])
        framed = same & (table["top", scope.cell][rows] > 0)
        bare.append(pick(rows, ~framed))
        rows = pick(rows, framed)
        rows = crowd.without(rows, [_offer(crowd, rows, event.type, event, scope)])
        take(crowd, [(rule, rows)], event)
        rows = crowd.going(rows)
    return joined(bare)
