"""Going on from the end of a recording: its last snapshot, a replay of the log after that, and then a journal again.

What died with the recording process starts anew: detached tasks, and the calls that had no result yet.
A chart file that has been edited since comes in as a reload, so that the whole recording can still be replayed.
So does a chart whose earlier versions are given. For other changed code the old is not at hand, so the log after the
snapshot is played under the new (see `changed_code`).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Self

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.durations import Duration
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.errors import UsageError, warn
from fsm_actors.persist.changes import Changes
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.world.loading import chart_list
from fsm_actors.persist.world.reloading import swarm_charts, warn_of_kept_chart
from fsm_actors.runtime.drivers.live import Live
from fsm_actors.store.changed_code import RevisingPlayer, Revision, read_revisions
from fsm_actors.store.charts import RecordedCharts
from fsm_actors.store.file import File, StrPath
from fsm_actors.store.inputs import write_changes
from fsm_actors.store.playback import Mark
from fsm_actors.store.recording import Recorder


def resume(
    world: World,
    path: StrPath,
    charts: Iterable[Chart[Any]] = (),
    *,
    bindings: Any = None,
    earlier: Iterable[Chart[Any]] = (),
    rename_states: Mapping[str, str] | None = None,
    rename_fields: Mapping[str, str] | None = None,
    fallback: bool = False,
    repeat_calls: bool = False,
    check_every: int | None = None,
    snapshot_every: int | None = None,
    commit_every: Duration = 0.5,
) -> Recorder:
    """Continues `world` from the end of the recording at `path`, and goes on recording. Use it in a `with` block.

    Set `world` up as you did the recorded one, with the same rate, and do not run it yet. Its state is replaced, and
    references to its actors stay valid. With async handlers or tasks, use `async with`, inside `async with world`.

    - `charts` adds charts that were built in Python, and that none of the world's present actors runs.
    - `bindings` are the Python names that recorded chart files use.
    - `rename_states`, `rename_fields` and `fallback` are for changed charts, as in `World.restore`.
    - `earlier` lists the previous versions of changed charts, oldest first. The ticks after the last snapshot are
      played with those, and the present versions are then reloaded. Without them, those ticks may come out differently,
      and a warning says what was lost.
    - `repeat_calls=True` goes on even if a recorded `me.call` would be repeated or lost. Otherwise that raises
      `Diverged`.
    - `check_every`, `snapshot_every` and `commit_every` are as for `record`.
    """
    changes = Changes(rename_states, rename_fields, fallback)
    intervals = (check_every, snapshot_every, commit_every)
    return Resumer(world, path, charts, bindings, changes, intervals, repeat_calls, earlier)


def _suspended(world: World) -> AbstractAsyncContextManager[None]:
    """A block in which only a player moves an open world."""
    kernel = kernel_of(world)
    if not isinstance(kernel.driver, Live):
        return nullcontext()
    kernel.drop_pending_work()  # or the driver would run what the set-up has begun, before it comes to rest
    return kernel.driver.suspended()


def _check_renames(changes: Changes, models: list[Model]) -> None:
    """Each must lead somewhere in one of the charts, since a resume cannot be undone."""
    changes.check(models)
    for old, new in (changes.rename_states or {}).items():
        one = Changes({old: new})
        if models and not any(one.of(model).rename_states for model in models):
            one.check_states(models[0])


class Resumer(Recorder):
    def __init__(
        self,
        world: World,
        path: StrPath,
        charts: Iterable[Chart[Any]],
        bindings: Any,
        changes: Changes,
        intervals: tuple[Any, ...],
        repeat_calls: bool = False,
        earlier: Iterable[Chart[Any]] = (),
    ) -> None:
        super().__init__(world, *intervals)
        self.world, self.repeat_calls = world, repeat_calls
        self.restored: Callable[[], object] = lambda: None
        self.player: RevisingPlayer | None = None
        self.swarms = swarm_charts(kernel_of(world))  # as they were set up
        self.file = File.open(path, to_write=True)
        try:
            own = dict.fromkeys(actor.chart for actor in world.actors)
            earlier = chart_list(earlier)
            given = [*earlier, *chart_list(charts), *own]
            part, tick = self.file.seek_points()[-1]
            self.mark, self.changes = Mark(tick, part), changes
            self.recorded = RecordedCharts(self.file, given, bindings, resuming=True, failed=self._ended_in_failure())
            self.recorded.add_successors(list(map(model_of, earlier)))
            _check_renames(changes, self.recorded.given or list(self.recorded.models.values()))
        except BaseException:
            self.file.close()
            raise

    def _ended_in_failure(self) -> bool:
        """Whether an actor's error ended the recorded run, after its last snapshot."""
        with checking(self.file.what):
            failure = self.file.about().get("failure")
            return failure is not None and failure["part"] == self.file.last_part > self.mark.part

    def close(self) -> None:
        if self.player is None:
            self.file.close()
            raise UsageError("nothing was resumed, as that takes a block; write `with resume(world, path):`")
        super().close()

    def __enter__(self) -> Self:
        try:
            if not self._start().play(None):
                raise UsageError("this recording has async work; use `async with resume(...)` in `async with world`")
        except BaseException:
            self.file.close()
            raise
        self._take_over()
        return self

    async def __aenter__(self) -> Self:
        if not kernel_of(self.world).status.loop.is_open:
            return self.__enter__()
        try:
            async with _suspended(self.world):
                await self._start().play_async(None)
                await self._start().release_coroutine()
        except BaseException:
            self.file.close()
            raise
        self._take_over()
        return self

    def _start(self) -> RevisingPlayer:
        if self.player is None:
            file, recorded = self.file, self.recorded
            changes = self.changes._replace(fallback=True) if recorded.corrected else self.changes  # as a reload has it
            same = {number: number for number in recorded.unverified}
            self.revision = Revision(self.mark.part, file.last_part, file.last_tick, same, changes)
            self.player = RevisingPlayer(file, recorded, self.world, self.mark, [*read_revisions(file), self.revision])
            self.restored()
        return self.player

    def _take_over(self) -> None:
        player, journal = self._start(), self.journal
        unmatched = player.unmatched_calls()
        revised = player.differs or bool(self.recorded.corrected or unmatched)
        self.revision = self.revision._replace(waived=list(unmatched))
        try:
            if unmatched and not self.repeat_calls:
                raise player.refusal()
            if revised and (player.has_played or not any(self.changes)):
                warn(player.cost())  # before anything is written, since a filter may make an error of it
            self._warn_of_edited_swarms()
            self._warn_of_ended_actors(player)
            self.file.start_appending()
        except BaseException:
            self.file.close()
            raise
        player.stop_replaying()
        journal.charts.go_on_from(self.file, self.recorded.models)
        journal.take_over(self.file, player.last_part, player.hashes, player.steps)
        try:
            if revised:
                self._note_revision()
            player.restart_jobs()
            for model in self.recorded.edited.values():
                states, fields, _ = self.changes.of(model)
                self.world.reload(chart_of(model.spec), rename_states=states, rename_fields=fields)
        except BaseException as error:
            journal.close(error, cut_short=True)
            raise
        if revised:
            journal.save_now()
        player.hand_to_driver()

    def _warn_of_edited_swarms(self) -> None:
        """A restored swarm has its recorded chart file. Where a reload follows, that gives the warning."""
        for name, old in swarm_charts(kernel_of(self.world)).items():
            new = self.swarms.get(name, old)
            if old.name not in self.recorded.edited and [*old.spec.sources.values()] != [*new.spec.sources.values()]:
                warn_of_kept_chart(name, old)

    def _warn_of_ended_actors(self, player: RevisingPlayer) -> None:
        """A reload reaches only the living, but results also show those of the set-up that have ended."""
        for name, model in self.recorded.edited.items():
            states, fields, _ = self.changes.of(model)
            outcomes = {path.rpartition("/")[2] for path in states or ()}
            ended = [one for one in player.founders if not one.alive and one.program.model.name == name]
            if missed := [one.name for one in ended if fields or one.outcome in outcomes]:
                warn(
                    f"the renames do not reach {len(missed):,} of the actors of the chart {name!r}, such as "
                    f"{missed[0]!r}, which had ended already; results show their data and outcomes under the old names"
                )

    def _note_revision(self) -> None:
        journal, revision, models = self.journal, self.revision, self.recorded.models
        successors = {
            model: journal.charts.supersede(model) for model in dict.fromkeys(map(models.__getitem__, revision.charts))
        }
        charts = [[number, successors[models[number]]] for number in revision.charts]
        saved = revision._asdict() | {"charts": charts, "changes": write_changes(revision.changes)}
        journal.about["revisions"] = [*self.file.about().get("revisions", []), saved]
