"""A file that is replaced has its old content or its new, whatever happens in between."""

import errno
import os
import stat

import pytest

from fsm_actors import files
from fsm_actors.files import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permissions")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rows.csv").write_text("old")
    return tmp_path / "rows.csv"


def replace(path):
    with replacing(path) as draft:
        draft.write_text("new")


@posix
def test_the_content_is_on_disk_before_the_name_and_the_name_before_the_end(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.read_text())))
    replace(path)
    assert synced == [(path.stat().st_ino, "old"), (path.parent.stat().st_ino, "new")]


def test_a_failure_leaves_the_old_file_and_no_draft(path):
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_an_error_names_the_file_and_not_its_draft(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        replace(tmp_path / "nowhere" / "rows.csv")
    assert caught.value.filename == str(tmp_path / "nowhere" / "rows.csv")


@posix
def test_a_link_and_the_permissions_stay(path):
    path.chmod(0o640)
    (link := path.with_name("link.csv")).symlink_to(path)
    replace(link)
    assert (link.is_symlink(), path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (True, "new", 0o640)


@posix
def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        replace(pipe)
        assert (reader.read(), pipe.is_fifo()) == ("new", True)


@pytest.mark.parametrize("codes", [[errno.EACCES, errno.EACCES], [errno.EBUSY]], ids=["scanner", "mount point"])
def test_a_rename_that_is_refused_is_not_the_end(path, monkeypatch, codes):
    rename, left = os.replace, list(codes)

    def refusing(*names):
        if left:
            raise OSError(left.pop(), "refused")
        rename(*names)

    monkeypatch.setattr(files, "_PAUSES", (0, 0) if errno.EACCES in codes else ())
    monkeypatch.setattr(os, "replace", refusing)
    replace(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("new", [path])
