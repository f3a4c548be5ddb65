"""Presses Ctrl-C at a chosen line, so that a test can try every place in turn."""

import signal
from contextlib import contextmanager

from tests.counting import tracing


@contextmanager
def at_line(number, action):
    """Calls `action` at the given line of all those that Python runs."""
    lines = [0]

    def trace(frame, event, argument):
        lines[0] += event == "line"
        if lines[0] == number and event == "line":
            action(frame)
        return trace

    with tracing(trace):
        yield lines


def press(frame):
    signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)
