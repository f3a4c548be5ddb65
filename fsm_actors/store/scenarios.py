"""Recording, resuming and replaying a scenario's run, for the commands.

A recording holds the scenario's files, but none of its Python: only the path at which that was. A snapshot lacks
what `setup` adds, so each world is first set up as a `Run` and then takes over the saved state in place. The
scenario's events are not in the log; its feed sends them again.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fsm_actors import limits
from fsm_actors.engine.clock import SLACK, flicks
from fsm_actors.errors import UsageError
from fsm_actors.json_checks import expect, integer, real, texts
from fsm_actors.persist.changes import NO_CHANGES, Changes
from fsm_actors.persist.decoding import checking
from fsm_actors.scenario import Run, Scenario
from fsm_actors.scenario.files import Files
from fsm_actors.scenario.python_file import read_with_imports, run_python_file
from fsm_actors.scenario.reading import load_scenario_sources
from fsm_actors.store.charts import RecordedCharts
from fsm_actors.store.edited_scenario import EditedScenario, Version, continued, files_of, reconciled
from fsm_actors.store.file import File, StrPath, read_sources, write_sources
from fsm_actors.store.playback import Mark, Player
from fsm_actors.store.recording import Recorder
from fsm_actors.store.replay import Replay
from fsm_actors.store.resuming import Resumer


class Recorded(NamedTuple):
    """What a recording says of its scenario. `python` is a key for `sources`, and `python_path` where that was."""

    sources: dict[str, bytes]
    overrides: dict[str, Any]
    python: str | None
    python_path: str | None
    earlier: Sequence[Version] = ()


def _about(scenario: Scenario) -> dict[str, Any]:
    python = scenario.python and os.path.abspath(os.path.join(os.path.dirname(scenario.path), scenario.python))
    saved: dict[str, Any] = {
        "files": write_sources(files_of(scenario)),
        "python": scenario.python,
        "python_path": python,
    }
    if isinstance(scenario, EditedScenario):
        saved["earlier"] = [{"files": write_sources(sources), "end": end} for sources, end in scenario.earlier]
    return {"scenario": saved | scenario.overrides}


def recorded_scenario(path: StrPath) -> Recorded | None:
    """None for a recording that was made from Python."""
    with closing(File.open(path)) as file, checking(file.what):
        if (saved := file.about().get("scenario")) is None:
            return None
        until = saved["until"] and real(saved["until"], 0, limits.LONGEST_DURATION)
        overrides = {"seed": expect(saved["seed"], int), "until": until, "sets": texts(saved["sets"])}
        python, python_path = (saved[key] and expect(saved[key], str) for key in ("python", "python_path"))
        earlier = [Version(read_sources(one["files"]), integer(one["end"], 0)) for one in saved.get("earlier", ())]
        return Recorded(read_sources(saved["files"]), overrides, python, python_path, earlier)


def as_recorded(scenario: Scenario, path: StrPath, until: float | None = None) -> Scenario:
    """The scenario with the seed, the `--set` values and the past events of its recording, for a resume.

    It ends at `until`; else where the recorded run was to end, if it did not get there; else as its file says.
    """
    recorded = recorded_scenario(path)
    if recorded is None:
        raise UsageError(f"{os.fspath(path)} was not recorded from a scenario; resume it with fsm_actors.store.resume")
    seed, planned, sets = (recorded.overrides[key] for key in ("seed", "until", "sets"))
    with Replay(path) as replay:
        end = max(replay._clock.time_of(replay.last), moment := _last_moment(path))
        if until is None and planned is not None and replay.last < replay.tick_at(planned):
            until = planned if moment < flicks(planned) - SLACK else None
    latest = Version(recorded.sources, end)
    return reconciled(scenario.vary(until=until, sets=sets), recorded.earlier, latest, os.fspath(path)).vary(seed=seed)


def _last_moment(path: StrPath) -> int:
    """With exact timing, the time at which a recording ends if that is after its last tick. Else it is 0."""
    with closing(File.open(path)) as file, checking(file.what):
        for part in range(file.last_part, 0, -1):
            for entry in reversed(file.entries(part)):
                if entry[0] in ("tick", "moment"):
                    return integer(entry[3], 0) if entry[0] == "moment" else 0
    return 0


class Recording:
    """For `Run.play(around=...)`: records a fresh run to `record`, or brings it to the end of `resume` and goes on.

    `resumed` is called once the world is at that end.
    """

    def __init__(
        self,
        run: Run,
        record: StrPath | None,
        resume: StrPath | None = None,
        force: bool = False,
        resumed: Callable[[], object] = lambda: None,
        check_every: int | None = None,
        changes: Changes = NO_CHANGES,
        repeat_calls: bool = False,
    ) -> None:
        self.run, self.resumed = run, resumed
        self.recorder: Recorder
        if resume is not None:
            charts, bindings, intervals = run.scenario.charts, run.scenario.bindings, (check_every, None, 0.5)
            self.recorder = Resumer(run.world, resume, charts, bindings, changes, intervals, repeat_calls)
            self.recorder.journal.about = _about(run.scenario)  # it may have gained events, or a later end
            self.recorder.restored = run.feed.aim
        else:
            assert record is not None
            self.recorder = Recorder(run.world, check_every)
            self.recorder.journal.create(record, force, _about(run.scenario))

    def _entered(self) -> None:
        if isinstance(self.recorder, Resumer):
            if self.run.world.stopped:  # a run that has stopped itself is over
                self.run.world.stop()
            self.resumed()

    def __enter__(self) -> None:
        self.recorder.__enter__()
        self._entered()

    async def __aenter__(self) -> None:
        await self.recorder.__aenter__()
        self._entered()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.recorder.__exit__(kind, error, trace)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)


class ScenarioReplay(Replay):
    """The replay of a scenario's run. `python` is the path of its Python file, which is run; `run` is the latest."""

    def __init__(self, path: StrPath, recorded: Recorded, python: StrPath | None) -> None:
        if recorded.python and python is None:
            raise UsageError(
                f"{os.fspath(path)} needs the scenario's Python file, which a recording does not hold; "
                f"give it with --python (it was {recorded.python_path})"
            )
        super().__init__(path)
        self._recorded, self._python = recorded, python
        self.run: Run | None = None

    @property
    def concludes(self) -> bool:
        """Whether the present tick has mail for `conclude`."""
        return self.run is not None and (self.run.feed.sent_now or not self.run.world.tick)

    def conclude(self) -> None:
        """Handles the mail that a run which ended at the present tick would have handled: its events, or the first."""
        if self._player is not None and self.run is not None and self.concludes:
            self._advance(self._player, self.run.world.tick, rest=True)

    def _load(self) -> Scenario:
        """Afresh for each world, since the Python file has globals."""
        sources, key = dict(self._recorded.sources), self._recorded.python
        folder, name = os.path.split(os.fspath(self._python or ""))
        disk = Files(folder)
        if key:
            read_with_imports(disk, name)
            home = posixpath.dirname(key)
            sources |= {posixpath.join(home, file): code for file, code in disk.sources.items()} | {
                key: disk.read(name)
            }

        def run_python(_: Path) -> dict[str, Any]:
            return run_python_file(disk, name) if key else {}

        scenario = load_scenario_sources(sources, run_python=run_python).vary(**self._recorded.overrides)
        return continued(scenario, self._recorded.earlier)

    def _start(self, mark: Mark) -> Player:
        scenario = self._load()
        run = self.run = Run(replace(scenario, start=self._clock.start))
        player = self._player_for(run.world, RecordedCharts(self._file, scenario.charts, scenario.bindings), mark)
        run.feed.aim()
        return player


def open_replay(path: StrPath, python: StrPath | None = None) -> Replay:
    """Any recording, with the code in the file `python`: a scenario's, or else bindings, charts and a `setup`."""
    if (recorded := recorded_scenario(path)) is not None:
        return ScenarioReplay(path, recorded, python)
    folder, name = os.path.split(os.fspath(python or ""))
    names = run_python_file(Files(folder), name) if python else {}
    return Replay(path, bindings=names, setup=names.get("setup"))
