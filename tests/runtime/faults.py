"""A world in which everything goes wrong, at random but by a seed, and the ledger that audits it.

Actors and outside clients send, ask, publish, spawn, stop and pause; any hook may raise; callers time out and are
cancelled. Each message has a number, and the ledger notes what became of it.
"""

import random
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import anyio
from anyio.lowlevel import checkpoint

from fsm_actors import (
    ActorStopped,
    Chart,
    Deadlock,
    Every,
    MailboxFull,
    Observer,
    OnChange,
    Restart,
    Stalled,
    Unhandled,
    UsageError,
    World,
)

KINDS = ("note", "note", "note", "work", "work", "slow", "later", "promise", "nobody", "move", "move", "dive", "quit")
MOST_ACTORS = 12
MOST_MESSAGES = 250


class Boom(Exception):
    pass


FAILED_ASK = (ActorStopped, Unhandled, Deadlock, MailboxFull, Boom, TimeoutError)


class Ledger(Observer):
    def __init__(self):
        self.log = []  # all that happened, to compare two runs
        self.sent = 0
        self.uncertain = set()  # messages that may have been withdrawn before they were sent
        self.fates = defaultdict(list)
        self.extras = Counter()  # notices and published events, which have no number, by fate
        self.latest = {}
        self.disorder = []
        self.inside = Counter()
        self.open = Counter()
        self.refs = []
        self.lossy = set()
        self.stopped = []

    def fields(self, sender):
        self.sent += 1
        return {"number": self.sent, "origin": sender}

    def settle(self, fate, actor, event):
        self.log.append((fate, actor, event.type, vars(event).get("number")))
        if "number" not in event:
            self.extras[fate] += 1
            return True
        self.fates[event.number].append(fate)
        if fate != "dead" and event.origin is not None:
            line = event.origin, actor, event.type == "later"  # only deferring lets other mail overtake
            if self.latest.get(line, 0) > event.number:
                self.disorder.append((line, event.number))
            self.latest[line] = event.number
        return True

    def on_unhandled(self, actor, event):
        self.settle("unhandled", actor, event)

    def on_dead_letter(self, actor, event, sender):
        self.settle("dead", actor, event)

    def on_spawn(self, actor):
        self.refs.append(actor)

    def on_stop(self, actor):
        self.stopped.append(actor)
        self.log.append(("stop", actor.name, actor.reason))

    @contextmanager
    def during(self, what):
        self.open[what] += 1
        try:
            yield
        finally:
            self.open[what] -= 1

    @contextmanager
    def may_be_withdrawn(self, ref, fields):
        """A send that raises, or is cancelled while it waits for room, may never have been made."""
        try:
            yield
        except BaseException:
            if ref not in self.lossy:
                self.uncertain.add(fields["number"])
            raise


class Tracer(Observer):
    """Makes the world use its traced code."""

    def on_step(self, step):
        pass


@dataclass
class Data:
    handled: int = 0


def pick(ledger, dice):
    living = [ref for ref in ledger.refs if ref.alive]
    return dice.choice(living if living and dice.random() < 0.9 else ledger.refs)


def spawn(spawner, ledger, dice, top):
    if sum(ref.alive for ref in ledger.refs) >= MOST_ACTORS or len(ledger.refs) > 5 * MOST_ACTORS:
        return
    policies = ["stop", "resume", "resume"] if top else ["stop", "resume", "escalate", Restart(2, 1), "restart"]
    overflow = dice.choice(["wait", "wait", "drop_oldest", "drop_newest"])
    ref = spawner.spawn(
        node,
        on_error=dice.choice(policies if top else [*policies, Restart(3, 5, backoff=0.1)]),
        supervise=dice.choice(["one_for_one", "one_for_all", "rest_for_one"]),
        mailbox=dice.choice([1, 2, 1024]),
        overflow=overflow,
        update=dice.choice([None, None, Every(3), OnChange()]),
    )
    if overflow != "wait":
        ledger.lossy.add(ref)


