"""What random worlds can do. Each feature is one class, and `FEATURES` lists them."""

import asyncio
from contextlib import suppress

from anyio import sleep_forever
from anyio.lowlevel import checkpoint

from fsm_actors import ActorStopped, Chart, Deadlock, Every, MailboxFull, Manual, OnChange, Restart, Unhandled
from fsm_actors.swarm import Swarm
from tests.worlds.calendars import Calendar, Contexts, Telemetry
from tests.worlds.herds import Herds
from tests.worlds.imported import ScxmlChart, XStateChart
from tests.worlds.objects import OwnObjects
from tests.worlds.plan import EVENTS, TICKS, Feature, Moment, count, note, seconds
from tests.worlds.resources import Resources
from tests.worlds.space import Clones, Space
from tests.worlds.starts import SleepySwarms, Starts
from tests.worlds.sub_behaviours import SubBehaviours
from tests.worlds.swarms_in_space import SwarmsInSpace

MOST_ACTORS = 7


class Planned(Exception):
    pass


def someone(me):
    return me.random.choice(me.world.actors or [me.ref])


# Time and the order of turns


class ExactTiming(Feature):
    share = 0.45
    evidence = ("saved now", "saved paused_time", "between ticks")

    def world_options(self, dice):
        return {"timing": "exact"}

    def effect(self, me):
        if 0.01 < me.now * self.plan.rate % 1 < 0.99:
            note("between ticks")


class RandomActivation(Feature):
    share = 0.4
    evidence = ("saved activation", "saved turn")

    def world_options(self, dice):
        return {"activation": "random"}


class Stages(Feature):
    share = 0.35
    evidence = ("saved stage",)

    def spawn_options(self, dice):
        return {"stage": dice.choice([-1, 0, 0, 2])}


# One machine


class Timers(Feature):
    share = 0.85
    evidence = ("saved timers", "saved beat", "saved delayed", "saved history")

    def effect(self, me):
        me.emit_after(seconds(me, me.random.uniform(0, 6)), me.random.choice(EVENTS), key=me.data.n % 2)
        if me.data.n % 3 == 0:
            me.cancel(1)

    def add_rules(self, place, dice):
        delay = dice.choice([dice.randint(1, 9), dice.uniform(0.5, 9)]) / self.plan.rate
        match dice.randrange(5):
            case 0:
                place.state.after(delay, **place.rule(dice))
            case 1:
                place.state.after(lambda me: seconds(me, me.random.uniform(1, 9)), **place.rule(dice))
            case 2:
                place.state.every(delay, **place.rule(dice))


class Updates(Feature):
    """Only some states poll or update, so that actors join and leave the ticks, and idle ticks are jumped over."""

    share = 0.8
    fields = (("x", 0.0),)
    evidence = ("update", "long update", "saved mode", "saved inputs")

    def effect(self, me):
        me.mode = None if me.mode else "alert"

    def add_rules(self, place, dice):
        def move(me, dt):
            note("update" if dt < seconds(me, 1.5) else "long update")
            me.data.x += dt * me.random.random()

        if dice.random() < 0.3:
            dice.choice([place.state.on_update] * 3 + [place.state.on_paused])(move)
            place.state.on_update(count, mode="alert")
        if dice.random() < 0.15:
            place.state.poll(events=[dice.choice(EVENTS)], **place.rule(dice))
        if dice.random() < 0.1:
            place.state.poll(when=lambda me: me.random.random() < 0.2, **place.rule(dice))

    def disturb(self, world, actor, dice):
        if dice.random() < 0.1:
            dice.choice([actor.hold, actor.release])(dice.choice(EVENTS))


class Data(Feature):
    fields = (("tags", set()), ("level", 0.0))
    evidence = ("saved set_at",)

    def effect(self, me):
        me.data.tags ^= {me.random.choice(EVENTS)}
        me.set(n=me.data.n + 2)

    def add_rules(self, place, dice):
        if dice.random() < 0.15:
            place.state.always(when="level > 0.5", **{**place.rule(dice), "do": "level = 0.0"})
        if dice.random() < 0.3:
            dice.choice([place.state.on_enter, place.state.on_exit])(count)

    def disturb(self, world, actor, dice):
        if dice.random() < 0.15 and not hasattr(actor.data, "swarm"):
            actor.set(level=dice.random())


