"""One recording and several programs: readers never get in the way, and there is one writer."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from fsm_actors import Chart, SnapshotError, World
from fsm_actors.errors import FsmWarning
from fsm_actors.store import Replay, file, record, resume

ROOT = str(Path(__file__).parents[2])
CHART = Chart("counter", data={"n": 0})
CHART.on_update("n += 1")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


def counting():
    world = World(headless=True)
    world.spawn(CHART, "counter")
    return world


def count_in(path):
    with Replay(path, [CHART]) as replay:
        return replay.seek(from_start=True)["counter"].data.n


def reading(path):
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("BEGIN")
    db.execute("SELECT * FROM log").fetchall()
    return closing(db)


def test_commits_go_on_beside_an_open_read_and_leave_one_file(path):
    world = counting()
    with record(world, path, commit_every=0) as recorder, reading(path):
        world.step(20)
        assert recorder.saved_tick == count_in(path) == 20
    assert os.listdir(path.parent) == ["run.db"]
    assert path.read_bytes()[18:20] == b"\1\1"  # SQLite's mark of a file that needs no log


def test_a_read_that_outlasts_the_run_loses_nothing_and_is_warned_of(path):
    world = counting()
    recorder = record(world, path)
    with reading(path):
        world.step(20)
        with pytest.warns(FsmWarning, match=r"is in .*run\.db-wal"):
            recorder.close()
    assert os.listdir(path.parent) == ["run.db"]
    assert count_in(path) == 20


def test_a_resume_goes_on_beside_a_replay_but_cannot_start_within_a_read(path, monkeypatch):
    monkeypatch.setattr(file, "_READER_WAIT", 0)
    record(counting(), path).close()
    with reading(path), pytest.raises(SnapshotError, match="end the transaction"), resume(counting(), path):
        pass
    with Replay(path, [CHART]) as replay, resume(world := counting(), path, commit_every=0):
        world.step(5)
        assert replay.seek().tick == replay.last == 0
    assert count_in(path) == 5


@pytest.mark.parametrize("second", [resume, lambda world, path: record(world, path, force=True)])
def test_the_second_writer_is_refused_under_any_name_of_the_file(path, second):
    (link := path.with_name("link.db")).symlink_to(path)
    for first in (record, resume):
        with first(world := counting(), path):
            for name in (path, link):
                with pytest.raises(SnapshotError, match="another run is writing"):
                    second(counting(), name)
            world.step(5)
    assert count_in(path) == 10
    assert sorted(os.listdir(path.parent)) == ["link.db", "run.db"]


WRITER = """
import sys
from tests.store.test_sharing import counting, record
recorder = record(world := counting(), sys.argv[1], commit_every=0)
world.step(7)
print(flush=True)
sys.stdin.read()
"""


def test_a_writer_in_another_process_keeps_the_file_until_it_is_killed(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {**os.environ, "PYTHONPATH": ROOT}}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as writer:
        assert writer.stdout.readline()
        with pytest.raises(SnapshotError, match="another run is writing"):
            resume(counting(), path)
        writer.kill()
    with resume(world := counting(), path):
        world.step()
    assert count_in(path) == 8
    assert os.listdir(path.parent) == ["run.db"]


def test_a_replay_leaves_the_locks_of_its_process_alone(path):
    write = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN EXCLUSIVE')"
    record(counting(), path).close()
    with reading(path):
        assert count_in(path) == 0
        assert b"locked" in subprocess.run([sys.executable, "-c", write, path], capture_output=True).stderr


def test_force_leaves_nothing_of_a_crashed_run_in_the_new_one(path):
    crashed = path.with_name("crashed.db")
    with record(world := counting(), path, commit_every=0), reading(path):
        world.step(9)
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", f"{crashed}{suffix}")
    record(counting(), crashed, force=True).close()
    assert count_in(crashed) == 0


def test_a_replay_of_a_replaced_file_never_reads_the_new_one(path):
    with record(world := counting(), path):
        world.step(5)
    with Replay(path, [CHART]) as replay:
        with record(counting(), path, force=True), pytest.raises(SnapshotError, match="has been replaced"):
            replay.seek()
        assert replay.seek()["counter"].data.n == 5


def test_a_file_system_without_shared_memory_still_takes_a_recording(path, monkeypatch):
    class Unmappable(sqlite3.Connection):
        def executescript(self, script):
            super().executescript(script)
            if "journal_mode = WAL" in script:
                error = sqlite3.OperationalError("disk I/O error")
                error.sqlite_errorname = "SQLITE_IOERR_SHMMAP"
                raise error

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Unmappable))
    for begin in (record, resume):
        with begin(world := counting(), path, commit_every=0):
            world.step(3)
            assert count_in(path) == world.tick
            assert sorted(os.listdir(path.parent)) == ["run.db", "run.db-lock"]


def test_the_address_of_a_windows_share_has_no_host():
    assert file.uri_of(PureWindowsPath(r"\\nas\share\a b.db")) == "file:////nas/share/a%20b.db"
    assert file.uri_of(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"
    assert file.uri_of(PurePosixPath("/a?#%.db")) == "file:///a%3F%23%25.db"
