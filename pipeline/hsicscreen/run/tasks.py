"""How work is cut into tasks, each of which runs once. Nothing here changes a row."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np

from hsicscreen.run.cluster import Workers
from hsicscreen.run.progress import Progress
from hsicscreen.store.scratch import Key, Scratch

T = TypeVar("T")
Subject = TypeVar("Subject")

#: Small pieces of work are joined into tasks of about this long, or into this many tasks.
_TASK_SECONDS, _LEAST_TASKS, _SHORTEST_TASK_SECONDS = 1.0, 4, 0.025
#: Nominal speeds of one core.
SECONDS_PER_EFFORT, SECONDS_PER_SHUFFLED_VALUE, SECONDS_PER_SHARD = 1.0, 1.2e-8, 0.002


@dataclass(frozen=True, slots=True)
class Task(Generic[T]):
    """A pure function with its arguments. Its result is kept under `key`."""

    key: Key[T]
    #: Its share of the stage.
    work: float
    call: Callable[[], T]
    #: Another value that it saves, or a result file that it writes. Without that it is not done.
    saves: Key | None = None
    writes: Path | None = None

    def is_done(self, scratch: Scratch) -> bool:
        return scratch.has(self.key) and (self.saves is None or scratch.has(self.saves))


class Runner(Protocol):
    def __call__(self, tasks: Mapping[Subject, Task[T]], /) -> Iterator[tuple[Subject, T]]:
        """Yield what each task is about, with its result, in any order."""


@dataclass(frozen=True)
class ResumingRunner:
    """Runs on workers those tasks of a stage that no earlier run has done."""

    scratch: Scratch
    workers: Workers
    progress: Progress
    title: str
    task_bytes: int

    def __call__(self, tasks: Mapping[Subject, Task[T]]) -> Iterator[tuple[Subject, T]]:
        if not tasks:
            return
        done = {subject: task for subject, task in tasks.items() if task.is_done(self.scratch)}
        total, before = (sum(task.work for task in some.values()) for some in (tasks, done))
        calls = ((self.scratch, task, s) for s, task in tasks.items() if s not in done)
        with self.progress.stage(self.title, total, before) as advance:
            yield from ((subject, self.scratch.load(task.key)) for subject, task in done.items())
            found = self.workers.map(run_task, calls, task_bytes=self.task_bytes, name=self.title)
            for (_, task, subject), result in found:
                advance(task.work)
                yield subject, result


def run_task(scratch: Scratch, task: Task[T], _subject: object = None) -> T:
    result = task.call()
    scratch.save(task.key, result, [task.writes] if task.writes else [])
    return result


def in_batches(
    key: Key[T], function: Callable[[list[Subject]], T], items: list[Subject], seconds: list[float]
) -> dict[int, Task[T]]:
    """Tasks of a sensible length, each for a run of items, by the number of its first."""
    costs = np.array(seconds)
    target = np.clip(costs.sum() / _LEAST_TASKS, _SHORTEST_TASK_SECONDS, _TASK_SECONDS)
    batch = (costs.cumsum() - costs / 2) * max(1, costs.sum() // target) // costs.sum()
    starts = np.flatnonzero(np.diff(batch, prepend=-1)).tolist()
    return {
        start: Task(
            key.at(start, stop), sum(seconds[start:stop]), partial(function, items[start:stop])
        )
        for start, stop in pairwise([*starts, len(items)])
    }
