"""Makes the `Plan` of a chart, or raises one `ChartError` that lists everything a swarm cannot run.

Compiling an action refuses what has no array form. A *dry run* of the result, on a swarm of no entities, then refuses
wrong types.
"""

from __future__ import annotations

from importlib.util import find_spec

from fsm_actors.chart.model import Action, Model
from fsm_actors.errors import ChartError, Fault, in_file_order
from fsm_actors.extras import require
from fsm_actors.swarm.language.actions import compile_action, dry_run
from fsm_actors.swarm.language.differences import find_differences
from fsm_actors.swarm.language.layer_use import plan_turns
from fsm_actors.swarm.language.statements import Statements
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Unfit, reworded


def plan_of(model: Model, *, native: bool = False) -> Plan:
    """Raises `MissingExtra` for a `native` plan without Numba."""
    if native:
        if find_spec("numba") is None:  # importing it is slow, and needless while the cache has all kernels
            require("numba", "fast")
        from fsm_actors.swarm.native import threads

        threads.count()  # a wrong setting is refused now, and not in the middle of a step
    plan: Plan | None = model.compiled.get((Plan, native))
    if plan is None:
        plan = model.compiled[Plan, native] = _compile(Plan(model, native=native))
    return plan


def _compile(plan: Plan) -> Plan:
    model, back_end = plan.model, Statements
    if plan.native:
        from fsm_actors.swarm.native.actions import Compiled
        from fsm_actors.swarm.native.fusion import Fusion

        back_end = Compiled
    plan.faults += [fault_in(action, cause) for action, cause in plan_turns(plan)]
    for action in model.actions():
        if action.kind not in ("task", "request", "argument"):  # the plan has refused these
            try:
                plan.code[action] = compile_action(back_end(plan, action))
            except Unfit as refusal:
                plan.faults.append(fault_in(action, str(refusal)))
    plan.lay_out()
    nobody = SwarmState(plan, 0)
    nobody.clock.advance(1.0)  # so that a division by `dt` or `now` shows its type
    for action, code in plan.code.items():
        try:
            dry_run(nobody, action, code)
        except (Unfit, OverflowError) as refusal:
            plan.faults.append(fault_in(action, str(reworded(refusal))))
    if plan.faults:
        raise ChartError(in_file_order(plan.faults))
    if plan.native:
        plan.fusion = Fusion(plan)
    plan.differences |= find_differences(plan)
    return plan


def uncompiled_parts(plan: Plan) -> list[str]:
    lines = []
    for action in plan.code:
        for part, reason in list(plan.uncompiled.get(action, ())):
            is_whole = part in ("", " ".join(action.label.split()))
            lines.append(str(fault_in(action, reason if is_whole else f"for `{part:.70}`, {reason}")))
    return lines


def fault_in(action: Action, cause: str) -> Fault:
    label = " ".join(action.label[:200].split())
    what = "`sense`" if hasattr(action.function, "senses") else f"{action.kind} `{label:.70}`"
    return Fault(action.where, f"in the {what} of {action.node.path or action.node.name!r}: {cause}")
