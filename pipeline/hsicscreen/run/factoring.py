"""The stage that turns blocks of values into blocks of factors."""

from functools import partial

import numpy as np

from hsicscreen.run.job import BLOCK, DESIGN, FACTORED, Factored, Job
from hsicscreen.run.tasks import Runner, Task
from hsicscreen.statistic.factors import factor_block
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables.study import Readable

#: Values that are read at a time.
VALUES_READ = 2**21


def factor_blocks(job: Job, run: Runner) -> None:
    tasks = {}
    for block in job.pairs.blocks:
        span, key = job.pairs.span(block), BLOCK.at(block)
        call = partial(
            _factor, job.scratch, key, job.values, span, job.categorical[span], job.recipe
        )
        tasks[block] = Task(FACTORED.at(block), len(span), call, saves=key)
    parts = [part for _, part in sorted(run(tasks))]
    whole = Factored(
        np.hstack([part.test_rank for part in parts]),
        np.hstack([part.rank for part in parts]),
        np.hstack([part.bandwidth for part in parts]),
        max(part.block_bytes for part in parts),
    )
    job.scratch.save(FACTORED, whole)


def _factor(
    scratch: Scratch,
    key: Key,
    values: Readable,
    span: range,
    categorical: np.ndarray,
    recipe: Recipe,
) -> Factored:
    design = scratch.load(DESIGN, mapped=True)
    starts = span[:: max(1, VALUES_READ // design.n)]
    rows = (row for k in starts for row in values.read(k, min(k + starts.step, span.stop)))
    block = factor_block(rows, categorical.tolist(), recipe, design)
    scratch.save(key, block)
    ranks = [np.where(s.factored, s.factor.width, s.points.height - 2) for s in block.scales]
    return Factored(
        np.array([scale.head_rank for scale in block.scales]),
        np.array(ranks),
        np.array([scale.bandwidth for scale in block.scales]),
        scratch.size(key),
    )
