"""The stages that measure the pooled null: the pool, the pilot, and the tails."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from hsicscreen.nulls.calibration import Calibration, Tail
from hsicscreen.nulls.pool import Counts, Pool, score_keys
from hsicscreen.nulls.pvalues import drawn_tail
from hsicscreen.nulls.shuffles import seeds_for
from hsicscreen.nulls.tile import score_shard, score_tile
from hsicscreen.run import tasks
from hsicscreen.run.budget import Shard, TailPiece
from hsicscreen.run.job import BLOCK, CALIBRATION, PILOT, SCORING, Job, load_sides
from hsicscreen.run.pairset import PairSet
from hsicscreen.run.tasks import Runner, T, in_batches
from hsicscreen.statistic.blocks import Block, take
from hsicscreen.store.scratch import Key, Scratch

_POOL, _TAILS = Key[Pool]("pool"), Key[list[Tail]]("tails")
#: Blocks that a task keeps mapped while it follows tails.
OPEN_BLOCKS = 6


def draw_pool(job: Job, run: Runner) -> None:
    _sum_shards(job, run, job.budget().pool_shards(job.pairs), _draw, Pool.sum, _POOL)


def score_pilot(job: Job, run: Runner) -> None:
    _sum_shards(job, run, job.budget().pilot_shards(job.pairs), _score, Counts.sum, PILOT)


def follow_tails(job: Job, run: Runner) -> None:
    pool, tails = job.scratch.load(_POOL), defaultdict(list)
    pieces = list(job.budget().tail_pieces(pool, job.scratch.load(PILOT)))
    seconds = [piece.effort * tasks.SECONDS_PER_EFFORT for piece in pieces]
    follow = partial(_follow, job.scratch, job.pairs)
    for first, found in sorted(run(in_batches(_TAILS, follow, pieces, seconds))):
        for k, tail in enumerate(found, first):
            tails[pieces[k].null_class].append(tail)
    job.scratch.save(CALIBRATION, Calibration.of(pool, tails))


def _sum_shards(
    job: Job,
    run: Runner,
    shards: Iterable[Shard],
    measure: Callable[[Scratch, PairSet, list[Shard]], T],
    add: Callable[[list[T]], T],
    key: Key[T],
) -> None:
    """Measure shards in batches, and save the sum. It is kept running, which bounds memory."""
    listed, total = list(shards), add([])
    call = partial(measure, job.scratch, job.pairs)
    for _, part in run(in_batches(key, call, listed, _seconds(job, listed))):
        total = add([total, part])
    job.scratch.save(key, total)


def _seconds(job: Job, shards: list[Shard]) -> list[float]:
    pair = job.budget().pair_effort * tasks.SECONDS_PER_EFFORT
    variable = job.n_samples * tasks.SECONDS_PER_SHUFFLED_VALUE
    return [
        math.prod(s.shape) * pair + sum(s.shape) * variable + tasks.SECONDS_PER_SHARD
        for s in shards
    ]


def _sides(scratch: Scratch, pairs: PairSet, shard: Shard) -> Iterator[tuple[Block, np.ndarray]]:
    """A shard's variables on either side, with their numbers."""
    for side, block in enumerate(load_sides(scratch, BLOCK, shard.tile)):
        places = shard.places(side, len(block))
        yield take(block, places), pairs.edges[shard.tile[side]] + places


def _draw(scratch: Scratch, pairs: PairSet, shards: list[Shard]) -> Pool:
    pools, scoring = [], scratch.load(SCORING)
    for shard in shards:
        (left, x), (right, y) = _sides(scratch, pairs, shard)
        seeds = seeds_for(len(x), *shard.identity, 0), seeds_for(len(y), *shard.identity, 1)
        pools += [Pool.of(s, (x, y), seeds) for s in score_shard(left, right, scoring, seeds)]
    return Pool.sum(pools)


def _score(scratch: Scratch, pairs: PairSet, shards: list[Shard]) -> Counts:
    counts, scoring = [], scratch.load(SCORING)
    for shard in shards:
        (left, x), (right, y) = _sides(scratch, pairs, shard)
        scores = score_tile(left, right, scoring)
        tested = (x[:, None] < y) & (scores.null_class >= 0)
        counts.append(Counts.of(score_keys(scores)[tested]))
    return Counts.sum(counts)


def _follow(scratch: Scratch, pairs: PairSet, pieces: list[TailPiece]) -> list[Tail]:
    scoring, tails = scratch.load(SCORING), []
    load = lru_cache(OPEN_BLOCKS)(lambda block: scratch.load(BLOCK.at(block), mapped=True))

    def variable(number: Any) -> Block:
        block = int(pairs.block_of(number))
        place = number - pairs.edges[block]
        return take(load(block), slice(place, place + 1))

    for piece in pieces:
        seeded = zip(piece.draws, seeds_for(len(piece.draws), *piece.identity), strict=True)
        survivals = [
            drawn_tail(variable(draw["x"]), variable(draw["y"]), draw, scoring, piece.reach, seed)
            for draw, seed in seeded
        ]
        tails.append(Tail.of(survivals))
    return tails
