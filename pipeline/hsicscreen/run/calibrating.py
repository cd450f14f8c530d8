"""The stages that measure the pooled null: the pool, the pilot, and the tails."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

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
from hsicscreen.run.tasks import Runner, T, in_batches, summed
from hsicscreen.statistic.blocks import Block, take
from hsicscreen.statistic.windows import cropped
from hsicscreen.store.scratch import Key, Scratch

_POOL, _TAILS = Key[Pool]("pool"), Key[list[tuple[int, Tail]]]("tails")
#: Blocks that a task keeps mapped while it follows tails.
OPEN_BLOCKS = 6
#: A task sums its shards' pools whenever it holds this many.
_UNSUMMED = 16


def draw_pool(job: Job, run: Runner) -> None:
    _sum_shards(job, run, job.budget().pool_shards(job.pairs), _draw, Pool.sum, _POOL)


def score_pilot(job: Job, run: Runner) -> None:
    _sum_shards(job, run, job.budget().pilot_shards(job.pairs), _score, Counts.sum, PILOT)


def follow_tails(job: Job, run: Runner) -> None:
    pool, tails = job.scratch.load(_POOL), defaultdict(list)
    pieces = list(job.budget().tail_pieces(pool, job.scratch.load(PILOT)))
    seconds = np.array([piece.effort for piece in pieces]) * tasks.SECONDS_PER_EFFORT
    batches = in_batches(run, _TAILS, partial(_follow, job.scratch, job.pairs), pieces, seconds)
    for _, found in sorted(run(dict(enumerate(batches)))):
        for null_class, tail in found:
            tails[null_class].append(tail)
    job.scratch.save(CALIBRATION, Calibration.of(pool, tails))


def _sum_shards(
    job: Job,
    run: Runner,
    shards: np.ndarray,
    measure: Callable[[Scratch, PairSet, int, np.ndarray], T],
    add: Callable[[list[T]], T],
    key: Key[T],
) -> None:
    """Measure shards in batches, and save the sum."""
    pair = job.budget().pair_effort * tasks.SECONDS_PER_EFFORT
    variable = job.n_samples * tasks.SECONDS_PER_SHUFFLED_VALUE
    height, width = shards[:, -2:].T
    seconds = height * width * pair + (height + width) * variable + tasks.SECONDS_PER_TILE
    call = partial(measure, job.scratch, job.pairs, job.settings.seed)
    batches = in_batches(run, key, call, shards, seconds)
    job.scratch.save(key, summed(run, job.scratch, batches, add))


def _sides(scratch: Scratch, pairs: PairSet, shard: Shard) -> Iterator[tuple[Block, np.ndarray]]:
    """A shard's variables on either side, with their numbers."""
    design = pairs.design_of(shard.tile)
    for side, block in enumerate(load_sides(scratch, BLOCK, shard.tile, design)):
        places = shard.places(side, len(block))
        yield take(block, places), pairs.edges[shard.tile[side]] + places


def _draw(scratch: Scratch, pairs: PairSet, seed: int, shards: np.ndarray) -> Pool:
    pools, scoring = [], scratch.load(SCORING)
    for shard in (Shard.of(seed, row) for row in shards):
        (left, x), (right, y) = _sides(scratch, pairs, shard)
        seeds = seeds_for(len(x), *shard.identity, 0), seeds_for(len(y), *shard.identity, 1)
        pools += [Pool.of(s, (x, y), seeds) for s in score_shard(left, right, scoring, seeds)]
        if len(pools) >= _UNSUMMED:
            pools = [Pool.sum(pools)]
    return Pool.sum(pools)


def _score(scratch: Scratch, pairs: PairSet, seed: int, shards: np.ndarray) -> Counts:
    counts, scoring = [], scratch.load(SCORING)
    for shard in (Shard.of(seed, row) for row in shards):
        (left, x), (right, y) = _sides(scratch, pairs, shard)
        (left, xs), (right, ys) = cropped(left, right)
        if len(left):
            scores = score_tile(left, right, scoring)
            tested = (x[xs, None] < y[ys]) & (scores.null_class >= 0)
            counts.append(Counts.of(score_keys(scores)[tested]))
    return Counts.sum(counts)


def _follow(scratch: Scratch, pairs: PairSet, pieces: list[TailPiece]) -> list[tuple[int, Tail]]:
    """Each piece's class and tail."""
    scoring, tails = scratch.load(SCORING), []
    load = lru_cache(OPEN_BLOCKS)(lambda *copy: scratch.load(BLOCK.at(*copy), mapped=True))

    def variables(draw: np.ndarray) -> tuple[Block, Block]:
        a, b = pairs.block_of(np.array([draw["x"], draw["y"]])).tolist()
        x, y, design = (
            draw["x"] - pairs.edges[a],
            draw["y"] - pairs.edges[b],
            pairs.design_of((a, b)),
        )
        return take(load(a, design), slice(x, x + 1)), take(load(b, design), slice(y, y + 1))

    for piece in pieces:
        seeded = zip(piece.draws, seeds_for(len(piece.draws), *piece.identity), strict=True)
        survivals = [
            drawn_tail(*variables(draw), draw, scoring, piece.reach, seed) for draw, seed in seeded
        ]
        tails.append((piece.null_class, Tail.of(survivals)))
    return tails
