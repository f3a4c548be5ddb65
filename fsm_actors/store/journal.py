"""The journal of a world that is being recorded. `playback` is the way back.

The log holds what does not follow from the world's state: each input from outside, and the start and end of each
tick. An entry is `[kind, operations since the entry before, ...]`, which fixes its position exactly (see
`runtime.mail.post`). Between them stand *checks*: the digest, and short hashes of the actors that have changed since
the last. Commits come only at the end of a tick.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any, Final

from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.handles import ChartHandle, model_of
from fsm_actors.errors import SnapshotError, UsageError
from fsm_actors.json_checks import whole
from fsm_actors.persist.changes import Changes
from fsm_actors.persist.world import saving as snapshot
from fsm_actors.persist.world.encoding import WorldEncoder
from fsm_actors.runtime.core.actor import Actor, Address
from fsm_actors.runtime.core.messages import Envelope, TaskEnded, control_in
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.store.charts import ChartNumbers
from fsm_actors.store.coroutine_steps import CoroutineSteps
from fsm_actors.store.file import Commit, File, StrPath
from fsm_actors.store.inputs import InputWriter, write_cell, write_changes
from fsm_actors.store.intervals import Intervals

HASH_LENGTH: Final = 8
_PATIENCE: Final = 100  # ticks for which a snapshot waits before it warns
_LONGEST_PART: Final = 200_000  # entries


def write_world(kernel: Kernel, encoder: WorldEncoder, keep: list[Actor]) -> dict[str, Any]:
    """The world, and the numbers of the detached tasks that have begun."""
    detached = [job.number for job in kernel.saved_jobs.running_detached()]
    return {"world": snapshot.write_world(kernel, encoder, keep), "detached": detached}


def flaw_of(saved: Mapping[str, Any], encoder: WorldEncoder) -> str | None:
    """Why what `write_world` gave is not all of the world's data, if so."""
    flaw = saved["world"].get("shared_left_out") or encoder.loss
    return None if flaw is None else str(flaw)


def _came_from_an_actor(error: BaseException | None) -> bool:
    """Whether an error has come out of an actor, by the note that its supervisor adds."""
    return any(note.startswith("in the actor ") for note in getattr(error, "__notes__", ()))


