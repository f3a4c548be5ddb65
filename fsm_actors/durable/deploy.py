"""Checking the charts and the renames of a durable world as it opens."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Any, Final

from fsm_actors.chart.language.functions import SPATIAL
from fsm_actors.chart.model import Model
from fsm_actors.durable.actor import Home
from fsm_actors.durable.charts import DeployedChart
from fsm_actors.durable.refs import checked_name
from fsm_actors.errors import ChartError, Fault, UnknownName, UsageError, suggest
from fsm_actors.persist import nested
from fsm_actors.persist.changes import Changes

_NO_TICKS: Final = "needs ticks, which a durable world has not; use `every`, `after` or `always`"


def deploy(
    home: Home, rename_states: Mapping[str, str] | None, rename_fields: Mapping[str, str | None] | None, version: int
) -> dict[str, DeployedChart]:
    """Returns the world's charts by name. Raises `ChartError` for all that cannot work durably."""
    models = home.codec.models
    if faults := [fault for model in models for fault in _faults_in(model)]:
        raise ChartError(faults)
    names = [checked_name(model.name, "a chart's name") for model in models]
    if twin := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"several of the charts are called {twin!r}; give each its own name")
    fields: Any = rename_fields
    dropped: set[str] = set()
    if isinstance(fields, Mapping):
        dropped = {old for old, new in fields.items() if new is None and isinstance(old, str)}
        fields = {old: new for old, new in fields.items() if old not in dropped}
    changes = Changes(rename_states, fields)
    changes.check(models, nested=True)
    own = {model: changes.of(model) for model in models}
    for old, new in (rename_states or {}).items():
        if not any(old in (one.rename_states or ()) for one in own.values()):
            known = [node.name for model in models for node in model.nodes[1:]]
            raise UnknownName(f"rename_states leads to {new!r}, which is no state of any chart{suggest(new, known)}")
    for model in models:
        _refuse_names_in_use(model, own[model])
    renames: dict[str, str | None] = {**dict.fromkeys(dropped), **(fields or {})}
    for old, target in renames.items():
        holders = [nested.has_field(cls, old) for cls in nested.meant_by(models, old, renames)]
        if any(holders) and (target is not None or all(holders)):
            raise UsageError(f"rename_fields names {old!r}, which its class still has; take it out of the class")
    for old in dropped:
        if models and all(_has_field(model, old) for model in models):
            raise UsageError(f"rename_fields drops {old!r}, which {names[0]!r} still has; take it out of the chart")
    charts = {
        model.name: DeployedChart(
            model, home, own[model], {old for old in dropped if not _has_field(model, old)}, version
        )
        for model in models
    }
    by_class = nested.renames_in(models, renames)
    for decoder in (home.codec.strict, home.codec.lenient, *(chart.decoder for chart in charts.values())):
        decoder.nested.renames = by_class
    return charts


def _has_field(model: Model, name: str) -> bool:
    return any(f"{field}.".startswith(f"{name}.") for field in model.schema.names())


def _refuse_names_in_use(model: Model, changes: Changes) -> None:
    """Renames stay in a program for as long as an old actor may be stored, and would strike the new ones too."""
    paths = [f"/{node.path}" for node in model.nodes]
    states = [old for old in changes.rename_states or () if any(path.endswith(f"/{old.strip('/')}") for path in paths)]
    fields = [old for old in changes.rename_fields or () if _has_field(model, old)]
    for word, names in (("rename_states", states), ("rename_fields", fields)):
        if names:
            raise UsageError(
                f"{word} renames {names[0]!r}, which the chart {model.name!r} still has, so old and new actors could "
                "not be told apart; choose a name that the earlier chart did not have"
            )


def _faults_in(model: Model) -> Iterator[Fault]:
    for node in model.nodes:
        place = f"of {node.label!r} in the chart {model.name!r}"
        for kind in ("update", "paused"):
            for hook in node.hooks.get(kind, ()):
                yield Fault(hook[0].where if hook else node.where, f"the `{kind}` hook {place} {_NO_TICKS}")
        yield from (Fault(rule.where, f"`poll` {place} {_NO_TICKS}") for rule in node.rules if rule.trigger == "poll")
        if node.subscribe:
            yield Fault(node.where, f"`subscribe` {place} does not work in a durable world; send mail to each receiver")
        if node.sense is not None:
            yield Fault(node.where, f"`sense` {place} needs a space, which a durable world has not; use a World")
        for one in node.acquisitions:
            advice = "which a durable world has not; let an actor hand out the units by mail"
            yield Fault(one.rule.where, f"`acquire` {place} needs resources, {advice}")
    for action in model.actions():
        if action.is_async and action.kind != "task":
            advice = "move its work into a task of the state"
            yield Fault(action.where, f"the async {action.kind} {action.label!r} cannot be made durable; {advice}")
        own = {*action.part.schema.fields, *action.part.spec.bindings} if action.expression else ()
        for term in ast.walk(action.expression.tree) if action.expression else ():
            if isinstance(term, ast.Name) and term.id in (*SPATIAL, "clone") and term.id not in own:
                yield Fault(action.where, f"`{term.id}` does not work in a durable world; use a World")
