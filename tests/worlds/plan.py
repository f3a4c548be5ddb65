"""A whole world from a seed: its charts, its first actors and all its input from outside.

The plan grows trees of states and leaves all else to its features. Each feature throws its own dice, so a world stays
much the same when another feature is taken out of it. Input depends only on the seed, the tick and the world's state,
so every way of running a plan gets the same.
"""

import random
from contextlib import nullcontext
from typing import NamedTuple

from fsm_actors import Chart, World

EVENTS = ["a", "b", "c", "d"]
TICKS = 48
EFFECTS_PER_TICK = 3  # for each actor, so that mail which causes mail dies down

noted = set()


def note(evidence):
    """Says that something has really happened. A feature lists what it expects in `evidence`."""
    noted.add(evidence)


def seconds(me, ticks):
    """Plans give times in ticks, so that they do as much at any rate."""
    return ticks / float(me.world.rate)


class Feature:
    """One thing that worlds can do. Override what is needed, and add the class to `features.FEATURES`.

    Keep all that changes in the world, never in the feature: a restore, a replay and a resume make worlds of their own.
    """

    within = None  # an earlier feature without which it is never chosen
    without = None  # an earlier feature with which it is never chosen; say why
    share = 0.6  # of the worlds that can have it
    needs_loop = False
    needs_asyncio = False
    fields = ()  # pairs of a data field and its default
    effect = None  # a method of `me`, for rules and coroutines to call
    wait = None  # an async method of `me`, for coroutines to await
    evidence = ()  # what a batch of worlds must show: a `note`, "saved KEY" of a restored snapshot, or "counted STAT"

    def __init__(self, plan):
        self.plan = plan

    def world_options(self, dice):
        return {}

    def spawn_options(self, dice):
        return {}

    def other_charts(self):
        """Called once. The result is in the order of first use."""
        return []

    def unused_charts(self, moment):
        """Those of its charts that a restore at this moment must not be given."""
        return []

    def add_rules(self, place, dice):
        """Called for each state of each random chart."""

    def prepare(self, world):
        """Called before the first actors exist."""

    def check(self, world):
        """Asserts what must hold of any world, wherever a run halts."""

    def populate(self, world, dice):
        """Called once the first actors exist."""

    def add_hooks(self, world):
        """Called for each world, also one that is restored or replayed."""

    def disturb(self, world, actor, dice):
        """Input from outside for one actor, between two ticks."""

    async def intervene(self, world, tick, dice):
        """Input for the whole world, after that for its actors. A feature that lets time pass here is listed last."""


class Place(NamedTuple):
    """A state of a growing chart."""

    plan: "Plan"
    state: object
    siblings: list  # empty for a region
    targets: list

    def rule(self, dice):
        """The words of a random rule."""
        moves = [{}, {"to": dice.choice(self.targets)}, {"to": dice.choice(self.siblings or self.targets)}]
        return {**dice.choice(moves), "do": self.plan.effect(dice)}


class Moment(NamedTuple):
    """A point between two ticks. Where there is input, there is one moment before it and one after."""

    tick: int
    after_input: bool = False


