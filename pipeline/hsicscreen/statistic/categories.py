"""Estimates for a variable of many categories, from sums over its levels.

With Z the indicators of the levels, the delta kernel is ZZ', and its trace with GG' is ‖Z'G‖².
That takes one pass over the samples, where a factor would have a column for each level.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, prepare
from hsicscreen.statistic.blocks import Factors, table_of
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.estimators import Traces, centred_trace, unless_rounding
from hsicscreen.statistic.expansion import VANISHED
from hsicscreen.statistic.kernels import DELTA
from hsicscreen.statistic.products import MASK_AND_LENGTH, Side, sums_by_row
from hsicscreen.statistic.tally import tally

#: Up to this many levels a factor is the faster way, as one product serves all partners.
MOST_FACTORED_LEVELS = 128
#: A design mixes the levels, so its traces of two such variables, or of one with itself, come from
#: *probes* that the levels are dealt out among: this many, or as many as fit in so many entries.
_PROBES, _PROBE_ENTRIES = 32, 2**22


def has_many_levels(variable: Prepared) -> bool:
    return variable.categorical and len(variable.residual.levels) > MOST_FACTORED_LEVELS


def count_probes(levels: int, n: int) -> int:
    return min(levels, max(_PROBES, _PROBE_ENTRIES // n))


def are_summed(factors: Factors) -> np.ndarray:
    """Which variables have `summed_fields`."""
    return (factors.kernel == DELTA) & (factors.factor.width == 0) & (factors.norm > 0)


def summed_fields(variable: Prepared, dtype: type) -> dict[str, Any]:
    """The fields of `Factors` that stand for a factor: no features, but their norm and diagonal."""
    tally, adjustment = variable.raw, variable.adjustment
    counts = tally.counts.astype(float)
    own, rows = _own_trace(counts, unbiased=False), tally.rows
    diagonal = 1 - 2 * counts / tally.n + counts @ counts / tally.n**2
    if adjustment:
        levels, rows, before = _Adjusted(variable), adjustment.rows, own
        own = levels.own_trace(rows != 0, unbiased=False)
        own *= own > VANISHED**2 * before
        diagonal = (levels.probes**2).sum(axis=0)[adjustment.samples]
    norm = np.sqrt(own)
    return {
        "rows": rows,
        "factor": np.empty((len(diagonal) + 1, 0), dtype),
        "diagonal": table_of(np.tile(diagonal / (norm or np.inf), (2, 1)), dtype),
        "norm": norm,
    }


def with_summed(
    traces: Traces, left: Factors, right: Factors, unbiased: bool, design: Design | None
) -> Traces:
    """Complete the traces that the factors gave, in which some variables had only a diagonal."""
    cross = traces.cross.copy()
    own_x, own_y = (np.broadcast_to(own, cross.shape) * 1.0 for own in (traces.own_x, traces.own_y))
    for side, other, crosses, own in (left, right, cross, own_x), (right, left, cross.T, own_y.T):
        diagonals = (traces.cross if crosses is cross else traces.cross.T) * (not unbiased)
        for x in np.flatnonzero(are_summed(side)).tolist():
            levels, by_mask = _levels_of(side, x, design), {}
            for y, taken in enumerate(other.rows):
                shared = (taken != 0) & (levels.ties != 0)
                if (key := np.packbits(shared).tobytes()) not in by_mask:
                    by_mask[key] = levels.own_trace(shared, unbiased) / side.norm[x] ** 2
                own[x, y] = by_mask[key]
                trace = levels.trace_with(other, y, shared, unbiased) if shared.any() else np.nan
                crosses[x, y] = trace / side.norm[x] + diagonals[x, y]
    return replace(traces, cross=cross, own_x=own_x, own_y=own_y)


def _levels_of(factors: Factors, k: int, design: Design | None) -> "_Plain | _Adjusted":
    ties = factors.marginals.ties[k]
    if design is None or not design.adjusts:
        return _Plain(ties)
    return _Adjusted(prepare(tally(np.where(ties, ties, np.nan)), True, design), design)


def _own_trace(counts: np.ndarray, unbiased: bool) -> float:
    """That of the delta kernel with itself, from the samples at each level."""
    row = counts - unbiased  # What a sample's row of the Gram matrix sums to.
    total = counts @ row
    trace = centred_trace(total, counts @ row**2, total**2, counts.sum(), unbiased)
    return float(unless_rounding(trace, total, float))


class _Plain:
    """The levels of a variable from which nothing was removed."""

    def __init__(self, ties: np.ndarray) -> None:
        self.ties, self._height = ties, int(ties.max()) + 1

    def own_trace(self, shared: np.ndarray, unbiased: bool) -> float:
        return _own_trace(np.bincount(self.ties[shared]).astype(float), unbiased)

    def trace_with(self, other: Factors, y: int, shared: np.ndarray, unbiased: bool) -> float:
        """On the `shared` samples, and in the unit of the other variable."""
        if are_summed(other)[y]:
            a, b = self.ties[shared], other.marginals.ties[y][shared]
            cells = np.unique(b * np.int64(self._height) + a, return_counts=True)[1]
            row_x, row_y = (np.bincount(ties)[ties] - float(unbiased) for ties in (a, b))
            sums = cells @ (cells - float(unbiased)), row_x @ row_y, row_x.sum() * row_y.sum()
            return centred_trace(*sums, np.float64(len(a)), unbiased) / other.norm[y]
        table = Side(other.rows, other.factor, MASK_AND_LENGTH).table(y).T.copy()
        by_level = sums_by_row(self.ties, self._height, table, other.rows[y])[1:]
        features, counts, lengths = by_level[:, :-2], by_level[:, -2], by_level[:, -1] * unbiased
        row_x, rows_y = counts - unbiased, features @ features.sum(axis=0) - lengths
        joint, totals = np.vdot(features, features) - lengths.sum(), counts @ row_x * rows_y.sum()
        return centred_trace(joint, row_x @ rows_y, totals, counts.sum(), unbiased)


class _Adjusted:
    """The levels under a design. That is a projection P, so the trace with GG' is ‖Z'PG‖²."""

    def __init__(self, variable: Prepared, design: Design | None = None) -> None:
        assert variable.adjustment is not None
        self._variable, self._adjustment, self._design = variable, variable.adjustment, design
        self.ties = variable.raw.rows

    @cached_property
    def probes(self) -> np.ndarray:
        """PZR as (probes, samples), where RR' is I if each level has a probe, or else on average.

        Levels that share a probe have random signs, and the commonest all lie apart.
        """
        counts, n = self._variable.raw.counts, len(self.ties)
        mixes = np.zeros((count_probes(len(counts), n), len(counts)))
        signs = np.random.default_rng(0).choice([-1, 1], len(counts))
        mixes[np.arange(len(counts)) % len(mixes), np.argsort(-counts, kind="stable")] = signs
        probes = np.zeros((len(mixes), n), np.float32)
        probes[:, self._adjustment.samples] = self._adjustment.apply(self.ties, mixes)
        return probes

    def own_trace(self, shared: np.ndarray, unbiased: bool) -> float:
        return self._trace(self.probes, shared) if shared.any() else np.nan

    def trace_with(self, other: Factors, y: int, shared: np.ndarray, unbiased: bool) -> float:
        if not are_summed(other)[y]:
            return self._trace(Side(other.rows, other.factor).stacked(slice(y, y + 1)), shared)
        partner = _levels_of(other, y, self._design)
        assert isinstance(partner, _Adjusted)
        return self._trace(partner.probes, shared) / other.norm[y]

    def _trace(self, features: np.ndarray, shared: np.ndarray) -> float:
        """With some features of all samples, which are centred on the `shared` ones."""
        design, basis, samples, _ = self._adjustment
        features, mask = features.take(samples, axis=1), shared[samples].astype(float)
        centred = (features - (features @ mask / mask.sum())[:, None]) * mask
        ties = self.ties[samples].astype(np.intp)
        return sum(np.square(np.bincount(ties, row)).sum() for row in design.remove(centred, basis))
