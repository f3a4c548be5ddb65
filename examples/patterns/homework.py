"""A pushdown machine: dinner interrupts the homework, which then goes on where it was.

python examples/patterns/homework.py
"""

from pathlib import Path
from typing import Any

from fsm_actors import Chart, Machine, load

chart = load(Path(__file__).with_name("homework.yaml"), bindings={"say": print})


def evening(chart: Chart[Any], dinner_at: int = 40) -> int:
    """The minutes until the pupil is free."""
    pupil, minutes = Machine(chart), 0
    while not pupil.finished:
        if minutes == dinner_at:
            pupil.send("dinner")
        pupil.tick("1 min")
        minutes += 1
    return minutes


if __name__ == "__main__":
    print(f"free after {evening(chart)} min")
