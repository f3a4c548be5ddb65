"""The three hooks of a state with `sense`. They update `space.sight`, and leave work for `space.sight_events`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fsm_actors import limits
from fsm_actors.chart.model import Action
from fsm_actors.errors import DataError
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.queries import Query, presence_of
from fsm_actors.swarm.refs import Refs
from fsm_actors.swarm.rows import joined
from fsm_actors.swarm.space.sight import Sight, SightChanges

if TYPE_CHECKING:
    from fsm_actors.swarm.plan import Plan


def hook_for(plan: Plan, action: Action) -> Callable[[Batch], None]:
    if action.kind != "update":
        return partial(_shift, 1 if action.kind == "enter" else -1)
    plan.spatial[action] = {"sense": None}
    return _look


def _shift(step: int, batch: Batch) -> None:
    crowd, node = batch.crowd, batch.action.node
    if node in crowd.sight:
        crowd.sight[node] = crowd.sight[node].shifted(crowd.ids[batch.rows], step)
    if changes := crowd.sight_changes.get(node):
        rows = batch.rows[batch.rows < len(changes.depths)]
        changes.depths[rows[changes.depths[rows] >= 0]] += step


def _look(batch: Batch) -> None:
    if not batch.size:
        return
    crowd, node = batch.crowd, batch.action.node
    assert node.sense is not None
    query, sight = Query.of(batch, "sense", *node.sense), crowd.sight.get(node) or Sight.blank()
    scene, ids = query.scene.whole(), crowd.ids[batch.rows]
    items, owners = sight.items_of(ids)
    latest = (sight.depths[items] == 0) & ~crowd.failed.mask[batch.rows[owners]]
    items, owners = items[latest], owners[latest]

    # A pair is the number `place in the batch * size + rank`, where a rank of -1 counts as the last.
    size, parts = scene.size + 1, []
    room = limits.SENSED + len(items) - sum(len(one.lookers) for one in crowd.sight.values())
    for pairs in query.parts(batch):
        keys = pairs.spread(pairs.askers) * size + pairs.scene.ranks[pairs.others]
        parts.append(keys if pairs.present is None else keys[pairs.present])
        if (room := room - len(parts[-1])) < 0:
            cause = (
                f"its swarm would have more than {limits.SENSED:,} others in sight; use a smaller radius, or `nearby`"
            )
            batch.fail(True, presence_of(batch, "sense").about(batch.rows[pairs.askers[0]], DataError(cause)))
            return
    if crowd.failed and crowd.failed.mask[batch.rows].all():
        return
    now = np.sort(joined(parts))
    before = owners * size + scene.ranks_of(Refs(sight.others[items], crowd.book)) % size
    found = now.searchsorted(before)
    stays, is_new = np.append(now, -1)[found] == before, np.ones(len(now), bool)
    is_new[found[stays]] = False
    if stays.all() and not is_new.any():
        return
    lookers, ranks = np.divmod(now, size)
    others = scene.refs()[ranks].codes_in(crowd.book)
    crowd.sight[node] = sight.replaced(items, ids[lookers], others)
    changes = crowd.sight_changes.get(node) or crowd.sight_changes.setdefault(
        node, SightChanges(np.zeros(crowd.size, np.int32), [])
    )
    changes.depths[batch.rows] = 0
    changes.parts.append((batch.rows[owners[~stays]], False, sight.others[items[~stays]]))
    changes.parts.append((batch.rows[lookers[is_new]], True, others[is_new]))
