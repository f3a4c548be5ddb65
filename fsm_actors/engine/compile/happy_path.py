"""Code for guards and update hooks that run in every turn, written as if none of them could raise.

One handler lies around it all. After an error, the generated code does not go on: a plain Python function does the rest
of its work, from the guard or hook that raised.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from fsm_actors.chart.model import Action, Rule
from fsm_actors.engine.compile import speculation
from fsm_actors.engine.compile.rules import Writer
from fsm_actors.engine.compile.source import bound_in
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.failures import caught
from fsm_actors.engine.run.program import Function, Program


class _Place(NamedTuple):
    resume: Function  # takes `me`, and the event or `dt`
    speculative: bool  # whether `speculation` has rewritten its line


class HappyPathWriter(Writer):
    at_rest = True
    resume: Function
    """For the lines that are written next. It takes the rule or hook that raised, `me`, and the event or `dt`.

    Unless the error has been noted in `me.work`, it runs that rule or hook again.
    """

    def __init__(self, program: Program, title: str, parameters: str = "me, raw") -> None:
        super().__init__(program, title, parameters)
        self._resumptions: dict[int, _Place] = {}
        self._item: Rule | Sequence[Action] = ()

    @contextmanager
    def handled(self, ending: str) -> Iterator[None]:
        """The block for all the user's code, which no path may run out of. `ending` follows an error."""
        with self.block("try:"):
            yield
        recover = self.name(partial(_recover, self.program, self.places, self._resumptions), "recover")
        self.add(f"except BaseException as error: resume = {recover}(me, error, raw)", ending)

    @contextmanager
    def guarded(self, *after_error: str) -> Iterator[None]:
        yield

    def ask(self, rule: Rule, taken: Callable[[], None], *, interrupted: str = "") -> None:
        self._item = rule
        super().ask(rule, taken)

    def statements(self, actions: Sequence[Action], *noting: str) -> None:
        self._item = actions
        super().statements(actions, *noting)

    def call(self, action: Action, template: str = "{}") -> None:
        first, contained = len(self.lines) + 1, _is_contained(action)
        super().call(action, template)
        self.may_have_work |= not contained
        resume = partial(self.resume, self._item)
        self._resumptions.update(dict.fromkeys(range(first, len(self.lines) + 1), _Place(resume, False)))
        if not (contained and self.program.trusts_fields and action.expression):
            return
        # Only the first line of a guard or hook can be speculative, since nothing has happened yet if that raises.
        lines, is_first = action.expression.python.split("\n"), isinstance(self._item, Rule) or action is self._item[0]
        if is_first and (text := speculation.rewritten(lines[0], action.part.schema)):
            self.lines[-len(lines)] = "    " * self.depth + template.replace("{}", text)
            self._resumptions[len(self.lines) - len(lines) + 1] = _Place(resume, True)


def _recover(
    program: Program,
    places: Mapping[int, Action],
    resumptions: Mapping[int, _Place],
    me: Entity,
    error: BaseException,
    event: Any,
) -> Function:
    """Notes an error, and returns what does the rest. A speculative line is run again, so its error is not noted."""
    place = resumptions.get(error.__traceback__.tb_lineno) if error.__traceback__ else None
    if place is None:
        raise error
    if not (place.speculative and isinstance(error, Exception)):
        caught(me, error, places, event)
    elif isinstance(error, TypeError):
        program.distrust_fields()
    return place.resume


def _is_contained(action: Action) -> bool:
    """Whether it is an expression that calls only built-ins on the data. Such a guard may be asked twice."""
    expression = action.expression
    if expression is None or not expression.uses <= {"data", "dt"} or any(map(callable, bound_in(action))):
        return False
    calls = (node for node in ast.walk(expression.tree) if isinstance(node, ast.Call))
    return all(isinstance(call.func, ast.Name) for call in calls)
