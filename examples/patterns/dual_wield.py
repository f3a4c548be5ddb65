"""Named sub-machines: one weapon chart, included once for each hand with data of its own.

python examples/patterns/dual_wield.py
"""

from pathlib import Path
from typing import Any

from fsm_actors import Machine, load

chart = load(Path(__file__).with_name("dual_wield.yaml"))


def play(hero: Machine[Any]) -> None:
    def show(what: str) -> None:
        data = hero.data
        print(f"{what:10} ammo {data.left.ammo}+{data.right.ammo}  dealt {data.dealt:3}  {' '.join(hero.states)}")

    for event in ["fire", "fire", *["left.fire"] * 4]:
        hero.send(event)
        show(event)
    for seconds in (1, 2):
        hero.tick(seconds)
        show(f"{seconds} s on")


if __name__ == "__main__":
    play(Machine(chart))
