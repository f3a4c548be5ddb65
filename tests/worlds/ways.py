"""The ways to run a plan. Each must find the world as the reference run did, at every moment at which it halts."""

import json
import shutil
import signal
import sys
import warnings
from collections import Counter
from contextlib import asynccontextmanager, contextmanager

import anyio

from fsm_actors import FsmWarning, Observer, SnapshotError, World
from fsm_actors.store import Replay, record, resume
from tests.counting import tracing
from tests.worlds.plan import TICKS, Moment, note, noted

COUNTS = ("restarts", "mail", "unhandled", "dropped", "dead_letters")


class Trial:
    """One plan, what its reference run found, and how much has been compared with that."""

    def __init__(self, plan, folder):
        self.plan, self.folder = plan, folder
        self.expected = {}  # by moment
        self.ticks = []  # where a run may be cut; input that waits lets some ticks pass unseen
        self.compared = Counter()  # by the kind of comparison
        self.evidence = set()
        self.last_snapshot = None

    def compare(self, way, world, moment, *, counts=True):
        self.plan.check(world)
        found, expected = look_at(world), self.expected[moment]
        if not counts:  # a recording leaves out mail from outside to the dead
            found["counts"] = expected["counts"]
        assert found == expected, f"{way}: the world differs at {moment}: {found} != {expected}"
        self.compared[way] += 1

    def some_ticks(self, purpose, count):
        return self.plan.dice(purpose).sample(self.ticks, min(count, len(self.ticks)))

    @asynccontextmanager
    async def fresh(self, **options):
        async with self.plan.opened(self.plan.world(**options)) as world:
            yield self.plan.populate(world)

    async def go_to(self, world, moment, *, awaiting=False):
        if moment.after_input:
            await self.plan.give_input(world, moment.tick)
        elif moment.tick > world.tick and (awaiting or self.plan.needs_loop):
            await world.run(ticks=moment.tick - world.tick)
        elif moment.tick > world.tick:
            world.step(moment.tick - world.tick)

    async def follow(self, way, world, moments, **options):
        for moment in moments:
            await self.go_to(world, moment)
            if not moment.after_input:
                self.compare(way, world, moment, **options)

    def replay(self, path):
        return Replay(path, self.plan.charts, setup=self.plan.add_hooks)

    def recording(self, purpose):
        """The options of `record`. Sparse checks must not hide a difference, nor dense ones cause one."""
        dice = self.plan.dice(purpose)
        return {"check_every": dice.choice([1, 7, 1000]), "snapshot_every": dice.choice([5, 13, 1000])}


def look_at(world):
    counts = {name: getattr(world.stats, name) for name in COUNTS}
    return {"tick": world.tick, "digest": world.digest(), "shared": dict(vars(world.shared)), "counts": counts}


class Watcher(Observer):
    def on_step(self, step):
        """Makes the world use its traced code."""


async def reference(trial):
    """Tick by tick, and observed. The other ways jump over idle ticks and use generated code."""
    async with trial.fresh() as world:
        world.observe(Watcher())
        wanted = trial.plan.moments(trial.plan.dice("cuts").sample(range(TICKS), 14))
        for moment in trial.plan.moments(range(TICKS)):
            if moment in wanted and world.tick < moment.tick < TICKS:
                trial.ticks.append(moment.tick)
            await trial.go_to(world, moment)
            if moment in wanted:
                trial.expected[moment] = look_at(world)
        trial.last_snapshot = exact_snapshot(trial.plan, world)
        for name in COUNTS:
            if getattr(world.stats, name):
                note(f"counted {name}")


async def plain(trial):
    async with trial.fresh() as world:
        await trial.follow("plain", world, trial.plan.moments())


async def on_trio(trial):
    """Through `await world.run`, also for a world that needs no event loop."""
    async with trial.plan.world() as world:
        trial.plan.populate(world)
        for moment in trial.plan.moments():
            await trial.go_to(world, moment, awaiting=True)
            trial.compare("on trio", world, moment)


# Snapshots


def exact_snapshot(plan, world):
    """As another program might store it: strictly, and with the keys in another order. None while coroutines run."""
    try:
        saved = json.loads(json.dumps(world.snapshot(), allow_nan=False, sort_keys=True))
    except SnapshotError as error:
        assert plan.needs_loop and "handler" in str(error), error
        return None
    assert saved["exact"] or plan.needs_loop
    return saved if saved["exact"] else None


def compare_snapshots(plan, found, expected):
    """They hold more than a digest covers. With reloads, a restore rightly gives a stopped actor a newer chart."""
    if len({chart.name for chart in plan.charts}) == len(plan.charts):
        assert found == expected, f"the snapshots differ in {[key for key in found if found[key] != expected.get(key)]}"


