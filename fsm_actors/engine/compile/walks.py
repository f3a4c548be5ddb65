"""Code that visits the active states of all regions, to run their update hooks or to ask their rules.

It has the shape of the chart: regions follow each other, and the children of a compound state are told apart by a
binary search on the active leaf. So each hook and guard is written once, however many configurations there are.
A state with too much inside it becomes a table of such functions, each generated when it is first needed.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any, Final

from fsm_actors.chart.events import BUBBLE
from fsm_actors.chart.model import Action, Node, Rule
from fsm_actors.engine.compile.happy_path import HappyPathWriter
from fsm_actors.engine.compile.rules import Writer
from fsm_actors.engine.run import choose
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Function, Lazy, Program, Route

_MOST_INSIDE = 64  # hooks or rules below one compound state; with more, a call costs less than the search
_MOST_LINES = 3000  # a function of this length writes no further compound state in line
_MOST_INDENTS: Final = 40  # Python allows 100
_MOST_PRIORITIES = 8  # each is a walk of its own
_MOST_RIVALS = 12  # rules of other regions that a rule's own function asks in line
_INDEX: Final = attrgetter("index")

Found = Callable[[str], str]
"""Gives the line that ends a search, for the text of the rule that was found."""


class _Walk:
    """Generated code has the locals `at`, and `leafN` once it has read `at[N]`."""

    def __init__(self, program: Program, title: str, parameters: str, sizes: Mapping[Node, int]) -> None:
        self.program, self._title, self._parameters, self._sizes = program, title, parameters, sizes
        self._nodes = sorted(sizes, key=_INDEX)
        self._totals = [0, *accumulate(sizes[node] for node in self._nodes)]
        self.functions: Lazy[Node, Function] = Lazy(self._function)  # each walks one active state and all inside it
        self._tables: Lazy[Node, list[Function]] = Lazy(self._table)

    def write(self, writer: Writer, node: Node, how: Any) -> None:
        """Writes the walk of `node`, which is active. `how` tells a subclass what to do with the result."""
        raise NotImplementedError

    def _write_call(self, writer: Writer, function: str, how: Any) -> None:
        raise NotImplementedError

    def _write_body(self, writer: Writer, node: Node) -> None:
        raise NotImplementedError

    def resume(self, top: Node, item: Any, me: Entity, argument: Any) -> Any:
        """Does the rest of the walk of `top`, once the rule or hook `item` has raised."""
        raise NotImplementedError

    def size(self, node: Node) -> int:
        """How much there is to do in `node` and inside it."""
        return self._sizes.get(node, 0) + self._size_inside(node)

    def _span(self, node: Node) -> tuple[int, int]:
        return bisect_right(self._nodes, node.index, key=_INDEX), bisect_right(self._nodes, node.last, key=_INDEX)

    def _size_inside(self, node: Node) -> int:
        start, end = self._span(node)
        return self._totals[end] - self._totals[start]

    def _function(self, node: Node) -> Function:
        writer = HappyPathWriter(self.program, f"{self._title} from {node.label} down", self._parameters)
        writer.resume = partial(self.resume, node)
        writer.add(*["at = me.at"] * bool(self._size_inside(node)))
        writer.keep_data()
        with writer.handled(f"return resume({self._parameters})"):
            writer.outermost = writer.depth
            self._write_body(writer, node)
        return writer.compile()

    def _write_inside(self, writer: Writer, node: Node, how: Any) -> None:
        if not (size := self._size_inside(node)):
            return
        if node in writer.known:
            if child := writer.known[node]:
                self.write(writer, child, how)
            return
        if not node.parallel and (
            size > _MOST_INSIDE or len(writer.lines) > _MOST_LINES or writer.depth > _MOST_INDENTS
        ):
            self._write_call(writer, f"{writer.name(self._tables[node], 'table')}[at[{node.slot}]]", how)
            writer.may_have_work = True
            return
        children = list(dict.fromkeys(map(node.toward, self._nodes[slice(*self._span(node))])))
        if node.parallel:
            for child in children:
                self.write(writer, child, how)
            return
        leaf = f"leaf{node.slot}"
        reads = node.slot not in writer.slots_read
        if reads and len(children) == 1 and not children[0].states:
            leaf, reads = f"at[{node.slot}]", False
        if reads:
            writer.add(f"{leaf} = at[{node.slot}]")
            writer.slots_read.add(node.slot)

        def branch(children: Sequence[Node], possible: Sequence[Node]) -> None:
            child = children[len(children) // 2]
            if len(children) > 1:
                middle, cut = len(children) // 2, bisect_left(possible, child.index, key=_INDEX)
                with writer.block(f"if {leaf} < {child.index}:"):
                    branch(children[:middle], possible[:cut])
                with writer.block("else:"):
                    branch(children[middle:], possible[cut:])
            elif len(possible) == 1:
                self.write(writer, child, how)
            else:
                with writer.block(f"if {_among(leaf, child, possible)}:"):
                    self.write(writer, child, how)

        branch(children, node.states)
        if reads and writer.depth > writer.outermost:
            writer.slots_read.remove(node.slot)

    def _table(self, top: Node) -> list[Function]:
        """By leaf, the walk inside `top`. It is a list because Python reads those fastest."""

        def fill(me: Entity, argument: Any) -> Any:
            leaf = me.at[top.slot]
            table[leaf] = self._function_below(top, leaf)
            return table[leaf](me, argument)

        table: list[Function] = [fill] * (top.last + 1)
        return table

    def _function_below(self, top: Node, leaf: int) -> Function:
        """For the child of `top` that holds `leaf`. It passes over the states that would only be further tables."""
        for node in self.program.model.nodes[leaf].lineage[len(top.lineage) :]:
            if node in self._sizes or node.parallel or self._size_inside(node) <= _MOST_INSIDE:
                break
        return self.functions[node] if self.size(node) else _nothing


def _among(leaf: str, child: Node, possible: Sequence[Node]) -> str:
    """A test of whether `child` is the one of its `possible` siblings that is active."""
    if not child.states:
        return f"{leaf} == {child.index}"
    if child is possible[0]:
        return f"{leaf} <= {child.last}"
    return f"{leaf} > {child.index}" + ("" if child is possible[-1] else f" and {leaf} <= {child.last}")


def _nothing(me: object, argument: object) -> None:
    return None


class Updates(_Walk):
    """The update hooks, in document order. If `how` is true, the local `ran` is set when one runs."""

    def __init__(self, program: Program) -> None:
        sizes = {node: len(node.hooks["update"]) for node in program.model.nodes if "update" in node.hooks}
        super().__init__(program, "update hooks", "me, dt", sizes)
        self._single_hooks = Lazy(self._single_hook)

    def write(self, writer: Writer, node: Node, how: bool) -> None:
        writer.hooks(node, "update", *["ran = True"] * how)
        self._write_inside(writer, node, how)

    def _write_call(self, writer: Writer, function: str, how: bool) -> None:
        writer.add(f"if {function}(me, dt): ran = True" if how else f"{function}(me, dt)")

    def _write_body(self, writer: Writer, node: Node) -> None:
        certain = always_updates(node)
        writer.add(*["ran = False"] * (not certain))
        self.write(writer, node, not certain)
        writer.add("return True" if certain else "return ran")

    def resume(self, top: Node, item: tuple[Action, ...], me: Entity, dt: float) -> bool:
        hooks = [hook for node in me.active(top) for hook in node.hooks.get("update", ())]
        noted = me.work is not None and (me.work.fatal or any(action in item for _, action in me.work.errors))
        for hook in hooks[hooks.index(item) + noted :]:
            self._single_hooks[hook](me, dt)
        return True

    def _single_hook(self, hook: tuple[Action, ...]) -> Function:
        writer = Writer(self.program, "an update hook", "me, dt")
        writer.statements(hook)
        return writer.compile()


def always_updates(node: Node) -> bool:
    return any(hook and hook[0].mode is None for hook in node.hooks.get("update", ()))


class _Guards(_Walk):
    """The rules of one priority, innermost first, until one is enabled or its guard is interrupted."""

    def __init__(self, route: Route, rules: Mapping[Node, Sequence[Rule]]) -> None:
        super().__init__(route.program, route.title, "me, raw", {node: len(own) for node, own in rules.items()})
        self._route, self._rules = route, rules

    def write(self, writer: Writer, node: Node, how: Found) -> None:
        self._write_inside(writer, node, how)
        for rule in self._rules.get(node, ()):
            line = how(writer.name(rule))
            writer.ask(rule, lambda: writer.add(line), interrupted=line)  # noqa: B023  # it is called at once

    def _write_call(self, writer: Writer, function: str, how: Found) -> None:
        writer.add(f"if (found := {function}(me, raw)) is not None: {how('found')}")

    def _write_body(self, writer: Writer, node: Node) -> None:
        self.write(writer, node, "return {}".format)
        writer.add("return None")

    def resume(self, top: Node, item: Rule, me: Entity, event: Any) -> Rule | None:
        rules = self._route.candidates(me)
        own = [rule for rule in rules if rule.priority == item.priority and top in rule.node.lineage]
        return choose.enabled_from(me, own, item, event)


class Search:
    """Chooses among the rules of a route with no handlers, as `choose` does, for the case that few are enabled.

    The walk stops at the first enabled rule. That rule's function in `firings` asks the other regions, and takes the
    step itself unless one of them answers too.
    """

    def __init__(self, route: Route) -> None:
        self._route, self._program = route, route.program
        by_priority: dict[float, dict[Node, list[Rule]]] = {}
        for node, rules in route.rules.items():
            for rule in sorted(rules, key=attrgetter("number")):
                by_priority.setdefault(rule.priority, {}).setdefault(node, []).append(rule)
        levels = sorted(by_priority, reverse=True) if len(by_priority) <= _MOST_PRIORITIES else ()
        self._walks = {level: _Guards(route, by_priority[level]) for level in levels}
        self.firings: Lazy[Rule, Function] = Lazy(self._firing)

    def write(self, writer: Writer, found: Found) -> None:
        """For a machine that has not finished."""
        for walk in self._walks.values():
            walk.write(writer, self._program.model.root, found)
        if not self._walks:
            first = writer.run(choose.first_enabled, "me", self._route, "raw")
            writer.add(f"if (found := {first}) is not None: {found('found')}")
            writer.may_have_work = True

    def resume(self, rule: Rule, me: Entity, event: Any) -> Function | None:
        """Goes on with a search in which the guard of `rule` has raised. Returns the function that fires a rule."""
        found = choose.enabled_from(me, self._route.candidates(me), rule, event)
        return None if found is None else self.firings[found]

    def function(self) -> Function:
        """The route's function, which serves all configurations."""

        def resume(rule: Rule, me: Entity, event: Any) -> Any:
            return fire(me, event) if (fire := self.resume(rule, me, event)) else BUBBLE

        writer = HappyPathWriter(self._program, self._route.title)
        writer.resume = resume
        general = writer.run(choose.choose, "me", f"{writer.name(self._route)}.candidates(me)", "raw")
        writer.add(f"if me.work is not None and me.work.broken: return {general}")
        writer.add("at = me.at", "leaf0 = at[0]", "if leaf0 < 0: return BUBBLE")
        writer.slots_read.add(0)
        writer.keep_data()
        with writer.handled("return resume(me, raw)"):
            writer.outermost = writer.depth
            self.write(writer, lambda rule: f"return {writer.name(self.firings, 'firings')}[{rule}](me, raw)")
            writer.add("return BUBBLE")
        return writer.compile()

    def _firing(self, rule: Rule) -> Function:
        route, node = self._route, rule.node
        writer = Writer(self._program, f"{route.title} fires in {node.label}")
        writer.add("if me.work is not None and me.work.fatal: return None")
        if not self._walks:
            writer.add(f"return {writer.run(choose.choose_after, 'me', route, (rule,), 'raw')}")
            return writer.compile()
        regions = [one for up in node.lineage[:-1] if up.parallel for one in up.states if not one.overlaps(node)]
        rivals = [
            (walk, region)
            for level, walk in self._walks.items()
            for region in sorted(regions, key=_INDEX)
            if (level < rule.priority or (level == rule.priority and region.index > node.index)) and walk.size(region)
        ]

        def both(found: str) -> str:
            return f"return {writer.run(choose.choose_after, 'me', route, f'({writer.name(rule)}, {found})', 'raw')}"

        if sum(walk.size(region) for walk, region in rivals) > _MOST_RIVALS:
            functions = tuple(walk.functions[region] for walk, region in rivals)
            with writer.block(f"for find in {writer.name(functions, 'rivals')}:"):
                writer.add(f"if (found := find(me, raw)) is not None: {both('found')}")
        elif rivals:
            writer.add("at = me.at")
            writer.at_rest = True
            for walk, region in rivals:
                walk.write(writer, region, both)
        writer.take(rule, None if node.states else node)
        return writer.compile()
