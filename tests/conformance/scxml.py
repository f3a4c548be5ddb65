"""Runs cases in the format of the SCION test framework: `python tests/conformance/scxml.py FOLDER`.

A case is NAME.scxml with NAME.json, which gives the active leaves at the start and after each event. Prints
each miss with its reason, and exits 0 only if there is none.
"""

import json
import sys
from pathlib import Path

from fsm_actors import ChartError, Machine, load

TICK_MS = 10
MOST_ROUNDS = 100


def leaves(machine):
    """A top-level final state that was reached still counts."""
    return {machine.outcome} if machine.finished else {path.rpartition("/")[2] for path in machine.states}


def mismatch(chart, script):
    machine = Machine(chart)
    if leaves(machine) != set(script["initialConfiguration"]):
        return f"starts in {sorted(leaves(machine))}, not {sorted(script['initialConfiguration'])}"
    for number, step in enumerate(script["events"], 1):
        for _ in range(MOST_ROUNDS):  # what the chart has sent itself is ahead in the queue
            machine.tick(0)
        ticks, rest = divmod(step.get("after", 0), TICK_MS)
        for milliseconds in [TICK_MS] * ticks + [rest] * bool(rest):
            machine.tick(milliseconds / 1000)
        name, data = step["event"]["name"], step["event"].get("data")
        machine.send(name, **({} if data is None else {"data": data}))
        if leaves(machine) != set(step["nextConfiguration"]):
            return (
                f"event {number} ({name}) leads to {sorted(leaves(machine))}, not {sorted(step['nextConfiguration'])}"
            )
    return None


def check(path):
    """The reason for a miss, or None. A case with two scripts follows W3C in one, and does not say which."""
    script = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    try:
        chart = load(path)
        reason = mismatch(chart, script)
        if reason and "legacySemantics" in script and not mismatch(chart, script["legacySemantics"]):
            print(f"note {path.name}: follows its `legacySemantics` script")
            return None
    except ChartError as error:
        return f"refused at line {error.line}: {error.cause}"
    except Exception as error:
        return f"raised {error!r}"
    return reason


def main(arguments):
    if len(arguments) != 1:
        print(__doc__, file=sys.stderr)
        return 2
    folder = Path(arguments[0])
    cases = [path for path in sorted(folder.rglob("*.scxml")) if path.with_suffix(".json").exists()]
    misses = {path: reason for path in cases if (reason := check(path))}
    for path, reason in misses.items():
        print(f"MISS {path.relative_to(folder)}: {reason}")
    print(f"{len(cases) - len(misses)} of {len(cases)} cases pass")
    return 0 if cases and not misses else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
