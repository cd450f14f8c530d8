"""The stages that give variables features for the test, and factors for the estimates."""

import math
from functools import partial

import numpy as np

from hsicscreen.run.job import (
    BLOCK,
    DESCRIBED,
    DESIGN,
    FACTOR_BYTES,
    FACTORS,
    PILOT,
    Described,
    Job,
)
from hsicscreen.run.tasks import Runner, Task
from hsicscreen.run.tiling import first_cut
from hsicscreen.statistic.factors import factors_of
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables.study import Readable

#: Values that are read at a time.
VALUES_READ = 2**21


def make_blocks(job: Job, run: Runner) -> None:
    tasks = {}
    for block in job.pairs.blocks:
        span, key = job.pairs.span(block), BLOCK.at(block)
        call = partial(_make, job.scratch, key, job.values, span, job.categorical[span], job.recipe)
        tasks[block] = Task(DESCRIBED.at(block), len(span), call, saves=key)
    parts = [part for _, part in sorted(run(tasks))]
    whole = Described(
        np.vstack([part.depths for part in parts]),
        np.hstack([part.bandwidth for part in parts]),
        np.hstack([part.n_uncommon for part in parts]),
        max(part.block_bytes for part in parts),
    )
    job.scratch.save(DESCRIBED, whole)


def factor_blocks(job: Job, run: Runner) -> None:
    """Factor every variable, unless tiles keep so few rows that each had better factor its own."""
    if _tiles_factor_fewer(job):
        return
    tasks = {}
    for block in job.pairs.blocks:
        call, size = partial(_factor, job.scratch, block, job.recipe), len(job.pairs.span(block))
        tasks[block] = Task(FACTOR_BYTES.at(block), size, call, saves=FACTORS.at(block))
    job.scratch.save(FACTOR_BYTES, max(size for _, size in run(tasks)))


def _tiles_factor_fewer(job: Job) -> bool:
    if not (job.is_pooled and job.scratch.load(PILOT).total):
        return False
    pairs = job.pairs
    rows = first_cut(job)[1] * pairs.n_pairs / pairs.n_tiles
    in_a_tile = sum(-side * math.expm1(-rows / side) for side in pairs.widest)
    return in_a_tile * pairs.n_tiles < pairs.n_variables / 2


def _make(
    scratch: Scratch,
    key: Key,
    values: Readable,
    span: range,
    categorical: np.ndarray,
    recipe: Recipe,
) -> Described:
    design = scratch.load(DESIGN, mapped=True)
    starts = span[:: max(1, VALUES_READ // design.n)]
    rows = (row for k in starts for row in values.read(k, min(k + starts.step, span.stop)))
    block = make_block(rows, categorical.tolist(), recipe, design)
    scratch.save(key, block)
    return Described(
        block.features.depths, block.bandwidth, block.marginals.n_uncommon, scratch.size(key)
    )


def _factor(scratch: Scratch, number: int, recipe: Recipe) -> int:
    block, design = scratch.load(BLOCK.at(number), mapped=True), scratch.load(DESIGN, mapped=True)
    scratch.save(FACTORS.at(number), factors_of(block, np.arange(len(block)), recipe, design))
    return scratch.size(FACTORS.at(number))
