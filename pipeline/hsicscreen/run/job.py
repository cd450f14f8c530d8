"""What every task of a screen is given, and how a stage runs its tasks once each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hsicscreen.nulls.adjust import penalty
from hsicscreen.nulls.tile import Scoring
from hsicscreen.run.cluster import Workers
from hsicscreen.run.layout import Layout, Tile, make_layout
from hsicscreen.run.progress import Progress
from hsicscreen.settings import Settings
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.kernels import kernels_for
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.store import scratch
from hsicscreen.tables.study import Readable, Study

T = TypeVar("T")

#: The first number of every seed after the run's own, so that no two stages share one.
SHARD_SEEDS, TAIL_SEEDS, TILE_SEEDS, ORDER_SEEDS = range(4)


@dataclass(frozen=True)
class Job:
    """A screen, in a few hundred bytes. All that is large lies in `directory`."""

    directory: Path
    settings: Settings
    layout: Layout
    recipe: Recipe
    values: Readable
    n_samples: int

    @classmethod
    def of(cls, study: Study, settings: Settings, directory: Path) -> "Job":
        n, observed = study.n_samples, kept(study)["n"]
        recipe = Recipe(
            kernels_for(settings.kernel, settings.bandwidth, settings.ranks),
            exact=settings.exact,
            exact_test=settings.exact and settings.null != "pooled",
            least_observed=float(observed.min() / n),
        )
        layout = make_layout(n, len(observed), study.n_left, recipe.least_observed < 1, settings)
        light = settings.model_copy(update={"against": None, "samples": None})
        return cls(directory, light, layout, recipe, study.values.moved(directory), n)

    @property
    def depth(self) -> float:
        """The smallest p-value that is measured: a tenth of what a lone discovery needs."""
        tests = self.layout.n_pairs
        return 0.1 * self.settings.alpha / tests / penalty(tests, self.settings.adjust)

    def path(self, kind: str, *index: int) -> Path:
        return self.directory / ("-".join([kind, *map(str, index)]) + scratch.SUFFIX)

    def save(self, value: Any, kind: str, *index: int) -> None:
        scratch.save(self.path(kind, *index), value)

    def load(self, kind: str, *index: int) -> Any:
        return scratch.load(self.path(kind, *index), mapped=True)

    def design(self) -> Design:
        return self.load("design")

    def scoring(self) -> Scoring:
        return Scoring(self.design().strata, self.settings.min_samples)

    def blocks(self, tile: Tile) -> tuple[Block, Block]:
        """A tile's two blocks, which on the diagonal are one object."""
        left = self.load("block", tile[0])
        return left, left if tile[0] == tile[1] else self.load("block", tile[1])

    def rng(self, *identity: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, *identity])


def kept(study: Study) -> Any:
    """The rows of `study.variables` that are screened."""
    return study.variables[study.variables["left_out"].isna()]


def is_categorical(study: Study) -> np.ndarray:
    """For each variable that is screened."""
    return np.array(kept(study)["kind"] == "categorical")


class Step(NamedTuple):
    """One task of a stage: its name among them, its share of the work, and its arguments."""

    key: tuple[int, ...]
    work: float
    arguments: tuple = ()
    #: What it writes besides its result. If one of these is lost, it runs again.
    files: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Runner:
    """Runs stages. Each task's result is kept in a file, so a resumed run skips the task."""

    job: Job
    workers: Workers
    progress: Progress

    def is_done(self, kind: str, step: Step) -> bool:
        return all(path.exists() for path in (self.job.path(kind, *step.key), *step.files))

    def stage(
        self,
        title: str,
        task: Callable[..., T],
        steps: Iterable[Step],
        task_bytes: int,
        *,
        late: Callable[[Step], tuple] = lambda step: (),
        kind: str | None = None,
    ) -> Iterator[tuple[Step, T]]:
        """Yield each step with `task(job, *arguments)`, in any order.

        `late` gives more arguments at the moment that a task is sent.
        """
        kind = kind or task.__name__
        by_key = {step.key: step for step in steps}
        done = {key for key, step in by_key.items() if self.is_done(kind, step)}
        total, before = (sum(by_key[i].work for i in some) for some in (by_key, done))
        if not by_key:
            return
        with self.progress.stage(title, total, before) as advance:
            for key in done:
                yield by_key[key], scratch.load(self.job.path(kind, *key))
            calls = (
                (self.job, kind, key, step.files, task, *step.arguments, *late(step))
                for key, step in by_key.items()
                if key not in done
            )
            for call, result in self.workers.map(
                _keeping_result, calls, task_bytes=task_bytes, name=kind
            ):
                advance(by_key[call[2]].work)
                yield by_key[call[2]], result


def _keeping_result(
    job: Job,
    kind: str,
    key: tuple,
    files: tuple[Path, ...],
    task: Callable[..., T],
    *arguments: Any,
) -> T:
    """Run a task and keep its result."""
    result = task(job, *arguments)
    attached = [file for file in files if file.suffix != scratch.SUFFIX]
    scratch.save(job.path(kind, *key), result, attached)
    return result
