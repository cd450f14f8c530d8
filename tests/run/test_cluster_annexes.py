import os

import numpy as np
import pandas as pd
import psutil
import pytest

import toy_tasks as toys
from building import screened
from hsicscreen import InputError
from hsicscreen.files import cache
from hsicscreen.run import budget, stages
from hsicscreen.run.cluster import PROCESS_BYTES, annexes, connect, local_capacity
from hsicscreen.settings import resolve

GB = 10**9


def in_company(workers, directory, function, *arguments):
    """What a function gives in a task that meets another, for both of them."""
    directory.mkdir()
    calls = [(directory, number, function, *arguments) for number in range(2)]
    return [found for _, found in workers.map(toys.meet, calls, task_bytes=1, annexes=1)]


def test_an_annex_takes_tasks_opens_no_socket_and_ends_with_the_run(tmp_path):
    with connect(resolve({"workers": 2}), tmp_path) as workers:
        [pid] = set(in_company(workers, tmp_path / "a", os.getpid)) - {os.getpid()}
        assert not psutil.Process(pid).net_connections("all")
        assert in_company(workers, tmp_path / "b", toys.blas_threads) == [{1}, {1}]

        psutil.Process(pid).kill()
        [successor] = set(in_company(workers, tmp_path / "c", os.getpid)) - {os.getpid()}
        with pytest.raises(InputError, match=r"^Bad cell\."):
            in_company(workers, tmp_path / "d", toys.fail_in, successor, InputError("Bad cell."))
    toys.wait_until(lambda: not psutil.pid_exists(successor))


def test_threads_take_the_tasks_if_an_annex_cannot_start(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    with connect(resolve({"workers": 2}), tmp_path) as workers:
        assert in_company(workers, tmp_path / "a", os.getpid) == [os.getpid()] * 2


def test_annexes_get_only_the_memory_that_tasks_leave():
    capacity = local_capacity(resolve({"workers": 64, "memory": 64 * GB + 11 * PROCESS_BYTES}))
    found = [capacity.annexes_per_worker(int(size * GB)) for size in (0.1, 1, 2)]
    assert found[:2] == [63, 10] and found[2] < 7


def test_rows_are_the_same_with_annexes_and_small_screens_start_none(monkeypatch):
    table, calls, ask = np.random.default_rng(0).normal(size=(40, 60)), [], annexes.Annexes._call_in
    monkeypatch.setattr(budget, "_MOST_VARIABLES", 10)
    with monkeypatch.context() as patch:
        patch.setattr(annexes.Annexes, "resize", None)
        expected = screened(table, workers=8).pairs()

    def wait_for_an_annex(self, task):
        annex = toys.wait_until(lambda: self._idle and self._idle.pop())
        calls.append(task)
        return ask(self, annex, task)

    monkeypatch.setattr(annexes.Annexes, "call", wait_for_an_annex)
    monkeypatch.setattr(stages, "_MANY_VARIABLES", 1)
    pd.testing.assert_frame_equal(screened(table, workers=2).pairs(), expected, check_exact=True)
    assert len(calls) == 12


def test_a_worker_and_its_annex_fetch_a_file_once(tmp_path):
    with cache.limited(GB), connect(resolve({"workers": 2}), tmp_path) as workers:
        found = in_company(workers, tmp_path / "a", toys.read_through_cache, tmp_path / "fetches")
    assert len({pid for pid, _ in found}) == 2
    assert [text for _, text in found] == ["a block"] * 2
    assert (tmp_path / "fetches").read_text() == "."
