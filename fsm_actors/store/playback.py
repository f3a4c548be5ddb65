"""Bringing a world along a recording: from one of its snapshots, entry by entry.

No driver runs the world meanwhile. The player makes as many operations as lie before an entry, and then does what the
entry says. Attached coroutines really run; calls and detached tasks do not, as the log has what they gave. If the
mail does not come out as recorded it plays on, since only the next check can tell which actor differs.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any, Final, NamedTuple

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.engine.compile.program import program_of
from fsm_actors.engine.run.failures import SWARM_HOST
from fsm_actors.errors import FsmError, SnapshotError
from fsm_actors.json_checks import expect, integer, texts
from fsm_actors.persist.changes import NO_CHANGES, Changes
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.migration import Migration
from fsm_actors.persist.saving import outline
from fsm_actors.persist.world import saving as snapshot
from fsm_actors.persist.world.decoding import WorldDecoder, read_options
from fsm_actors.persist.world.encoding import WorldEncoder
from fsm_actors.persist.world.loading import own_classes, restore_into
from fsm_actors.persist.world.reloading import reload
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.messages import Envelope, TaskEnded, control_in
from fsm_actors.runtime.mail.post import UNLIMITED
from fsm_actors.runtime.space.tracker import Tracker
from fsm_actors.store.charts import RecordedCharts
from fsm_actors.store.coroutine_steps import CoroutineSteps
from fsm_actors.store.file import File, pack, unpack
from fsm_actors.store.inputs import read_cell, read_changes
from fsm_actors.store.journal import HASH_LENGTH, flaw_of, write_world

_MOVE_THE_CLOCK: Final = ("tick", "jump", "moment")  # the entries that begin with a number of ticks
_MARK_GAP: Final = 0.2  # real seconds of play, at least
_MARK_SHARE: Final = 0.2


class Mark(NamedTuple):
    """A place to play from: the file's snapshot after `part`, or one that a player took within that part."""

    tick: int
    part: int
    entries_left: int = 0
    packed: bytes | None = None


class Diverged(FsmError):
    """A replay came out differently from its recording.

    The difference was found at `tick`. `agreed` is the last tick at which the two were seen to agree, or None. `actors`
    names the actors that differ, in spawn order.
    """

    def __init__(self, tick: int, actors: list[str], agreed: int | None, exact: bool) -> None:
        self.tick, self.actors, self.agreed = tick, actors, agreed
        since = (agreed or 0) + 1  # with exact timing, two checks can lie between the same two ticks
        when = f"at tick {tick}" if exact or since > tick else f"between tick {since} and tick {tick}"
        who = f", {'in' if exact else 'and the next check finds'} the actor {actors[0]!r}" if actors else ""
        more = f" and {len(actors) - 1:,} more" if len(actors) > 1 else ""
        super().__init__(
            f"the replay first differs from the recording {when}{who}{more}; either the code has changed, or it "
            "depends on something that is not recorded, such as the wall clock, the `random` module or a file that it "
            "loads"
        )