class Stacks(Feature):
    evidence = ("saved frames", "resumed state")

    def add_rules(self, place, dice):
        place.state.on_resume(lambda: note("resumed state"))
        if place.siblings and dice.random() < 0.4:
            place.state.on(dice.choice(EVENTS), push=dice.choice(place.siblings), do=self.plan.effect(dice))
        if dice.random() < 0.4:
            place.state.after(dice.uniform(1, 6) / self.plan.rate, pop=True, result=dice.choice([None, *EVENTS]))


class Deferral(Feature):
    evidence = ("saved deferred", "gathered events")

    def add_rules(self, place, dice):
        if dice.random() < 0.3:
            place.state.defer(dice.choice(EVENTS))
        if dice.random() < 0.2:
            place.state.gather(events=dice.sample(EVENTS, 2), do=[count, lambda: note("gathered events")])


# Mail


class Mail(Feature):
    share = 0.85
    fields = (("peer", None),)
    evidence = ("sent", "counted dead_letters", "counted unhandled")

    def effect(self, me):
        if me.data.peer is None or me.random.random() < 0.5:
            me.data.peer = me.random.choice([peer := someone(me), peer.name])
        me.send(me.data.peer, me.random.choice(EVENTS), pair=(me.ref, me.data.n))
        note("sent")


class DelayedMail(Feature):
    fields = (("later", None),)
    evidence = ("saved sends", "cancelled a send")

    def effect(self, me):
        if me.data.later is not None and me.data.later.pending and me.random.random() < 0.4:
            me.data.later.cancel()
            note("cancelled a send")
        me.data.later = me.send_after(seconds(me, me.random.uniform(0, 7)), someone(me), me.random.choice(EVENTS))


class Topics(Feature):
    evidence = ("heard news",)

    def effect(self, me):
        if me.random.random() < 0.3:
            me.publish("news.local")

    def add_rules(self, place, dice):
        if dice.random() < 0.3:
            rule = place.rule(dice)
            place.state.subscribe("news.*").on("news.*", **{**rule, "do": [lambda: note("heard news"), rule["do"]]})

    def disturb(self, world, actor, dice):
        if dice.random() < 0.08:
            world.publish("news.world", by=actor)


class FewRounds(Feature):
    """Mail that carries over from one delivery to the next."""

    share = 0.3

    def world_options(self, dice):
        return {"max_rounds": dice.randint(1, 3)}


class SmallMailboxes(Feature):
    share = 0.3
    evidence = ("counted dropped",)

    def spawn_options(self, dice):
        return {"mailbox": dice.randint(1, 2), "overflow": dice.choice(["drop_oldest", "drop_newest"])}


# Life cycle and turns


class Children(Feature):
    evidence = ("saved parent", "saved watching", "saved stopped")

    def effect(self, me):
        if len(me.world.actors) < MOST_ACTORS and me.ref.reason is None:
            me.watch(self.plan.spawn(me, None, me.random.random()))
        elif me.parent is not None and me.random.random() < 0.4:
            me.stop()

    def disturb(self, world, actor, dice):
        if dice.random() < 0.03 and len(world.actors) > 2:
            actor.stop(**dice.choice([{}, {"grace": 3 / self.plan.rate}]))
        if dice.random() < 0.03 and len(world.actors) < MOST_ACTORS:
            self.plan.spawn(world, None, dice.random())

    def add_rules(self, place, dice):
        if dice.random() < 0.3:
            place.state.on(["stopped", "stopping"], **place.rule(dice))


class Restarts(Feature):
    evidence = ("counted restarts", "saved restarting")

    def effect(self, me):
        if me.random.random() < 0.2:
            raise Planned("on purpose")

    def spawn_options(self, dice):
        backoff = dice.choice([0, 2, 4]) / self.plan.rate
        restart = Restart(limit=10_000, period=10 / self.plan.rate, backoff=backoff, max_backoff=8 / self.plan.rate)
        supervise = dice.choice(["one_for_one", "one_for_all", "rest_for_one"])
        return {"on_error": dice.choice(["resume", "stop", *[restart] * 4]), "supervise": supervise}

    def add_rules(self, place, dice):
        if dice.random() < 0.1:
            place.state.on("error.execution", to=dice.choice(place.targets))


