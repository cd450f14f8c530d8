"""The driver's side of a task: a bounded window of futures."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from hsicscreen.errors import InputError, RunError
from hsicscreen.run.cluster.allotment import Capacity
from hsicscreen.run.cluster.annexes import annexes_of, close_annexes
from hsicscreen.run.cluster.interpreters import pickled
from hsicscreen.run.cluster.tasks import Lease, PickledTask
from hsicscreen.store.atomic import is_disk_full

T = TypeVar("T")

#: One task running on each thread and one ready behind it, so that no thread waits for the driver.
_TASKS_PER_THREAD = 2
#: Tasks that are sent together. A message costs a scheduler as much as several tasks do.
_AT_A_TIME = 100
#: How often to look for workers that came or went.
SURVEY_SECONDS = 1.0
SCHEDULER_LOST = "The scheduler is gone, or it cancelled the tasks. Run the same command to resume."


@dataclass(frozen=True)
class Workers:
    """Runs functions. A kind of cluster is a way to submit tasks, and to survey the capacity."""

    submit: Callable[[list[PickledTask]], list[Future[bytes]]]
    survey: Callable[[], Capacity]
    lease: Lease
    #: Whether they are threads of the driver.
    are_here: bool = False

    @property
    def capacity(self) -> Capacity:
        """What the workers offer, once there are any."""
        return self.survey()

    def call(self, function: Callable[..., T], *arguments: Any, name: str = "") -> T:
        """Run one task."""
        [(_, result)] = self.map(function, [arguments], task_bytes=0, name=name)
        return result

    def start_annexes(self, count: int, task_bytes: int) -> None:
        """Ahead of their tasks, if they are the driver's own."""
        if self.are_here and (count := min(count, self.capacity.annexes_per_worker(task_bytes))):
            annexes_of(self.lease.run, self.lease.check).resize(count)

    def close_annexes(self) -> None:
        """Likewise, once they have no more tasks."""
        if self.are_here:
            close_annexes(self.lease.run)

    def can_see(self, files: list[Path]) -> bool:
        """Whether a worker finds these very files of the driver's under the same paths."""
        return self.are_here or self.call(_stamps, files, name="Reading") == _stamps(files)

    def map(
        self,
        function: Callable[..., T],
        calls: Iterable[tuple],
        *,
        task_bytes: int,
        name: str = "",
        annexes: int = 0,
    ) -> Iterator[tuple[tuple, T]]:
        """Yield (arguments, result) as tasks finish, each of which peaks at `task_bytes`.

        `calls` is read only as room opens, after the results that made the room were yielded.
        Each worker process shares the tasks with up to that many `annexes`.
        """
        name = name or function.__name__
        remaining = iter(calls)
        pending: dict[Future[bytes], tuple] = {}
        finished: SimpleQueue[Future[bytes]] = SimpleQueue()
        try:
            while True:
                capacity = self.capacity
                at_once = capacity.tasks_at_once(task_bytes)
                room = capacity.annexes_per_worker(task_bytes)
                limits = capacity.tasks_per_worker(task_bytes), room, min(room, annexes)
                window = at_once if at_once < capacity.offered else _TASKS_PER_THREAD * at_once
                while some := list(
                    islice(remaining, min(max(window - len(pending), 0), _AT_A_TIME))
                ):
                    pickles = (pickled((function, arguments)) for arguments in some)
                    tasks = [PickledTask(name, call, self.lease, *limits) for call in pickles]
                    for future, arguments in zip(self.submit(tasks), some, strict=True):
                        pending[future] = arguments
                        future.add_done_callback(finished.put)
                if not pending:
                    return
                for future in _drained(finished):
                    yield pending.pop(future), _result(future, name)
        finally:
            for future in pending:
                future.cancel()


def _stamps(files: list[Path]) -> list[tuple[int, int]]:
    found = (file.stat() for file in files if file.exists())
    return [(status.st_size, int(status.st_mtime)) for status in found]


def _drained(queue: SimpleQueue[T]) -> Iterator[T]:
    """All that is in a queue, after a wait for the first."""
    with suppress(Empty):
        yield queue.get(timeout=SURVEY_SECONDS)
    for _ in range(queue.qsize()):
        yield queue.get()


def _result(future: Future[bytes], name: str) -> Any:
    if future.cancelled():
        raise RunError(SCHEDULER_LOST)
    error = future.exception()
    if error is None:
        return pickle.loads(future.result())
    if isinstance(error, InputError | RunError) or is_disk_full(error):
        raise error
    if type(error).__name__ == "KilledWorker":  # By name, so as not to import Dask.
        raise RunError(
            f"A task ({name}) brought down every worker that tried it, most likely for lack"
            " of memory. Give the workers more, and run the same command to resume."
        ) from error
    raise RunError(f"A task ({name}) failed. {type(error).__name__}: {error}") from error