def order(ref, dice):
    dice.choice(
        [
            ref.stop,
            lambda: ref.stop(grace=0.3),
            ref.pause,
            ref.resume,
            ref.resume,
            ref.resume,
            lambda: ref.set(handled=0),
            lambda: ref.set_update(dice.choice([None, Every(2)])),
        ]
    )()


def mischief(me):
    """What any hook, handler or task may do."""
    ledger, dice = me.shared, me.random
    roll, target = dice.random(), pick(ledger, dice)
    if ledger.sent > MOST_MESSAGES:
        return
    if roll < 0.35:
        me.send(dice.choice([target, target.name]), dice.choice(KINDS), **ledger.fields(me.ref.name))
    elif roll < 0.39:
        me.send_after(dice.random(), target, dice.choice(KINDS), **ledger.fields(None))
        ledger.uncertain.add(ledger.sent)
    elif roll < 0.47:
        with suppress(UsageError):  # it, or the world, has ended
            spawn(me, ledger, dice, top=False)
    elif roll < 0.50:
        me.watch(target)
    elif roll < 0.52:
        me.publish("news")
    elif roll < 0.55:
        order(target, dice)
    elif roll < 0.555:
        me.stop()
    elif roll < 0.60:
        raise Boom


async def async_mischief(me):
    ledger, dice = me.shared, me.random
    with ledger.during("coroutine"):
        for _ in range(dice.randrange(3)):
            roll, target = dice.random(), pick(ledger, dice)
            if roll < 0.35 or ledger.sent > MOST_MESSAGES:
                await me.sleep(dice.choice([0, 0.1, 0.4]))
            elif roll < 0.75:
                with ledger.during("ask"), suppress(*FAILED_ASK), me.world.fail_after(dice.choice([0.1, 1, 100])):
                    fields = ledger.fields(me.ref.name)
                    try:
                        await me.ask(target, dice.choice(KINDS), **fields)
                    except Deadlock:  # refused before it was sent
                        ledger.uncertain.add(fields["number"])
            elif roll < 0.85 and target not in ledger.lossy:
                fields = ledger.fields((me.ref.name, "politely"))
                with suppress(Deadlock), ledger.may_be_withdrawn(target, fields):
                    await target.send(dice.choice(KINDS), **fields)
            elif roll < 0.92:
                await me.call(checkpoint_a_while, dice.randrange(4))
            else:
                with suppress(*FAILED_ASK):
                    await target.wait_for("idle", timeout=0.2)
            ledger.log.append(("woke", me.ref.name, me.now))
            mischief(me)


async def checkpoint_a_while(turns):
    for _ in range(turns):
        await checkpoint()


def taken(me, event):
    """A guard, as an async handler may be cancelled before its first line."""
    return me.shared.settle("handled", me.ref.name, event)


node = Chart("node", data=Data)
alive = node.state("alive", subscribe="news")
idle, busy, diving = alive.state("idle"), alive.state("busy"), alive.state("diving")
closing, over = node.state("closing"), node.state("over", final=True)

node.on(["note", "news", "stopped"], when=taken, do=["handled += 1", mischief])
node.handle("work", "slow", when=taken)(async_mischief)
node.on("error.execution", when=lambda me: me.random.random() < 0.4)
idle.on("move", when=taken, to=busy)
idle.on("later", when=taken, do=mischief)
idle.every(0.3, do=mischief)
busy.on("move", when=taken, to=idle)
busy.on("dive", when=taken, push=diving)
busy.defer("later")
busy.task(async_mischief, done=idle)
busy.on_update(lambda me: me.random.random() < 0.2 and mischief(me))
diving.after(0.2, pop=True)
diving.task(async_mischief)
alive.on("quit", when=lambda me, event: me.data.handled > 2 and taken(me, event), to=over)
node.on("stopping", to=closing)
closing.task(async_mischief, done=over)


@node.handle("promise", when=taken)
def promise(me):
    reply = me.reply_later()
    if me.random.random() < 0.5:
        reply("kept")