class Pauses(Feature):
    evidence = ("saved paused_at", "saved held")

    def effect(self, me):
        me.random.choice([(actor := someone(me)).pause, *[actor.resume] * 4])()

    def disturb(self, world, actor, dice):
        if dice.random() < 0.6:
            dice.choice([actor.pause, *[actor.resume] * 3])()


class Strategies(Feature):
    evidence = ("saved pace",)

    def strategy(self, dice):
        # The end of a detached task is a change that comes at a place which varies.
        varies = any(isinstance(feature, DetachedTasks) for feature in self.plan.features)
        return dice.choice([None, Every(2), Every(2), Every(3), Every(7), None if varies else OnChange(), Manual()])

    def spawn_options(self, dice):
        return {"update": self.strategy(dice)}

    def effect(self, me):
        someone(me).update()

    def disturb(self, world, actor, dice):
        if dice.random() < 0.1:
            actor.update()
        if dice.random() < 0.05:
            actor.set_update(self.strategy(dice))


class Blackboard(Feature):
    """`world.shared`, and tick hooks that use it."""

    share = 0.4
    evidence = ("tick hook",)

    def populate(self, world, dice):
        world.shared.total = 0

    def effect(self, me):
        me.shared.total += 1
        me.data.n += me.shared.total % 2

    def add_hooks(self, world):
        def hook(world):
            note("tick hook")
            world.shared.total += 1
            if world.actors and world.random.random() < 0.5:
                world.random.choice(world.actors).send_nowait(world.random.choice(EVENTS))

        dice = self.plan.dice("tick hook")
        dice.choice([world.before_tick, world.after_tick])(hook, every=dice.choice([None, 3 / self.plan.rate]))


class Swarms(Feature):
    share = 0.35
    evidence = ("saved hosts_swarm",)

    def other_charts(self):
        tick = 1 / self.plan.rate
        grazing = {"on": {"a": "fleeing", "b": {"when": "random() < 0.5", "push": "hiding"}}}
        fleeing = {"update": "x += dt * random()", "after": {f"random.uniform(1, 6) * {tick}": "grazing"}}
        hiding = {"on": {"c": {"pop": True}}, "every": {2.5 * tick: {"do": "x -= 1"}}}
        states = {"grazing": grazing, "fleeing": fleeing, "hiding": hiding}
        self.herd = Chart.from_dict({"chart": "herd", "data": {"x": 0.0}, "states": states})
        return [self.herd]

    def populate(self, world, dice):
        Swarm(self.herd, 6, seed=dice.randrange(100), timing=world.timing).attach(world, "herd")


class Reloads(Feature):
    """A third chart gains a state and a timer in mid-run."""

    share = 0.3
    evidence = ("reloaded rule",)

    def other_charts(self):
        self.tick = self.plan.dice("reload").choice(sorted(self.plan.input_ticks))
        self.old, self.new = self.plan.grow("edited"), self.plan.grow("edited")
        self.new.state("added").on_enter(count)
        self.new.every(5 / self.plan.rate, do=[count, lambda: note("reloaded rule")])
        return [self.old, self.new]

    def unused_charts(self, moment):
        return [self.old if moment > Moment(self.tick) else self.new]

    def populate(self, world, dice):
        self.plan.spawn(world, "edited", "edited", chart=self.old)

    async def intervene(self, world, tick, dice):
        if tick == self.tick:
            world.reload(self.new)


# Coroutines


