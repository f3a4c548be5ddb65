"""The machine code of compiled swarms is kept on disk, and no state of that folder changes a result."""

import os
import subprocess
import sys

import pytest

from fsm_actors import Chart, FsmWarning, limits
from fsm_actors.swarm import Swarm
from fsm_actors.swarm.native import cache, loading

posix = pytest.mark.skipif(os.name != "posix", reason="it sets permissions")
PROGRAM = """
import sys
from fsm_actors import Chart
from fsm_actors.swarm import Swarm
swarm = Swarm(Chart("bell", {"x": 2.0}).on("go", do="x = hypot(x, 1.5) % 7 + sin(x - 2)"), 2, compiled=True)
swarm.send("go")
print(swarm.data.x, swarm.uncompiled(), "numba" in sys.modules)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FSM_ACTORS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


@pytest.mark.slow
def test_processes_share_the_cache_and_a_later_one_needs_no_compiler(folder):
    def outputs(count):
        runs = [
            subprocess.Popen([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, text=True) for _ in range(count)
        ]
        return {run.communicate()[0].strip() for run in runs}

    compiled, loaded = "[2.5 2.5] [] True", "[2.5 2.5] [] False"
    assert outputs(2) - {loaded} == {compiled}
    assert outputs(1) == {loaded}
    (file,) = folder.iterdir()
    file.write_bytes(file.read_bytes()[:-9] + b"\xff" * 9)
    assert outputs(1) == {compiled}
    assert cache.read(file.stem)


def test_a_damaged_or_misnamed_file_is_not_read(folder):
    cache.write("one", b"machine code")
    assert cache.read("one") == b"machine code"
    good = (file := folder / "one.kernel").read_bytes()
    (folder / "two.kernel").write_bytes(good)
    (folder / "three.kernel").mkdir()
    cache.write("three", b"more")
    assert cache.read("two") is cache.read("three") is None
    for damaged in (b"", good[:-1], good[:-1] + b"!", good + b"\0"):
        file.write_bytes(damaged)
        assert cache.read("one") is None
    assert len(list(folder.iterdir())) == 3


@posix
def test_what_others_could_have_written_is_not_read(folder, monkeypatch):
    cache.write("one", b"machine code")
    assert not folder.stat().st_mode & 0o077
    for path in (folder / "one.kernel", folder):
        path.chmod((mode := path.stat().st_mode) | 0o020)
        assert cache.read("one") is None
        path.chmod(mode)
    assert cache.read("one")
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    cache.write("two", b"more")
    assert cache.read("one") is None and len(list(folder.iterdir())) == 1


def test_the_oldest_files_make_room(folder, monkeypatch):
    monkeypatch.setattr(limits, "CACHED_KERNELS", 4)
    for age, name in enumerate("abcde"):
        cache.write(name, b"code")
        os.utime(folder / f"{name}.kernel", (age, age))
    assert sorted(file.stem for file in folder.iterdir()) == ["c", "d", "e"]


@pytest.mark.skipif(sys.platform != "linux", reason="each system has its own place")
def test_the_usual_folder_is_the_user_s_own(tmp_path, monkeypatch):
    monkeypatch.delenv("FSM_ACTORS_CACHE")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert cache.folder() == tmp_path / ".cache/fsm_actors/kernels"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    assert cache.folder() == tmp_path / "other/fsm_actors/kernels"


def counted(text):
    swarm = Swarm(Chart("bell", {"n": 1}).on("go", do=text), 2, compiled=True)
    swarm.send("go")
    return swarm.data.n.tolist(), swarm.uncompiled()


@pytest.mark.slow
def test_it_runs_where_nothing_can_be_written(folder):
    folder.parent.write_text("a file in the folder's place stops the superuser too")
    assert counted("n = ~(n | 6) & 13") == ([8, 8], [])


def test_if_the_compiler_fails_it_warns_and_runs_on_numpy(monkeypatch):
    monkeypatch.setattr(loading, "_compile", lambda *_: 1 / 0)
    with pytest.warns(FsmWarning, match="Numba could not compile it"):
        values, (part,) = counted("n = ~(n ^ 6) & 13")
    assert values == [8, 8] and "ZeroDivisionError" in part
