"""The stage that turns blocks of values into blocks of factors."""

from dataclasses import dataclass

import numpy as np

from hsicscreen.run.job import Job, Runner, Step
from hsicscreen.run.sizes import factor_task_bytes
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.factors import factor_block

#: Values that are read at a time.
_VALUES_READ = 2**21


@dataclass(frozen=True)
class Factored:
    """What the driver needs to know of the factors. Arrays are (scales, variables)."""

    head_rank: np.ndarray
    rank: np.ndarray
    bandwidth: np.ndarray
    #: Bytes of the largest block.
    block_bytes: int

    @classmethod
    def of(cls, block: Block, block_bytes: int) -> "Factored":
        return cls(
            np.array([scale.head_rank for scale in block.scales]),
            np.array(
                [np.where(s.factored, s.factor.width, s.points.height - 2) for s in block.scales]
            ),
            np.array([scale.bandwidth for scale in block.scales]),
            block_bytes,
        )

    @classmethod
    def join(cls, parts: list["Factored"]) -> "Factored":
        return cls(
            np.hstack([part.head_rank for part in parts]),
            np.hstack([part.rank for part in parts]),
            np.hstack([part.bandwidth for part in parts]),
            max(part.block_bytes for part in parts),
        )

    @property
    def patch(self) -> float:
        """Multiply-adds per sample that the test of a typical pair takes."""
        return float((self.head_rank.mean(axis=1) ** 2).sum())


def factor_all(runner: Runner, categorical: np.ndarray) -> Factored:
    layout = runner.job.layout
    spans = map(layout.span, range(layout.n_blocks))
    steps = (
        Step((b,), len(s), (b, categorical[s.start : s.stop]), (runner.job.path("block", b),))
        for b, s in enumerate(spans)
    )
    found = runner.stage("Factoring", factor, steps, factor_task_bytes(runner.job))
    return Factored.join([part for _, part in sorted(found, key=lambda item: item[0].key)])


def factor(job: Job, block: int, categorical: np.ndarray) -> Factored:
    span = job.layout.span(block)
    starts = span[:: max(1, _VALUES_READ // job.n_samples)]
    values = (v for k in starts for v in job.values.read(k, min(k + starts.step, span.stop)))
    factored = factor_block(values, categorical.tolist(), job.recipe, job.design())
    job.save(factored, "block", block)
    return Factored.of(factored, job.path("block", block).stat().st_size)
