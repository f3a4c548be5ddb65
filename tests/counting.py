"""Counts work, since tests never time it."""

import gc
import sys


def lines_run(work):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    gc.disable()  # its callbacks, and the finalizers of other tests' garbage, would count
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
        gc.enable()
    return count
