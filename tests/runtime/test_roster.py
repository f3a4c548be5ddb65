"""The runs of the roster, as actors of several charts join and leave."""

from random import Random
from types import SimpleNamespace

import pytest

from fsm_actors.runtime.time.roster import Roster, runs_of


class Member:
    def __init__(self, order, program):
        self.order, self.program = order, program


def roster_of(members):
    roster = Roster(SimpleNamespace(tick_length=0.5))
    for member in members:
        roster.toggle(member)
    return roster


@pytest.mark.parametrize("programs", ["a", "ab", "aaaaaab", "abc"])
def test_mended_runs_equal_new_ones(programs):
    random = Random(programs)
    members = [Member(order, random.choice(programs)) for order in range(14)]
    roster = roster_of([])
    for _ in range(600):
        for member in random.choices(members, k=random.randrange(5)):
            roster.toggle(member)
        assert roster.runs_with(()) == runs_of([one for one in members if one in roster], 0.5)


def test_alternating_charts_are_not_planned_anew():
    members = [Member(order, "ab"[order % 2]) for order in range(100)]
    roster = roster_of(members)
    runs = roster.runs_with(())
    for member in members * 2:
        roster.toggle(member)
        assert roster.runs_with(()) is runs