def keys_in(value):
    if isinstance(value, dict):
        return {key for key, item in value.items() if item not in (None, False, [], {})} | keys_in([*value.values()])
    return {key for item in value for key in keys_in(item)} if isinstance(value, list) else set()


async def restored(trial):
    """The world is replaced by its snapshot again and again, also with mail in flight."""
    plan, dice = trial.plan, trial.plan.dice("restores")
    moments, saved, moment = plan.moments(trial.some_ticks("restores", 8)), None, None
    while moments:
        if saved:
            opened = plan.opened(plan.add_hooks(World.restore(saved, plan.charts_at(moment), headless=True)))
        async with opened if saved else trial.fresh() as world:
            if saved:
                trial.compare("restored with tasks" if plan.needs_loop else "restored", world, moment)
                compare_snapshots(plan, exact_snapshot(plan, world), saved)
                for key in keys_in(saved):
                    note(f"saved {key}")
            saved = None
            while moments and not saved:
                await trial.follow("after a restore", world, [moment := moments.pop(0)])
                saved = exact_snapshot(plan, world) if dice.random() < (0.6 if plan.needs_loop else 0.3) else None
            if not moments and not plan.needs_loop:
                compare_snapshots(plan, exact_snapshot(plan, world), trial.last_snapshot)


# Checkpoints


async def rewound(trial):
    """The run goes back and forth between its marks, and between those it strays from the plan."""
    plan, dice = trial.plan, trial.plan.dice("rewinds")
    moments, marks, place, left = plan.moments(trial.some_ticks("rewinds", 8)), [], 0, 3
    async with trial.fresh() as world:
        while place < len(moments):
            await trial.follow("after a rewind" if left < 3 else "marked", world, [moments[place]])
            place += 1
            with unless_coroutines_run(plan):
                if dice.random() < 0.6:
                    marks.append((world.checkpoint(), place, exact_snapshot(plan, world), world.actors))
                if marks and left and (dice.random() < 0.25 or place == len(moments)):
                    if not plan.needs_loop:
                        await plan.give_input(world, dice.randrange(1, TICKS))
                        world.step(dice.randrange(4))
                    mark, later, saved, actors = dice.choice(marks)
                    world.rewind(mark)
                    place, left = later, left - 1
                    trial.compare("rewound", world, moments[place - 1])
                    assert world.actors == actors and exact_snapshot(plan, world) == saved
                    assert all(ref.alive == (ref in actors) for *_, refs in marks for ref in refs)


@contextmanager
def unless_coroutines_run(plan):
    try:
        yield
    except SnapshotError as error:
        assert plan.needs_loop and "is running" in str(error), error


# Recordings


def check_replay(trial, way, path, seeks):
    with trial.replay(path) as replay:
        assert (replay.first, replay.last) == (0, TICKS)
        for tick in trial.some_ticks(way, seeks):
            trial.compare(f"{way} by seeking", replay.seek(tick), Moment(tick), counts=False)
        trial.compare(way, replay.seek(from_start=True), Moment(TICKS), counts=False)


def copy_as_a_kill_would_leave(path, copy):
    for part in path.parent.glob(f"{path.name}*"):  # SQLite may keep a journal beside the file
        shutil.copy(part, copy.with_name(part.name.replace(path.name, copy.name)))


async def resume_to_the_end(trial, way, path, tick):
    plan = trial.plan
    async with trial.fresh() as world:
        first = world.actors
        async with resume(world, path, plan.charts, **trial.recording(way)):
            trial.compare(way, world, Moment(tick), counts=False)
            assert all(ref.alive == (ref in world.actors) for ref in first)
            await trial.follow(f"after {way}", world, [at for at in plan.moments() if at > (tick, False)], counts=False)
    check_replay(trial, f"replay of {way}", path, 1)


async def recorded(trial):
    """One recording is replayed, and is resumed from what a kill would have left of it."""
    path, copy, (killed_at,) = trial.folder / "run.db", trial.folder / "killed.db", trial.some_ticks("kill", 1)
    async with trial.fresh() as world:
        with record(world, path, commit_every=0, **trial.recording("recorded")):
            for moment in trial.plan.moments([killed_at]):
                await trial.follow("recorded", world, [moment])
                if moment == Moment(killed_at):
                    copy_as_a_kill_would_leave(path, copy)
    check_replay(trial, "replay", path, 4)
    await resume_to_the_end(trial, "a resume", copy, killed_at)


# Ctrl-C