class Journal:
    def __init__(self, world: World, intervals: Intervals) -> None:
        self.kernel = kernel = kernel_of(world)
        self.status = status = kernel.status
        if status.journal is not None or status.closed or status.inside:
            raise UsageError("a recording starts outside the world's hooks, in an open world that has no other")
        self.intervals, self.charts, self.steps = intervals, ChartNumbers(), CoroutineSteps(kernel.jobs, kernel.post)
        self.inputs = InputWriter(partial(WorldEncoder, kernel), self.charts.number_of)
        self.founders = list(kernel.directory.values())  # the set-up may hold them, so snapshots keep their remains
        self.file: File | None = None

        # What the next commit will hold
        self.part = 0
        self.entries: list[Any] = []
        self.about: dict[str, Any] = {}
        self.complete = (0, 0)  # how many of the entries end with a tick, and with which tick

        # The world as the log has it so far
        self.tick = self.position = 0
        self.drawn = kernel.stream.state
        self.hashes: dict[str, str] = {}

        self.saved_tick = self.snapshot_tick = 0  # of the latest commit, and of the latest snapshot
        self.waited = 0  # the ticks for which a coroutine has kept a snapshot waiting
        self.warned = False

    def create(self, path: StrPath, force: bool, about: Mapping[str, Any]) -> None:
        kernel = self.kernel
        kernel.inlet.take_from_threads()
        kernel.saved_jobs.drop_cancelled_starts()
        if kernel.saved_jobs.obstacle() is not None:
            raise UsageError("a recording cannot start while async handlers or tasks run; start it before they do")
        self.tick = self.saved_tick = kernel.clock.tick
        self.about = {
            "world": {
                "rate": [kernel.clock.rate.numerator, kernel.clock.rate.denominator],
                "seed": whole(kernel.seed),
                "live": not self.status.headless,
                "max_rounds": kernel.stepper.order.max_rounds,
                "max_mail": kernel.post.ceiling,
                "timing": kernel.clock.timing,
                "activation": kernel.activation,
                **({"space": kernel.space.shape._describe()} if kernel.space else {}),
                **self._calendar(),
            },
            **about,
        }
        self._check()
        self.entries.clear()
        self.file = File.create(path, self._next_commit(self._snapshot(first=True)), force=force)
        self._attach()

    def take_over(self, file: File, part: int, hashes: dict[str, str], steps: CoroutineSteps) -> None:
        """Goes on writing a recording whose end the world has been brought to. Its coroutines run under `steps`."""
        self.file, self.part, self.hashes, self.steps = file, part + 1, hashes, steps
        _, self.snapshot_tick = file.seek_points()[-1]
        self.tick = self.saved_tick = self.kernel.clock.tick
        self.intervals.checks.done(self.tick, perf_counter())
        self.intervals.snapshots.done(self.tick, perf_counter())
        if "start" not in (world := file.about()["world"]) and (calendar := self._calendar()):
            self.about["world"] = world | calendar
        self._attach()
        self._add("resumed")

    def _calendar(self) -> dict[str, str]:
        """A live world's default start comes from the wall clock, so a replay has to be told."""
        start = self.kernel.clock.calendar_start()
        return {} if start is None else {"start": start.isoformat()}

    def save_now(self) -> None:
        """Commits with a check, and with a snapshot if one can be had."""
        try:
            self._check()
            self._commit(self._snapshot_if_at_rest())
        except BaseException:
            self._detach()
            raise

    def _attach(self) -> None:
        self.position, self.complete = self.kernel.post.position, (0, self.tick)
        self.intervals.committed()
        self.kernel.jobs.wrap_with(self.steps)
        self.status.journal = self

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
            elif not (self.status.closed or self.status.inside):
                saved = self._last_snapshot(error)
            if failed := _came_from_an_actor(self.status.failure or error):
                self.about["failure"] = {"part": self.part}
            if self.entries or saved or failed:
                self._commit(saved)
            if self.waited and not (saved or error or self.status.failure) and (job := kernel.saved_jobs.obstacle()):
                self._warn_of(job)
                self.status.raise_failure()  # the warning, if it counts as an error
        finally:
            self._detach()

    def _is_as_the_tick_left_it(self) -> bool:
        kernel = self.kernel
        moved = len(self.entries) > self.complete[0] or kernel.post.position != self.position
        return not (moved or self.status.closed or self.status.inside or kernel.stepper.in_tick or self.status.failure)

    def _last_snapshot(self, error: BaseException | None) -> Any:
        kernel = self.kernel
        try:
            kernel.inlet.take_from_threads()
            if kernel.driver.ends.stopped and not kernel.driver.ends.stopping:
                self._add("stop")
            self._check()
            return None if error or self.status.failure else self._snapshot_if_at_rest()
        except SnapshotError:
            if error is None:
                self._commit(None)
                raise
            return None

    def _detach(self) -> None:
        if (file := self.file) is not None:
            self.file = self.status.journal = None
            self.kernel.jobs.wrap_with(None)
            file.close()

    # What the world reports

    def note_message(self, actor: Actor, envelope: Envelope) -> None:
        ends_task = type(control_in(envelope)) is TaskEnded
        if actor.alive or ends_task:  # a dead letter changes nothing, so it is no input
            self._input("letter", lambda: self.inputs.envelope(actor, envelope), has_caller=not ends_task)

    def note_publish(self, name: str, event: Any, sender: Address[Any] | None) -> None:
        self._input("publish", lambda: self.inputs.publish(name, event, sender))

    def note_spawn(
        self, chart: ChartHandle[Any], name: str | None, data: Any, options: Any, parent: Actor | None
    ) -> None:
        self._input("spawn", lambda: self.inputs.spawn(model_of(chart), name, data, options, parent))

    def note_result(self, call: int, value: Any, error: Exception | None, label: str, signature: str | None) -> None:
        self._input("result", lambda: self.inputs.result(call, value, error, label, signature), has_caller=False)

    def note_reload(self, chart: ChartHandle[Any], changes: Changes, spared: list[str]) -> None:
        """One made by a hook before a tick is put ahead of that tick, since a replay may not have the hook."""
        details = self.charts.number_of(model_of(chart)), write_changes(changes), spared
        if self.tick == self.kernel.clock.tick:
            self._add("reload", *details)
        else:
            _, operations, ticks = self.entries.pop()
            self.entries.append(("jump", operations, ticks - 1))
            if self.kernel.clock.exact:  # there, such a hook sees the time of the coming tick
                self.entries.append(("drift", 0, whole(self.kernel.clock.now)))
            self.entries += [("reload", 0, *details), ("tick", 0, 1)]
        if not model_of(chart).spec.sources:  # the file lacks the old chart, which a resume needs until a snapshot
            self.intervals.snapshots.make_due()

    def note_resource(self, name: str, capacity: int | None) -> None:
        """A resource is made or resized, or with no capacity its statistics are reset."""
        self._add("resource", name, capacity)

    def note_layer(self, name: str, cell: int, value: Any) -> None:
        self._add("layer", name, write_cell(cell, value))

    def note_tick_begins(self, tick: int) -> None:
        self._add("tick", tick - self.tick)
        self.tick = tick

    def note_moment_begins(self, time: int, tick: int) -> None:
        self._add("moment", tick - self.tick, whole(time))
        self.tick = tick

    def note_more_turns(self) -> None:
        self._add("turns")

    def note_drift(self, time: int) -> None:
        self._add("drift", whole(time))

    def note_tick_ends(self) -> None:
        self._add("close")

    def note_tick_ended(self) -> None:
        self._guarded(self._end_of_tick)

    def note_lingering(self, call: int) -> None:
        self._add("lingers", call)

    def note_cleanup(self, job: int, limit: float | None) -> None:
        self._add("cleans", job, limit)

    def note_cleanup_cut(self, job: int) -> None:
        self._add("cut", job)

    def _input(self, kind: str, write: Callable[[], object], *, has_caller: bool = True) -> None:
        """An input that cannot be written is refused to its caller. If there is none to tell, the run fails."""
        if has_caller and not self.status.inside:
            self._add(kind, write())
        else:
            self._guarded(lambda: self._add(kind, write()))

    def _guarded(self, work: Callable[[], None]) -> None:
        """A run that cannot be recorded any further fails. The file keeps the ticks that were complete."""
        try:
            work()
        except SnapshotError as error:
            try:
                self.close(error, cut_short=True)
            finally:
                self.status.fail(error)

    def _add(self, kind: str, *details: Any) -> None:
        kernel = self.kernel
        operations, self.position = kernel.post.position - self.position, kernel.post.position
        if kernel.jobs.latest is not None and (steps := self.steps.place()) is not None:
            self.entries.append(("midway", operations, steps))
            operations = 0
        if (drawn := kernel.stream.state) != self.drawn:  # code outside the world may have used `world.random`
            self.entries.append(("random", operations, f"{drawn:x}"))
            self.drawn, operations = drawn, 0
        self.entries.append((kind, operations, *details))

    # The end of a tick

    def _end_of_tick(self) -> None:
        kernel, now, tick = self.kernel, perf_counter(), self.tick
        self.drawn = kernel.stream.state  # what the hooks after the tick drew, they draw again
        if kernel.driver.ends.stopping:
            self._add("stop")
        due = self.intervals.snapshots.is_due(tick, now) and self._may_snapshot()
        if due or self.intervals.is_check_due(tick, now, len(kernel.directory)):
            self._check()
        self.complete = len(self.entries), tick
        saved = self._snapshot() if due else None
        if saved or now >= self.intervals.commit_at or len(self.entries) > _LONGEST_PART:
            self._commit(saved)

    def _may_snapshot(self) -> bool:
        """None follows a failure, so that corrected code can take up the run before that."""
        job = self.kernel.saved_jobs.obstacle()
        self.waited = 0 if job is None else self.waited + 1
        if job is not None and self.waited == _PATIENCE:
            self._warn_of(job)
        return job is None and not (self.kernel.inlet.from_threads or self.status.failure)

    def _warn_of(self, job: Job) -> None:
        self._warn(
            f"the {'task' if job.task else 'async handler'} {job.action.label!r} of the actor {job.actor.name!r} is "
            "running, and a snapshot cannot hold the middle of a coroutine; make long work a task with detached=True, "
            "or let a timer start short runs of it"
        )

    def _warn(self, cause: str) -> None:
        if not self.warned and self.file is not None:
            self.warned = True
            self.status.warn(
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
        self.intervals.checks.done(self.tick, began)

    def _snapshot_if_at_rest(self) -> dict[str, Any] | None:
        return None if self.kernel.stepper.in_tick or self.kernel.saved_jobs.obstacle() else self._snapshot()

    def _snapshot(self, *, first: bool = False) -> dict[str, Any] | None:
        """It follows a check at once. A replay can do without any but the `first`, so one with a flaw is left out."""
        began, kernel = perf_counter(), self.kernel
        encoder = WorldEncoder(kernel)
        saved = write_world(kernel, encoder, self.founders)
        if first and encoder.loss is not None:
            raise encoder.loss
        models = [*encoder.charts, *map(model_of, encoder.swarm_charts)]
        stopped = kernel.driver.ends.stopping or any(kind == "stop" for kind, *_ in self.entries[-2:-1])
        saved |= {"charts": list(map(self.charts.number_of, models)), "hashes": self.hashes, "stopped": stopped}
        self.intervals.snapshots.done(self.tick, began)
        if not first and (flaw := flaw_of(saved, encoder)):
            if "shared_left_out" not in saved["world"]:  # which has had its own warning
                self._warn(flaw)
            return None
        self.snapshot_tick = self.tick
        return saved

    def _next_commit(self, saved: Any) -> Commit:
        commit = Commit(self.part, self.tick, self.entries, saved, self.charts.take_new(), self.about)
        self.part, self.entries, self.about = self.part + 1, [], {}
        self.complete = 0, self.tick
        return commit

    def _commit(self, saved: Any) -> None:
        assert self.file is not None
        try:
            self.file.commit(self._next_commit(saved), self.saved_tick)
        except BaseException:
            self._detach()  # a later part would leave a gap
            raise
        self.saved_tick = self.tick
        self.intervals.committed()
