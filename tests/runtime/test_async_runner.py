"""Ctrl-C ends a coroutine that runs on another thread, and leaves no thread behind, wherever it lands."""

import threading
from contextlib import suppress

import pytest

from fsm_actors.runtime.core import async_runner
from fsm_actors.runtime.core.async_runner import run_async
from tests.interrupting import at_line, press


@pytest.fixture(autouse=True)
def as_in_a_notebook(monkeypatch):
    monkeypatch.setattr(async_runner, "_loop_is_running", lambda: True)
    monkeypatch.setattr(async_runner, "_WAKE_EVERY", 0.001)


async def answer():
    return 42


def lines_of_a_call():
    """The count varies, since the first call imports and the caller polls while it waits."""
    with at_line(0, None) as lines:
        assert run_async(answer) == 42
        return lines[0]


def test_ctrl_c_ends_work_that_never_awaits():
    before, released = set(threading.enumerate()), []
    for number in range(3, min(lines_of_a_call() for _ in range(5)), 5):
        interrupted = threading.Event()

        async def work(interrupted=interrupted):
            released.append(interrupted.wait(20))

        with pytest.raises(KeyboardInterrupt), at_line(number, press):
            run_async(work, interrupted.set)
        assert all(released) and set(threading.enumerate()) <= before, number
    assert released


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # a finalizer swallows its Ctrl-C
def test_ctrl_c_leaves_no_thread_even_as_the_work_ends():
    before, answers, number = set(threading.enumerate()), [], 0
    while not answers:
        number += 3
        with suppress(KeyboardInterrupt), at_line(number, lambda frame: answers or press(frame)):
            answers.append(run_async(answer))
        assert set(threading.enumerate()) <= before, number
    assert answers == [42] and number > 100