class Plan:
    def __init__(self, seed, features, rate=None):
        self.seed = seed
        self.features = []
        for kind in features:
            chosen = list(map(type, self.features))
            possible = kind.within in (None, *chosen) and kind.without not in chosen
            if possible and self.dice("has", kind.__name__).random() < kind.share:
                self.features.append(kind(self))
        self.needs_loop = any(feature.needs_loop for feature in self.features)
        self.needs_asyncio = any(feature.needs_asyncio for feature in self.features)
        self.effects = [count, *(feature.effect for feature in self.features if feature.effect)]
        self.waits = [feature.wait for feature in self.features if feature.wait]
        dice = self.dice("time")
        self.input_ticks = {0, *dice.sample(range(TICKS), dice.choice([4, 8, 16]))}
        self.rate = rate or dice.choice([1, 10, 60, 144])
        self.charts = [self.grow("left"), self.grow("right")]
        self.charts += [chart for feature in self.features for chart in feature.other_charts()]

    def __str__(self):
        return f"seed {self.seed} with {', '.join(type(feature).__name__ for feature in self.features)}"

    def at_rate(self, rate):
        return Plan(self.seed, map(type, self.features), rate)

    def dice(self, *purpose):
        return random.Random(repr((self.seed, *purpose)))

    def each(self, *purpose):
        return [(feature, self.dice(type(feature).__name__, *purpose)) for feature in self.features]

    # Charts

    def effect(self, dice):
        chosen = [self.effects[int(dice.random() * len(self.effects))] for _ in range(2)]

        def effect(me):
            tick, used = me.data.budget
            me.data.budget = me.world.tick, used + 1 if tick == me.world.tick else 1
            for each in chosen if me.data.budget[1] <= EFFECTS_PER_TICK else ():
                each(me)

        return effect

    def grow(self, name):
        dice, places, targets = self.dice("states", name), [], []

        def sprout(parent, is_parallel, depth):
            children = []
            for _ in range(dice.randint(2, 3)):
                deeper = depth < 2 and dice.random() < (0.8 if is_parallel else 0.35)
                parallel = deeper and dice.random() < 0.25
                children.append(state := parent.state(f"s{len(targets)}", parallel=parallel))
                targets.append(state)
                if deeper:
                    sprout(state, parallel, depth + 1)
                    if dice.random() < 0.5:
                        targets.append(state.state(f"h{len(targets)}", history=dice.choice(["shallow", "deep"])))
            for state in children:
                siblings = [] if is_parallel else [other for other in children if other is not state]
                places.append(Place(self, state, siblings, targets))

        parallel = dice.random() < 0.3
        data = {"n": 0, "log": [], "budget": (0, 0), **dict(pair for one in self.features for pair in one.fields)}
        chart = Chart(name, data=data, parallel=parallel)
        sprout(chart, parallel, 0)
        for place in places:
            for feature, own in self.each("rules", name, place.state.path):
                feature.add_rules(place, own)
            for event in dice.sample(EVENTS, 2):
                place.state.on(event, **place.rule(dice))
        return chart

    def charts_at(self, moment):
        unused = [chart for feature in self.features for chart in feature.unused_charts(moment)]
        return [chart for chart in self.charts if chart not in unused]

    # Worlds

    def options(self, method, *purpose):
        return {key: value for one, dice in self.each(*purpose) for key, value in getattr(one, method)(dice).items()}

    def spawn(self, spawner, name, *purpose, chart=None):
        chart = chart or self.dice("chart", *purpose).choice(self.charts[:2])
        options = {"on_error": "resume", **self.options("spawn_options", *purpose)}
        return spawner.spawn(chart, name, **options)

    def world(self, *, headless=True):
        world = World(rate=self.rate, seed=self.seed, headless=headless, **self.options("world_options", "world"))
        return self.add_hooks(world)

    def add_hooks(self, world):
        for feature in self.features:
            feature.add_hooks(world)
        return world

    def populate(self, world):
        for feature in self.features:
            feature.prepare(world)
        for number in range(self.dice("actors").randint(2, 5)):
            self.spawn(world, f"actor-{number}", number)
        for feature, dice in self.each("populate"):
            feature.populate(world, dice)
        return world

    def check(self, world):
        for feature in self.features:
            feature.check(world)

    def opened(self, world):
        return world if self.needs_loop else nullcontext(world)

    # Input

    def moments(self, cuts=()):
        """The moments at which a run halts: around each input, at the end, and at the ticks in `cuts`."""
        before = {Moment(tick) for tick in (*self.input_ticks, *cuts, TICKS)}
        return sorted(before | {Moment(tick, True) for tick in self.input_ticks})

    async def give_input(self, world, tick):
        for actor in world.actors:
            dice = self.dice("mail", tick, actor.name)
            for _ in range(dice.choice([0, 1, 1, 3])):
                actor.send_nowait(dice.choice(EVENTS), amount=world.random.random())
            for feature, dice in self.each("input", tick, actor.name):
                feature.disturb(world, actor, dice)
        for feature, dice in self.each("wait", tick):
            await feature.intervene(world, tick, dice)


def count(me):
    me.data.n += 1
    me.data.log = [*me.data.log[-2:], (me.data.n, me.now, me.time_in_state, me.age("n"))]