class Tasks(Feature):
    """Tasks and async handlers, which await what the other features offer."""

    share = 0.5
    needs_loop = True
    evidence = ("task ended", "task cancelled", "handler ended")

    async def wait(self, me):
        await me.sleep(seconds(me, me.random.choice([0, 1, 2.5])))

    def coroutine(self, kind, dice):
        waits, effect = [dice.choice(self.plan.waits) for _ in range(dice.randint(1, 2))], self.plan.effect(dice)

        async def work(me):
            try:
                for wait in waits:
                    await wait(me)
            except BaseException as error:
                note(f"{kind} {'failed' if isinstance(error, Exception) else 'cancelled'}")
                raise
            effect(me)
            note(f"{kind} ended")
            return me.data.n

        return work

    def add_rules(self, place, dice):
        if dice.random() < 0.25:  # neither rule moves, so that tasks cannot start each other for ever in one tick
            place.state.task(self.coroutine("task", dice), done={"do": self.plan.effect(dice)}, error={"do": count})
        if dice.random() < 0.15:
            place.state.handle(dice.choice(EVENTS))(self.coroutine("handler", dice))


class CleanUp(Feature):
    """A cancelled coroutine awaits in its `finally`."""

    within = Tasks
    share = 0.3
    needs_asyncio = True
    evidence = ("cleaned up",)

    async def wait(self, me):
        try:
            await me.sleep(seconds(me, 3))
        except asyncio.CancelledError:
            await me.sleep(seconds(me, 1))
            me.send(me.ref, EVENTS[0])
            note("cleaned up")
            raise


class DetachedTasks(Feature):
    """They only wait, as what they send would come at a place that varies."""

    within = Tasks
    without = FewRounds  # the end of one is input from outside too, and its place matters once rounds are scarce
    share = 0.4
    evidence = ("detached task",)

    def add_rules(self, place, dice):
        async def listen():
            note("detached task")
            await sleep_forever()

        if dice.random() < 0.15:
            place.state.task(listen, detached=True)


class Asks(Feature):
    within = Tasks
    evidence = ("ask answered", "ask failed", "outside ask answered")

    async def ask(self, world, asking, who):
        try:
            with world.fail_after(2 / self.plan.rate):
                answer = await asking()
        except (ActorStopped, Deadlock, MailboxFull, Planned, TimeoutError, Unhandled) as error:
            note(f"{who} failed")
            return type(error).__name__
        note(f"{who} answered")
        return answer

    async def wait(self, me):
        answer = await self.ask(me.world, lambda: me.ask(someone(me), me.random.choice(EVENTS)), "ask")
        me.data.log = [*me.data.log[-2:], answer]

    async def intervene(self, world, tick, dice):
        if world.actors and tick + 2 <= TICKS and dice.random() < 0.2:  # it may wait for two ticks
            await self.ask(world, lambda: dice.choice(world.actors).ask(dice.choice(EVENTS)), "outside ask")


def blocking(number):
    if number % 5 == 0:
        raise Planned(number)
    return {"number": number}


async def query(number):
    for _ in range(number % 4):
        await checkpoint()
    return blocking(number)


class Calls(Feature):
    within = Tasks
    share = 0.7
    evidence = ("call returned", "task failed")

    async def wait(self, me):
        result = await me.call(me.random.choice([blocking, query, query]), me.random.randrange(100))
        me.data.log = [*me.data.log[-2:], result]
        note("call returned")


class GatheredCalls(Feature):
    within = Tasks
    share = 0.4
    needs_asyncio = True
    evidence = ("gathered calls",)

    async def wait(self, me):
        async def one(number):
            with suppress(Planned):
                result = await me.call(query, number)
                me.data.log = [*me.data.log[-2:], result]

        await asyncio.gather(*(one(me.random.randrange(100)) for _ in range(3)))
        note("gathered calls")


SwarmsInSpace.without = Herds.without = ExactTiming  # an exact swarm refuses a space, mail and clones

FEATURES = [
    *(ExactTiming, RandomActivation, Stages),
    *(Timers, Updates, Data, Stacks, Deferral),
    *(Mail, DelayedMail, Topics, FewRounds, SmallMailboxes),
    *(Children, Restarts, Pauses, Strategies, Blackboard, Swarms, Reloads, Starts, SleepySwarms),
    *(Resources, Calendar, Contexts, Telemetry),
    SubBehaviours,
    *(Space, Clones, SwarmsInSpace),
    Herds,
    OwnObjects,
    *(XStateChart, ScxmlChart),
    *(Tasks, Calls, GatheredCalls, CleanUp, DetachedTasks, Asks),
]
