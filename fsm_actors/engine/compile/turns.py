"""The loop that gives many entities of one chart their turns."""

from __future__ import annotations

from fsm_actors.chart.model import Node, Rule
from fsm_actors.engine.compile.codegen import _Writer
from fsm_actors.engine.run import settle, ticking
from fsm_actors.engine.run.program import Function, Program

_MOST_BRANCHES = 12  # beyond this, a chain of tests in the turn loop costs more than it saves


def turn_loop(program: Program) -> Function:
    """`ticking.turn_each` with the guards and updates of each leaf written into the loop."""
    poll = program.poll
    plain = program.width == 1 and not (program.traced or program.needs_settling or program.has_paused_hooks)
    leaves = [node for node in program.model.nodes if plain and not node.states and not node.history]
    leaves = [leaf for leaf in leaves if (poll is not None and poll.chains[leaf.index]) or program.updaters(leaf.index)]
    if not 0 < len(leaves) <= _MOST_BRANCHES:
        return ticking.turn_each
    writer = _Writer(program, "turns", "entities, dt")
    conclude = "if me.work is not None: me.conclude()"

    def add_poll(rule: Rule, leaf: Node) -> None:
        def fire() -> None:
            writer.add("me.fresh = 0")
            writer.take(rule, leaf)
            writer.add(writer.run(ticking.finish_turn, "me", "dt"), conclude, "continue")

        writer.ask(rule, fire, in_loop=True)

    with writer.block("for me in entities:"):
        writer.add("leaf = me.at[0]")
        for leaf in leaves:
            with writer.block(f"if leaf == {leaf.index}:"):
                rules = poll.chains[leaf.index] if poll is not None else []
                for rule in rules:
                    add_poll(rule, leaf)
                if rules:
                    with writer.block("if me.work is not None:"):
                        writer.add("me.fresh = 0", writer.run(ticking.finish_turn, "me", "dt"), conclude, "continue")
                for node in program.updaters(leaf.index):
                    writer.hooks(node, "update")
                with writer.block("if me.work is not None:"):
                    writer.add(writer.run(settle.settle, "me", "raw"), "me.conclude()")
                writer.add("continue")
        writer.add("me.stop_ticking()")
    return writer.compile()
