"""An event-set machine: a character controller that looks, once a tick, at all the input of that tick.

    python examples/patterns/controller.py

A key that is down is held, and stays in the set. A click is sent, and is in the set for one tick.
"""

from pathlib import Path
from typing import Any

from fsm_actors import Machine, load

chart = load(Path(__file__).with_name("controller.yaml"))

# The input of each tick: `+key` goes down, `-key` comes up, and any other word is sent.
FRAMES = [
    *("model_ready", "", "map_ready"),
    *("click", "animation_over"),
    *("+keyboard", "", "click", "+shift animation_over", "", "click", "-shift animation_over"),
    *("click die", "-keyboard revive"),
]


def play(hero: Machine[Any]) -> list[str]:
    """The state after each tick."""
    states = []
    for frame in FRAMES:
        for word in frame.split():
            if word[0] == "+":
                hero.hold(word[1:])
            elif word[0] == "-":
                hero.release(word[1:])
            else:
                hero.send(word)
        hero.tick(0.1)
        states.append(hero.states[0].removeprefix("alive/"))
        print(f"{frame:22} {states[-1]:12} x = {hero.data.x:.1f}")
    return states


if __name__ == "__main__":
    play(Machine(chart))
