"""Ctrl-C in a plain call loses nothing, wherever it lands."""

import signal
import threading
from contextlib import suppress

import pytest

from fsm_actors import Chart, Every, World
from tests.interrupting import at_line, press

NODE = Chart("node", data={"n": 0, "x": 0.0, "next": ""})
NODE.on("x", do="n += 1")
NODE.on("pass", when="event.left > 0", do=["n += 1", "send(next, 'pass', left=event.left - 1)"])
NODE.state("walk").on_update("x += random()")
NODE.state("rest")
NODE.every(2, do="send(next, 'pass', left=2)")


@pytest.fixture(autouse=True)
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def ring():
    world = World(rate=1, headless=True, shared=[])
    for name, other, update in (("a", "b", None), ("b", "a", Every(2))):
        ref = world.spawn(NODE, name, {"next": other}, update=update)
        for _ in range(3):
            ref.send_nowait("x")
    world.after_tick(lambda world: world.shared.append((world.tick, world["a"].data.n)))
    return world


def test_a_run_is_the_same_wherever_it_is_interrupted():
    ring().step(4)  # compiles the chart
    whole = ring()
    with at_line(0, None) as lines:
        whole.step(4)
        last = lines[0]  # leaving the block runs lines too
    assert last > 500
    for number in range(3, last - 5, 3):
        world = ring()
        with pytest.raises(KeyboardInterrupt), at_line(number, press):
            world.step(4)
        world.step(until=lambda world: len(world.shared) == 4)
        assert (world.digest(), world.shared, world.stats.mail) == (whole.digest(), whole.shared, whole.stats.mail)
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize("call", [World.step, World.settle, lambda world: world.advance(1)])
def test_a_long_mailbox_is_interrupted_soon_and_finished_later(call):
    chart = Chart("c", data={"n": 0})
    chart.on("x", do="n += 1")
    chart.on("press", do=lambda: signal.raise_signal(signal.SIGINT))
    world = World(headless=True)
    ref = world.spawn(chart, mailbox=10_000)
    for name in ["press", *["x"] * 5000]:
        ref.send_nowait(name)
    with pytest.raises(KeyboardInterrupt):
        call(world)
    assert ref.data.n < 1000 and world.stats.mail == ref.data.n + 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    call(world)
    assert (ref.data.n, world.stats.mail) == (5000, 5001)


def test_a_second_press_stops_a_hook_that_never_returns():
    presses = []

    def stuck():
        while len(presses) < 10:
            presses.append(1)
            signal.raise_signal(signal.SIGINT)

    chart = Chart("c", data={"n": 0})
    chart.on("stuck", do=stuck)
    chart.on("x", do="n += 1")
    world = World(headless=True)
    ref = world.spawn(chart)
    ref.send_nowait("stuck")
    ref.send_nowait("x")
    with pytest.raises(KeyboardInterrupt):
        world.step()
    world.step()
    assert (len(presses), ref.data.n) == (2, 1)


def test_another_signals_exception_loses_no_more_than_the_message_in_hand():
    def alarm(frame):
        raise TimeoutError

    chart = Chart("c", data={"n": 0})
    chart.on("x", do="n += 1")
    for number in range(300, 340):
        world = World(headless=True)
        ref = world.spawn(chart, on_error="resume")
        ref.send_nowait("x")
        world.settle()
        for _ in range(200):
            ref.send_nowait("x")
        with suppress(TimeoutError), at_line(number, alarm):
            world.settle()
        world.settle()
        assert ref.data.n >= 200 and world.stats.mail == 201


def test_the_programs_own_handler_is_called_and_other_threads_step_as_usual():
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    world = World(headless=True)
    world.after_tick(lambda world: world.tick == 1 and signal.raise_signal(signal.SIGINT))
    world.step(2)
    thread = threading.Thread(target=world.step)
    thread.start()
    thread.join()
    assert (heard, world.tick) == ([1], 3)
