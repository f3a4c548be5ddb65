"""An annotation that cannot be resolved costs the check of its own field, and nothing else."""

import sys
from types import ModuleType

import pytest

from fsm_actors import Chart, DataError, Machine

SOURCE = """
import collections
from dataclasses import dataclass, field
from fsm_actors import transient

@dataclass
class Base:
    speed: float = 1.0

@dataclass
class Body(Base):
    class Gait(str): pass
    hp: int = 100
    link: {annotation} = transient()
    peers: list[Missing] = field(default_factory=list)
    gait: Gait = Gait("walk")

def hook(me: Context, event: {annotation}) -> Missing:
    me.data.hp -= 1
"""
LAZY = pytest.param("", marks=pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are eager"), id="lazy")


@pytest.fixture(params=[pytest.param("from __future__ import annotations", id="text"), LAZY])
def define(request, monkeypatch):
    def define(source):
        module = ModuleType("annotated")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(request.param + source, vars(module))
        return module

    return define


@pytest.mark.parametrize(
    "annotation", ["socket", "socket | None", "np.ndarray", "Pool[int]", "collections.Missing", "int[str]"]
)
def test_the_other_fields_are_still_checked(define, annotation):
    module = define(SOURCE.format(annotation=annotation))
    chart = Chart("body", data=module.Body)
    chart.on("hit", do=module.hook)
    machine = Machine(chart)
    for misfit in ({"hp": "lots"}, {"speed": "fast"}, {"peers": 3}, {"gait": 3}):
        with pytest.raises(DataError, match="takes"):
            machine.set(**misfit)
    machine.set(link=object(), peers=["anyone"])
    machine.send("hit")
    assert machine.data.hp == 99


def test_a_default_does_not_pass_for_the_type_of_its_name():
    class Diary:
        date: "date" = None

    machine = Machine(Chart("diary", data=Diary))
    machine.set(date="today")
    assert machine.data.date == "today"
