"""Writing a run down: the journal of a world.

The log holds what does not follow from the world's state: each input from outside, and the start and end of each
tick. An entry is `[kind, beats since the entry before, ...]`, which fixes its place exactly (see `runtime.post`).
Between them stand *checks*: the digest, and short hashes of the actors that have changed since the last.

Checks and snapshots cost time in step with the world's size, so each kind gets a fixed share of the time that has
passed. A small world is checked in every tick to begin with. Commits come only at the end of a tick.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf
from time import perf_counter
from typing import Any, Final, Self

from fsm_actors.api.chart import Chart
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.errors import SnapshotError, UsageError
from fsm_actors.persist.migrate import Changes
from fsm_actors.persist.world import saving as snapshot
from fsm_actors.persist.world.encoding import WorldEncoder
from fsm_actors.persist.world.loading import loaded_alike
from fsm_actors.runtime.control import Control
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.options import positive
from fsm_actors.runtime.jobs import Job
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.store.coroutines import RememberedCalls, Steps, obstacle, running_detached
from fsm_actors.store.file import Commit, File, StrPath, write_sources
from fsm_actors.store.inputs import InputWriter
from fsm_actors.stored import whole

HASH_LENGTH: Final = 8
_CHECK_SHARE: Final = 0.02
_SNAPSHOT_SHARE: Final = 0.02
_SNAPSHOT_GAP: Final = 5.0  # real seconds, at least
_SMALL_WORLD: Final = 32  # actors
_FREE_CHECKS: Final = 0.5  # real seconds that a small world may spend on them beyond its share
_PATIENCE: Final = 100  # ticks for which a snapshot waits before it warns
_LONGEST_PART: Final = 200_000  # entries


def record(
    world: World,
    path: StrPath,
    *,
    force: bool = False,
    check_every: int | None = None,
    snapshot_every: int | None = None,
    commit_every: Duration = 0.5,
) -> Recorder:
    """Records `world` from now on, until the result is closed. Use it as a `with` block.

    An existing file is replaced only with `force`. `check_every` and `snapshot_every` are in ticks; by default both
    take a small share of the time. `commit_every` is the real time whose ticks a crash can lose.
    """
    recorder = Recorder(world, check_every, snapshot_every, commit_every)
    recorder.journal.create(path, force, {})
    return recorder


class Recorder:
    """A recording that is being written. Close it before its world, so that it ends with a snapshot."""

    def __init__(
        self,
        world: World,
        check_every: int | None = None,
        snapshot_every: int | None = None,
        commit_every: Duration = 0.5,
    ) -> None:
        self.journal = Journal(world, check_every, snapshot_every, commit_every)

    @property
    def saved_tick(self) -> int:
        """The tick up to which the file would survive a crash."""
        return self.journal.saved_tick

    def close(self) -> None:
        self.journal.close(sys.exception())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.journal.close(error)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.journal.close(error)


def write_world(kernel: Kernel, encoder: WorldEncoder, keep: list[Actor]) -> dict[str, Any]:
    """The world, and the numbers of the detached tasks that have begun."""
    detached = [job.number for job in running_detached(kernel)]
    return {"world": snapshot.write_world(kernel, encoder, keep), "detached": detached}


def flaw_of(saved: Mapping[str, Any], encoder: WorldEncoder) -> str | None:
    """Why what `write_world` gave is not all of the world's data, if so."""
    flaw = saved["world"].get("shared_left_out") or encoder.loss
    return None if flaw is None else str(flaw)


def write_changes(changes: Changes) -> dict[str, Any]:
    renames = {"rename_states": dict(changes.rename_states or {}), "rename_fields": dict(changes.rename_fields or {})}
    return {**renames, "fallback": bool(changes.fallback)}


