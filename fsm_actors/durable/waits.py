"""Callers who wait for what any process may commit: a state, the reply to a stored event, or the end of all work."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from fsm_actors.durable.errors import actor_ended, unknown_actor
from fsm_actors.durable.host import Host
from fsm_actors.durable.queued_calls import Ask, Call, Watch
from fsm_actors.durable.sql import claims, queries
from fsm_actors.durable.sql.database import Transaction
from fsm_actors.durable.sql.tables import Key, Row


class Answers(NamedTuple):
    rows: dict[str, Row]
    keys: dict[tuple[str, str], Key]
    is_settled: bool


class Questions(NamedTuple):
    """The callers who were waiting when a poll began. Its answers may be too old for those who came later."""

    watches: list[Watch]
    asks: list[tuple[Ask, str]]
    settlers: list[Call]

    def ask(self, sql: Transaction, search: claims.Search) -> Answers:
        return Answers(
            queries.read_states(sql, {watch.actor for watch in self.watches}),
            queries.read_keys(sql, [(ask.actor, once) for ask, once in self.asks]),
            bool(self.settlers) and claims.is_settled(sql, search),
        )


class Waits:
    def __init__(self, host: Host) -> None:
        self.settlers: list[Call] = []
        self._host = host
        self._watches: dict[str, list[Watch]] = {}
        self._asks: list[tuple[Ask, str]] = []

    @property
    def expects_replies(self) -> bool:
        return bool(self._asks)

    def watch(self, watch: Watch) -> None:
        self._watches.setdefault(watch.actor, []).append(watch)

    def expect_reply(self, ask: Ask, once: str) -> None:
        ask.is_stored = True
        self._asks.append((ask, once))

    def calls(self) -> Iterator[Call]:
        yield from self.settlers
        yield from (watch for watches in self._watches.values() for watch in watches)
        yield from (ask for ask, _ in self._asks)

    def questions(self) -> Questions:
        watches = [watch for own in self._watches.values() for watch in own if not watch.done]
        self._watches = {}
        for watch in watches:
            self.watch(watch)
        self._asks = [(ask, once) for ask, once in self._asks if not ask.done]
        self.settlers = [call for call in self.settlers if not call.done]
        return Questions(watches, list(self._asks), list(self.settlers))

    def take_answers(self, questions: Questions, answers: Answers) -> None:
        for watch in questions.watches:
            if (row := answers.rows.get(watch.actor)) is None:
                watch.end(None, unknown_actor(watch.actor))
            else:
                self.check(watch, row, [row.states])
        for ask, once in questions.asks:
            key = answers.keys.get((ask.actor, once))
            if key is not None and key.reply is not None and key.digest == ask.digest:
                ask.end(*self._host.codec.read_reply(ask.actor, key.reply))
        for call in questions.settlers if answers.is_settled else ():
            call.end()

    def note_states(self, row: Row, states_seen: list[str]) -> None:
        """Checks the waiting callers against the states that the actor has been in during a committed turn."""
        for watch in self._watches.get(row.name, ()):
            self.check(watch, row, states_seen)

    def check(self, watch: Watch, row: Row, states_seen: list[str]) -> None:
        chart = self._host.charts.get(row.chart)
        if any(
            watch.test.passes(chart.present_paths(states) if chart else json.loads(states)) for states in states_seen
        ):
            watch.end()
        elif row.ended is not None:
            watch.end(None, actor_ended(row.name, f"reach {watch.test.path!r}"))