class Player:
    """Puts `world`, which has not run, at `mark`. It adds to `marks` as it plays, if given any."""

    def __init__(self, file: File, recorded: RecordedCharts, world: World, mark: Mark) -> None:
        self.file, self.recorded, self.world, self.part = file, recorded, world, mark.part
        self.kernel = kernel = kernel_of(world)
        self.status = kernel.status
        self.founders = list(kernel.directory.values())
        self.marks: list[Mark] | None = None
        self.last_part = file.last_part
        self.entries: deque[Any] = deque()
        self.errors: list[BaseException] = []  # those that left the world, as they did when it was recorded
        self.first_mismatch: int | None = None  # the first tick since the last check whose mail was not as recorded
        self.ticks_since_check = 0
        self.interrupted = False  # another thread sets it to end the play for good
        saved = file.snapshot(mark.part) if mark.packed is None else unpack(mark.packed)
        if mark.entries_left:
            self.entries.extend(file.entries(mark.part)[-mark.entries_left :])
        self.midway = False  # whether the latest entry has set the place of the next within an operation
        self.steps = CoroutineSteps(kernel.jobs, kernel.post)
        kernel.jobs.wrap_with(self.steps)
        self.status.replaying = True
        with checking(file.what):
            self.stopped, self.hashes = bool(saved["stopped"]), dict(saved["hashes"])
            self.begun = set(map(integer, saved.get("detached", ())))  # until an event loop is there to say so
            meant, state = [self._model(number) for number in saved["charts"]], saved["world"]
            charts = recorded.charts(filter(None, meant))
            self.decoder = self._make_decoder(charts)
            self.decoder.meant = meant
        restore_into(kernel, state, charts, decoder=self.decoder)
        self.decoder.meant = []
        self.tick, self.position = kernel.clock.tick, kernel.post.position  # of the latest entry
        self.checked: int | None = None
        if mark.packed is None:
            self._compare(None)
        else:
            self.checked, self.ticks_since_check = saved["checked"], saved["unchecked"]
        self.mark_at = perf_counter() + _MARK_GAP

    def _model(self, number: int) -> Model | None:
        return self.recorded.models.get(number)

    def _make_decoder(self, charts: list[Chart[Any]]) -> WorldDecoder:
        return WorldDecoder(self.kernel, charts, NO_CHANGES, own_classes(self.kernel))

    def play(self, until: int | None, rest: bool = False) -> bool:
        """Plays to the end of the tick `until`, or of the log. False if a coroutine must be woken first.

        With `rest` it goes on to just before the next tick.
        """
        kernel = self.kernel
        if self.begun:
            return False
        while not self.interrupted and (entry := self._next()) is not None:
            with checking(self.file.what):
                kind, position = expect(entry[0], str), self.position + integer(entry[1], 0)
                tick = self.tick + integer(entry[2], kind == "tick") if kind in _MOVE_THE_CLOCK else self.tick
                limit = (position, integer(entry[2], 0)) if kind == "midway" else None
            arrived = until is not None and kernel.clock.tick >= until and not kernel.stepper.in_tick
            if arrived and not rest and (kind not in ("check", "stop") or position > self.position):
                return True
            if (not self.midway and self.steps.allow(limit)) or not self._deliver(position):
                return False
            if until is not None and tick + (kind in ("moment", "drift")) > until:  # those lie after their tick
                kernel.clock.move_to(until)
                return True
            self.entries.popleft()
            self.tick, self.position = tick, position
            self.midway = kind == "midway" or (self.midway and kind == "random")
            self._apply(kind, entry)
            self._take_failure()
            if kind == "close" and self.marks is not None and perf_counter() > self.mark_at:
                self._mark(self.marks)
        return True

    def _mark(self, marks: list[Mark]) -> None:
        kernel, began = self.kernel, perf_counter()
        if self.first_mismatch is None and kernel.saved_jobs.obstacle() is None:
            encoder = WorldEncoder(kernel)
            saved = write_world(kernel, encoder, self.founders)
            numbers = {model: number for number, model in self.recorded.models.items()}
            charts = [numbers.get(model) for model in encoder.charts]
            saved |= {"charts": charts, "hashes": self.hashes, "stopped": self.stopped}
            saved |= {"checked": self.checked, "unchecked": self.ticks_since_check}
            if flaw_of(saved, encoder) is None:
                marks.append(Mark(self.tick, self.part, len(self.entries), pack(saved)))
            self.mark_at = perf_counter() + max(_MARK_GAP, (perf_counter() - began) / _MARK_SHARE)

    async def play_async(self, until: int | None, rest: bool = False) -> None:
        kernel = self.kernel
        if self.begun:
            kernel.saved_jobs.mark_as_begun(self.begun)
            self.begun = set()
        while not self.play(until, rest):
            if kernel.jobs.latest is None:
                await kernel.jobs.wake_next()
            if kernel.jobs.latest is not None:
                await kernel.jobs.wait_for_latest()

    async def release_coroutine(self) -> None:
        """Lets a coroutine go on that the log has left between two steps."""
        if self.steps.allow(None):
            await self.kernel.jobs.wait_for_latest()

    # The entries

    def _next(self) -> Any:
        while not self.entries and self.part < self.last_part:
            self.part += 1
            entries = self.file.entries(self.part)
            with checking(self.file.what):
                self.entries.extend(expect(entries, list))
        return self.entries[0] if self.entries else None

    def _deliver(self, position: int) -> bool:
        post = self.kernel.post
        while (before := post.position) < position:
            if self.kernel.post.wakeups.batch:
                return False
            self._take_failure()
            post.deliver(min(position - before, UNLIMITED), UNLIMITED)
            if post.position == before and not self.status.failure:
                self._note_mismatch()
                post.skip_to(position)
        return True

    def _note_mismatch(self) -> None:
        if self.first_mismatch is None:
            self.first_mismatch = self.kernel.clock.tick

    def _take_failure(self) -> None:
        failure = self.status.take_failure()
        if failure is not None and not isinstance(failure, Exception):
            raise failure
        if failure is not None:
            self.errors.append(failure)

    def _apply(self, kind: str, entry: Any) -> None:
        kernel = self.kernel
        if kind in ("tick", "moment"):
            self.stopped = False
            kernel.driver.replay_stop(False)
            self.ticks_since_check += 1
            if kind == "tick":
                kernel.stepper.begin_tick(self.tick)
            else:
                with checking(self.file.what):
                    time = integer(entry[3], 0)
                kernel.stepper.begin_moment(time)
        elif kind == "turns":
            kernel.stepper.give_more_turns()
        elif kind == "close":
            kernel.stepper.end_tick()
        elif kind == "jump":
            kernel.clock.move_to(self.tick)
        elif kind == "cut":
            with checking(self.file.what):
                number = integer(entry[2], 1)
            kernel.jobs.replay_cut(number)
        elif kind in ("random", "drift", "lingers", "cleans"):
            with checking(self.file.what):
                self._apply_setting(kind, *entry[2:])
        elif kind == "stop":
            self.stopped = True
        elif kind == "resumed":
            kernel.saved_jobs.restart_detached()
        elif kind == "check":
            with checking(self.file.what):
                digest, self.hashes = expect(entry[2], str), self.hashes | entry[3]
                self.hashes = {name: one for name, one in self.hashes.items() if one is not None}
            self._compare(digest)
        elif kind != "midway":
            with checking(self.file.what):
                action = self._read_input(kind, *entry[2:])
            try:
                action()
            except Exception as error:  # it went to the caller then, who carried on
                self.errors.append(error)

    def _apply_setting(self, kind: str, value: Any, *more: Any) -> None:
        """These entries run none of the world's code, so any error means that the file is damaged."""
        if kind == "random":
            self.kernel.load_random(value)
        elif kind == "drift":
            self.kernel.stepper.drift_to(integer(value, 0))
        elif kind == "lingers":
            self.kernel.calls.replay_lingering(integer(value, 1))
        else:
            (limit,) = more
            self.kernel.jobs.replay_cleanup(integer(value, 1), None if limit is None else to_seconds(limit))

    # Inputs

    def _read_input(self, kind: str, content: Any, detail: Any = None, spared: Any = None) -> Callable[[], object]:
        kernel, decoder = self.kernel, self.decoder
        if kind == "reload" and detail is None:  # as the first release wrote it
            return partial(reload, kernel, self._chart(content), by_place=True)
        if kind == "reload":
            names = None if spared is None else set(texts(spared))
            return partial(reload, kernel, self._chart(content), read_changes(detail), names)
        if kind == "resource" and detail is None:
            return partial(kernel.resources.reset_stats, kernel.resources.pools[content].name)
        if kind == "resource":
            return partial(kernel.resources.set_capacity, expect(content, str), integer(detail, 0))
        if kind == "layer":
            return read_cell(expect(kernel.space, Tracker).layers[content], detail)
        decoder.begin(content)
        decoder.read_remains(content)
        if kind == "letter":
            actor = decoder.address(content["to"])
            decoder.home = actor.program.model
            return partial(self._post, actor, decoder.envelope(content))
        if kind == "publish":
            name, event, sender, _ = decoder.envelope(content)
            return partial(kernel.topics.publish, expect(name, str), event, sender)
        if kind == "result":
            return self._read_result(content)
        if kind != "spawn":
            raise ValueError(f"its log has an entry of the kind {kind!r:.40}")
        return self._read_spawn(content)

    def _post(self, actor: Actor, envelope: Envelope) -> None:
        if type(control := control_in(envelope)) is TaskEnded:
            self.kernel.jobs.replay_end(control.job)
        self.kernel.inlet.enter(actor, envelope, outside=True)

    def _read_result(self, content: Any) -> Callable[[], object]:
        number, value, error = content["call"], *map(self.decoder.value, (content["value"], content["error"]))
        calls = self.kernel.calls
        return partial(calls.finish, number, value, error) if number in calls.out else self._note_mismatch

    def _read_spawn(self, content: Any, changes: Changes = NO_CHANGES) -> Callable[[], object]:
        kernel, decoder, chart = self.kernel, self.decoder, self._chart(content["chart"])
        model = decoder.home = model_of(chart)
        migration = Migration(program_of(chart), outline(model), changes)
        data = None if content["data"] is None else decoder.migrated_spawn_data(content["data"], migration)
        options = read_options(content["options"])
        if "state" in options:
            options["state"] = migration.start(options["state"]) or None
        if content["update"] is not None:
            options["update"] = decoder.strategy(content["update"])
        name, parent = content["name"], None if content["parent"] is None else decoder.address(content["parent"])
        return lambda: kernel.life.spawn(chart, name, data, options, parent)

    def _chart(self, number: int) -> Chart[Any]:
        name = self.recorded.names[integer(number, 0)]
        model = self.decoder.models_named(name)[0] if name == SWARM_HOST else self._model(number)
        if model is None:
            raise SnapshotError(f"the chart {name!r:.80} is needed; add it to `charts`")
        return chart_of(model.spec)

    # Checks

    def _compare(self, digest: str | None) -> None:
        kernel = self.kernel
        found = snapshot.hashes(kernel)
        actors = _differing(found, self.hashes)
        if actors or digest not in (None, snapshot.combine(kernel.clock.tick, found)):
            exact = self.ticks_since_check <= 1
            raise Diverged(
                kernel.clock.tick if exact or self.first_mismatch is None else self.first_mismatch,
                actors,
                self.checked,
                exact,
            )
        self.checked, self.first_mismatch, self.ticks_since_check = kernel.clock.tick, None, 0

    # Before and after playing

    def announce_actors(self) -> None:
        """Tells the observers of each actor as of a spawn, since they have not seen it start."""
        for actor in self.world.actors:
            self.status.observers.notify("on_spawn", actor)

    def abandon(self) -> None:
        """Lets the world close without running exit hooks, which the recording does not have there."""
        self.steps.allow(None)
        self.kernel.abandon()

    def stop_replaying(self) -> None:
        """The first step of a resume. From here on, calls and detached tasks really run."""
        self.status.replaying = False
        self.kernel.driver.replay_stop(self.stopped)

    def restart_jobs(self) -> None:
        """The second step, for which the journal must be listening."""
        self.kernel.saved_jobs.restart_detached()
        self.kernel.jobs.after_replay()

    def hand_to_driver(self) -> None:
        """The last step. A live world first ends the tick in which the recording broke off."""
        self.kernel.calls.after_replay()
        if self.kernel.stepper.in_tick and not (self.status.headless or self.kernel.stepper.turns.waiting):
            self.kernel.stepper.end_tick()
        self.status.loop.wake()


def _differing(found: Mapping[str, str], recorded: Mapping[str, str]) -> list[str]:
    changed = [name for name, one in found.items() if one[:HASH_LENGTH] != recorded.get(name)]
    return changed + [name for name in recorded if name not in found]
