"""Traces from strips of the Gram matrices, for variables whose rank is too high to factor.

No n × n matrix is ever whole.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from hsicscreen.statistic.blocks import ALL, Factors
from hsicscreen.statistic.estimators import Traces, centred_trace, unless_rounding
from hsicscreen.statistic.kernels import evaluate
from hsicscreen.statistic.products import Side

#: Entries in one strip of all of a side's Gram matrices, and in the part that is filled at once.
_STRIP_ENTRIES, _CACHED_ENTRIES = 2**22, 2**15


class _Grams:
    """Each variable's Gram matrix, less terms g_i + g_j that no estimator sees.

    Those terms make the entries at the centre of the data zero, which spares sparse variables a
    large cancellation. Sets and adjusted variables have no points, and multiply their factors.
    """

    def __init__(self, factors: Factors, unbiased: bool) -> None:
        self.dtype = factors.factor.values.dtype
        self.unbiased, self.factors = unbiased, factors
        self.kernel = factors.kernel
        self.observed = (factors.rows != 0).astype(self.dtype)
        self.complete = bool(self.observed.all())
        if factors.lacks_points:
            return
        points = factors.points.values[factors.points.start[:, None] + factors.rows]
        self.anchor = np.empty(points.shape, self.dtype)
        for k, (code, values) in enumerate(zip(self.kernel, points, strict=True)):
            seen = values[factors.rows[k] != 0]
            centre = np.partition(seen, len(seen) // 2)[len(seen) // 2]
            self.anchor[k] = evaluate(code, values, centre) - evaluate(code, centre, centre) / 2
        # Single precision would merge close points that lie far from the centre.
        self.points = points.astype(self.dtype) if np.abs(points).max() < 1e3 else points

    def __len__(self) -> int:
        return len(self.kernel)

    def strip(self, rows: slice, stop: int) -> np.ndarray:
        """(variables, rows, the first `stop` samples), zero where a sample is missing."""
        strip = np.empty((len(self), rows.stop - rows.start, stop), self.dtype)
        diagonal = slice(None), np.arange(strip.shape[1]), np.arange(rows.start, rows.stop)
        if self.factors.lacks_points:
            for k, taken in enumerate(self.factors.rows):
                features = self.factors.factor.of(k).take(taken[:stop], axis=0)
                np.matmul(features[rows], features.T, out=strip[k])
            whole = Side(self.factors.rows, self.factors.diagonal.columns(ALL, 1))
            strip[diagonal] = whole.stacked(samples=rows)
        else:
            self._evaluate(strip, rows, stop)
        if self.unbiased:
            strip[diagonal] = 0
        return strip

    def _evaluate(self, strip: np.ndarray, rows: slice, stop: int) -> None:
        for code, some in self._runs(max(1, _CACHED_ENTRIES // strip[0].size)):
            part, points, anchor = strip[some], self.points[some], self.anchor[some]
            entries = evaluate(code, points[:, rows, None], points[:, None, :stop])
            np.subtract(entries, anchor[:, None, :stop], out=part, casting="same_kind")
            part -= anchor[:, rows, None]
            if not self.complete:
                part *= self.observed[some, rows, None] * self.observed[some, None, :stop]

    def _runs(self, longest: int) -> Iterator[tuple[int, slice]]:
        changes = [0, *np.flatnonzero(np.diff(self.kernel)) + 1, len(self)]
        for first, last in itertools.pairwise(changes):
            for start in range(first, last, longest):
                yield int(self.kernel[first]), slice(start, min(start + longest, last))


def gram_traces(left: Factors, right: Factors, unbiased: bool) -> Traces:
    """The traces of every pair of a tile."""
    x = _Grams(left, unbiased)
    y = x if right is left else _Grams(right, unbiased)
    traces = _complete_traces if x.complete and y.complete else _overlap_traces
    of_x, of_y = (side.norm if side.lacks_points else side.amplitude for side in (left, right))
    return Traces(*traces(x, y), (of_x, of_y))


def _strips(n: int, entries_per_row: int) -> Iterator[slice]:
    height = max(1, min(_STRIP_ENTRIES // entries_per_row, n // 8))
    return (slice(first, min(first + height, n)) for first in range(0, n, height))


def _complete_traces(x: _Grams, y: _Grams) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Only the lower triangle is formed; what lies left of a strip's square counts twice."""
    n = x.observed.shape[1]
    sides = [x] if y is x else [x, y]
    joint = np.zeros((len(x), len(y)))
    squares = [np.zeros(len(side)) for side in sides]
    row_sums = [np.zeros((len(side), n)) for side in sides]
    for rows in _strips(n, n * max(len(x), len(y))):
        flat = []
        for side, square, sums in zip(sides, squares, row_sums, strict=True):
            strip = side.strip(rows, rows.stop)
            sums[:, rows] += strip @ np.ones(rows.stop, side.dtype)
            sums[:, : rows.start] += strip[:, :, : rows.start].sum(axis=1)
            strip[:, :, rows.start :] *= side.dtype.type(np.sqrt(0.5))
            flat.append(strip.reshape(len(side), -1))
            square += 2 * np.vecdot(flat[-1], flat[-1])
        joint += flat[0] @ flat[-1].T

    totals = [sums.sum(axis=1) for sums in row_sums]
    shared = row_sums[0] @ row_sums[-1].T, np.outer(totals[0], totals[-1])
    own = [
        unless_rounding(
            centred_trace(square, np.vecdot(sums, sums), total**2, n, x.unbiased), square, x.dtype
        )
        for square, sums, total in zip(squares, row_sums, totals, strict=True)
    ]
    return centred_trace(2 * joint, *shared, n, x.unbiased), own[0][:, None], own[-1]


def _overlap_traces(x: _Grams, y: _Grams) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row sums differ from pair to pair here, and come from products with the other's mask."""
    n = x.observed.shape[1]
    shape = (len(x), len(y))
    joint, row_sums = np.zeros(shape), np.zeros(shape)
    own_x, own_y = np.zeros((3, *shape)), np.zeros((3, *shape[::-1]))
    for rows in _strips(n, max(n * max(shape), len(x) * len(y))):
        flat, sums = [], []
        for side, other, own in ((x, y, own_x), (y, x, own_y)):
            strip = side.strip(rows, n)
            lines, shared = strip.reshape(-1, n), other.observed[:, rows].T
            sums.append((lines @ other.observed.T).reshape(len(side), -1, len(other)) * shared)
            squares = (lines**2 @ other.observed.T).reshape(sums[-1].shape)
            own[0] += np.einsum("xiy,iy->xy", squares, shared)
            own[1] += np.einsum("xiy,xiy->xy", sums[-1], sums[-1])
            own[2] += sums[-1].sum(axis=1)
            flat.append(strip.reshape(len(side), -1))
        joint += flat[0] @ flat[1].T
        row_sums += np.einsum("xiy,yix->xy", *sums)

    overlap = (x.observed @ y.observed.T).astype(float)
    own_y = own_y.transpose(0, 2, 1)
    own_x_trace, own_y_trace = (
        unless_rounding(centred_trace(a, b, c**2, overlap, x.unbiased), a, x.dtype)
        for a, b, c in (own_x, own_y)
    )
    cross = centred_trace(joint, row_sums, own_x[2] * own_y[2], overlap, x.unbiased)
    return cross, own_x_trace, own_y_trace
