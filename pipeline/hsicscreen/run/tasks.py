"""How work is cut into tasks, each of which runs once. Nothing here changes a row."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, pairwise
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from hsicscreen.files import Location
from hsicscreen.run.cluster import Workers
from hsicscreen.run.progress import Progress
from hsicscreen.store.scratch import Key, Scratch

T = TypeVar("T")
Topic = TypeVar("Topic")

#: Nominal seconds of a task that joins small pieces of work.
_LONGEST_TASK_SECONDS, _SHORTEST_TASK_SECONDS = 12.0, 0.025
#: A scheduler takes about this long over a task, and must get round all slots while one runs.
_SCHEDULING_SECONDS = 0.004
#: Nominal speeds of one core. Each is about half of a recent core's.
SECONDS_PER_EFFORT, SECONDS_PER_SHUFFLED_VALUE, SECONDS_PER_TILE = 1.0, 1.2e-8, 0.002
SECONDS_PER_ESTIMATE, SECONDS_PER_ESTIMATED_SAMPLE = 2e-7, 1e-9
#: The driver adds up this many results itself.
_FEW_RESULTS = 128
_ADDED_AT_ONCE = 16


@dataclass(frozen=True, slots=True)
class Task(Generic[T]):
    """A pure function with its arguments. Its result is kept under `key`."""

    key: Key[T]
    #: Its share of the stage.
    work: float
    call: Callable[[], T]
    #: Another value that it saves, or a result file that it writes. Without that it is not done.
    saves: Key | None = None
    writes: Location | None = None
    #: Values that nothing else reads, and that go once it is done.
    spends: tuple[Key, ...] = ()
    #: Whether the driver gets the result, or None in its place.
    reports: bool = True

    def is_done(self, kept: set[Key]) -> bool:
        return self.key in kept and (self.saves is None or self.saves in kept)


@dataclass(frozen=True)
class Batching:
    """How small pieces of work are joined into tasks for so many slots."""

    slots: int
    longest: float = math.inf

    def batches(self, seconds: np.ndarray) -> list[slice]:
        """Runs of the pieces that take these seconds, in waves of one run for each slot.

        A wave takes half of what is left, so the last tasks are short and end together.
        """
        total, left, lengths = seconds.sum(), seconds.sum(), [0.0]
        longest = min(self.longest, _LONGEST_TASK_SECONDS)
        shortest = min(max(_SHORTEST_TASK_SECONDS, self.slots * _SCHEDULING_SECONDS), longest)
        while left > 1.5 * shortest * self.slots:
            lengths += [min(max(left / 2 / self.slots, shortest), longest)] * self.slots
            left -= lengths[-1] * self.slots
        # More tasks than the last of these would cost the scheduler more than they save.
        most = self.slots, left / _SHORTEST_TASK_SECONDS, math.sqrt(2 * left / _SCHEDULING_SECONDS)
        last = max(1, int(min(most)))
        bounds = np.append(np.cumsum(lengths), np.linspace(total - left, total, last + 1)[1:-1])
        batch = bounds.searchsorted(seconds.cumsum() - seconds / 2)
        starts = np.flatnonzero(np.diff(batch, prepend=-1)).tolist()
        return [slice(*ends) for ends in pairwise([*starts, len(seconds)])]


class Runner(Protocol):
    """Runs the tasks of one stage."""

    @property
    def batching(self) -> Batching: ...

    def expect(self, tasks: Collection[Task], /) -> None:
        """Hear of the stage's work, if more than one call will bring it."""

    def __call__(self, tasks: Mapping[Topic, Task[T]], /) -> Iterator[tuple[Topic, T]]:
        """Yield what each task is about, with its result, in any order."""


