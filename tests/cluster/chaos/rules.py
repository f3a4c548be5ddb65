"""Actors that do at random all that shards allow, and note all that they hear, so any change of order shows."""

from dataclasses import dataclass, field
from enum import Enum
from functools import partial

from fsm_actors import BUBBLE, Chart, Every, OnChange, Restart


class Colour(Enum):
    RED = 1
    BLUE = 2


class Mishap(Exception):
    def __init__(self, who, when):
        super().__init__(f"{who} at {when}")


@dataclass
class Gift:
    colour: Colour
    friend: object


@dataclass
class Mind:
    energy: int = 5
    heard: list = field(default_factory=list)
    friends: list = field(default_factory=list)
    met: set = field(default_factory=set)
    plan: object = None
    made: int = 0


imp = Chart("imp", data=Mind)
resting, listening, busy = imp.state("resting"), imp.state("listening", subscribe=["news"]), imp.state("busy")
over = imp.state("over", final=True)
imp.on(Gift, do=lambda me, event: meet(me, event.friend, event.colour.name))
listening.after(lambda me: me.random.choice([0.1, 0.4, 3.0]), to=resting, do=lambda me: act(me))
busy.after(0.5, to=listening)
busy.defer("later")
busy.on_update(lambda me, dt: act(me) if me.random.random() < 0.3 else me.data.heard.append(round(dt, 3)))
imp.on_enter(lambda me: act(me, moves=False))


@imp.on_exit
def leave(me):
    me.data.plan = None  # it could not travel with the rest
    me.send(someone(me), "poke", n=-1)


def meet(me, friend, note):
    me.data.heard.append([note, friend.name, friend in me.data.met, friend in me.data.friends])
    me.data.met.add(friend)
    me.data.friends = [*me.data.friends[-3:], friend]


@imp.handle("poke")
@imp.handle("later")
@imp.handle("news")
def hear(me, event):
    me.data.heard.append([event.type, event.n, me.now])
    if me.sender:
        meet(me, me.sender, "from")
    act(me)


@imp.handle("stopped")
def mourn(me, event):
    remains = event.actor in me.shared.cast and [event.actor.data.made, event.actor.states]
    me.data.heard.append([event.actor.name, event.reason, event.outcome, str(event.error), event.actor.alive, remains])
    act(me)


@imp.handle("error.execution")
def forgive(me, event):
    me.data.heard.append(str(event.error))
    return None if "actor" in event else BUBBLE


def someone(me):
    draw = me.random
    if me.data.friends and draw.random() < 0.5:
        return draw.choice(me.data.friends)
    return f"f{draw.randrange(me.shared.founders)}" + draw.choice(["", "", "", "/imp-0", "/imp-1", "+0"])


def options(draw):
    return {
        "on_error": draw.choice(["stop", "resume", Restart(limit=50), Restart(limit=50, backoff=0.2, max_backoff=0.4)]),
        "supervise": draw.choice(["one_for_one", "one_for_all", "rest_for_one"]),
        "update": draw.choice([None, None, Every(3), OnChange()]),
    }


def act(me, moves=True):
    data, draw = me.data, me.random
    for _ in range(draw.randrange(1, 4)):
        if data.energy <= 0 or me.now > 4:
            return
        data.energy -= 1
        deed, n = draw.randrange(20), draw.randrange(1000)
        friend = draw.choice(data.friends) if data.friends else me.ref
        if deed < 3:
            me.send(someone(me), draw.choice(["poke", "poke", "later"]), n=n)
        elif deed == 3:
            me.send(someone(me), Gift(draw.choice(list(Colour)), friend))
        elif deed < 6:
            data.plan = me.send_after(draw.choice([0, 0.1, 0.15, 0.2, 1]), someone(me), "poke", n=n)
        elif deed == 6 and data.plan:
            data.plan.cancel()
        elif deed == 7:
            (me.publish if n % 3 else me.world.publish)("news", n=n)
        elif deed in (8, 9) and len(me.ref.name) < 16 and me.ref.reason is None:
            chosen = options(draw) | ({"on_error": "escalate"} if n % 4 == 0 else {})
            meet(me, me.spawn(imp, data={"friends": [friend]}, **chosen), "child")
        elif deed == 10 and (name := f"{me.ref.name}+{data.made}") not in me.world and len(name) < 8:
            data.made += 1
            me.world.spawn(imp, name, **options(draw))
        elif deed in (11, 12):
            me.watch(someone(me))
        elif deed == 13:
            friend.send_nowait("poke", n=n)
        elif deed == 14:
            orders = [friend.pause, friend.resume, friend.resume, friend.update, friend.stop, partial(friend.stop, 0.2)]
            draw.choice(orders)()
        elif deed == 15 and moves and n % 2:
            me.goto(draw.choice(["over", "busy"]))
        elif deed == 16 and moves:
            me.send(me.ref, "break")
        elif deed > 16 and moves:
            me.emit(draw.choice(["work", "listen", "listen"]))


imp.on("work", to=busy)
imp.on("listen", to=listening)


@imp.handle("break")
def crash(me):
    raise Mishap(me.ref.name, me.now)


def setup(world, founders, energy, hooks):
    world.shared.founders = founders
    world.shared.cast = [
        world.spawn(imp, f"f{n}", {"energy": energy}, **options(world.random)) for n in range(founders)
    ]

    def meddle(world):
        if world.now < 3:
            world.random.choice(world.shared.cast).send_nowait("poke", n=world.tick)
            world.publish("news", n=world.tick)
        elif world.now > 3.4:
            world.stop()

    if hooks:
        world.before_tick(meddle, every=0.4)
        world.after_tick(meddle, every=0.5)


def measure(world):
    stats = world.stats
    return {
        "order": [actor.name for actor in world.actors],
        "cast": [[actor.alive, actor.reason, actor.data.energy] for actor in world.shared.cast],
        "stats": [stats.mail, stats.unhandled, stats.restarts],
        "draw": world.random.random(),
    }
