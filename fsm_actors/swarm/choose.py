"""Chooses the rules that an event fires for each entity, as `engine.run.choose` does for one machine.

Each rule is asked once, for all the entities that could take it. Entities are never grouped by the combination of rules
that they chose, since a chart with many regions has as many combinations as entities.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fsm_actors.chart.model import Node, Rule
from fsm_actors.swarm import stacks
from fsm_actors.swarm.language.actions import ask_guard, run_handler
from fsm_actors.swarm.language.layers import in_turns
from fsm_actors.swarm.rows import Array, Block, anyone, blocks, joined, pick
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.step import Chosen, take


def fire(crowd: SwarmState, rules: Sequence[Rule], selection: Array, event: Any) -> Array:
    """Asks `rules`, which are in asking order, and takes the step. Returns those for which one was chosen."""
    taken = []
    for some in in_turns(crowd, rules, selection):
        chosen = choose(crowd, rules, some, event)
        take(crowd, chosen, event)
        taken.append(takers(crowd, chosen))
    return joined(taken)


def takers(crowd: SwarmState, chosen: Chosen) -> Array:
    if len(chosen) < 2 or crowd.model.root.width == 1:
        return joined([rows for _, rows in chosen])
    for _, rows in chosen:
        crowd.scratch.add(rows)
    return joined(crowd.scratch.clear())


def choose(crowd: SwarmState, rules: Sequence[Rule], selection: Array, event: Any) -> Chosen:
    if crowd.plan.fusion is None:
        return _rule_by_rule(crowd, rules, selection, event)
    chosen: Chosen = crowd.plan.fusion.choose(crowd, rules, selection, event, _rule_by_rule)
    return chosen


def _rule_by_rule(crowd: SwarmState, rules: Sequence[Rule], selection: Array, event: Any) -> Chosen:
    chosen: dict[Rule, list[Array]] = {}
    for block, selected in blocks(selection) if rules else ():
        answered: dict[Node, Array] = {}
        for rule in rules:
            node = rule.node
            mask = crowd.table.has(node, block)
            if selection is not crowd.everyone:
                mask &= selected
            for other, taken in answered.items():
                if other.overlaps(node):
                    np.greater(mask, taken, out=mask)
            if not anyone(mask):
                continue
            mask = permitted(crowd, rule, block, mask)
            if rule.guard:
                mask = ask_guard(crowd, rule.guard, block, mask, event)
            rows = pick(block, mask)
            if len(rows) and (rule.handler is None or run_handler(crowd, rule.handler, rows, event)):
                answered[node] = answered[node] | mask if node in answered else mask
                chosen.setdefault(rule, []).append(rows)
    return [(rule, joined(chosen[rule])) for rule in rules if rule in chosen]


def is_conditional(rule: Rule) -> bool:
    """Whether the rule has a condition besides its state and its guard, which `permitted` tests."""
    return rule.trigger == "gather" or bool(rule.events) or rule.move in ("push", "pop")


def permitted(crowd: SwarmState, rule: Rule, block: Block, mask: Array) -> Array:
    """Narrows `mask` to the entities that meet every condition of `rule` except its guard."""
    if rule.trigger == "gather":
        bits = sum(crowd.plan.heard_bits[rule].values())
        mask &= crowd.table["heard", rule.node.cell][block] & bits == bits
    else:
        for name in rule.events:
            mask &= _in_event_set(crowd, rule, name, block)
    if rule.move == "push":
        mask &= ~np.logical_and.reduce([crowd.table.has(target, block) for target in rule.targets])
    elif rule.move == "pop":
        mask &= stacks.can_pop(crowd, rule, block)
    return mask


def _in_event_set(crowd: SwarmState, rule: Rule, wanted: str, block: Block) -> Any:
    found: Any = False
    for names in (crowd.sent, crowd.held):
        for name, mask in names.items():
            if rule.part.local(name) == wanted:
                found = found | mask[block]
    return found
