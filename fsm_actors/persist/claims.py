"""Loading the saved claims of one visit on resources, into a chart that may have changed.

A request goes to the `acquire` of its state that names the resource in the same words, and keeps its place in the
queue. Units stay with their state for as long as some `acquire` leads there. What has no home is given up.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Final

from fsm_actors.chart.model import Acquisition, Action, Node
from fsm_actors.engine.run.records import HELD, LOST, OFFERED, REMEMBERED, WAITING, Claim
from fsm_actors.json_checks import expect, integer, texts
from fsm_actors.persist.decoding import Decoder
from fsm_actors.persist.migration import Migration

_STATES: Final = {state: state for state in (WAITING, OFFERED, HELD, LOST, REMEMBERED)}


def migrate_claims(
    node: Node, stored: Any, migration: Migration, decoder: Decoder
) -> tuple[list[tuple[int, Claim]], list[Acquisition]]:
    """The saved claims that `node` can keep, with their places, and those of its `acquire`s that are new."""
    matches = _match(texts(stored.get("acquires", [])), node.acquisitions)
    claims = []
    for saved in expect(stored.get("claims", []), list):
        state, name, rank = _STATES[saved["state"]], expect(saved["resource"], str), decoder.value(saved["rank"])
        if type(rank) not in (int, float) or rank != rank:
            raise ValueError(f"a request for {name!r:.80} has the rank {rank!r:.40}")
        asks = state is WAITING or state is OFFERED
        acquisition = matches.get(integer(saved["acquire"], 0)) if asks else None
        if asks and acquisition is None:
            migration.lose(f"{node.label!r} no longer asks for {name!r:.80}, so its place in the queue is given up")
        elif state in (HELD, LOST) and node not in migration.program.holders:
            migration.lose(f"no `acquire` leads to {node.label!r} any more, so it gives back {name!r:.80}")
        elif migration.program.granted:
            amount, ticket = integer(saved["amount"], 1), integer(saved["ticket"], 1)
            claim = Claim(None, node, acquisition, name, amount, rank, ticket, integer(saved.get("since", 0)))
            claim.state, claim.grant = state, integer(saved["grant"], 1) if state in (OFFERED, HELD) else 0
            claim.by = decoder.value(saved["by"]) if state is LOST else None
            claims.append((integer(saved["place"], 0), claim))
    return claims, [acquisition for acquisition in node.acquisitions if acquisition not in matches.values()]


def in_order(claims: list[tuple[int, Claim]]) -> tuple[Claim, ...]:
    return tuple([claim for _, claim in sorted(claims)]) if claims else ()


def _match(labels: list[str], acquisitions: list[Acquisition]) -> dict[int, Acquisition]:
    """By saved place. A computed name may have been reworded, so it also goes with a lone one that is left over."""
    matches, free = {}, list(acquisitions)
    for place, label in enumerate(labels):
        if same := next((acquisition for acquisition in free if acquisition.label == label), None):
            matches[place] = same
            free.remove(same)
    left = [place for place in range(len(labels)) if place not in matches]
    if len(left) == len(free) == 1 and isinstance(free[0].resource, Action):
        matches[left[0]] = free[0]
    return matches


def warn_of_dropped(visits: Iterable[Any], kept: Mapping[Node, int], migration: Migration) -> None:
    """Notes the claims of saved visits that have no place in the chart."""
    for number, visit in enumerate(visits):
        if "claims" in visit and number not in kept.values():
            for claim in visit["claims"]:
                migration.lose(f"the state {visit['path']!r:.200} takes its claim on {claim['resource']!r:.80} with it")
