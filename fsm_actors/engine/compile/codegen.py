"""Specialised Python for a chart, written piece by piece on first use.

Entering a state and leaving it (`states`), and asking a rule (`rules`), are each written down once. Here they become
the small functions that `choose` and `step` call. Where the active leaf alone decides what is asked, left and entered,
`dispatcher` lays the same pieces end to end in one function, so that an event costs one call.
`python -m fsm_actors.engine CHART` prints the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from fsm_actors.chart import scopes
from fsm_actors.chart.model import Acquisition, Node, Rule
from fsm_actors.engine.compile.rules import Writer
from fsm_actors.engine.run.program import Function, Program

_MOST_INHERITED = 8  # a state with more rules for one trigger has one function for them, not a copy in each leaf


def state_change(program: Program, kind: str, node: Node) -> Function:
    writer = Writer(program, f"{kind} {node.label}")
    (writer.arrive if kind in ("enter", "resume") else writer.depart)(node, kind)
    return writer.compile()


def hooks(program: Program, kind: str, nodes: Sequence[Node]) -> Function:
    """Runs the hooks of one kind, and returns whether any ran."""
    timed = kind in ("update", "paused")
    writer = Writer(program, f"{kind} hooks of {nodes[-1].label}", "me, dt" if timed else "me, raw")
    writer.add("ran = False")
    for node in nodes:
        skips = kind == "update" and program.poll is not None
        with writer.under([f"not me.fresh & {1 << node.cell}"] * skips):
            writer.hooks(node, kind, "ran = True")
    writer.add("return ran")
    return writer.compile()


def effects(program: Program, rule: Rule) -> Function:
    writer = Writer(program, f"effects in {rule.node.label}")
    writer.statements(rule.effects)
    return writer.compile()


def arguments(program: Program, rule: Rule) -> Function:
    """Gives the checked values of a rule's `args`. What an expression gives is copied and weighed, as for a field."""
    from fsm_actors.chart.language import owners

    assert rule.args is not None
    writer = Writer(program, f"args in {rule.node.label}")
    with writer.guarded():
        writer.add("values = {}")
        for name, action in rule.args.values.items():
            writer.call(action, "given = {}")
            value = writer.run(owners.stored, "given", "me", "me.sender") if action.expression else "given"
            checked = writer.run(rule.args.part.schema.checked, f"{{{writer.name(name)}: {value}}}")
            writer.add(f"values |= {checked}")
            writer.places[len(writer.lines)] = action
        writer.add("return values")
    return writer.compile()


def request(program: Program, acquisition: Acquisition) -> Function:
    writer = Writer(program, f"request in {acquisition.node.label}")
    writer.request(acquisition)
    return writer.compile()


def asker(program: Program, rule: Rule, *, handle: bool = True) -> Function:
    """Asks one rule, running its handler if told to, and moves nothing. BUBBLE means no."""
    writer = Writer(program, f"ask {rule.node.label}")
    writer.ask(rule, lambda: writer.answer(rule, then=lambda: None) if handle else writer.add("return None"))
    writer.add("return BUBBLE")
    return writer.compile()


def dispatcher(program: Program, title: str, chain: Sequence[Rule], leaf: Node | None) -> Function:
    """Asks rules whose states all hold `leaf`, so that at most one is chosen, and takes its step.

    With no `leaf`, they are those of one state, and the function serves all leaves inside it.
    """
    writer = Writer(program, f"{title} in {(leaf or chain[0].node).label}")

    def add(rule: Rule) -> None:
        writer.ask(rule, lambda: writer.answer(rule, then=lambda: writer.take(rule, leaf)))

    for node, group in groupby(chain, lambda rule: rule.node):
        rules = tuple(group)
        if leaf is not None and node is not leaf and len(rules) > _MOST_INHERITED:
            shared = writer.run(program.inherited[title, rules], "me", "raw")
            writer.add(f"if (reply := {shared}) is not BUBBLE: return reply")
        else:
            for rule in rules:
                add(rule)
    writer.add("return BUBBLE")
    return writer.compile()


def single_step(program: Program, rule: Rule, leaf: int) -> Function:
    """The step of a rule that is the only one chosen, where `leaf` is active in the slot of its scope."""
    writer = Writer(program, f"step from {program.model.nodes[leaf].label}")
    writer.move(rule, program.model.nodes[leaf])
    return writer.compile()


def starter(program: Program) -> Function:
    writer, root = Writer(program, "start"), program.model.root
    for node in program.model.nodes:
        writer.hooks(node, "setup")
    writer.enter_all((root, *scopes.inside(root, (), {})), ends_call=True)
    return writer.compile()


def ender(program: Program, leaf: int) -> Function:
    """Exits all states of a machine that has one leaf and no visits."""
    writer = Writer(program, f"end in {program.model.nodes[leaf].label}")
    for node in reversed(program.model.nodes[leaf].lineage):
        writer.depart(node, "exit", may_have_visit=False)
    return writer.compile()
