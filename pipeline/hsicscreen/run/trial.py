"""A screen in miniature: one tile through every stage, in this thread, against the clock."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hsicscreen.nulls.adjust import adjust
from hsicscreen.nulls.calibration import Calibration
from hsicscreen.nulls.pool import Counts
from hsicscreen.run.calibrating import draw_shards, follow_tails, shard_seconds, tail_pieces
from hsicscreen.run.factoring import Factored, factor
from hsicscreen.run.job import Job
from hsicscreen.run.layout import Layout
from hsicscreen.run.publishing import write_rows
from hsicscreen.run.rows import screen_tile
from hsicscreen.run.shards import PoolPlan
from hsicscreen.run.tiling import first_cut, kept_share
from hsicscreen.statistic.design import Design, make_design

#: Nominal time that the trial gives to the pool, and to the tails.
_POOL_SECONDS, _TAIL_SECONDS = 0.5, 0.3


@dataclass(frozen=True)
class Trial:
    """Seconds that the whole job would take on one core, by stage, and what else was learnt."""

    seconds: dict[str, float]
    factored: Factored
    #: The share of pairs that tiles keep, and that is published.
    kept_share: float
    published_share: float


@dataclass(frozen=True)
class _InMemory:
    values: np.ndarray

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.values[start:stop]


def try_out(
    job: Job, design: Design, sides: tuple[np.ndarray, np.ndarray], categorical: np.ndarray
) -> Trial:
    """Screen the rows of one array of values against those of another, as `job` would."""
    values = np.vstack(sides)
    layout = Layout((0, len(sides[0]), len(values)), left_blocks=1)
    with tempfile.TemporaryDirectory(dir=job.directory) as directory:
        small = replace(
            job,
            directory=Path(directory),
            layout=layout,
            values=_InMemory(values),
            n_samples=design.n,
        )
        small.save(design, "design")
        return _stages(job, small, categorical)


def warm_up(job: Job) -> None:
    """Compile what `job` needs, so that the trial does not time that."""
    values = np.random.default_rng(0).normal(size=(4, 40)).round(1)
    values[1], values[2] = values[3], values[2] > 1
    if job.recipe.least_observed < 1:
        values[0, :10] = np.nan
    settings = job.settings.model_copy(update={"resamples": 9, "min_samples": 10})
    tiny = replace(job, layout=Layout((0, 2, 4), 1), settings=settings, n_samples=40)
    try_out(tiny, make_design(40), (values[:2], values[2:]), np.zeros(4, bool))


def _timed(task: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return task(*arguments), time.perf_counter() - start


def _stages(job: Job, small: Job, categorical: np.ndarray) -> Trial:
    sides = np.split(categorical, [small.layout.edges[1]])
    parts, spent = _timed(lambda: [factor(small, *side) for side in enumerate(sides)])
    factored = Factored.join(parts)
    seconds = {"factors": spent * job.layout.edges[-1] / len(categorical)}

    pilot = Counts.sum([])
    if job.settings.null == "pooled":
        pilot, seconds["null"] = _calibrate(job, small, factored)

    cut, scaling = first_cut(job, pilot), job.layout.n_pairs / small.layout.n_pairs
    tested, spent = _timed(screen_tile, small, (0, 1), cut)
    # Tiles on the diagonal also multiply a part of the half that they do not need.
    waste = 1 if job.layout.left_blocks else 1 + 0.5 / job.layout.n_blocks
    seconds["pairs"] = spent * scaling * waste

    adjusted = adjust(tested.steps, job.settings.adjust)
    final = cut if job.settings.max_q is None else adjusted.first_step_within(job.settings.max_q)
    names = pa.array(np.arange(len(categorical)).astype(str))
    small.save((names, adjusted, final, None), "outcome")
    tiles = {(0, 1): cut} if tested.n_rows else {}
    n_rows, spent = _timed(write_rows, small, tiles, small.path("part"))
    seconds["writing"] = spent * scaling if n_rows > 10_000 and not job.settings.top_k else spent
    return Trial(seconds, factored, kept_share(pilot, cut), n_rows / small.layout.n_pairs)


def _calibrate(job: Job, small: Job, factored: Factored) -> tuple[Counts, float]:
    """Measure how far from nominal the shards and tails run, and scale the whole job's by that."""
    plan = PoolPlan.of(job, factored.patch)
    draws = min(plan.draws, 1 + int(_POOL_SECONDS / plan.pair_seconds))
    shards = list(PoolPlan(draws, small.layout.n_pairs, plan.pair_seconds).shards(small))
    (pool, pilot), spent = _timed(draw_shards, small, shards)
    whole, part = (
        sum(shard_seconds(job, plan, s) for s in some) for some in (plan.shards(job), shards)
    )
    seconds = spent * whole / part

    if pieces := list(tail_pieces(job, plan, factored, pool, pilot)):
        nominal = sum(piece.seconds for piece in pieces)
        some = pieces[:: max(1, int(nominal / _TAIL_SECONDS))]
        seconds += _timed(follow_tails, small, some)[1] * nominal / sum(p.seconds for p in some)
    calibration = Calibration.of(pool, {})
    small.save(calibration, "calibration")
    return calibration.steps_of(pilot), seconds
