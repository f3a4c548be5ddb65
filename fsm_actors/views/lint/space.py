"""Lint for a scenario's space: charts that need a space, a position, a layer or a chart that it does not have."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Action, Model
from fsm_actors.describe.reading import doings
from fsm_actors.errors import suggest
from fsm_actors.scenario.model import Layout, Scenario
from fsm_actors.views.lint.findings import Finding

_ON_A_GRID = ("cell", "move_to_free")


def space_misuses(scenario: Scenario) -> Iterator[Finding]:
    """Only the listed charts are sure to run in this world."""
    layout = scenario.space
    models = dict.fromkeys(model_of(entry.chart) for entry in scenario.entries if entry.chart)
    names = None if scenario.python else [model.spec.root.name for model in models]  # Python may spawn any chart
    for model in models:
        for action, does in doings(model).items():
            sense = action.node.sense if action.kind == "update" and hasattr(action.function, "senses") else None
            words = ["sense"] if sense else sorted(does.spatial)
            causes = [cause for word in words if (cause := _lack(word, layout, model))][:1]
            if layout and not causes and "cell" in words:
                causes += _missing_layers(does.layers, layout)
            yield from (Finding(action.where, "needs-space", cause, "error") for cause in causes)
            sought = [sense.chart] if sense else _charts_sought(action, words)
            for name in dict.fromkeys(sought) if names else ():
                if name and name not in (names or ()):
                    message = f"it looks for the chart {name!r:.80}, which no actor has{suggest(name, names or ())}"
                    yield Finding(action.where, "near-miss", message)


def _lack(word: str, layout: Layout | None, model: Model) -> str | None:
    needed = "grid" if word in _ON_A_GRID else "plane"
    if layout is None:
        return f"`{word}` needs a space, but the scenario has none; add one, as in `space: {{{needed}: [100, 100]}}`"
    if needed == "grid" != layout.kind:
        return f"`{word}` needs a grid, but the scenario has a {layout.kind}; change its `space`"
    fields = ["node"] if layout.kind == "network" else ["x", "y"]
    if not model.schema.open and not set(fields) <= model.schema.fields.keys():
        return f"`{word}` needs a position in the scenario's {layout.kind}; add {' and '.join(fields)} to the data"
    return None


def _missing_layers(layers: Collection[str], layout: Layout) -> Iterator[str]:
    for name in sorted(layers):
        if name not in layout.layers:
            advice = suggest(name, layout.layers) or f"; add it, as in `layers: {{{name}: 0.0}}`"
            yield f"the scenario's grid has no layer {name!r}{advice}"


def _charts_sought(action: Action, words: Collection[str]) -> Iterator[str]:
    searches = [prefix + word for word in ("nearby", "nearest") if word in words for prefix in ("", "me.")]
    for node in ast.walk(action.expression.tree) if action.expression else ():
        if isinstance(node, ast.Call) and ast.unparse(node.func) in searches:
            for given in (*node.args[1:2], *(keyword.value for keyword in node.keywords if keyword.arg == "chart")):
                if isinstance(given, ast.Constant) and isinstance(given.value, str):
                    yield given.value
