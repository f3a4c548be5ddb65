"""The rules of a small arena: slimes wander and chase, and each connection is a player."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fsm_actors import Chart, Context, Event, MailboxFull, World, transient

SIZE = 100.0
SIGHT, REACH = 15.0, 5.0


@dataclass
class Body:
    x: float = SIZE / 2
    y: float = SIZE / 2
    heading: float = 0.0


def walk(body: Body, distance: float) -> None:
    body.x = min(max(body.x + distance * math.cos(body.heading), 0.0), SIZE)
    body.y = min(max(body.y + distance * math.sin(body.heading), 0.0), SIZE)


def apart(one: Body, other: Body) -> float:
    return math.hypot(one.x - other.x, one.y - other.y)


# Slimes

slime = Chart("slime", data=Body)
alive = slime.state("alive")
wandering, chasing = alive.state("wandering"), alive.state("chasing")
squashed = slime.state("squashed").after(5, to=alive)


def prey(me: Context[Body]) -> Body | None:
    seen = [body for body in me.shared.players if apart(body, me.data) < SIGHT]
    return min(seen, key=lambda body: apart(body, me.data), default=None)


@alive.on_enter
def appear(me: Context[Body]) -> None:
    me.set(x=me.random.uniform(0, SIZE), y=me.random.uniform(0, SIZE))


def turn(me: Context[Body]) -> None:
    me.data.heading = me.random.uniform(0, math.tau)


@chasing.on_update
def chase(me: Context[Body], dt: float) -> None:
    if target := prey(me):
        me.data.heading = math.atan2(target.y - me.data.y, target.x - me.data.x)
        walk(me.data, min(6 * dt, apart(target, me.data)))


wandering.on_enter(turn)
wandering.on_update(lambda me, dt: walk(me.data, 3 * dt))
wandering.every(2, do=turn).poll(when=prey, to=chasing)
chasing.poll(when=lambda me: not prey(me), to=wandering)
alive.on("hit", to=squashed, do=lambda me: me.send(me.sender, "scored"))


# Players


@dataclass
class Player(Body):
    score: int = 0
    patience: float = 10.0  # seconds for which a client may stay silent, or take to accept a frame
    socket: Any = transient(default=None)
    outbox: Any = transient(default=None)


player = Chart("player", data=Player)
online = player.state("online", parallel=True, subscribe="frame")
legs, line = online.state("legs"), online.state("line")
standing, walking, heard = legs.state("standing"), legs.state("walking"), line.state("heard")
left, silent, too_slow = (player.state(name, final=True) for name in ("left", "silent", "too_slow"))

legs.on("walk", to=walking, do="heading = event.heading").on("stand", to=standing)
walking.on_update(lambda me, dt: walk(me.data, 12 * dt))
heard.on("ping", to=heard).after(lambda me: me.data.patience, to=silent)
online.on("scored", do="score += 1")


@online.handle("attack")
def attack(me: Context[Player]) -> None:
    for other in me.world.select(slime, alive):
        if apart(other.data, me.data) < REACH:
            me.send(other, "hit")


@online.on_enter
def open_outbox(me: Context[Player]) -> None:
    me.data.outbox = me.world.channel(size=2)
    me.data.outbox.send_nowait(json.dumps({"you": me.ref.name}))


@online.handle("frame")
def queue_frame(me: Context[Player], event: Event) -> None:
    with suppress(MailboxFull):  # a client that lags skips frames; the next one says it all again
        me.data.outbox.send_nowait(event.text)


@online.task(error=[{"when": lambda me, event: isinstance(event.error, TimeoutError), "to": too_slow}, {"to": left}])
async def write(me: Context[Player]) -> None:
    async for text in me.data.outbox:
        with me.world.fail_after(me.data.patience):
            await me.data.socket.send_text(text)


@online.task(done=left, detached=True)
async def read(me: Context[Player]) -> None:
    """Only listed commands become events. One that is malformed raises, which ends this player alone."""
    async for text in me.data.socket.iter_text():
        match json.loads(text):
            case {"do": "walk", "heading": int() | float() as heading} if math.isfinite(heading):
                await me.ref.send("walk", heading=float(heading))
            case {"do": "stand" | "attack" | "ping" as command}:
                await me.ref.send(command)  # waits while the mailbox is full, which slows a flooding client
            case _:
                raise ValueError(f"not a command: {text[:80]!r}")


def populate(world: World, slimes: int) -> None:
    world.shared.players = []
    for _ in range(slimes):
        world.spawn(slime, on_error="restart")

    @world.after_tick
    def broadcast(world: World) -> None:
        players = world.select(player)
        world.shared.players = [ref.data for ref in players]
        if players:
            frame = {
                "tick": world.tick,
                "players": {ref.name: {**place(ref.data), "score": ref.data.score} for ref in players},
                "slimes": [{**place(ref.data), "state": ref.states[0]} for ref in world.select(slime, alive)],
            }
            world.publish("frame", text=json.dumps(frame))


def place(body: Body) -> dict[str, float]:
    return {"x": round(body.x, 2), "y": round(body.y, 2)}
