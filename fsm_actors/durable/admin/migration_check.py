"""Trying new charts on all that is stored. No hook runs, and nothing is written.

The rows are read in short transactions of bounded size, so the service goes on meanwhile, and memory does not grow
with the database.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final

from fsm_actors.durable.actor import to_flicks
from fsm_actors.durable.charts import DeployedChart, stored_in
from fsm_actors.durable.codec import Origin
from fsm_actors.durable.dispatcher import Dispatcher
from fsm_actors.durable.sql import queries
from fsm_actors.durable.sql.database import Transaction
from fsm_actors.durable.sql.tables import Row
from fsm_actors.durable.world import DurableWorld
from fsm_actors.errors import SnapshotError
from fsm_actors.persist.decoding import checking

_BYTES: Final = 4 * 1024 * 1024  # read at one time, unless one row is larger
_CAUSES: Final = 100
EXAMPLES: Final = 5
_OTHER: Final = "other causes; mend those above, and check again"
# What differs from one actor to the next in a message: its name, and the value that a field refuses.
_PARTICULARS: Final = {
    r"""^cannot load the actor (['"]).*?(?<!\\)\1: """: "",
    r"^the stored actor .* is damaged": "what is stored is damaged",
    r"(takes [^,]*, not \w+) \(.*(?=; change the field back)": r"\1",
    r"cannot be .*(?=; change the field back)": "refuses the stored value",
}

# Each gives the key, the chart and the size of the rows of one page.
_ACTORS: Final = "SELECT name, chart, length(saved) FROM fsm_actors WHERE name > ? ORDER BY name LIMIT ?"
_MAIL: Final = """SELECT id, (SELECT chart FROM fsm_actors WHERE name = actor), length(message) FROM fsm_mail
    WHERE id > ? ORDER BY id LIMIT ?"""


@dataclass
class Group:
    """The actors and messages that fail for one cause. `actors` has the names of the first few."""

    cause: str
    living: int = 0
    finished: int = 0
    messages: int = 0
    actors: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.living + self.finished + self.messages


class Groups:
    def __init__(self) -> None:
        self._by_cause: dict[str, Group] = {}

    def add(self, message: str, actor: str, kind: str) -> None:
        cause = message
        for particular, general in _PARTICULARS.items():
            cause = re.sub(particular, general, cause, flags=re.DOTALL)
        if cause not in self._by_cause and len(self._by_cause) >= _CAUSES:
            cause = _OTHER
        group = self._by_cause.setdefault(cause, Group(cause))
        setattr(group, kind, getattr(group, kind) + 1)
        if len(group.actors) < EXAMPLES and actor not in group.actors:
            group.actors.append(actor)

    def largest_first(self) -> list[Group]:
        return sorted(self._by_cause.values(), key=lambda group: (group.cause == _OTHER, -group.size))


class MigrationCheck:
    """`candidate` is a world with the new charts and the renames. It is never opened, but raises as opening would."""

    def __init__(self, candidate: DurableWorld, has_version: bool) -> None:
        host = candidate._host
        host.deploy()
        self._charts, self._codec = host.charts, host.codec
        self._version = host.options.version if has_version else None
        self.actors = dict.fromkeys(self._charts, 0)  # how many were checked, by chart
        self.messages = self.highest_version = 0
        self.unchecked: Counter[str] = Counter()  # the actors of other charts
        self.errors, self.losses = Groups(), Groups()

    async def run(self, world: DurableWorld) -> None:
        dispatcher = world._dispatcher
        async for names in self._batches(dispatcher, _ACTORS, "", lambda chart: self.unchecked.update([chart])):
            for row in (await dispatcher.transact(partial(queries.read_actors, names=names))).values():
                if row.chart in self._charts:  # or its name has gone to another actor since
                    self._try_actor(self._charts[row.chart], row, dispatcher.host.now())
        async for numbers in self._batches(dispatcher, _MAIL, 0, lambda _: None):
            for actor, chart, message in await dispatcher.transact(partial(_read_mail, numbers)):
                if chart in self._charts:
                    self._try_message(self._charts[chart], actor, message)

    async def _batches(
        self, dispatcher: Dispatcher, statement: str, after: Any, pass_over: Callable[[str], object]
    ) -> AsyncIterator[list[Any]]:
        """Yields the keys of the rows that belong to the new charts, in batches of bounded size."""
        while page := await dispatcher.transact(partial(_read_page, statement, after)):
            after, batch, total = page[-1][0], list[Any](), 0
            for key, chart, size in page:
                if chart not in self._charts:
                    pass_over(chart)
                    continue
                if batch and total + size > _BYTES:
                    yield batch
                    batch, total = [], 0
                batch.append(key)
                total += size
            if batch:
                yield batch

    def _try_actor(self, chart: DeployedChart, row: Row, now: int) -> None:
        """A finished actor is checked too, since it could no longer be read if it cannot be migrated."""
        self.actors[chart.name] += 1
        self.highest_version = max(self.highest_version, row.version)
        kind = "living" if row.ended is None else "finished"
        if self._version is not None and row.version > self._version and row.ended is None:
            cause = f"written under version {row.version}, so a world of version {self._version} would not serve them"
            self.errors.add(f"{cause}; deploy under a version that is at least as high", row.name, kind)
            return
        try:
            saved = stored_in(row)
            with checking("what is stored"):
                losses = chart.migration(row.layout, saved["chart"]).losses
            losses.clear()  # those left by the previous actor
            moment = 0 if row.layout == chart.layout else to_flicks(now if row.due is None else min(row.due, now))
            chart.load(row.name, saved, row.layout, moment)
        except SnapshotError as error:
            self.errors.add(str(error), row.name, kind)
        else:
            for cause in losses if row.ended is None else ():
                self.losses.add(cause, row.name, kind)

    def _try_message(self, chart: DeployedChart, actor: str, text: str) -> None:
        self.messages += 1
        try:
            with checking("a stored message"):
                saved = json.loads(text)
                if "task" in saved:
                    self._codec.read_outcome(saved, chart.decoder)
                elif "timer" not in saved:
                    name, _, _, _ = chart.envelope(saved, Origin.of(saved))
                    if not chart.program.inbound[name].route.rules:
                        cause = f"the chart {chart.name!r} has no rule for the waiting event {name!r:.80}"
                        self.losses.add(cause, actor, "messages")
        except SnapshotError as error:
            self.errors.add(str(error), actor, "messages")


def _read_page(statement: str, after: Any, sql: Transaction) -> list[Any]:
    return sql(statement, after, queries.PAGE)


def _read_mail(numbers: Iterable[int], sql: Transaction) -> list[Any]:
    return sql.each(
        """SELECT actor, (SELECT chart FROM fsm_actors WHERE name = actor), message FROM fsm_mail
        WHERE id IN (SELECT id FROM ROWS(id bigint)) ORDER BY id""",
        [(number,) for number in numbers],
    )
