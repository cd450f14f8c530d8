"""Folders on a file system that has no locks."""

import errno
import fcntl
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hsicscreen.store import lock


@pytest.fixture(autouse=True, params=[errno.ENOLCK, errno.ENOSYS])
def no_locks(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(lock, "_BEAT_SECONDS", 0.05)
    monkeypatch.setattr(lock, "_SILENCE_SECONDS", 0.6)


def test_a_live_run_keeps_its_folder_for_longer_than_the_silence(tmp_path):
    with lock.locked(tmp_path):
        with pytest.raises(TimeoutError), ThreadPoolExecutor() as elsewhere:
            elsewhere.submit(lock.locked(tmp_path).__enter__).result()
        assert lock.is_locked(tmp_path)
    assert not lock.is_locked(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_run_that_was_killed_on_another_node_gives_way(tmp_path):
    with lock.locked(tmp_path):
        left = {path: path.read_text() for path in tmp_path.iterdir()}
    assert any(socket.gethostname() in text for text in left.values())
    for path, text in left.items():
        path.write_text(text.replace(socket.gethostname(), "another-node"))
        os.utime(path, (time.time() - 1,) * 2)
    assert not lock.is_locked(tmp_path)
    with lock.locked(tmp_path):
        assert lock.is_locked(tmp_path)
