"""`start` runs a chart under a `Probe`, once by the generated code and once by the general path.

A probe's calls return what happened as one line: `+a` entered, `-a` exited, `~a` paused, `^a` resumed,
and whatever the chart passed to `note`.
"""

from functools import cache

import pytest
from ruamel.yaml import YAML

from fsm_actors import Chart, Machine, Observer
from fsm_actors.chart.handles import spec_of

MARKS = {"enter": "+", "exit": "-", "pause": "~", "resume": "^"}


class Steps(Observer):
    def on_step(self, step):
        pass


@cache
def parse(text):
    return YAML(typ="safe").load(text)


class Probe:
    def __init__(self, general):
        self.observer = Steps() if general else None
        self.notes = []

    def note(self, *words):
        self.notes.append(":".join(map(str, words)))

    def chart(self, text, **bindings):
        return Chart.from_dict({"chart": "test", **parse(text)}, {"note": self.note, **bindings})

    def mark(self, chart):
        for state in list(spec_of(chart).root.walk())[1:]:
            for kind, mark in () if state.history else MARKS.items():
                add = getattr(chart["/" + state.path], f"on_{kind}")
                add(lambda text=mark + state.name: self.note(text), order=-100)
        return chart

    def __call__(self, chart, data=None, *, marks=True, **bindings):
        chart = self.chart(chart, **bindings) if isinstance(chart, str) else chart
        self.machine = Machine(self.mark(chart) if marks else chart, data, observer=self.observer)
        self.started = self.seen()
        return self

    def seen(self):
        line, self.notes[:] = " ".join(self.notes), []
        return line

    def send(self, events, /, **fields):
        for event in events.split() if isinstance(events, str) else [events]:
            self.reply = self.machine.send(event, **fields)
        return self.seen()

    def tick(self, dt=1.0, times=1):
        for _ in range(times):
            self.machine.tick(dt)
        return self.seen()

    def set(self, **fields):
        self.machine.set(**fields)
        return self.seen()

    @property
    def leaves(self):
        return " ".join(path.rpartition("/")[2] for path in self.machine.states)

    def __getattr__(self, name):
        return getattr(vars(self)["machine"], name)


@pytest.fixture(params=["generated", "general"])
def start(request):
    return Probe(request.param == "general")
