"""Prints the Python that the engine generates for a chart file: `python -m fsm_actors.engine CHART [BINDINGS.py]`."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from fsm_actors.chart.build import build
from fsm_actors.chart.loading import load_bindings, read_file
from fsm_actors.chart.model import Rule
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.run.program import Program
from fsm_actors.errors import FsmError


def _uses_stack(rule: Rule) -> bool:
    return rule.move in ("push", "pop") and not rule.node.states and rule.node.slot == rule.scope.slot


def listing(program: Program) -> Iterator[str]:
    """The start, the turn loop, each trigger's code for each leaf in which it has rules, and pushes and pops."""
    names = {rule.pattern for rule in program.model.rules() if rule.trigger == "on"}
    routes = [program.inbound[name].route for name in sorted(names)]
    routes += [route for route in (program.always, program.poll) if route is not None]
    routes += [*program.timed.values(), *program.done.values()]
    leaves = [node.index for node in program.model.nodes if not node.states and not node.history]
    functions = [program.start, program.turn_each]
    functions += [route.alone[leaf] for route in routes for leaf in leaves if route.chains[leaf]]
    functions += [program.steps[rule, rule.node.index] for rule in program.model.rules() if _uses_stack(rule)]
    functions += program.inherited.values()
    return (function.__doc__ or "" for function in functions if function.__name__ == "generated")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        spec = read_file(sys.argv[1], load_bindings(sys.argv[2]) if sys.argv[2:] else None)
    except (FsmError, OSError) as error:
        sys.exit(str(error))
    print("\n".join(listing(compiled(build(spec), False))))
