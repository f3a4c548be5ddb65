"""Counts work, since tests never time it."""

import gc
import sys
from collections import Counter
from contextlib import contextmanager


@contextmanager
def tracing(function, *, profile=False):
    """Makes `function` the trace function of a block, or its profile function, which is told of calls but not of lines.

    The garbage collector is paused, since its callbacks and the finalizers of other tests' garbage would count.
    """
    earlier, install = (sys.getprofile(), sys.setprofile) if profile else (sys.gettrace(), sys.settrace)
    gc.disable()
    install(function)
    try:
        yield
    finally:
        install(earlier)
        gc.enable()


def lines_run(work, within=""):
    """The lines that `work()` runs, in the files that have `within` in their paths."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace if within in frame.f_code.co_filename.replace("\\", "/") else None

    with tracing(trace):
        work()
        return count


def calls_in(work, *, built_in=False):
    """How often `work()` calls the Python functions of each name, and with `built_in` also those written in C."""
    names = []

    def note(frame, event, argument):
        if event == "call":
            names.append(frame.f_code.co_name)
        elif event == "c_call" and built_in:
            names.append(argument.__name__)

    with tracing(note, profile=True):
        work()
        made = names[:]  # leaving the block makes calls too
    return Counter(made)