@dataclass
class ResumingRunner(ExitStack):
    """Runs on workers those tasks of a stage that no earlier run has done, and shows progress."""

    scratch: Scratch
    workers: Workers
    progress: Progress
    title: str
    task_bytes: int
    #: Whether the tasks had better run in annexes than in threads.
    is_apart: bool

    def __post_init__(self) -> None:
        super().__init__()
        self._advance: Callable[[float], None] | None = None

    @cached_property
    def batching(self) -> Batching:
        """That of the run which began the stage, so that a resumed run has the same tasks."""
        key = Key[int](f"slots-{self.title.lower().replace(' ', '-')}")
        if key in self._kept:
            return Batching(self.scratch.load(key))
        self.scratch.save(key, slots := self.workers.capacity.tasks_at_once(self.task_bytes))
        return Batching(slots)

    @cached_property
    def _kept(self) -> set[Key]:
        return self.scratch.keys()

    def expect(self, tasks: Collection[Task]) -> None:
        if tasks and not self._advance:
            total = sum(task.work for task in tasks)
            before = sum(task.work for task in tasks if task.is_done(self._kept))
            self._advance = self.enter_context(self.progress.stage(self.title, total, before))

    def __call__(self, tasks: Mapping[Topic, Task[T]]) -> Iterator[tuple[Topic, Any]]:
        if not tasks:
            return
        self.expect(tasks.values())
        assert self._advance
        done = {topic: task for topic, task in tasks.items() if task.is_done(self._kept)}
        for topic, task in done.items():
            yield topic, self.scratch.load(task.key) if task.reports else None
        calls = ((self.scratch, task, s) for s, task in tasks.items() if s not in done)
        annexes = self.is_apart * max(0, len(tasks) - len(done) - 1)
        found = self.workers.map(
            _run_once, calls, task_bytes=self.task_bytes, name=self.title, annexes=annexes
        )
        for (_, task, topic), result in found:
            self._advance(task.work)
            yield topic, result


def run_task(scratch: Scratch, task: Task[T]) -> T:
    result = task.call()
    scratch.save(task.key, result, [task.writes] if task.writes else [])
    for key in task.spends:
        scratch.remove(key)
    return result


def _run_once(scratch: Scratch, task: Task[T], _topic: object) -> T | None:
    if task.spends and scratch.has(task.key):  # Its worker died before it could say so.
        return scratch.load(task.key)
    result = run_task(scratch, task)
    return result if task.reports else None


def in_batches(
    run: Runner, key: Key[T], function: Callable[[Any], T], items: Any, seconds: np.ndarray
) -> list[Task[T]]:
    """Tasks of a sensible length, each for a slice of a list or an array."""
    return [
        Task(key.at(some.start, some.stop), seconds[some].sum(), partial(function, items[some]))
        for some in run.batching.batches(seconds)
    ]


def summed(run: Runner, scratch: Scratch, tasks: list[Task[T]], add: Callable[[list[T]], T]) -> T:
    """The sum of the tasks' results. Workers add up many, so the driver sees only a few."""
    if len(tasks) > _FEW_RESULTS:
        unreported = {k: replace(task, reports=False) for k, task in enumerate(tasks)}
        keys = [tasks[k].key for k, _ in sorted(run(unreported))]
        count = math.isqrt(len(keys))
        tasks = [_adding(scratch, keys[first::count], add) for first in range(count)]
    return running_sum((result for _, result in run(dict(enumerate(tasks)))), add)


def _adding(scratch: Scratch, keys: list[Key[T]], add: Callable[[list[T]], T]) -> Task[T]:
    digest = hashlib.sha256(" ".join(key.name for key in keys).encode()).hexdigest()
    return Task(Key(f"sum-{digest[:32]}"), 0, partial(_add_kept, scratch, keys, add))


def _add_kept(scratch: Scratch, keys: list[Key[T]], add: Callable[[list[T]], T]) -> T:
    return running_sum(map(scratch.load, keys), add)


def running_sum(parts: Iterator[T], add: Callable[[list[T]], T]) -> T:
    """A sum that holds only a few parts at a time."""
    total = add([])
    while some := list(islice(parts, _ADDED_AT_ONCE)):
        total = add([total, *some])
    return total
