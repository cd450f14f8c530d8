"""The stages that measure the pooled null: shards, then tails."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from hsicscreen.nulls.calibration import Calibration, Tail, splice
from hsicscreen.nulls.classes import ABSENT, is_on_own_overlap, shows_nothing
from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.pool import TOP_DRAWS, Counts, Pool, lottery, score_keys
from hsicscreen.nulls.scores import N_BINS
from hsicscreen.nulls.shuffles import seeds_for, shuffled
from hsicscreen.nulls.splitting import Reach, follow_tail, tail_seconds
from hsicscreen.nulls.tile import score_shard, score_tile
from hsicscreen.run.factoring import Factored
from hsicscreen.run.job import SHARD_SEEDS, TAIL_SEEDS, Job, Runner, Step
from hsicscreen.run.shards import PoolPlan, Shard
from hsicscreen.run.sizes import shard_task_bytes, tail_task_bytes
from hsicscreen.statistic.blocks import take

T = TypeVar("T")

#: Small pieces of work are joined into tasks of about this long, or into this many tasks.
_TASK_SECONDS, _LEAST_TASKS = 1.0, 4
_SHORTEST_TASK_SECONDS = 0.025
_SECONDS_PER_SHUFFLED_VALUE = 1.2e-8

#: A class's tail is the mean over this many pairs: more where this share of the job pays for them.
_LEAST_TAIL_PAIRS, _MOST_TAIL_PAIRS, _TAIL_SHARE = 16, 96, 0.06
_PAIRS_PER_PIECE, _OPEN_BLOCKS = 8, 6
#: A tail goes on past the depth that BH needs, down to this p-value, while it is this cheap.
_WISHED_DEPTH, _SPARE_SECONDS = 1e-9, 0.003
#: The pilot's scores may differ from the final ones by rounding.
_PILOT_MARGIN = 2


@dataclass(frozen=True)
class TailPiece:
    """Some of the pairs whose tails one class averages."""

    null_class: int
    first: int
    draws: np.ndarray
    reach: Reach
    seconds: float


def calibrate(runner: Runner, factored: Factored) -> Counts:
    """Save the job's calibration. Returns the pilot's p-values, as counts of grid steps."""
    job = runner.job
    plan = PoolPlan.of(job, factored.patch)
    batches = _batches(plan.shards(job), partial(shard_seconds, job, plan))
    steps = (Step((k,), work, (some,)) for k, (work, some) in enumerate(batches))
    pool, pilot = Pool.sum([]), Counts.sum([])
    task_bytes = shard_task_bytes(job, factored.block_bytes)
    for _, (draws, real) in runner.stage("Permuting", draw_shards, steps, task_bytes):
        pool, pilot = Pool.sum([pool, draws]), Counts.sum([pilot, real])

    pieces = tail_pieces(job, plan, factored, pool, pilot)
    batches_of_pieces = _batches(pieces, lambda piece: piece.seconds)
    steps = (Step((k,), work, (some,)) for k, (work, some) in enumerate(batches_of_pieces))
    found = runner.stage("Following tails", follow_tails, steps, tail_task_bytes(job))
    tails = defaultdict(list)
    for step, some in sorted(found, key=lambda item: item[0].key):
        for piece, tail in zip(step.arguments[0], some, strict=True):
            tails[piece.null_class].append(tail)

    calibration = Calibration.of(pool, tails)
    job.save(calibration, "calibration")
    return calibration.steps_of(pilot)


def shard_seconds(job: Job, plan: PoolPlan, shard: Shard) -> float:
    values = sum(shard.shape) * job.n_samples * len(job.recipe.kernels)
    return shard.cells * plan.pair_seconds + values * _SECONDS_PER_SHUFFLED_VALUE + 0.002


def draw_shards(job: Job, shards: list[Shard]) -> tuple[Pool, Counts]:
    """The pool of the shuffled shards, and the scores of the others."""
    pools, pilots, scoring = [], [], job.scoring()
    for shard in shards:
        places = shard.variables(job)
        left, right = map(take, job.blocks(shard.tile), places)
        x, y = (job.layout.edges[b] + p for b, p in zip(shard.tile, places, strict=True))
        if shard.shuffled:
            identity = job.settings.seed, SHARD_SEEDS, *shard.tile, shard.repeat
            seeds = seeds_for(len(x), *identity, 0), seeds_for(len(y), *identity, 1)
            pools += [Pool.of(s, (x, y), seeds) for s in score_shard(left, right, scoring, seeds)]
        else:
            scores = score_tile(left, right, scoring)
            scores.null_class[x[:, None] >= y] = ABSENT
            pilots.append(Counts.of(score_keys(scores)[scores.null_class >= 0]))
    return Pool.sum(pools), Counts.sum(pilots)


def tail_pieces(
    job: Job, plan: PoolPlan, factored: Factored, pool: Pool, pilot: Counts
) -> Iterator[TailPiece]:
    """The tails to follow. Where the pilot saw every pair, only as far as any pair needs."""
    last_bins = dict.fromkeys(pool.classes[~shows_nothing(pool.classes)].tolist(), N_BINS - 1)
    if plan.pilot_pairs == job.layout.n_pairs:
        highest = dict(zip(*np.divmod(pilot.keys, N_BINS), strict=True))
        last_bins = {
            null_class: min(int(highest[null_class]) + _PILOT_MARGIN, N_BINS - 1)
            for null_class in last_bins
            if null_class in highest
            and pool.exceedances(null_class)[highest[null_class]] < TOP_DRAWS // 2
        }

    budget = _TAIL_SHARE * job.layout.n_pairs * plan.pair_seconds
    for null_class, last_bin in last_bins.items():
        start, pvalue, draws = splice(pool, null_class)
        depth = min(job.depth / pvalue, 0.1)
        ranks = factored.head_rank[:, np.concatenate([draws["x"], draws["y"]])].mean(axis=1)
        seconds = tail_seconds(job.n_samples, ranks, depth)
        share = pool.exceedances(null_class)[0] / pool.draws.total
        count = int(np.clip(budget * share / seconds, _LEAST_TAIL_PAIRS, _MOST_TAIL_PAIRS))
        reach = Reach(start, depth, last_bin, _WISHED_DEPTH / pvalue, _SPARE_SECONDS)
        draws = np.resize(draws, count)
        size = max(1, min(_PAIRS_PER_PIECE, int(_TASK_SECONDS / seconds)))
        for first in range(0, count, size):
            some = draws[first : first + size]
            yield TailPiece(null_class, first, some, reach, len(some) * seconds)


def follow_tails(job: Job, pieces: list[TailPiece]) -> list[Tail]:
    strata, tails = job.design().strata, []
    load = lru_cache(_OPEN_BLOCKS)(partial(job.load, "block"))

    def redrawn(draw: Any) -> Pair:
        """The pair, permuted just as it was in the pool."""
        (a, x), (b, y) = job.layout.locate(draw["x"]), job.layout.locate(draw["y"])
        if is_on_own_overlap(draw["null_class"]):
            return Pair.of(load(a), x, load(b), y, strata, np.uint64(lottery(draw)))
        left = shuffled(take(load(a), slice(x, x + 1)), np.array([draw["seed_x"]]), strata)
        right = shuffled(take(load(b), slice(y, y + 1)), np.array([draw["seed_y"]]), strata)
        return Pair.of(left, 0, right, 0, strata)

    for piece in pieces:
        identity = job.settings.seed, TAIL_SEEDS, piece.null_class, piece.first
        seeded = zip(piece.draws, seeds_for(len(piece.draws), *identity), strict=True)
        tails.append(Tail.of([follow_tail(redrawn(d), piece.reach, seed) for d, seed in seeded]))
    return tails


def _batches(items: Iterable[T], seconds: Callable[[T], float]) -> Iterator[tuple[float, list[T]]]:
    """Runs of items that make tasks of a sensible length, each with its nominal seconds."""
    items = list(items)
    costs = np.array([seconds(item) for item in items])
    target = np.clip(costs.sum() / _LEAST_TASKS, _SHORTEST_TASK_SECONDS, _TASK_SECONDS)
    count = max(1, math.floor(costs.sum() / target))
    batch_of = ((costs.cumsum() - costs / 2) * count / max(costs.sum(), 1e-9)).astype(int)
    for members in np.split(np.arange(len(items)), np.flatnonzero(np.diff(batch_of)) + 1):
        if len(members):
            yield float(costs[members].sum()), [items[k] for k in members]
