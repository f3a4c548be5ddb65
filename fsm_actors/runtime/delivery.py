"""One letter that needs more than its route: an ask, control mail, or mail for an actor that is blocked.

A blocked actor's mail is `held`. Once it is free again a RELEASE letter works that off, and until then
newer mail lines up behind it. Urgent mail overtakes only what cannot be handled yet.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.chart.events import BUBBLE, ERROR, Event
from fsm_actors.engine.run import settle
from fsm_actors.engine.run.records import Letter
from fsm_actors.errors import DataError
from fsm_actors.runtime import outcomes
from fsm_actors.runtime.actor import NO_TIES, Blocked
from fsm_actors.runtime.control import URGENT, Control

if TYPE_CHECKING:
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.options import UpdateStrategy

_RELEASED_AT_ONCE: Final = 64  # so that a long backlog cannot keep the event loop waiting


def deliver(actor: Actor, letter: Letter) -> None:
    if actor.ties is NO_TIES and type(letter[0]) is str:
        settle.receive(actor, letter)
        if actor.work is not None:
            actor.conclude()
        return
    actor.kernel.tally.mail -= 1  # it counts once a machine is offered it
    deliver_next(actor, letter)


def deliver_next(actor: Actor, letter: Letter) -> None:
    """Opens a letter now, or after those that are held."""
    ties, post, name = actor.ties, actor.kernel.post, letter[0]
    if not (ties.blocked or ties.held) or (name is Control.LOOK and ties.blocked is Blocked.PAUSED and not ties.held):
        _open(actor, letter)
    elif name in URGENT:
        if ties.held and name is not Control.RELEASE:
            _open_held(actor, len(ties.held))
        _open(actor, letter)
    else:
        if ties.held is None:
            ties.held = deque()
        ties.held.append(letter)
        post.held += 1
        if post.held >= post.ceiling:
            post.overflow()
        _open_held(actor, 1)  # so that a backlog shrinks, however fast new mail comes


def _open_held(actor: Actor, most: int) -> None:
    ties = actor.ties
    while most and ties.held and not ties.blocked:
        most -= 1
        actor.kernel.post.held -= 1
        _open(actor, ties.held.popleft())


def _open(actor: Actor, letter: Letter) -> None:
    if not actor.alive:
        actor.kernel.post.bury(actor, letter)
        return
    name, detail, actor.sender, _ = letter
    if type(name) is Control:
        _CONTROLS[name](actor, detail)
    else:
        actor.kernel.tally.mail += 1
        settle.receive(actor, letter)
    if actor.work is not None:
        actor.conclude()
    if actor.ties.pace is not None and name not in URGENT and name is not Control.LOOK:
        actor.kernel.schedule.pacing.changed(actor)
    if actor.ties.lookouts:
        actor.kernel.look(actor)


def _release(actor: Actor, _: None) -> None:
    _open_held(actor, _RELEASED_AT_ONCE)
    actor.kernel.life.carry_on(actor)


def _published(actor: Actor, published: tuple[str, Any]) -> None:
    letter = (*published, actor.sender, None)
    if actor.kernel.topics.wants(actor, published[0]):
        _open(actor, letter)


def _set(actor: Actor, values: dict[str, Any]) -> None:
    try:
        settle.assign(actor, values)
    except (AttributeError, DataError) as error:  # the data is frozen, or a reload has removed the field
        actor.ensure_work().abort(error)


def _stopping(actor: Actor, grace: float) -> None:
    offer = ("stopping", Event("stopping", grace=grace), None, None)
    # A chart that has no rule for it is not asked, so that the offer does not show up as unhandled mail.
    if not actor.program.inbound["stopping"].route.candidates(actor) or settle.receive(actor, offer) is BUBBLE:
        actor.conclude()
        actor.kernel.life.end(actor, "stopped")


def _escalated(actor: Actor, error: BaseException) -> None:
    event = Event(ERROR, error=error, state="", actor=actor.sender)
    actor.ensure_work().raised.append((ERROR, event, actor.sender, None))
    settle.settle(actor, event)


def _update(actor: Actor, _: None) -> None:
    actor.kernel.schedule.pacing.book(actor, 1)


def _set_update(actor: Actor, strategy: UpdateStrategy | None) -> None:
    actor.kernel.schedule.pacing.set_strategy(actor, strategy)


_CONTROLS: Final[dict[Control, Callable[[Actor, Any], object]]] = {
    Control.SET: _set,
    Control.HOLD: lambda actor, detail: settle.hold(actor, *detail),
    Control.PUBLISHED: _published,
    Control.ESCALATED: _escalated,
    Control.LOOK: lambda actor, lookout: lookout.begin(),
    Control.ACT: outcomes.act,
    Control.TASK_ENDED: outcomes.task_ended,
    Control.HANDLER_ENDED: outcomes.handler_ended,
    Control.UPDATE: _update,
    Control.STOPPING: _stopping,
    Control.PAUSE: lambda actor, _: actor.kernel.life.pause(actor),
    Control.RESUME: lambda actor, _: actor.kernel.life.resume(actor),
    Control.SET_UPDATE: _set_update,
    Control.STOP: lambda actor, grace: actor.kernel.life.stop(actor, grace),
    Control.RESTART: lambda actor, _: actor.kernel.supervisor.start_again(actor),
    Control.RELEASE: _release,
}
