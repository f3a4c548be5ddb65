"""Lint for resources: names that a scenario lacks, and holders with no rule for being pre-empted."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import inf

from fsm_actors.chart.model import Acquisition, Action, Model
from fsm_actors.engine.run.claims import PREEMPTED
from fsm_actors.errors import suggest
from fsm_actors.views.lint.events import Vocabulary
from fsm_actors.views.lint.findings import Finding


def acquisitions(model: Model) -> list[Acquisition]:
    return [acquisition for node in model.nodes for acquisition in node.acquisitions]


def unknown_resources(models: Sequence[Model], known: Collection[str]) -> Iterator[Finding]:
    for one in (one for model in models for one in acquisitions(model)):
        if isinstance(one.resource, str) and one.resource not in known:
            hint = suggest(one.resource, known) if known else ""
            yield Finding(one.rule.where, "unknown-resource", f"{one.resource!r} is not under `resources`{hint}")


def unhandled_preemptions(models: Sequence[Model]) -> Iterator[Finding]:
    """`models` share a world. A rank that is computed may be anything."""
    highest: dict[str, float] = {}
    for one in (one for model in models for one in acquisitions(model) if one.preempts):
        highest[one.label] = max(highest.get(one.label, -inf), inf if isinstance(one.rank, Action) else one.rank)
    for model in models if highest else ():
        for one in () if Vocabulary(model).takes(PREEMPTED) else acquisitions(model):
            if (-inf if isinstance(one.rank, Action) else one.rank) < highest.get(one.label, -inf):
                holder = (one.holder or one.node).label
                message = f"{one.label!r} can be taken away from {holder!r}, but no rule takes {PREEMPTED!r}; add one"
                yield Finding(one.rule.where, "unhandled-event", message)
