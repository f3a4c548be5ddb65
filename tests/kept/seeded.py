"""Seeded random charts and worlds that use all that a snapshot holds. Kept results rest on them: never change them."""

import random

from fsm_actors import Chart, Every, FsmError, Machine, Manual, OnChange, Restart, World

EVENTS = ["a", "b", "c", "d"]
DATA = {"n": 0, "x": 0.0, "log": [], "tags": set(), "peer": None, "later": None}


def _count(me):
    me.data.n += 1
    me.data.log = [*me.data.log[-3:], (me.data.n, round(me.time_in_state, 6), round(me.age("n"), 6))]


def _draw(me):
    me.data.x += me.random.random()
    me.data.tags ^= {me.random.choice(EVENTS)}


def _switch_mode(me):
    me.mode = None if me.mode else "alert"


def _stamp(me):
    me.set(n=me.data.n + 2)


def _delay(me):
    me.emit_after(me.random.uniform(0, 0.5), me.random.choice(EVENTS), key=me.data.n % 2)
    if me.data.n % 3 == 0:
        me.cancel(1)


def _tell(me):
    if me.random.random() < 0.6:
        me.data.peer = me.random.choice(me.world.actors).name if me.data.n % 2 else me.random.choice(me.world.actors)
        me.send(me.data.peer, me.random.choice(EVENTS), pair=(me.ref, me.data.n))


def _send_later(me):
    if me.data.later is not None and me.data.later.pending and me.data.n % 2:
        me.data.later.cancel()
    me.data.later = me.send_after(me.random.uniform(0, 0.6), me.data.peer or me.ref, me.random.choice(EVENTS))


def _breed(me):
    if len(me.world.actors) < 8 and me.data.n > 0 and me.ref.alive and me.ref.reason is None:
        me.watch(me.spawn(me.ref.chart, on_error="stop"))


def _announce(me):
    if me.random.random() < 0.2:
        me.publish(me.random.choice(EVENTS))
    me.shared.total = getattr(me.shared, "total", 0) + 1
    me.data.n += me.shared.total % 2


def _misbehave(me):
    if me.random.random() < 0.1:
        raise LookupError("on purpose")
    if me.random.random() < 0.03:
        me.stop()


SOLO = [_count, _draw, _switch_mode, _stamp, _delay]
SOCIAL = [*SOLO, _tell, _send_later, _breed, _announce, _misbehave]


def random_chart(seed, effects=SOCIAL, name="chart"):
    for attempt in range(100):
        try:
            chart = _chart(random.Random(f"{seed}/{attempt}"), effects, name)
            Machine(_chart(random.Random(f"{seed}/{attempt}"), [_count], name))
            return chart
        except FsmError:
            continue
    raise AssertionError("no valid chart")


def _chart(rng, effects, name):
    is_parallel = {"": rng.random() < 0.4}
    chart = Chart(name, data=DATA, parallel=is_parallel[""])
    states, targets = [], []

    def effect():
        return effects[int(rng.random() * len(effects))]

    def grow(parent, depth):
        for _ in range(rng.randint(2, 3)):
            deeper = depth < 2 and rng.random() < 0.5
            parallel = deeper and rng.random() < 0.3
            state = parent.state(f"s{len(targets)}", parallel=parallel)
            is_parallel[state.path] = parallel
            states.append((state, parent))
            targets.append(state)
            if deeper:
                grow(state, depth + 1)
                if rng.random() < 0.5:
                    targets.append(state.state(f"h{len(targets)}", history=rng.choice(["shallow", "deep"])))

    grow(chart, 0)
    for state, parent in states:
        siblings = [other for other, above in states if above is parent and other is not state]
        for _ in range(rng.randint(1, 4)):
            moves = [{"to": rng.choice(targets)}, {"to": rng.choice(siblings)}, {"pop": True}, {}]
            if not is_parallel[parent.path]:
                moves += [{"push": rng.choice(siblings)}]
            rule, event, delay = {**rng.choice(moves), "do": effect()}, rng.choice(EVENTS), rng.uniform(0.05, 0.9)
            match rng.randrange(10):
                case 0:
                    state.after(delay, **rule)
                case 1:
                    state.after(lambda me: me.random.uniform(0.1, 1), **rule)
                case 2:
                    state.every(delay, **rule)
                case 3:
                    state.poll(events=[event], **rule)
                case 4:
                    state.gather(events=rng.sample(EVENTS, 2), **rule)
                case 5:
                    state.defer(event)
                case 6:
                    state.subscribe(event).on(event, **rule)
                case 7:
                    rng.choice([state.on_update, state.on_paused])(rng.choice([_count, _draw]))
                    state.on_update(_stamp, mode="alert")
                case _:
                    state.on(event, **rule)
    return chart


def random_charts(seed):
    return [random_chart(f"{seed}{name}", name=name) for name in ("left", "right")]


def populate(world, charts, seed):
    rng = random.Random(seed)
    for number in range(4):
        policy = rng.choice(["resume", "stop", Restart(limit=1000, backoff=rng.choice([0, 0.2]))])
        update = rng.choice([None, None, Every(3), OnChange(), Manual()])
        world.spawn(charts[number % 2], f"actor-{number}", {"n": number}, on_error=policy, update=update)
    return world


def random_world(seed, charts):
    return populate(World(rate=10, seed=seed, headless=True, max_rounds=3), charts, seed)


def disturb(world, seed):
    """Input from outside that depends only on the seed and the tick."""
    rng = random.Random(f"{seed}/{world.tick}")
    for actor in world.actors:
        event = rng.choice(EVENTS)
        match rng.randrange(16):
            case 0:
                rng.choice([actor.hold, actor.release])(event)
            case 1:
                rng.choice([actor.pause, actor.resume, actor.resume])()
            case 2:
                actor.set(x=rng.random())
            case 3:
                world.publish(event, by=actor)
            case 4:
                rng.choice([actor.update, lambda actor=actor: actor.set_update(rng.choice([None, Every(2)]))])()
            case 5 | 6 | 7 | 8 | 9 | 10:
                actor.send_nowait(event, amount=world.random.random())


def run_to(world, tick, seed):
    """Each stretch of four ticks ends with input, so a snapshot there has mail in flight."""
    while world.tick < tick:
        world.step(min(tick - world.tick, 4 - world.tick % 4))
        if world.tick % 4 == 0:
            disturb(world, seed)
    return world