@contextmanager
def ctrl_c_after(calls):
    """Sends this process a SIGINT after so many function calls, so that it comes at any place, and always the same."""

    def count_down(frame, event, argument):
        nonlocal calls
        calls -= event == "call"
        if calls < 0:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # as in a notebook; asyncio has its own
    try:
        with tracing(count_down, profile=True):
            try:
                yield
            finally:
                sys.setprofile(None)  # or the signal could cut short the clean-up
    finally:
        signal.signal(signal.SIGINT, handler)


async def interrupted(trial):
    """`world.step` is interrupted and called again, while the world is recorded."""
    path, dice = trial.folder / "interrupted.db", trial.plan.dice("interrupts")
    async with trial.fresh() as world:
        with record(world, path, **trial.recording("interrupted")):
            for moment in trial.plan.moments():
                way = "between interrupts"
                if moment.tick > world.tick:
                    try:
                        with ctrl_c_after(int(2 ** dice.uniform(0, 10))):
                            world.step(moment.tick - world.tick)
                    except KeyboardInterrupt:
                        way = "interrupted"
                        if world.tick < moment.tick or world.snapshot()["mid_tick"]:
                            world.step(moment.tick - world.tick)
                await trial.follow(way, world, [moment])
    check_replay(trial, "replay of interrupts", path, 1)


async def restored_in_mid_tick(trial):
    """`world.step` is interrupted wherever that can be, and the run goes on from a snapshot of that place."""
    plan, dice = trial.plan, trial.plan.dice("mid-tick restores")
    world, last = plan.populate(plan.world()), None
    for moment in plan.moments():
        tries = 8 if world.activation == "random" else 3  # few of them fall between two turns
        for _ in range(tries if moment.tick > world.tick else 0):
            try:
                with ctrl_c_after(int(2 ** dice.uniform(4, 9))):
                    world.step(moment.tick - world.tick)
                break
            except KeyboardInterrupt:
                saved, digest = exact_snapshot(plan, world), world.digest()
            world = plan.add_hooks(World.restore(saved, plan.charts_at(last), headless=True))
            assert world.digest() == digest, f"a restore differs in tick {world.tick}"
            compare_snapshots(plan, exact_snapshot(plan, world), saved)
            trial.compared["restored in mid-tick"] += saved["mid_tick"]
            for key in keys_in(saved):
                note(f"saved {key}")
            if world.tick == moment.tick:
                if saved["mid_tick"]:
                    world.step(0)
                break
        await trial.follow("after a restore in mid-tick", world, [last := moment])


# A live run


async def live(trial):
    """No other run is like a live one, so it is its own reference."""
    plan, path, digests = trial.plan.at_rate(500), trial.folder / "live.db", {}
    live_trial, ticks = Trial(plan, trial.folder), plan.dice("live").sample(range(1, TICKS), 3)

    class Digests(Observer):
        def on_tick(self, world):
            if world.tick in ticks:
                digests[world.tick] = world.digest()

    async with plan.world(headless=False) as world:
        world.observe(Digests())
        with record(plan.populate(world), path, **trial.recording("live")):
            for moment in plan.moments():
                await live_trial.go_to(world, moment, awaiting=True)
            last = world.digest()
    with live_trial.replay(path) as replay:
        for tick in ticks:
            assert replay.seek(tick).digest() == digests[tick], f"live: the replay differs at tick {tick}"
        assert replay.seek(from_start=True).digest() == last, "live: the replay ends differently"
        trial.compared["live replay"] += 4


WAYS = {
    plain: lambda plan: True,
    on_trio: lambda plan: not plan.needs_asyncio,
    # A restored delivery has all its rounds again, which shows if they are few.
    restored_in_mid_tick: lambda plan: not (plan.needs_loop or "max_rounds" in plan.options("world_options", "world")),
    restored: lambda plan: True,
    rewound: lambda plan: True,
    recorded: lambda plan: True,
    interrupted: lambda plan: not plan.needs_loop,
    live: lambda plan: plan.seed % 3 == 0,  # it takes real time
}


@contextmanager
def only_expected_warnings():
    """Any other tells of a difference or a loss, as when a resume plays its ticks anew."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", FsmWarning)
        warnings.filterwarnings("ignore", ".* has no seek point")
        warnings.filterwarnings("ignore", ".* starts in .* without holding")  # start states are drawn at random
        yield
    assert not (messages := [str(one.message) for one in heard if one.category is FsmWarning]), messages


def run(way, trial):
    """Runs a trial's plan in one way, if that suits it. The first must be `reference`."""
    plan = trial.plan
    if way is not reference and not WAYS[way](plan):
        return
    noted.clear()
    try:
        with only_expected_warnings():
            anyio.run(way, trial, backend="trio" if way is on_trio else "asyncio")
    except BaseException as error:
        error.add_note(f"in {plan}; to shrink it: python -m tests.worlds.shrink {plan.seed} {way.__name__}")
        raise
    trial.evidence.update(noted)
