"""The driver's side of a task: a bounded window of futures."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import cloudpickle

from hsicscreen.errors import InputError, RunError
from hsicscreen.run.cluster.allotment import Capacity
from hsicscreen.run.cluster.tasks import Lease, PickledTask
from hsicscreen.store.atomic import is_disk_full

T = TypeVar("T")

#: One task running on each thread and one ready behind it, so that no thread waits for the driver.
_TASKS_PER_THREAD = 2
#: How often to look for workers that came or went.
SURVEY_SECONDS = 1.0
SCHEDULER_LOST = "The scheduler is gone, or it cancelled the tasks. Run the same command to resume."


@dataclass(frozen=True)
class Workers:
    """Runs functions. A kind of cluster is a way to submit a task, and to survey the capacity."""

    submit: Callable[[PickledTask], Future[bytes]]
    survey: Callable[[], Capacity]
    lease: Lease

    @property
    def capacity(self) -> Capacity:
        """What the workers offer, once there are any."""
        return self.survey()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run one task."""
        [(_, result)] = self.map(function, [arguments], task_bytes=0)
        return result

    def map(
        self, function: Callable[..., T], calls: Iterable[tuple], *, task_bytes: int, name: str = ""
    ) -> Iterator[tuple[tuple, T]]:
        """Yield (arguments, result) as tasks finish, each of which peaks at `task_bytes`.

        `calls` is read only as room opens, after the results that made the room were yielded.
        """
        name = name or function.__name__
        remaining = iter(calls)
        pending: dict[Future[bytes], tuple] = {}
        try:
            while True:
                capacity = self.capacity
                at_once = capacity.tasks_at_once(task_bytes)
                per_worker = capacity.tasks_per_worker(task_bytes)
                window = at_once if at_once < capacity.offered else _TASKS_PER_THREAD * at_once
                for arguments in islice(remaining, max(window - len(pending), 0)):
                    call = cloudpickle.dumps((function, arguments))
                    pending[self.submit(PickledTask(name, call, self.lease, per_worker))] = (
                        arguments
                    )
                if not pending:
                    return
                for future in wait(pending, SURVEY_SECONDS, FIRST_COMPLETED).done:
                    yield pending.pop(future), _result(future, name)
                    del future  # While it is held, Dask would compute it anew for a dead worker.
        finally:
            for future in pending:
                future.cancel()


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
