"""Processes in which a worker's threads run tasks that would hold each other up at the GIL.

An annex has a pipe to its worker and no socket. It ends when that pipe closes. What it needs from
a store, it takes from its worker's cache.
"""

import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import psutil

from hsicscreen.errors import RunError
from hsicscreen.files import cache
from hsicscreen.nulls.pool import Counts
from hsicscreen.run.cluster import interpreters

#: A task that has brought down this many annexes would bring down the next.
_MOST_DEATHS = 3
#: A driver that is killed cannot close the annexes of a lasting cluster's workers.
_IDLE_SECONDS = 300

#: What a call returned, or what it raised.
_Outcome = tuple[Any, Exception | None]


class Annexes:
    """Those of one run in one worker process. One task at a time runs in the worker itself."""

    def __init__(self, run: str, check: Callable[[], None]) -> None:
        self._run, self._check = run, check
        self._changed = threading.Condition()
        self._all: list[psutil.Popen] = []
        self._idle: list[psutil.Popen] = []
        self._starting = self._running_here = 0
        #: False once they are closed, or one has proved unfit.
        self._may_start = True
        self._timer = threading.Timer(0, self.close)

    def resize(self, count: int) -> None:
        """Start some in the background, or end idle ones."""
        with self._changed:
            while self._idle and len(self._all) > count:
                self._end(self._idle.pop())
            while self._may_start and len(self._all) < count:
                try:
                    self._all.append(annex := interpreters.start(_serve))
                except OSError:  # The system allows no more processes.
                    self._may_start = False
                    break
                self._starting += 1
                threading.Thread(target=self._admit, args=[annex], daemon=True).start()
            self._restart_timer()

    def __len__(self) -> int:
        return len(self._all)

    def call(self, task: Callable[[], bytes]) -> bytes:
        for _ in range(_MOST_DEATHS):
            with self._changed:
                self._changed.wait_for(
                    lambda: self._idle or not (self._running_here and self._starting)
                )
                annex = self._idle.pop() if self._running_here and self._idle else None
                self._running_here += annex is None
            with suppress(_Died):
                return self._call_in(annex, task) if annex is not None else self._call_here(task)
        raise RunError(
            "A task brought down every process that tried it, most likely for lack of memory."
            " Lower --workers or --memory, and run the same command to resume."
        )

    def close(self) -> None:
        with self._changed:
            _by_run.pop(self._run, None)
            self._may_start = False
            self._timer.cancel()
            for annex in self._all:
                with suppress(psutil.Error):
                    annex.kill()
            while self._idle:
                self._end(self._idle.pop())

    def _call_here(self, task: Callable[[], bytes]) -> bytes:
        try:
            return task()
        finally:
            with self._changed:
                self._running_here -= 1
                self._changed.notify_all()

    def _call_in(self, annex: psutil.Popen, task: Callable[[], bytes]) -> bytes:
        try:
            result, error = _ask(annex, task)
        except EOFError:
            with self._changed:
                self._end(annex)
                self.resize(len(self) + 1)
            raise _Died from None
        with self._changed:
            self._give_back(annex)
        if error:
            raise error
        return result

    def _admit(self, annex: psutil.Popen) -> None:
        """One that cannot start, or cannot see what the worker sees, leaves the work to threads."""
        is_fit = False
        with suppress(EOFError):
            is_fit = _ask(annex, self._check)[1] is None
        with self._changed:
            self._starting -= 1
            self._may_start &= is_fit
            (self._give_back if is_fit else self._end)(annex)

    def _give_back(self, annex: psutil.Popen) -> None:
        if _by_run.get(self._run) is not self:
            return self._end(annex)
        self._idle.append(annex)
        return self._changed.notify_all()

    def _end(self, annex: psutil.Popen) -> None:
        self._all.remove(annex)
        with suppress(psutil.Error, OSError), annex:
            annex.kill()
        self._changed.notify_all()

    def _restart_timer(self) -> None:
        self._timer.cancel()
        self._timer = threading.Timer(_IDLE_SECONDS, self._close_if_idle)
        self._timer.daemon = True
        if _by_run.get(self._run) is self:
            self._timer.start()

    def _close_if_idle(self) -> None:
        with self._changed:
            (self.close if len(self._idle) == len(self) else self._restart_timer)()


class _Died(Exception):
    pass


_by_run: dict[str, Annexes] = {}


def annexes_of(run: str, check: Callable[[], None]) -> Annexes:
    """`check` raises in an annex that is unfit for the run's tasks."""
    return _by_run.setdefault(run, Annexes(run, check))


def trim_annexes(run: str, most: int) -> None:
    if (annexes := _by_run.get(run)) and len(annexes) > most:
        annexes.resize(most)


def close_annexes(run: str) -> None:
    if (annexes := _by_run.get(run)) is not None:
        annexes.close()


def _ask(annex: psutil.Popen, call: Callable[[], Any]) -> _Outcome:
    """Before it answers, an annex may ask for calls in the worker."""
    answer = interpreters.ask(annex, call)
    while callable(answer):
        answer = interpreters.ask(annex, _outcome(answer))
    return answer


def _outcome(call: Callable[[], Any]) -> _Outcome:
    try:
        return call(), None
    except Exception as error:
        error.add_note(f"In another process:\n{traceback.format_exc().rstrip()}")
        return None, error


def _serve() -> None:
    pipe, asking = interpreters.own_output(), threading.Lock()

    def in_worker(call: Callable[[], None]) -> None:
        with asking:
            interpreters.send(pipe, call)
            _, error = pickle.load(sys.stdin.buffer)
        if error:
            raise error

    cache.share(in_worker)
    import_module("hsicscreen.run.stages")
    Counts.sum([])  # The first compiled call sets numba up.
    with suppress(EOFError, BrokenPipeError):
        while True:
            interpreters.send(pipe, _outcome(pickle.load(sys.stdin.buffer)))
    os._exit(0)
