"""Lint for states: those that cannot be entered, cannot be left, or cannot be done.

Any guard is taken to hold some time and any event to come, so what is reported is certain.
"""

from __future__ import annotations

from collections.abc import Iterator

from fsm_actors.chart import scopes
from fsm_actors.chart.model import Model, Node, Rule
from fsm_actors.chart.spec import RuleSpec
from fsm_actors.describe.analysis import analyse
from fsm_actors.errors import IllegalTransition
from fsm_actors.views.lint.findings import Finding


class Moves:
    """Every move of a chart by its source: the declared ones, and those that its code spells out."""

    def __init__(self, model: Model) -> None:
        self.of = {node: [rule for rule in node.rules if rule.move in ("to", "push", "pop")] for node in model.nodes}
        self.unknown_moves: dict[Node, set[str]] = {}  # states whose code may go anywhere, by "to" or "push"
        self.stopping: set[Node] = set()
        for action, does in analyse(model).items():
            node = action.node
            if does.unknown_moves:
                self.unknown_moves.setdefault(node, set()).update(does.unknown_moves)
            if does.stops:
                self.stopping.add(node)
            if does.pops:
                self.of[node].append(Rule(RuleSpec(action.where, "pop"), node, action.part, "code"))
            for kind, target in does.moves:
                rule = Rule(RuleSpec(action.where, kind), node, action.part, "code")
                try:
                    scopes.aim(rule, [target])
                except IllegalTransition:
                    self.unknown_moves.setdefault(node, set()).add(kind)  # it may be one of several targets
                else:
                    self.of[node].append(rule)


def reachable(model: Model, moves: Moves) -> set[Node]:
    reached: set[Node] = set()
    started: set[Node] = set()
    wanted = [model.root]  # states to enter, and go on into by their defaults
    opened: set[Node] = set()
    while wanted:
        target = wanted.pop()
        if target in started:
            continue
        started.add(target)
        wanted += target.initial or ([target.parent] if target.history and target.parent else target.states[:1])
        if target.history and target.parent and target in target.parent.initial and not target.initial:
            wanted += target.parent.states[:1]
        for node in target.lineage:
            if node in reached:
                continue
            reached.add(node)
            wanted += node.states if node.parallel else ()
            wanted += (onward for rule in moves.of[node] for onward in rule.targets)
            home = (node.part.outer or node.part).root if node is node.part.root else node.part.root
            if node in moves.unknown_moves and node.allow is not None:
                wanted += node.allow
            elif node in moves.unknown_moves and home not in opened:
                opened.add(home)
                wanted += home.walk()
    return reached


def unreachable(model: Model, reached: set[Node]) -> Iterator[Finding]:
    for node in model.nodes:
        if node not in reached and node.parent in reached and not node.history:
            yield Finding(
                node.where, "unreachable", f"nothing leads to {node.path!r}; add a rule that does, or remove it"
            )


def never_done(model: Model, reached: set[Node]) -> Iterator[Finding]:
    def lacking(node: Node) -> Node | None:
        if node.parallel:
            return next(filter(None, map(lacking, node.states)), None)
        return None if any(child.final for child in node.states) else node

    for node in model.nodes:
        rule = next((rule for rule in node.rules if rule.trigger == "done"), None)
        if rule and node in reached and (culprit := lacking(node)):
            cause = f"{culprit.label!r} has no final child; mark one `final`"
            yield Finding(rule.where, "never-done", f"`done` in {node.label!r} never fires: {cause}")


def dead_ends(model: Model, moves: Moves, reached: set[Node]) -> Iterator[Finding]:
    ways_out: dict[Node, set[Node | None]] = {}  # for a state whose whole inside can be left, where to
    leaving_regions: dict[Node, set[Node]] = {}  # for a parallel state, the regions whose rules leave all of it

    def leave(source: Node, scope: Node, areas: tuple[Node, ...], target: Node | None) -> None:
        for area in areas:
            ways_out.setdefault(source if area.holds(source) else area, set()).add(target)
        for node in source.lineage[len(scope.lineage) : -1]:
            if node.parallel and any(map(node.overlaps, areas)):
                leaving_regions.setdefault(node, set()).add(node.toward(source))

    for node in reached:
        if node in moves.unknown_moves or node in moves.stopping:
            leave(node, model.root, (model.root,), None)
        for rule in moves.of[node]:
            if rule.move == "pop":
                leave(node, model.root, (model.root,), None)
            elif rule.trigger != "done" or any(above.parallel for above in node.lineage[:-1]):
                source = next((child for child in node.states if child.final), node) if rule.trigger == "done" else node
                leave(source, rule.scope, rule.regions or (rule.scope,), rule.targets[0])

    def can_leave(leaf: Node) -> bool:
        return any(
            len(ways := ways_out.get(node, ())) > (leaf in ways)
            or (node is not leaf and len(regions := leaving_regions.get(node, ())) > (node.toward(leaf) in regions))
            for node in leaf.lineage
        )

    finishes = {node.parent for node in model.nodes if node.final}
    for node in model.nodes:
        parent = node.parent
        if node not in reached or node.states or node.final or node.history or parent is None or parent.parallel:
            continue
        if len(parent.states) == 1 or node.rules or node.tasks or "update" in node.hooks or can_leave(node):
            continue
        message = f"nothing leaves {node.path!r}; add a rule, or mark it `final`"
        # A chart with no final state around here may well keep its actors in a last state.
        if not finishes.isdisjoint(node.lineage):
            yield Finding(node.where, "dead-end", message)
        elif "enter" not in node.hooks:
            yield Finding(node.where, "dead-end", message, "note")


def pops_without_push(model: Model, moves: Moves) -> Iterator[Finding]:
    if any("push" in kinds for kinds in moves.unknown_moves.values()):
        return
    stacks = {rule.scope for rules in moves.of.values() for rule in rules if rule.move == "push"}
    for node, rules in moves.of.items():
        for rule in rules:
            if rule.move == "pop" and stacks.isdisjoint(node.lineage):
                cause = "no `push` leaves a frame for it; enter the state with `push`, or leave it with `to`"
                yield Finding(rule.where, "pop-without-push", f"the `pop` in {node.label!r} never fires: {cause}")