class _Duty:
    """Work that is due every so many ticks, or else whenever it has had less than its share of the time."""

    def __init__(self, name: str, every: int | None, share: float, gap: float) -> None:
        self.every = None if every is None else positive(name, every)
        self.share, self.gap = share, gap
        self.tick: float = inf
        self.time = inf
        self.spent = 0.0

    def done(self, tick: int, began: float) -> None:
        now = perf_counter()
        self.spent += now - began
        if self.every is None:
            self.time = now + max(self.gap, (now - began) / self.share)
        else:
            self.tick, self.time = (tick // self.every + 1) * self.every, inf


def _is_an_actors(error: BaseException | None) -> bool:
    """Whether an error has come out of an actor, by the note that its supervisor adds."""
    return any(note.startswith("in the actor ") for note in getattr(error, "__notes__", ()))


class Journal:
    def __init__(
        self, world: World, check_every: int | None, snapshot_every: int | None, commit_every: Duration
    ) -> None:
        self.kernel = kernel = kernel_of(world)
        if kernel.journal is not None or kernel.closed or kernel.inside:
            raise UsageError("a recording starts outside the world's hooks, in an open world that has no other")
        self.checks = _Duty("check_every", check_every, _CHECK_SHARE, 0.0)
        self.snapshots = _Duty("snapshot_every", snapshot_every, _SNAPSHOT_SHARE, _SNAPSHOT_GAP)
        self.commit_every, self.commit_at = to_seconds(commit_every), 0.0
        self.file: File | None = None
        self.founders = list(kernel.actors.values())  # the set-up may hold them, so snapshots keep their remains
        self.entries: list[Any] = []
        self.complete = (0, 0)  # how many entries end with a tick, and which
        self.part = self.beats = self.tick = self.saved_tick = self.waited = 0
        self.snapshot_tick = 0  # that of the latest
        self.warned = False
        self.steps = Steps(kernel)
        self.drawn = kernel.stream.state
        self.hashes: dict[str, str] = {}
        self.numbers: dict[Model, int] = {}
        self.latest: dict[str, Model] = {}  # by name
        self.shelf: list[Any] = []  # the charts by number, as the file has them
        self.shelved = 0
        self.about: dict[str, Any] = {}
        self.inputs = InputWriter(kernel, self._number)

    def create(self, path: StrPath, force: bool, about: Mapping[str, Any]) -> None:
        kernel = self.kernel
        kernel.gate.take_foreign()
        if obstacle(kernel) is not None:
            raise UsageError("a recording cannot start while async handlers or tasks run; start it before they do")
        self.tick = self.saved_tick = kernel.clock.tick
        self.about = {
            "world": {
                "rate": [kernel.rate.numerator, kernel.rate.denominator],
                "seed": whole(kernel.seed),
                "live": not kernel.headless,
                "max_rounds": kernel.max_rounds,
                "max_mail": kernel.post.ceiling,
            },
            **about,
        }
        self._check()
        self.entries.clear()
        self.file = File.create(path, self._next_commit(self._snapshot(first=True)), force=force)
        kernel.calls, kernel.jobs.stepper = RememberedCalls(kernel), self.steps
        self._attach()

    def take_over(self, file: File, part: int, hashes: dict[str, str], charts: Mapping[int, Model]) -> None:
        """Goes on writing a recording whose end the world has been brought to."""
        self.file, self.part, self.hashes = file, part + 1, hashes
        self.snapshot_tick = file.seek_points()[-1][1]
        if isinstance(stepper := self.kernel.jobs.stepper, Steps):  # the coroutines that are running have that one
            self.steps = stepper
        self.shelf = file.charts()
        self.shelved, self.numbers = len(self.shelf), {model: number for number, model in sorted(charts.items())}
        self.tick = self.saved_tick = self.kernel.clock.tick
        self.checks.done(self.tick, perf_counter())
        self.snapshots.done(self.tick, perf_counter())
        self._attach()
        self._add("resumed")

    def supersede(self, model: Model) -> int:
        """Gives a new number to a chart that has stood in for a recorded one, so that a replay can have both."""
        self.shelf.append(
            {"name": model.name, "files": write_sources(model.spec.sources), "replaces": self.numbers[model]}
        )
        self.numbers[model] = len(self.shelf) - 1
        return self.numbers[model]

    def save_now(self) -> None:
        """Commits with a check, and with a snapshot if one can be had."""
        try:
            self._check()
            self._commit(None if self.kernel.schedule.open or obstacle(self.kernel) else self._snapshot())
        except BaseException:
            self._detach()
            raise

    def _attach(self) -> None:
        self.beats, self.complete = self.kernel.post.beats, (0, self.tick)
        self.commit_at, self.kernel.journal = perf_counter() + self.commit_every, self

    def close(self, error: BaseException | None, *, cut_short: bool = False) -> None:
        """A tick that is `cut_short`, as by an interrupt, which can come anywhere, is left out."""
        kernel, file = self.kernel, self.file
        if file is None:
            return
        try:
            saved = None
            if cut_short or not isinstance(error, Exception | None):
                at_rest = not cut_short and self._is_as_the_tick_left_it()
                del self.entries[self.complete[0] :]
                self.tick = self.complete[1]
                if at_rest:
                    with suppress(SnapshotError):
                        self._check()
            elif not (kernel.closed or kernel.inside):
                saved = self._last_words(error)
            if failed := _is_an_actors(kernel.failure or error):
                self.about["failure"] = {"part": self.part}
            if self.entries or saved or failed:
                self._commit(saved)
            if self.waited and not (saved or error or kernel.failure) and (job := obstacle(kernel)):
                self._warn_of(job)
                kernel.raise_failure()  # the warning, if it counts as an error
        finally:
            self._detach()

    def _is_as_the_tick_left_it(self) -> bool:
        kernel = self.kernel
        moved = len(self.entries) > self.complete[0] or kernel.post.beats != self.beats
        return not (moved or kernel.closed or kernel.inside or kernel.schedule.open or kernel.failure)

    def _last_words(self, error: BaseException | None) -> Any:
        kernel = self.kernel
        try:
            kernel.gate.take_foreign()
            if kernel.driver.stopped and not kernel.driver.stopping:
                self._add("stop")
            self._check()
            return None if error or kernel.failure or kernel.schedule.open or obstacle(kernel) else self._snapshot()
        except SnapshotError:
            if error is None:
                self._commit(None)
                raise
            return None

    def _detach(self) -> None:
        if (file := self.file) is not None:
            self.file = self.kernel.journal = self.kernel.jobs.stepper = None
            file.close()

    # What the world tells

    def note(self, kind: str, *details: Any) -> None:
        if kind == "begin":
            self._add("tick", details[0] - self.tick)
            self.tick = details[0]
        elif kind in ("close", "lingers", "cleans", "cut"):
            self._add(kind, *details)
        elif kind == "closed":
            self._guarded(self._end_of_tick)
        elif kind == "result" or self.kernel.inside or (kind == "letter" and details[1][0] is Control.TASK_ENDED):
            self._guarded(lambda: self._input(kind, details))  # there is no caller who could be told
        else:
            self._input(kind, details)

    def _guarded(self, work: Callable[[], None]) -> None:
        """A run that cannot be recorded any further fails. The file keeps the ticks that were complete."""
        try:
            work()
        except SnapshotError as error:
            try:
                self.close(error, cut_short=True)
            finally:
                self.kernel.fail(error)

    def _add(self, kind: str, *details: Any) -> None:
        beats, drawn = self.kernel.post.beats, self.kernel.stream.state
        if self.kernel.jobs.latest is not None and (steps := self.steps.place()) is not None:
            self.entries.append(("midway", beats - self.beats, steps))
            self.beats = beats
        if drawn != self.drawn:  # code outside the world may have used `world.random`
            self.entries.append(("random", beats - self.beats, f"{drawn:x}"))
            self.drawn, self.beats = drawn, beats
        self.entries.append((kind, beats - self.beats, *details))
        self.beats = beats

    def _input(self, kind: str, details: tuple[Any, ...]) -> None:
        if kind == "reload":
            self._reload(*details)
        elif kind != "letter" or details[0].alive or details[1][0] is Control.TASK_ENDED:  # a dead letter is no input
            self._add(kind, self.inputs.write(kind, details))

    def _reload(self, chart: Chart[Any], changes: Changes) -> None:
        """One made by a hook before a tick is put ahead of that tick, since a replay may not have the hook."""
        details = self._number(model_of(chart)), write_changes(changes)
        if self.tick == self.kernel.clock.tick:
            self._add("reload", *details)
        else:
            _, beats, ticks = self.entries.pop()
            self.entries += [("jump", beats, ticks - 1), ("reload", 0, *details), ("tick", 0, 1)]
        if not model_of(chart).spec.sources:  # the file lacks the old chart, which a resume needs until a snapshot
            self.snapshots.time = 0.0

    def _number(self, model: Model) -> int:
        if model not in self.numbers:
            latest, self.latest[model.name] = self.latest.get(model.name), model
            if latest is not None and loaded_alike(latest, model):
                self.numbers[model] = self.numbers[latest]
            else:
                self.numbers[model] = len(self.shelf)
                self.shelf.append({"name": model.name, "files": write_sources(model.spec.sources)})
        return self.numbers[model]

    # The end of a tick

    def _end_of_tick(self) -> None:
        kernel, now, tick = self.kernel, perf_counter(), self.tick
        self.drawn = kernel.stream.state  # what the hooks after the tick drew, they draw again
        if kernel.driver.stopping:
            self._add("stop")
        checks, snapshots, saved = self.checks, self.snapshots, None
        due = (tick >= snapshots.tick or now >= snapshots.time) and self._may_snapshot()
        small = len(kernel.actors) <= _SMALL_WORLD and checks.spent < _FREE_CHECKS and checks.every is None
        if due or small or tick >= checks.tick or now >= checks.time:
            self._check()
        self.complete = len(self.entries), tick
        if due:
            saved = self._snapshot()
        if saved or now >= self.commit_at or len(self.entries) > _LONGEST_PART:
            self._commit(saved)

    def _may_snapshot(self) -> bool:
        """None follows a failure, so that mended code can take up the run before that."""
        job = obstacle(self.kernel)
        self.waited = 0 if job is None else self.waited + 1
        if job is not None and self.waited == _PATIENCE:
            self._warn_of(job)
        return job is None and not (self.kernel.gate.foreign or self.kernel.failure)

    def _warn_of(self, job: Job) -> None:
        self._warn(
            f"the {'task' if job.task else 'async handler'} {job.action.label!r} of the actor {job.actor.name!r} is "
            "running, and a snapshot cannot hold the middle of a coroutine; make long work a task with detached=True, "
            "or let a timer start short runs of it"
        )

    def _warn(self, cause: str) -> None:
        if not self.warned and self.file is not None:
            self.warned = True
            self.kernel.driver.warn(
                f"{self.file.what} has no seek point after tick {self.snapshot_tick}, so a seek or a resume must play "
                f"every tick since: {cause}"
            )

    def _check(self) -> None:
        began, kernel = perf_counter(), self.kernel
        found = snapshot.hashes(kernel)
        old, self.hashes = self.hashes, {name: one[:HASH_LENGTH] for name, one in found.items()}
        changes: dict[str, str | None] = {name: one for name, one in self.hashes.items() if old.get(name) != one}
        changes.update(dict.fromkeys(name for name in old if name not in found))
        self._add("check", snapshot.combine(kernel.clock.tick, found), changes)
        self.checks.done(self.tick, began)

    def _snapshot(self, *, first: bool = False) -> dict[str, Any] | None:
        """It follows a check at once. A replay can do without any but the `first`, so one with a flaw is left out."""
        began, kernel = perf_counter(), self.kernel
        encoder = WorldEncoder(kernel)
        saved = write_world(kernel, encoder, self.founders)
        if first and encoder.loss is not None:
            raise encoder.loss
        models = [*encoder.charts, *map(model_of, encoder.swarm_charts)]
        stopped = kernel.driver.stopping or (bool(self.entries[-2:-1]) and self.entries[-2][0] == "stop")
        saved |= {"charts": list(map(self._number, models)), "hashes": self.hashes, "stopped": stopped}
        self.snapshots.done(self.tick, began)
        if not first and (flaw := flaw_of(saved, encoder)):
            if "shared_left_out" not in saved["world"]:  # which has had its own warning
                self._warn(flaw)
            return None
        self.snapshot_tick = self.tick
        return saved

    def _next_commit(self, saved: Any) -> Commit:
        charts = dict(enumerate(self.shelf[self.shelved :], self.shelved))
        commit = Commit(self.part, self.tick, self.entries, saved, charts, self.about)
        self.part, self.shelved, self.entries, self.about = self.part + 1, len(self.shelf), [], {}
        self.complete = 0, self.tick
        return commit

    def _commit(self, saved: Any) -> None:
        assert self.file is not None
        try:
            self.file.commit(self._next_commit(saved), self.saved_tick)
        except BaseException:
            self._detach()  # a later part would leave a gap
            raise
        self.saved_tick, self.commit_at = self.tick, perf_counter() + self.commit_every
