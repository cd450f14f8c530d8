"""The stages that give variables features for the test, and factors for the estimates."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hsicscreen.nulls.leads import profiles_of
from hsicscreen.run.job import (
    BLOCK,
    DESCRIBED,
    DESIGN,
    FACTOR_BYTES,
    FACTORS,
    PILOT,
    VALUES_READ,
    Described,
    Job,
)
from hsicscreen.run.tasks import Runner, Task
from hsicscreen.run.tiling import first_cut
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.factors import factors_of
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.sets import block_of_sets, factors_of_sets
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables.sets.stored import StoredSets
from hsicscreen.tables.study import Readable


def make_blocks(job: Job, run: Runner) -> None:
    tasks = {}
    for copy in map(tuple, job.pairs.copies().tolist()):
        span = job.pairs.span(copy[0])
        known = job.categorical[span], job.windows[span]
        call = partial(_make, job.scratch, copy, job.values, span, *known, job.recipe)
        if sets := job.sets_of(copy[0]):
            call = partial(_make_sets, job.scratch, copy, sets, job.recipe)
        tasks[copy] = Task(DESCRIBED.at(*copy), len(span), call, saves=BLOCK.at(*copy))
    parts = {block: part for (block, _), part in sorted(run(tasks))}.values()  # One copy of each.
    whole = Described(
        np.vstack([part.depths for part in parts]),
        np.hstack([part.bandwidth for part in parts]),
        np.hstack([part.n_uncommon for part in parts]),
        np.hstack([part.profile for part in parts]),
        max(part.block_bytes for part in parts),
    )
    job.scratch.save(DESCRIBED, whole)


def factor_blocks(job: Job, run: Runner) -> None:
    """Factor every variable, unless tiles keep so few rows that each had better factor its own."""
    if _tiles_factor_fewer(job) or not job.blocks_worth_factoring:
        return
    tasks = {}
    copies = job.pairs.copies()
    for copy in map(tuple, copies[np.isin(copies[:, 0], job.blocks_worth_factoring)].tolist()):
        call, size = partial(_factor, job.scratch, copy, job.recipe), len(job.pairs.span(copy[0]))
        if sets := job.sets_of(copy[0]):
            call = partial(_factor_sets, job.scratch, copy, sets, job.recipe)
        tasks[copy] = Task(FACTOR_BYTES.at(*copy), size, call, saves=FACTORS.at(*copy))
    job.scratch.save(FACTOR_BYTES, max(size for _, size in run(tasks)))


def _tiles_factor_fewer(job: Job) -> bool:
    """A block does not hold the members of its sets, so no tile can factor those."""
    if job.sets or job.pairs.near or not (job.is_pooled and job.scratch.load(PILOT).total):
        return False
    pairs = job.pairs
    rows = first_cut(job)[1] * pairs.n_pairs / pairs.n_tiles
    in_a_tile = sum(-side * math.expm1(-rows / side) for side in pairs.widest)
    return in_a_tile * pairs.n_tiles < pairs.n_variables / 2


def _make(
    scratch: Scratch,
    copy: tuple[int, int],
    values: Readable,
    span: range,
    categorical: np.ndarray,
    windows: np.ndarray,
    recipe: Recipe,
) -> Described:
    design = scratch.load(DESIGN.at(copy[1]), mapped=True)
    starts = span[:: max(1, VALUES_READ // design.n)]
    rows = (row for k in starts for row in values.read(k, min(k + starts.step, span.stop)))
    block = replace(make_block(rows, categorical.tolist(), recipe, design), windows=windows)
    return _saved(scratch, BLOCK.at(*copy), block)


def _make_sets(
    scratch: Scratch, copy: tuple[int, int], sets: StoredSets, recipe: Recipe
) -> Described:
    design = scratch.load(DESIGN.at(copy[1]), mapped=True)
    return _saved(scratch, BLOCK.at(*copy), block_of_sets(sets, recipe, design))


def _saved(scratch: Scratch, key: Key[Block], block: Block) -> Described:
    scratch.save(key, block)
    each = block.features.depths, block.bandwidth, block.raw.n_uncommon, profiles_of(block)
    return Described(*each, scratch.size(key))


def _factor(scratch: Scratch, copy: tuple[int, int], recipe: Recipe) -> int:
    block, key = scratch.load(BLOCK.at(*copy), mapped=True), FACTORS.at(*copy)
    design = scratch.load(DESIGN.at(copy[1]), mapped=True)
    scratch.save(key, factors_of(block, np.arange(len(block)), recipe, design))
    return scratch.size(key)


def _factor_sets(scratch: Scratch, copy: tuple[int, int], sets: StoredSets, recipe: Recipe) -> int:
    design, key = scratch.load(DESIGN.at(copy[1]), mapped=True), FACTORS.at(*copy)
    scratch.save(key, factors_of_sets(sets, recipe, design))
    return scratch.size(key)
