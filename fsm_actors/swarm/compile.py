"""Makes the `Plan` of a chart. Whatever columns cannot do is refused here, all faults together.

Code is compiled, which refuses what has no array form, and then tried on a swarm of no entities, which refuses types
that do not fit.
"""

from __future__ import annotations

from fsm_actors.chart.model import Action, Model
from fsm_actors.errors import ChartError, Fault, Where
from fsm_actors.swarm.language.agreement import disagreements
from fsm_actors.swarm.language.layer_use import plan_turns
from fsm_actors.swarm.language.running import compile_action, rehearse
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Unfit


def plan_of(model: Model) -> Plan:
    plan: Plan | None = model.compiled.get(Plan)
    if plan is None:
        plan = model.compiled[Plan] = _compile(model)
    return plan


def _compile(model: Model) -> Plan:
    plan = Plan(model)
    plan.faults += [fault_in(action, cause) for action, cause in plan_turns(plan)]
    for action in model.actions():
        if action.kind not in ("task", "request"):  # the plan has refused these
            try:
                plan.code[action] = compile_action(plan, action)
            except Unfit as refusal:
                plan.faults.append(fault_in(action, str(refusal)))
    plan.lay_out()
    nobody = SwarmState(plan, 0)
    nobody.clock.advance(1.0)  # so that a division by `dt` or `now` shows its type
    for action, code in plan.code.items():
        try:
            rehearse(nobody, action, code)
        except (Unfit, OverflowError) as refusal:
            plan.faults.append(fault_in(action, str(refusal)))
    if plan.faults:
        raise ChartError(sorted(plan.faults, key=lambda fault: fault.where or Where("")))
    plan.differences |= disagreements(plan)
    return plan


def fault_in(action: Action, cause: str) -> Fault:
    label = " ".join(action.label[:200].split())
    return Fault(
        action.where, f"in the {action.kind} `{label:.70}` of {action.node.path or action.node.name!r}: {cause}"
    )
