"""Gives a `Program` its code. Each function is generated when it is first needed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any

from fsm_actors.chart.build import build
from fsm_actors.chart.handles import ChartHandle, model_of
from fsm_actors.chart.model import Model, Node, Rule
from fsm_actors.chart.spec import ChartSpec, StateSpec
from fsm_actors.engine.compile import codegen, turns, walks
from fsm_actors.engine.run.choose import choose
from fsm_actors.engine.run.event_classes import event_class
from fsm_actors.engine.run.program import Function, Lazy, Program, Route
from fsm_actors.engine.run.step import run_traced
from fsm_actors.errors import ChartError, Where

_MOSTLY_DECLINED = ("always", "gather", "poll")  # a tracer is told of these only when they take a step


class _Compiled(Program):
    event_class = staticmethod(event_class)

    def __init__(self, model: Model, traced: bool) -> None:
        super().__init__(model, traced)
        self.askers = Lazy(partial(codegen.asker, self))
        self.probes = Lazy(partial(codegen.asker, self, handle=False))
        self.arguments = Lazy(partial(codegen.arguments, self))
        self.effects = Lazy(partial(codegen.effects, self))
        self.steps = Lazy(lambda key: codegen.single_step(self, *key))
        self.inherited = Lazy(lambda key: codegen.dispatcher(self, *key, None))
        self.state_changes = Lazy(lambda key: codegen.state_change(self, *key))
        self.hooks = Lazy(lambda key: codegen.hooks(self, key[0], [key[1]]))
        self.requests = Lazy(partial(codegen.request, self))
        self.endings = Lazy(partial(codegen.ender, self))
        self.updates = Lazy(self._updates)
        self._searches: dict[str, walks.Search] = {}
        self.start = codegen.starter(self)

    @cached_property
    def turn_each(self) -> Function:  # type: ignore[override]
        return turns.turn_loop(self, self._search)

    def distrust_fields(self) -> None:
        self.trusts_fields = False
        self._searches.clear()
        vars(self).pop("turn_each", None)
        for route in (self.always, self.poll):
            if route is not None:
                route.clear()

    def dispatcher(self, title: str, chain: Sequence[Rule], leaf: Node | None) -> Function:
        if self.traced and chain[0].trigger not in _MOSTLY_DECLINED:
            trigger = chain[0].pattern or chain[0].trigger
            return lambda me, event: run_traced(me, trigger, event, partial(choose, me, chain, event))
        if self.traced or (leaf is None and not _are_nested(chain)):
            return lambda me, event: choose(me, chain, event)
        return codegen.dispatcher(self, title, chain, leaf) if leaf else self.inherited[title, tuple(chain)]

    def searcher(self, route: Route) -> Function:
        return self._search(route).function()

    def _search(self, route: Route) -> walks.Search:
        if route.title not in self._searches:
            self._searches[route.title] = walks.Search(route)
        return self._searches[route.title]

    def _updates(self, leaf: int) -> Function | None:
        nodes = [node for node in self.lines[leaf] if "update" in node.hooks]
        return codegen.hooks(self, "update", nodes) if nodes else None


def _are_nested(rules: Sequence[Rule]) -> bool:
    """Whether their states all lie inside each other, so that at most one of them is chosen."""
    innermost = max((rule.node for rule in rules), key=lambda node: node.index)
    return all(rule.node.overlaps(innermost) for rule in rules)


def program_of(chart: ChartHandle[Any], *, traced: bool = False) -> Program:
    model = model_of(chart)
    if model.needs_host:
        raise ChartError(model.needs_host)
    return compiled(model, traced)


def compiled(model: Model, traced: bool) -> Program:
    program: Program | None = model.compiled.get(traced)
    if program is None:
        program = model.compiled[traced] = _Compiled(model, traced)
    return program


@cache
def empty_program() -> Program:
    """The program of a chart with no states, for a stand-in that never runs."""
    return compiled(build(ChartSpec(StateSpec("nobody", None, Where("")))), False)