def audit(state):
    def count(me, change):
        me.shared.inside[me.ref.name, state.path] += change
        me.shared.log.append((change, me.ref.name, state.path, me.now))

    state.on_enter(lambda me: count(me, 1))
    state.on_exit(lambda me: count(me, -1))
    for add in (state.on_enter, state.on_exit, state.on_pause, state.on_resume):
        add(lambda me: me.random.random() < 0.5 and mischief(me))


for each in (node, alive, idle, busy, diving, closing, over):
    audit(each)


async def client(world, ledger, name, dice):
    with ledger.during("client"), suppress(UsageError):  # which says that the world has closed
        for _ in range(25):
            ref, roll, kind = pick(ledger, dice), dice.random(), dice.choice(KINDS)
            if roll < 0.1:
                spawn(world, ledger, dice, top=True)
            elif roll < 0.2:
                order(ref, dice)
            elif roll < 0.35:
                await world.sleep(dice.choice([0, 0.1, 0.2]))
            else:
                fields = ledger.fields(name)
                with ledger.during("ask"), suppress(*FAILED_ASK, Stalled), ledger.may_be_withdrawn(ref, fields):
                    await talk(world, ref, kind, fields, dice)
                ledger.log.append(("client", name, world.tick))


async def talk(world, ref, kind, fields, dice):
    roll = dice.random()
    if roll < 0.2:
        ref.send_nowait(kind, **fields)
    elif roll < 0.3:
        ref.send_threadsafe(kind, **fields)
    elif roll < 0.5:
        with world.fail_after(0.3):
            await ref.send(kind, **fields)
    elif roll < 0.55:
        await ref.ask(kind, **fields)
    elif roll < 0.85:
        with world.fail_after(dice.choice([0.1, 0.3])):
            await ref.ask(kind, **fields)
    else:
        with anyio.CancelScope() as scope:
            scope.cancel()
            await ref.ask(kind, **fields)
        if scope.cancelled_caught:
            raise TimeoutError


async def simulate(seed, *, headless=True, clients=3):
    """Runs one world, checks what must hold, and returns all that happened."""
    dice, ledger = random.Random(seed), Ledger()
    tasks_before = len(anyio.get_running_tasks())
    world = World(rate=10, seed=seed, headless=headless, shared=ledger, max_rounds=dice.choice([2, 10_000, 10_000]))
    world.observe(ledger)
    if dice.random() < 0.2:
        world.observe(Tracer())
    ended = False
    with anyio.fail_after(60):  # a client whose ask never ends keeps the group open
        async with anyio.create_task_group() as group:
            try:
                with anyio.CancelScope() as block:
                    async with world:
                        for _ in range(4):
                            spawn(world, ledger, dice, top=True)
                        for number in range(clients):
                            group.start_soon(client, world, ledger, number, random.Random(dice.random()))
                        await world.run(seconds=dice.choice([0.5, 3, 3]))
                        ended = True
                        if dice.random() < 0.3:
                            block.cancel()
                            await checkpoint()
            except Boom:
                assert ended, "an error left the world although no top actor escalates"
    check(world, ledger)
    assert len(anyio.get_running_tasks()) == tasks_before
    return ledger.log, world.stats


def check(world, ledger):
    stats, fates = world.stats, ledger.fates
    assert {number: fate for number, fate in fates.items() if len(fate) > 1} == {}
    counts = Counter(fate[0] for fate in fates.values()) + ledger.extras
    missing = set(range(1, ledger.sent + 1)) - set(fates) - ledger.uncertain
    assert stats.dropped == len(missing), (stats, sorted(missing))
    assert stats.dead_letters == counts["dead"]
    assert stats.unhandled == counts["unhandled"]
    assert stats.mail == counts["handled"] + counts["unhandled"]
    assert ledger.disorder == []
    assert not any(ledger.open.values()), ledger.open
    assert {place: count for place, count in ledger.inside.items() if count} == {}
    assert world.actors == []
    assert Counter(ledger.stopped) == Counter(ledger.refs)
