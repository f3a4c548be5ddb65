"""Lint for a scenario's space: charts that need a space, a position, a layer, a chart or a state that it lacks."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator

from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Action, Model
from fsm_actors.chart.sense import Sense
from fsm_actors.describe.analysis import analyse
from fsm_actors.errors import suggest
from fsm_actors.scenario.model import Scenario
from fsm_actors.space.shapes import Grid, Space
from fsm_actors.views.lint.findings import Finding

_ON_A_GRID = ("cell", "move_to_free")


def space_misuses(scenario: Scenario) -> Iterator[Finding]:
    """Only the listed charts are sure to run in this world."""
    space = scenario.space
    models = dict.fromkeys(model_of(entry.chart) for entry in scenario.entries if entry.chart)
    for model in models:
        for action, does in analyse(model).items():
            sense = action.node.sense if action.kind == "update" and hasattr(action.function, "senses") else None
            words = ["sense"] if sense else sorted(does.spatial)
            causes = [cause for word in words if (cause := _lack(word, space, model))][:1]
            if isinstance(space, Grid) and not causes and "cell" in words:
                causes += _missing_layers(does.layers, space)
            yield from (Finding(action.where, "needs-space", cause, "error") for cause in causes)
            searches = [(sense.chart, sense.state)] if sense else _searches(action, words)
            for chart, state in dict.fromkeys(searches) if not scenario.python else ():  # Python may spawn any chart
                yield from _never_found(action, chart, state, models)
            yield from _mail_filters(action, words)
            if space and space.capacity == 1 and {"x", "y"} <= model.schema.fields.keys():
                yield from _clones_in_place(action, words)


def _lack(word: str, space: Space | None, model: Model) -> str | None:
    needed = "grid" if word in _ON_A_GRID else "plane"
    if space is None:
        return f"`{word}` needs a space, but the scenario has none; add one, as in `space: {{{needed}: [100, 100]}}`"
    kind = type(space).__name__.lower()
    if needed == "grid" != kind:
        return f"`{word}` needs a grid, but the scenario has a {kind}; change its `space`"
    fields = space.fields
    if not model.schema.open and not set(fields) <= model.schema.fields.keys():
        return f"`{word}` needs a position in the scenario's {kind}; add {' and '.join(fields)} to the data"
    return None


def _missing_layers(layers: Collection[str], grid: Grid) -> Iterator[str]:
    for name in sorted(layers):
        if name not in grid._layers:
            advice = suggest(name, grid._layers) or f"; add it, as in `layers: {{{name}: 0.0}}`"
            yield f"the scenario's grid has no layer {name!r}{advice}"


def _nodes(action: Action) -> Iterable[ast.AST]:
    return ast.walk(action.expression.tree) if action.expression else ()


def _calls(action: Action, word: str) -> Iterator[ast.Call]:
    for node in _nodes(action):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in (word, f"me.{word}"):
            yield node


def _searches(action: Action, words: Collection[str]) -> Iterator[tuple[str | None, str | None]]:
    """The chart and the state of each search, where they are written as texts."""
    for word in ("nearby", "nearest"):
        for call in _calls(action, word) if word in words else ():
            given = [*zip(Sense._fields, call.args, strict=False), *((one.arg, one.value) for one in call.keywords)]
            texts = {
                name: node.value for name, node in given if isinstance(node, ast.Constant) and type(node.value) is str
            }
            yield texts.get("chart"), texts.get("state")


def _never_found(action: Action, chart: str | None, state: str | None, models: Collection[Model]) -> Iterator[Finding]:
    sought = [model for model in models if not chart or model.name == chart]
    if not sought:
        hint = suggest(chart, [model.name for model in models])
        yield Finding(action.where, "near-miss", f"it looks for the chart {chart!r:.80}, which no actor has{hint}")
    elif state and not any(model.root.part.finder.candidates(state, model.root) for model in sought):
        hint = suggest(state, dict.fromkeys(node.name for model in sought for node in model.nodes if node.parent))
        lack = f"the chart {chart!r} lacks" if chart else "no actor's chart has"
        yield Finding(action.where, "near-miss", f"it looks for the state {state!r:.80}, which {lack}{hint}")


def _mail_filters(action: Action, words: Collection[str]) -> Iterator[Finding]:
    for call in _calls(action, "send_nearby") if "send_nearby" in words else ():
        for name in (keyword.arg for keyword in call.keywords if keyword.arg in ("chart", "state")):
            cause = f"`send_nearby` mails everyone in reach, and `{name}=` is only a field of the event"
            yield Finding(action.where, "near-miss", f"{cause}; let the receivers' rules choose, or rename the field")


def _clones_in_place(action: Action, words: Collection[str]) -> Iterator[Finding]:
    """For a grid of capacity 1. A maker that has just moved gives its clone the new cell, which may be free."""
    stores = (node for node in _nodes(action) if isinstance(getattr(node, "ctx", None), ast.Store))
    if "move_to_free" in words or any(ast.unparse(node).rpartition(".")[2] in ("x", "y") for node in stores):
        return
    if any({"x", "y", None}.isdisjoint(keyword.arg for keyword in call.keywords) for call in _calls(action, "clone")):
        cause = "a cell holds only one, so a clone on its maker's cell is never made"
        yield Finding(action.where, "needs-space", f"{cause}; give it another, as in clone(x=x + 1)")
