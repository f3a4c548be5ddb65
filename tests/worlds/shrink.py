"""Takes features out of a failing world for as long as it still fails: `python -m tests.worlds.shrink SEED WAY`."""

import logging
import sys
import tempfile
import traceback
from pathlib import Path

from tests.worlds import ways
from tests.worlds.features import FEATURES
from tests.worlds.plan import Plan


def failure(plan, way):
    with tempfile.TemporaryDirectory() as folder:
        try:
            trial = ways.Trial(plan, Path(folder))
            for each in dict.fromkeys([ways.reference, way]):
                ways.run(each, trial)
        except Exception as error:
            return error
    return None


def shrink(plan, way):
    """The smallest plan found, and its error."""
    error = failure(plan, way)
    for feature in reversed(plan.features) if error else ():
        smaller = Plan(plan.seed, [type(other) for other in plan.features if other is not feature])
        if failure(smaller, way):
            return shrink(smaller, way)
    return plan, error


if __name__ == "__main__":
    logging.disable()
    plan, error = shrink(Plan(int(sys.argv[1]), FEATURES), getattr(ways, sys.argv[2]))
    if error:
        traceback.print_exception(error)
    print(plan, "fails" if error else "passes")
    sys.exit(error is not None)
