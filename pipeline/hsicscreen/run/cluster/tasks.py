"""The workers' side of a task."""

import math
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from threadpoolctl import ThreadpoolController

import hsicscreen
from hsicscreen.errors import InputError
from hsicscreen.files import Location, cache
from hsicscreen.run.cluster.annexes import annexes_of, close_annexes, trim_annexes
from hsicscreen.run.cluster.interpreters import pickled
from hsicscreen.store.atomic import writing_through


@dataclass(frozen=True)
class Lease:
    """A run's permission to write in its folder.

    Tasks stage their files in `directory`, which goes when the run ends or the next one claims
    the folder. A task that outlives its run therefore has no way to put a file in place. In a
    store it is an empty file. A late task finds it gone, or else saves what its successor would.
    """

    directory: Location
    version: str
    cache_bytes: int = cache.DEFAULT_BYTES

    @property
    def run(self) -> str:
        """A name that no other run has."""
        return self.directory.name

    def tidy(self) -> None:
        """Leave a worker as the run found it."""
        close_annexes(self.run)
        cache.clear()

    def check(self) -> None:
        """Refuse to work on a machine that would give wrong files, or none."""
        if self.version != hsicscreen.__version__:
            raise InputError(
                f"A worker has hsicscreen {hsicscreen.__version__}, and this run has"
                f" {self.version}. Install the same version on every machine."
            )
        if not self.directory.exists():
            raise InputError(
                f"A worker cannot see {self.directory.parent}. The output folder must be in a"
                " bucket, or on a file system that every worker shares under the same path."
            )


@dataclass(frozen=True)
class PickledTask:
    """A call, pickled so that it shares nothing with the driver, and Dask does not search it."""

    name: str
    #: It may hold credentials, and Dask logs a task that fails.
    call: bytes = field(repr=False)
    lease: Lease
    #: The most tasks that the memory of one worker holds.
    per_worker: int
    #: The annexes that its memory holds beside those, and how many of them this task asks for.
    most_annexes: int
    annexes: int

    def __call__(self) -> bytes:
        with one_blas_thread(self.lease, self.per_worker):
            self.lease.check()
            cache.limit(self.lease.cache_bytes)
            trim_annexes(self.lease.run, self.most_annexes)
            if not self.annexes:
                return self._run()
            annexes = annexes_of(self.lease.run, self.lease.check)
            annexes.resize(max(len(annexes), self.annexes))
            return annexes.call(self._run)

    def _run(self) -> bytes:
        with one_blas_thread(), writing_through(self.lease.directory):
            function, arguments = pickle.loads(self.call)
            return pickled(function(*arguments))


#: The lease of each task that runs in this process, and None for each driver.
_running: list[Lease | None] = []
_running_changed = threading.Condition()
_blas_limit = ExitStack()


@contextmanager
def one_blas_thread(lease: Lease | None = None, most: float = math.inf) -> Iterator[None]:
    """Tasks fill the cores, so BLAS gets one thread from the first that enters to the last that
    leaves. At `most` tasks of one `lease` are inside at once, and the others wait."""
    # MKL and builds on OpenMP keep a count for each calling thread, the others one for the process.
    with _blas().select(internal_api="mkl", threading_layer="openmp").limit(limits=1):
        with _running_changed:
            _running_changed.wait_for(lambda: _running.count(lease) < most)
            if not _running:
                _blas_limit.enter_context(_blas().limit(limits=1))
            _running.append(lease)
        try:
            yield
        finally:
            with _running_changed:
                _running.remove(lease)
                if not _running:
                    _blas_limit.close()
                _running_changed.notify_all()


@lru_cache(1)
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, and only a loaded one is found)

    return ThreadpoolController().select(user_api="blas")


def _forget_other_threads() -> None:
    """A forked child has none of them, so none would release the lock or lift the limit."""
    global _running_changed
    _running_changed = threading.Condition()
    _running.clear()
    _blas_limit.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
