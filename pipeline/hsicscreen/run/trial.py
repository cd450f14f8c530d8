"""A screen in miniature: one tile through every stage, in this thread, against the clock."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.run.budget import sets_in_a_block
from hsicscreen.run.cluster import one_blas_thread
from hsicscreen.run.job import DESCRIBED, FACTOR_BYTES, Job
from hsicscreen.run.pairset import PairSet
from hsicscreen.run.stages import stages_of
from hsicscreen.run.tasks import Batching, T, Task, Topic, run_task

#: Variables on either side of the trial's tile: enough for products to run at their usual speed.
_TRIAL_SIDE = 500
#: Nominal time for each stage that the budget sets.
_SAMPLED_SECONDS = 0.5


@dataclass(frozen=True)
class _InMemory:
    values: np.ndarray

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.values[start:stop]


@dataclass
class _TimingRunner:
    """Runs tasks of about `most_work` in all, and finds the time that all of them would take."""

    job: Job
    most_work: float
    seconds: float = 0.0
    batching = Batching(slots=1, longest=_SAMPLED_SECONDS)

    def expect(self, tasks: Collection[Task]) -> None:
        pass

    def __call__(self, tasks: Mapping[Topic, Task[T]]) -> Iterator[tuple[Topic, T]]:
        work, start = sum(task.work for task in tasks.values()), time.perf_counter()
        some = list(tasks)[:: max(1, math.ceil(work / self.most_work))]
        yield from ((topic, run_task(self.job.scratch, tasks[topic])) for topic in some)
        share = sum(tasks[s].work for s in some) / work if work else 1
        self.seconds += (time.perf_counter() - start) / share


def try_out(job: Job) -> dict[str, float]:
    """Seconds that each stage of the job would take on one core. Leaves its findings in scratch."""
    pairs = job.pairs
    order = np.random.default_rng(0).permutation(pairs.n_variables)
    first = order < pairs.shape[0] if pairs.left_blocks else np.arange(len(order)) % 2 == 0
    most = min(_TRIAL_SIDE, max(pairs.widest))
    left, right = order[first][:most], order[~first][:most]
    if job.sets:  # They take blocks of their own, which may hold few.
        widths, most = job.sets.widths, sets_in_a_block(job.n_samples, job.sets.widths, job.recipe)
        left, right = (np.r_[v[widths[v] == 0], v[widths[v] > 0][:most]] for v in (left, right))
    values = np.vstack([job.values.read(v, v + 1) for v in (*left, *right)])
    small = _miniature(job, values, len(left), np.r_[left, right])
    with one_blas_thread():
        _warm_up(job)
        seconds = _follow(job, small)
    described, growth = job.scratch.load(DESCRIBED), max(pairs.widest) / max(small.pairs.widest)
    job.scratch.save(DESCRIBED, replace(described, block_bytes=int(described.block_bytes * growth)))
    if job.scratch.has(FACTOR_BYTES):
        job.scratch.save(FACTOR_BYTES, int(job.scratch.load(FACTOR_BYTES) * growth))
    return seconds


def _miniature(job: Job, values: np.ndarray, n_left: int, variables: np.ndarray) -> Job:
    sets = job.sets and job.sets.of(variables)
    changes = (np.flatnonzero(np.diff(sets.widths > 0)) + 1).tolist() if sets else []
    edges = sorted({0, n_left, len(values), *changes})
    return replace(
        job,
        pairs=PairSet(tuple(edges), left_blocks=edges.index(n_left)),
        sets=sets,
        values=_InMemory(values),
        categorical=job.categorical[variables],
        windows=0 * job.windows[variables],  # They all meet.
        origins=None,
        genome=job.genome.of_variables(variables),
    )


def _warm_up(job: Job) -> None:
    """Compile what `job` needs, so that the trial does not time that."""
    values = np.random.default_rng(0).normal(size=(4, 40)).round(1)
    values[1], values[2] = values[3], values[2] > 1
    if job.recipe.least_observed < 1:
        values[0, :10] = np.nan
    settings = job.settings.model_copy(update={"resamples": 9, "min_samples": 10})
    relations = job.relations.stand_in(40)
    tiny = replace(job, settings=settings, n_samples=40, n_tests=4, categorical=np.zeros(4, bool))
    tiny = replace(tiny, sets=None, relations=relations, design=relations.design(40))
    _follow(tiny, _miniature(tiny, values, 2, np.zeros(4, int)))  # There may be only two.
    job.scratch.remove(FACTOR_BYTES)


def _follow(job: Job, small: Job) -> dict[str, float]:
    small.prepare([str(k) for k in range(small.pairs.n_variables)])
    seconds = {}
    for stage in stages_of(job):
        runner = _TimingRunner(small, math.inf if stage.size else _SAMPLED_SECONDS)
        stage.run(small, runner)
        seconds[stage.title] = runner.seconds * (
            stage.size(job) / stage.size(small) if stage.size else 1
        )
    return seconds
