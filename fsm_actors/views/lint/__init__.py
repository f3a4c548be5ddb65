"""Lint: what is probably wrong in a chart that loads. It runs none of the chart's code.

When in doubt it says nothing, and its time grows in step with the chart's size.
"""

from __future__ import annotations

from fsm_actors.chart.model import Model
from fsm_actors.describe.analysis import analyse
from fsm_actors.errors import Where
from fsm_actors.views.lint import events, resources, settling, shadowed_rules, states, sub_behaviours, timers
from fsm_actors.views.lint.findings import Finding


def lint(model: Model, *, included: bool = False) -> list[Finding]:
    """The findings by file and line. `included` says that the chart is meant to be a part of another."""
    moves = states.Moves(model)
    reached = states.reachable(model, moves)
    findings = [
        *states.unreachable(model, reached),
        *states.dead_ends(model, moves, reached),
        *states.never_done(model, reached),
        *states.pops_without_push(model, moves),
        *sub_behaviours.discarded_visits(model),
        *shadowed_rules.shadowed(model),
        *settling.loops(model, reached),
        *settling.reading_outside(model),
        *timers.random_periods(model),
        *events.event_names(model, included=included),
        *events.unhandled_senses(model),
        *events.event_fields(model),
        *(Finding(fault.where, "needs-host", fault.cause, "error") for fault in model.needs_host if not included),
        *(() if included else resources.unhandled_preemptions([model])),
        *(
            Finding(fault.where, f"unknown-{what}", fault.cause)
            for does in analyse(model).values()
            for what, fault in does.misses
        ),
    ]
    if included:  # the chart around it may enter, leave and push its states
        findings = [finding for finding in findings if finding.code not in ("dead-end", "pop-without-push")]
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.where or Where(""))
