"""Compiles the built-ins by which entities reach and make others: `me.ref`, `me.sender`, `send` and `clone`."""

from __future__ import annotations

import ast
from enum import Enum
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from fsm_actors import limits
from fsm_actors.chart.events import name_of
from fsm_actors.chart.language import names
from fsm_actors.chart.model import Action
from fsm_actors.errors import UsageError
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.expressions import Compute, Expressions, as_assigned
from fsm_actors.swarm.refs import Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space import births
from fsm_actors.swarm.values import Choice, Column, Spread, Unfit, as_refs, part_of, varies

if TYPE_CHECKING:
    from fsm_actors.swarm.plan import Plan

_NO_ADDRESS: Final = "None is no address; me.sender is None for mail from outside, so test it with valid() first"


def needs_world(plan: Plan, action: Action, word: str) -> None:
    plan.social.setdefault(action, {})[word] = None


def _is_attached(batch: Batch, word: str) -> bool:
    if batch.crowd.actor is None and batch.size:
        cause = f"a swarm cannot use `{word}` while it is in no world; attach it first, with swarm.attach(world, name)"
        batch.fail(True, UsageError(cause), fatal=True)
    return batch.crowd.actor is not None


def _own_ref(batch: Batch) -> Any:
    if not _is_attached(batch, "me.ref"):
        return as_refs(None, batch.size)
    return Refs.of(batch.crowd.actor.ref, batch.crowd.ids[batch.rows])


def _sender(batch: Batch) -> Any:
    sender = batch.crowd.sender
    return sender.value[batch.rows] if isinstance(sender, Spread) else as_refs(sender, batch.size)


def post(batch: Batch, to: Any, event: Any, fields: dict[str, Any]) -> None:
    """Sends a message for each of `batch.rows`, which may repeat."""
    if isinstance(event, Choice):
        for code, name in enumerate(event.values):
            if len(some := (event.codes == code).nonzero()[0]):
                post(
                    batch.part(some), part_of(to, some), name, {key: part_of(one, some) for key, one in fields.items()}
                )
        return
    if not isinstance(event, str | Enum) and (batch.size or not varies(event)):
        raise Unfit("a swarm sends a name with fields, as in send(target, 'hit', damage=3)")
    crowd, to = batch.crowd, as_refs(to, batch.size)
    if not _is_attached(batch, "send"):
        return
    batch.fail(to.codes == 0, UsageError(_NO_ADDRESS))
    rows, to = batch.alive(to)
    kernel = crowd.actor.kernel
    crowd.unsent += len(rows)
    if crowd.unsent >= kernel.post.ceiling and crowd.unsent >= kernel.post.ceiling + _population(kernel):
        crowd.outbox.clear()
        crowd.abort(kernel.post.overflow(crowd.actor.name, crowd.unsent), np.arange(crowd.size))
    elif len(rows):
        crowd.outbox.append((name_of(event), crowd.ids[rows], to, {k: batch.alive(v)[1] for k, v in fields.items()}))


def _population(kernel: Any) -> int:
    """The number of actors and entities. Each may have one message that does not count against `max_mail`."""
    return len(kernel.directory) + sum(map(len, kernel.directory.swarms().values()))


def _clone(batch: Batch, changes: list[tuple[Column, Any]]) -> None:
    crowd = batch.crowd
    makers, _ = batch.alive()
    values = {name: column[makers] for name, column in crowd.data.items()}
    for column, value in changes:
        values[column.name][:] = batch.stored(column, batch.alive(value)[1])
    if len(makers) and crowd.presence is not None and crowd.presence.occupancy is not None:
        makers, values = _admitted(batch, makers, values)
    if not len(makers):
        return
    most = min(limits.SWARM_SIZE, limits.SWARM_CLONE_BYTES // crowd.plan.row_bytes)
    if crowd.size + crowd.expected + len(makers) > most or crowd.next_id >= limits.SWARM_IDS - limits.SWARM_SIZE:
        cause = f"`clone` can take a swarm of this chart to {most:,} rows; let some end, with keep_finished=False"
        if crowd.next_id >= limits.SWARM_IDS - limits.SWARM_SIZE:
            cause = f"a swarm has {limits.SWARM_IDS:,} ids, and has used them up; go on with a new swarm"
        error: Any = UsageError(cause)
        crowd.abort(error if crowd.actor is None else crowd.actor.kernel.status.fail_instead(error), makers)
        return
    crowd.births.append((makers, values))
    crowd.expected += len(makers)


def _admitted(batch: Batch, makers: Array, values: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Keeps the clones that may find room on the grid, and raises `blocked` for the makers of the others."""
    crowd, order, occupancy = batch.crowd, np.argsort(makers, kind="stable"), batch.crowd.presence.occupancy
    makers, values = makers[order], {name: column[order] for name, column in values.items()}
    fits, cells = births.admit(crowd, occupancy, makers, values)
    if not fits.all():
        occupancy.refused.append((crowd.ids[makers[~fits]], cells[~fits]))
        x, y = np.divmod(cells[~fits], occupancy.grid.height)
        crowd.enqueue(makers[~fits], "event", "blocked", {"x": x, "y": y})
    return makers[fits], {name: column[fits] for name, column in values.items()}


class Mail(Expressions):
    def _of_me(self, word: str, spelling: str) -> Compute:
        if word == "sender":
            self.plan.reads_sender = True
            return _sender
        if word == "ref":
            needs_world(self.plan, self.action, spelling)
            return _own_ref
        return super()._of_me(word, spelling)

    def _function(self, node: ast.Call, word: str) -> Compute:
        if word == "clone":
            raise Unfit("in a swarm `clone` gives no value; name the maker instead, as in clone(mother=me.ref)")
        if word != "send":
            return super()._function(node, word)
        needs_world(self.plan, self.action, word)
        self.effects += 1
        to, event = map(self.value, node.args)
        fields = {str(one.arg): self.value(one.value) for one in node.keywords}
        return lambda batch: post(batch, to(batch), event(batch), {key: one(batch) for key, one in fields.items()})

    def effect(self, node: ast.expr) -> Compute:
        """Like `value`, where the value is not used."""
        if not (isinstance(node, ast.Call) and names.is_builtin(self.scope, node.func, "clone")):
            return self.value(node)
        needs_world(self.plan, self.action, "clone")
        self.effects += 1
        changes = []
        for keyword in node.keywords:
            column = self.plan.columns.get(".".join((*self.action.part.names, str(keyword.arg))))
            if column is None:
                raise Unfit(f"in a swarm `clone` sets single fields, and {keyword.arg!r} has no column")
            changes.append((column, self.value(as_assigned(column, keyword.value))))
        return lambda batch: _clone(batch, [(column, compute(batch)) for column, compute in changes])
