"""Writing and compiling one generated function, and calling the user's code from it.

Generated code has the locals `me` and `raw` (the event under the name that the outermost chart uses). No text of
the user's is ever pasted into it, apart from checked expressions: all else is passed as an object.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from fsm_actors.chart.model import Action, Model, Node
from fsm_actors.chart.returns import PLAIN, checked_result, needs_check
from fsm_actors.chart.spec import HOOKS
from fsm_actors.engine.run.failures import caught


def bound_in(action: Action) -> list[Any]:
    """The bindings that an expression names."""
    bindings = action.part.spec.bindings
    nodes = ast.walk(action.expression.tree) if action.expression and bindings else ()
    return [bindings[node.id] for node in nodes if isinstance(node, ast.Name) and node.id in bindings]


class Source:
    def __init__(self, model: Model, title: str, parameters: str) -> None:
        self.model = model
        self.title = title
        self.has_dt = "dt" in parameters
        self.lines = [f"def generated({parameters}):"]
        self.depth = 1
        self.places: dict[int, Action] = {}
        self.names: dict[str, Any] = {"caught": caught, "places": self.places}
        self.name_by_id: dict[int, str] = {}
        self.unwritten: dict[int, int] = {}  # by slot, changes to `me.at` that wait until code could see them
        self.known: dict[Node, Node | None] = {}  # the active child of some states; None if it has nothing to do
        self.may_have_work = False  # whether the lines since the last look at `me.work` could have set it
        self.outermost = 1  # the depth of the lines that run in any case
        self.slots_read: set[int] = set()  # on the way to this line, each into its local `leafN`
        self.data_line = 0  # the line that sets `data` for all expressions, if one does

    def add(self, *lines: str) -> None:
        self.lines += ["    " * self.depth + line for line in lines]

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.add(head)
        self.depth += 1
        length = len(self.lines)
        yield
        if len(self.lines) == length:
            self.add("pass")
        self.depth -= 1

    def under(self, tests: Sequence[str]) -> AbstractContextManager[None]:
        """A block that runs if all `tests` hold."""
        return self.block(f"if {' and '.join(tests)}:") if tests else nullcontext()

    def name(self, value: Any, hint: str = "") -> str:
        """A global name for `value`."""
        if id(value) not in self.name_by_id:
            hint = hint or (type(value).__name__.lower() if not callable(value) else value.__name__)
            self.name_by_id[id(value)] = name = f"{hint}{len(self.name_by_id)}"
            self.names[name] = value
        return self.name_by_id[id(value)]

    def keep_data(self) -> None:
        """Reads `data` here for all the expressions that follow, unless includes give them different data."""
        if len(self.model.parts) == 1:
            self.data_line = len(self.lines)
            self.add("#")  # until an expression needs it

    def activate(self, node: Node) -> None:
        self.unwritten[node.slot] = node.index

    def deactivate(self, node: Node) -> None:
        parent = node.parent
        self.unwritten[node.slot] = parent.index if parent and parent.slot == node.slot else -1

    def flush(self) -> None:
        """Brings `me.at` up to date. Call it before the user's code runs, and at the end of a step."""
        self.add(*(f"me.at[{slot}] = {index}" for slot, index in self.unwritten.items()))
        self.unwritten.clear()

    @contextmanager
    def guarded(self, *after_error: str) -> Iterator[None]:
        """A block whose errors are noted, after which the function goes on."""
        self.flush()
        with self.block("try:"):
            yield
        with self.block("except BaseException as error:"):
            self.add("caught(me, error, places, raw)", *after_error)

    def call(self, action: Action, template: str = "{}") -> None:
        """Runs the user's code inside a `guarded` block; `template` says what becomes of its value."""
        *lines, last = self.prepare(action)
        for line in [*lines, template.replace("{}", last)]:
            self.add(line)
            self.places[len(self.lines)] = action

    def prepare(self, action: Action) -> list[str]:
        part, expression = action.part, action.expression
        uses = expression.uses if expression else {"me"}
        data = ".".join(["me.root", *part.names])
        event = f"{self.name(part.incoming)}(raw)" if part.names else "raw"
        lines = []
        if "me" in uses:
            lines.append(f"me.running_action = {self.name(action)}")
            if len(self.model.parts) > 1:
                lines.append(f"me.data = {data}")
        if expression is None:
            arguments = ["me", "dt" if action.kind in ("update", "paused") else event][: action.arity]
            call = f"{self.name(action.function, 'callback')}({', '.join(arguments)})"
            return [*lines, self.checked(call, action) if needs_check(action.function) else call]
        self.names.update(expression.names)
        if "data" in uses and self.data_line:
            self.lines[self.data_line] = self.lines[self.data_line].replace("#", "data = me.root")
        elif "data" in uses:
            lines.append(f"data = {data}")
        if "event" in uses:
            lines.append(f"event = {event}")
        if "dt" in uses and not self.has_dt:
            lines.append("dt = me.clock.dt")
        if action.kind == "guard" and any(callable(one) and needs_check(one) for one in bound_in(action)):
            return [*lines, self.checked(f"({expression.python})", action)]
        if action.kind in ("guard", "delay", "handler", "argument", "request"):
            return [*lines, f"({expression.python})"]
        return [*lines, *expression.python.split("\n")]

    def checked(self, call: str, action: Action) -> str:
        """`call`, with an error if it returns work that would never run. The usual results pass one or two tests."""
        self.names.update(PLAIN=PLAIN, checked_result=checked_result)
        kept = action.kind in ("handler", "delay", "argument", "request")
        use = "tested" if action.kind == "guard" else "kept" if kept else "ignored"
        role = f"{action.kind} hook" if action.kind in HOOKS else action.kind
        who = self.name(f"the {role} {action.label!r}")
        # The variable lets go of the result, because the check asks whether anything else holds it.
        rest = f"(value if type(value) in PLAIN else checked_result((value, value := None)[0], {who}, {use!r}))"
        if use == "tested":
            return f"((value := {call}) is not False and (value is True or {rest}))"
        return f"(None if (value := {call}) is None else {rest})"

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def compile(self) -> Callable[..., Any]:
        self.flush()
        if len(self.lines) == 1:
            self.add("pass")
        title = repr(f"{self.model.name}: {self.title}")[1:-1]  # a file name holds no NUL and no lone surrogate
        exec(compile(self.text, f"<{title}>", "exec"), self.names)
        function: Callable[..., Any] = self.names["generated"]
        function.__doc__ = f"# {self.title}\n{self.text}"
        return function
