"""Variables whose gaps give a target away.

A pair is tested on the samples that it shares, so no test sees that a delay is missing exactly
where a flight was cancelled.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hsicscreen.tables.kinds import CATEGORICAL
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.sides import Roster

#: Gaps leak a target if this much of their variance lies between its classes, beyond chance.
LEAST_R2 = 0.5
#: The most that the chance may be of naming any unrelated variable.
_FALSE_ALARM = 0.01
#: A numeric target is cut into classes of this many samples, or into this many classes.
_CLASS_SIZE, _MOST_CLASSES = 5, 1000
#: The weight of the prior on a class's rate of gaps. Below 1, it favours rates near 0 and 1.
_PRIOR_WEIGHT = 0.5
#: Each target costs a pass over all gaps. A screen with more is a scan, and is not searched.
MOST_TARGETS = 100


class Target(NamedTuple):
    name: str
    #: Each sample's class, from 1, or 0 where the target is missing.
    classes: np.ndarray
    #: The log of the evidence that a leak needs, for all the pairs that are searched.
    needed: float

    def leaked_by(self, rows: np.ndarray, samples: np.ndarray) -> Iterator[tuple[int, float]]:
        """The variables that leak it, with their r², given the row and the sample of each gap."""
        sizes = np.bincount(self.classes)
        shape = rows[-1] + 1, len(sizes)
        gaps = np.bincount(rows * len(sizes) + self.classes[samples], minlength=shape[0] * shape[1])
        gaps, sizes = gaps.reshape(shape)[:, 1:], sizes[1:]
        n, total = sizes.sum(), gaps.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            within = (total - gaps**2 @ (1 / sizes)) / (n - len(sizes))
            r2 = 1 - within / (total * (1 - total / n) / (n - 1))
        for row in np.flatnonzero((r2 >= LEAST_R2) & (total < n)).tolist():
            if _log_evidence(gaps[row], sizes) >= self.needed:
                yield row, min(1.0, float(r2[row]))


def searched_targets(sides: list[Roster]) -> list[Target]:
    """The second side, if it is small and the first is no scan of genotypes."""
    if len(sides) < 2 or len(sides[1].names) > MOST_TARGETS:
        return []
    first, side = sides
    if first.view.table.holds_genotypes and not side.is_target:
        return []
    side = side.where(~side.are_replaced)
    classes = (
        _classes(values, kind == CATEGORICAL)
        for batch in side.view.batches(side.positions)
        for values, kind in zip(to_dense(batch.values), batch.kinds, strict=True)
    )
    needed = np.log(max(1, len(first.names) * len(side.names)) / _FALSE_ALARM)
    targets = (Target(name, own, needed) for name, own in zip(side.names, classes, strict=True))
    return [target for target in targets if target.classes.max() > 1]


def _classes(values: np.ndarray, is_categorical: bool) -> np.ndarray:
    is_known = ~np.isnan(values)
    _, level, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    if not is_categorical:
        size = max(_CLASS_SIZE, len(level) // _MOST_CLASSES)
        middles = counts.cumsum() - counts / 2
        level = np.unique(middles // size, return_inverse=True)[1][level]
    classes = np.zeros(len(values), np.intp)
    classes[is_known] = level + 1
    return classes


def _log_evidence(gaps: np.ndarray, sizes: np.ndarray) -> float:
    """For a rate of gaps in each class, against the best single rate.

    By Markov's inequality, chance makes a ratio of likelihoods t times as large once in t times.
    """
    from scipy.special import betaln

    rate = gaps.sum() / sizes.sum()
    a, b = _PRIOR_WEIGHT * rate, _PRIOR_WEIGHT * (1 - rate)
    apart = betaln(a + gaps, b + sizes - gaps) - betaln(a, b)
    return float((apart - gaps * np.log(rate) - (sizes - gaps) * np.log1p(-rate)).sum())
