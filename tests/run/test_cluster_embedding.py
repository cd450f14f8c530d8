"""Screens inside other programs: forked, pooled, repeated, and in several threads at once."""

import gc
import logging
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import hsicscreen
import toy_tasks as toys
from hsicscreen.run.cluster import one_blas_thread, tasks
from hsicscreen.statistic import adjustment

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
#: Importable by name, so that another process needs nothing of this file.
screen = partial(
    hsicscreen.screen, TABLE, null="permutation", resamples=99, workers=2, progress=False
)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(scope="module")
def expected():
    """The rows of a screen in this process, which comes before any in a child."""
    return screen().pairs()


def in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(toys.DEADLINE_SECONDS)
    child.kill()
    assert child.exitcode == 0


def test_the_default_needs_neither_dask_nor_a_socket(tmp_path):
    script = """
import sys
sys.addaudithook(lambda event, _: event == "socket.__new__" and print(event))
from hsicscreen.cli import main
main(["run", "table.csv", "-o", "out"], standalone_mode=False)
print(*{"dask", "distributed", "tornado", "cryptography"} & set(sys.modules), "imported")
"""
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert (tmp_path / "out" / "pairs").exists()
    assert "socket" not in said
    assert said.splitlines()[-1] == "imported"


def test_a_screen_works_in_a_forked_child(expected):
    in_a_fork(lambda: pd.testing.assert_frame_equal(screen().pairs(), expected))


def test_a_child_forked_amid_a_screen_inherits_neither_its_locks_nor_its_limit(expected):
    inside, forked = threading.Event(), threading.Event()

    def hold():
        with one_blas_thread(), tasks._running_changed, adjustment._TAKING_TURNS[os.getpid()]:
            inside.set()
            forked.wait()

    def child():
        pd.testing.assert_frame_equal(screen().pairs(), expected)
        assert toys.blas_threads() == {2}

    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(1) as other:
        other.submit(hold)
        inside.wait()
        try:
            in_a_fork(child)
        finally:
            forked.set()


def test_a_pool_returns_results(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(screen).get(toys.DEADLINE_SECONDS)
    pd.testing.assert_frame_equal(result.pairs(), expected)


@pytest.mark.parametrize("backend", ["threading", "multiprocessing", "loky"])
def test_joblib_returns_results(expected, backend):
    joblib = pytest.importorskip("joblib")
    parallel = joblib.Parallel(2, backend=backend, timeout=toys.DEADLINE_SECONDS)
    [result] = parallel([joblib.delayed(screen)()])
    pd.testing.assert_frame_equal(result.pairs(), expected)


def test_repeated_screens_hold_on_to_nothing(expected):
    def held_after_a_screen():
        screen()
        toys.wait_until(lambda: not any("hsicscreen" in t.name for t in threading.enumerate()))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        growth = np.diff([held_after_a_screen() for _ in range(4)])
    finally:
        tracemalloc.stop()
    # Now and then Python replaces its table of interned strings, whose old copy was not traced.
    assert np.median(growth) < 10**7 / 200


def test_screens_in_several_threads_leave_loggers_and_blas_as_they_were(expected):
    def state():
        loggers = [logging.root, *map(logging.getLogger, list(logging.root.manager.loggerDict))]
        changed = {
            log.name: (log.level, *log.handlers) for log in loggers if log.level or log.handlers
        }
        return changed, toys.blas_threads()

    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(3) as threads:
        before = state()
        results = [threads.submit(screen) for _ in range(5)]
        threads.submit(hsicscreen.plan, TABLE, null="permutation", resamples=99).result()
        for result in results:
            pd.testing.assert_frame_equal(result.result().pairs(), expected)
        assert state() == before
