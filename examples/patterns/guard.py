"""A polled state machine: a guard patrols a wall, chases a thief who comes near, and returns to his post.

    python examples/patterns/guard.py

Each state is a class. In each tick the first `poll` rule that holds fires; if none does, the state is updated.
"""

from dataclasses import dataclass
from math import copysign, inf

from fsm_actors import Chart, Context, Machine

WALL = 10.0  # he patrols from 0 to here, in metres


@dataclass
class Guard:
    x: float = 0.0
    heading: float = 1.0
    thief: float | None = None  # where the thief is, if there is one


def distance(guard: Guard) -> float:
    return inf if guard.thief is None else abs(guard.thief - guard.x)


def sees_thief(me: Context[Guard]) -> bool:
    return distance(me.data) < 4


def walk(guard: Guard, goal: float, metres: float) -> None:
    guard.x += copysign(min(metres, abs(goal - guard.x)), goal - guard.x)


class Patrol:
    def on_update(self, me: Context[Guard], dt: float) -> None:
        walk(me.data, WALL if me.data.heading > 0 else 0.0, 1.0 * dt)
        if me.data.x in (0.0, WALL):
            me.data.heading *= -1


class Chase:
    def on_enter(self) -> None:
        print("Stop, thief!")

    def on_update(self, me: Context[Guard], dt: float) -> None:
        assert me.data.thief is not None  # or the poll would have left this state
        walk(me.data, me.data.thief, 3.0 * dt)

    def on_exit(self) -> None:
        print("Lost him.")


class Return:
    def on_update(self, me: Context[Guard], dt: float) -> None:
        walk(me.data, WALL, 2.0 * dt)


chart = Chart("guard", Guard)
patrol = chart.state("patrol").bind(Patrol)
chase = chart.state("chase").bind(Chase)
going_back = chart.state("return").bind(Return)

patrol.poll(when=sees_thief, to=chase)
chase.poll(when=lambda me: distance(me.data) > 6, to=going_back)  # a wider limit, so that he does not dither
going_back.poll(when=sees_thief, to=chase)
going_back.poll(when=lambda me: me.data.x <= WALL, to=patrol, do="heading = -1.0")


def play(guard: Machine[Guard]) -> list[tuple[float, str]]:
    """A thief lurks past the wall, runs when chased, and is gone at 22 m. Returns the changes of state."""
    changes, thief = [(0.0, guard.states[0])], 13.55
    for _ in range(200):
        thief += 0.25 if guard.is_in("chase") else 0.0
        guard.set(thief=thief if thief < 22 else None)
        guard.tick(0.1)
        if guard.states[0] != changes[-1][1]:
            changes.append((round(guard.now, 1), guard.states[0]))
            print(f"{guard.now:4.1f} s  {guard.states[0]:7} at {guard.data.x:.1f} m")
    return changes


if __name__ == "__main__":
    play(Machine(chart, {"x": 1.5}))
