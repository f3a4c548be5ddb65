"""Rollback networking: two players each run the whole game, and get the other's input some ticks late.

Neither waits. When an input arrives for a tick that has been made already, the player rewinds to that tick and makes
the ticks since again. Run it with `python examples/rollback.py`.
"""

import random
from collections import defaultdict
from typing import Any, NamedTuple

from fsm_actors import Chart, Checkpoint, Context, World

PLAYERS = ("left", "right")
TICKS = 600
MOST_LAG = 8  # ticks

shot = Chart.from_dict(
    {
        "chart": "shot",
        "data": {"target": ""},
        "states": {
            "flying": {"after": {"0.2s": {"to": "spent", "do": "send(target, 'hit', damage=5 + int(10 * random()))"}}},
            "spent": {"final": True},
        },
    }
)

fighter: Chart[Any] = Chart("fighter", data={"foe": "", "hp": 100, "falls": 0})
standing, down = fighter.state("standing"), fighter.state("down")
ready, blocking = standing.state("ready"), standing.state("blocking")
ready.on("block", to=blocking)
ready.on("hit", do="hp -= event.damage")
blocking.after("0.3s", to=ready)
standing.always(to=down, when="hp <= 0", do="falls += 1")
down.after("1s", to=standing, do="hp = 100")


@ready.handle("fire")
def fire(me: Context[Any]) -> None:
    me.spawn(shot, data={"target": me.data.foe})


class Input(NamedTuple):
    tick: int
    player: str
    button: str


class Peer:
    """One player's copy of the game."""

    def __init__(self) -> None:
        self.world = World(rate=60, seed=1, headless=True, timing="tick")
        for name, foe in zip(PLAYERS, reversed(PLAYERS), strict=True):
            self.world.spawn(fighter, name, {"foe": foe})
        self.inputs: defaultdict[int, list[Input]] = defaultdict(list)  # by tick
        self.marks: dict[int, Checkpoint] = {}  # from before the input of each recent tick
        self.rollbacks = 0

    def advance(self, arrived: list[Input], until: int) -> None:
        for one in arrived:
            self.inputs[one.tick].append(one)
        if (earliest := min((one.tick for one in arrived), default=until)) < self.world.tick:
            self.world.rewind(self.marks[earliest])
            self.rollbacks += 1
        while (tick := self.world.tick) < until:
            self.marks[tick] = self.world.checkpoint()
            self.marks.pop(tick - MOST_LAG - 1, None)
            for one in sorted(self.inputs[tick]):  # both peers must send them in one order
                self.world[one.player].send_nowait(one.button)
            self.world.step()


def play(seed: int = 0, most_lag: int = MOST_LAG) -> dict[str, Peer]:
    hands, network = random.Random(seed), random.Random(seed + 1)
    peers = {player: Peer() for player in PLAYERS}
    arrivals: defaultdict[tuple[str, int], list[Input]] = defaultdict(list)  # by receiver and tick
    for tick in range(TICKS + MOST_LAG):  # the last ticks have no input, so that all of it arrives
        for player in PLAYERS:
            if tick < TICKS and hands.random() < 0.1:
                pressed = Input(tick, player, hands.choice(["fire", "fire", "block"]))
                for receiver in PLAYERS:
                    lag = 0 if receiver == player else network.randint(0, most_lag)
                    arrivals[receiver, tick + lag].append(pressed)
        for player, peer in peers.items():
            peer.advance(arrivals.pop((player, tick), []), until=tick + 1)
    return peers


if __name__ == "__main__":
    for player, peer in play().items():
        falls = {name: peer.world[name].data.falls for name in PLAYERS}
        print(f"{player:5} rolled back {peer.rollbacks} times; falls {falls}; digest {peer.world.digest()}")
