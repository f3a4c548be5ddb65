"""For the tests of users: the `world` fixture, a `Trace` of what happened, and the `Coverage` of a chart.

`Trace` and `Coverage` are plain observers and need no test framework. pytest is imported only when `world` is.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from fsm_actors.api.chart import Chart
from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World
from fsm_actors.chart.events import name_of
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Rule
from fsm_actors.engine.observers import RuleInfo, Step, describe
from fsm_actors.errors import UnknownName, suggest
from fsm_actors.extras import MissingExtra

__all__ = ["Coverage", "Trace", "world"]


class Trace(Observer):
    """An observer that keeps what happens, for a test to check. Pass it to `world.observe` or to a `Machine`.

    `steps` lists each `Step`. `unhandled`, `dead_letters` and `errors` list pairs of an actor's name and an event or an
    exception. Print a trace to see one line for each step.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.unhandled: list[tuple[str, Any]] = []
        self.dead_letters: list[tuple[str, Any]] = []
        self.errors: list[tuple[str, BaseException]] = []
        self._names: dict[str, None] = {}

    def on_step(self, step: Step) -> None:
        self.steps.append(step)
        self._names[step.actor] = None

    def on_unhandled(self, actor: str, event: Any) -> None:
        self.unhandled.append((actor, event))

    def on_dead_letter(self, actor: str, event: Any, sender: ActorRef[Any] | None) -> None:
        self.dead_letters.append((actor, event))

    def on_error(self, actor: str, error: BaseException) -> None:
        self.errors.append((actor, error))

    def entered(self, actor: ActorRef[Any] | str | None = None) -> list[str]:
        """Returns the paths of the states that were entered, in order, by one `actor` or by all."""
        return [path for step in self._of(actor) for path in step.entered]

    def events(self, actor: ActorRef[Any] | str | None = None) -> list[str]:
        """Returns the names of the events that fired a rule, in order, in one `actor` or in all."""
        return [name_of(step.event) for step in self._of(actor) if step.rules]

    def clear(self) -> None:
        """Forgets everything that has been kept so far."""
        for heard in (self.steps, self.unhandled, self.dead_letters, self.errors):
            heard.clear()

    def _of(self, actor: ActorRef[Any] | str | None) -> Iterator[Step]:
        name = actor.name if isinstance(actor, ActorRef) else actor
        if isinstance(actor, str) and actor not in self._names:  # else a misspelt name would pass any `not in`
            raise UnknownName(f"this trace has seen no step of {actor!r}{suggest(actor, self._names)}")
        return (step for step in self.steps if name in (None, step.actor))

    def __str__(self) -> str:
        """One line for each step."""
        return "\n".join(
            f"{step.time:g}s {step.actor}: {name_of(step.event)} -> {_listed(step.states)}" for step in self.steps
        )


def _listed(states: tuple[str, ...]) -> str:
    return ", ".join(path or "/" for path in states) or "(ended)"


class Coverage(Observer):
    """An observer that notes which states of `chart` were entered, and which of its rules fired.

    Machines are matched by the chart's name, so the counts add up even if each test loads the chart's file again.
    """

    def __init__(self, chart: Chart[Any]) -> None:
        model = model_of(chart)
        self._name = model.name
        self._states = {node.path: False for node in model.nodes if node.parent and not node.history}
        counted = [rule for rule in model.rules() if rule.move != "defer"]
        if model.spec.origin.startswith("xstate"):  # the importer adds rules that no test could reach
            from fsm_actors.describe.captions import is_written

            counted = list(filter(is_written, counted))
        self._rules = {(rule.node.path, rule.number): rule for rule in counted}
        self._taken: set[tuple[str, int]] = set()

    def on_step(self, step: Step) -> None:
        if step.chart == self._name:
            self._states.update((path, True) for path in step.entered if path in self._states)
            self._taken.update((rule.state, rule.number) for rule in step.rules)

    @property
    def missed_states(self) -> list[str]:
        """The paths of the states that have never been entered."""
        return [path for path, entered in self._states.items() if not entered]

    @property
    def missed_rules(self) -> list[RuleInfo]:
        """The rules that have never fired."""
        return [describe(rule) for rule in self._missed()]

    @property
    def states(self) -> float:
        """The share of the states that were entered, from 0 to 1."""
        return 1 - len(self.missed_states) / max(len(self._states), 1)

    @property
    def rules(self) -> float:
        """The share of the rules that have fired, from 0 to 1. Handlers and timers count, and deferrals do not."""
        return 1 - len(self._missed()) / max(len(self._rules), 1)

    def assert_complete(self) -> None:
        """Raises `AssertionError`, with the report, if any state or rule was missed."""
        __tracebackhide__ = True
        if self.missed_states or self._missed():
            raise AssertionError(str(self))

    def _missed(self) -> list[Rule]:
        return [rule for key, rule in self._rules.items() if key not in self._taken]

    def __str__(self) -> str:
        from fsm_actors.describe.captions import whole

        states, rules = self.missed_states, self._missed()
        counts = [
            f"{len(every) - len(missed)} of {len(every)}"
            for every, missed in ((self._states, states), (self._rules, rules))
        ]
        lines = [f"{self._name}: {counts[0]} states, {counts[1]} rules"]
        lines += [f"  never entered: {path}" for path in states]
        for rule in rules:
            lines.append(f"  never taken in {rule.node.label}: {whole(rule)}{f' ({rule.where})' if rule.where else ''}")
        return "\n".join(lines)


def _world(request: Any) -> Iterator[World]:
    """A headless world, which is closed after the test. An indirect parameter gives its options as a mapping.

    An async test runs inside its `async with` block. The fixture cannot hold that block itself: pytest-asyncio
    sets fixtures up in another task than the test's, and an actor's error must come out in the test.
    """
    made = World(**{**getattr(request, "param", {}), "headless": True})
    test = request.node.obj
    if iscoroutinefunction(test):
        request.node.obj = _inside(made, test)
    try:
        yield made
    finally:
        request.node.obj = test
        made.close()


def _inside(block: World, test: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Coroutine[Any, Any, Any]]:
    @wraps(test)
    async def run(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        async with block:
            return await test(*arguments, **keywords)

    return run


if TYPE_CHECKING:
    world = _world
else:

    def __getattr__(name: str) -> object:
        if name != "world":
            raise AttributeError(f"module 'fsm_actors.testing' has no attribute {name!r}")
        try:
            import pytest
        except ModuleNotFoundError as error:
            raise MissingExtra("the `world` fixture needs pytest; run: pip install pytest") from error
        fixture = globals()["world"] = pytest.fixture(name="world")(_world)
        return fixture
