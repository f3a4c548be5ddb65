"""A machine that threads share, and subclasses of `Machine`."""

import copy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_actors import Chart, Machine, UsageError
from fsm_actors.api import threads
from fsm_actors.errors import FsmWarning


@pytest.fixture
def chart():
    chart = Chart("counter", data={"n": 0})
    chart.on_update("n += 1")

    @chart.handle("take")
    def take(me):
        n = me.data.n
        (lambda: None)()  # threads can change places at a call
        me.data.n = n + 1
        return n

    chart.handle("call")(lambda me, event: event.function(me))
    return chart


@pytest.mark.parametrize("settles", [False, True])
def test_threads_lose_no_event_and_no_reply(chart, settles):
    if settles:
        chart.always(when="n < 0", do="n = 0")
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            for machine in [Machine(chart) for _ in range(5)]:
                jobs = [pool.submit(lambda m=machine: [m.send("take") for _ in range(1000)]) for _ in range(4)]
                assert sorted(reply for job in jobs for reply in job.result()) == list(range(4000))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda machine: machine.send("take"), 5),
        (lambda machine: machine.tick(1) or machine.data.n, 6),
        (lambda machine: machine.set(n=9) or machine.data.n, 9),
        (lambda machine: machine.unset() or machine.data.n, 0),
        (lambda machine: machine.hold("up") or machine.data.n, 5),
        (lambda machine: machine.release("up") or machine.data.n, 5),
        (lambda machine: machine.choices() and machine.data.n, 5),
        (lambda machine: machine.explain("take") and machine.data.n, 5),
        (lambda machine: Machine.restore(machine.chart, machine.snapshot()).data.n, 5),
        (lambda machine: copy.copy(machine).data.n, 5),
    ],
)
def test_a_call_waits_for_the_step_of_another_thread(chart, monkeypatch, call, expected):
    machine, arrived, turn_at, jobs = Machine(chart), threading.Event(), threads.turn_at, []
    monkeypatch.setattr(threads, "turn_at", lambda machine: arrived.set() or turn_at(machine))

    def step(me):
        arrived.clear()
        me.data.n = -1
        jobs.append(pool.submit(call, machine))
        jobs[-1].add_done_callback(lambda _: arrived.set())
        arrived.wait(10)
        me.data.n = 5

    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):  # the first meeting, and one when there are turns already
            machine.send("call", function=step)
            assert jobs[-1].result() == expected


def test_a_hook_that_waits_for_a_thread_gets_an_error_and_can_still_send(chart, monkeypatch):
    monkeypatch.setattr(threads, "PATIENCE", 0.01)
    machine = Machine(chart)

    def step(me):
        with pytest.raises(UsageError, match=r"another thread .* 'counter'"):
            pool.submit(machine.send, "take").result()
        return machine.send("take"), me.data.n

    with ThreadPoolExecutor(1) as pool:
        assert [machine.send("call", function=step) for _ in range(2)] == [(None, 0), (None, 1)]
    assert machine.send("take") == 2


def test_a_send_by_way_of_another_machine_is_queued(chart):
    first, second = Machine(chart), Machine(chart)
    assert first.send("call", function=lambda _: second.send("call", function=lambda _: first.send("take"))) is None
    assert first.data.n == 1


class Counter(Machine):
    __slots__ = ("__secret", "__dict__", "unused")

    def __init__(self, chart, label):
        super().__init__(chart)
        self.label, self.__secret, self.aliases = label, ["s"], [self, self.data]

    def secret(self):
        return self.__secret


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_its_class_and_attributes(chart, duplicate):
    counter = Counter(chart, "till")
    twin = duplicate(counter)
    twin.send("take")
    assert (type(twin), twin.label, twin.data.n, counter.data.n) == (Counter, "till", 1, 0)
    assert twin.secret() == ["s"] and twin.secret() is not counter.secret()
    assert twin.aliases[0] is twin and twin.aliases[1] is twin.data


def test_an_attribute_that_cannot_be_copied_is_shared(chart):
    counter = Counter(chart, [threading.Lock()])
    counter.again = counter.label
    with pytest.warns(FsmWarning, match="shares '(label|again)'"):
        twin = copy.deepcopy(counter)
    assert twin.label is twin.again is counter.label


@pytest.mark.filterwarnings("error")
def test_restore_gives_the_class_that_it_is_called_on(chart):
    counter = Counter(chart, "till")
    saved = counter.snapshot()
    counter.send("take")
    assert type(Counter.restore(chart, saved)) is Counter and type(Machine.restore(chart, saved)) is Machine
    with pytest.warns(FsmWarning, match=r"leaves this one as it is.*Counter\.restore") as warnings:
        restored = counter.restore(chart, saved)
    assert (type(restored), restored.data.n, counter.data.n, warnings[0].filename) == (Counter, 0, 1, __file__)
