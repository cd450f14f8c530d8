"""Pairs on the samples that they share, with their exact permutation moments."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hsicscreen.nulls.scores import Moments
from hsicscreen.nulls.shuffles import permute
from hsicscreen.statistic.blocks import Features, Tables, take
from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.moments import SUMMARY_LENGTH, cumulants, moment_forms, summarise
from hsicscreen.statistic.products import sums_by_row
from hsicscreen.statistic.strata import Strata
from hsicscreen.statistic.views import Views


@dataclass(frozen=True)
class Pair:
    """Two variables with no gaps, each alone in its `Features`, and how they are tested."""

    x: Features
    y: Features
    strata: Strata
    views: Views

    @classmethod
    def of(
        cls, left: Features, x: int, right: Features, y: int, strata: Strata, views: Views
    ) -> "Pair":
        """Two variables on the samples that they share."""
        whole = cls(take(left, slice(x, x + 1)), take(right, slice(y, y + 1)), strata, views)
        return whole.among(np.flatnonzero((left.rows[x] != 0) & (right.rows[y] != 0)))

    def among(self, samples: np.ndarray) -> "Pair":
        """The pair on some of its samples, which are given in rising order."""
        if len(samples) == self.strata.n:
            return self
        x, y = (replace(side, rows=side.rows.take(samples, axis=1)) for side in (self.x, self.y))
        return Pair(x, y, self.strata.among(samples), self.views)

    def permuted(self, seed: np.uint64) -> "Pair":
        rows = self.y.rows.copy()
        permute(rows[0], self.strata.bounds, seed)
        return replace(self, y=replace(self.y, rows=rows))

    def leading(self, rank: int) -> "Pair":
        """The pair with no more than that many features a side."""
        x, y = (replace(side, depths=np.minimum(side.depths, rank)) for side in (self.x, self.y))
        return replace(self, x=x, y=y)

    def centred(self, side: Features) -> np.ndarray:
        """The real features of x or y: (features, samples), centred within strata."""
        return _centred(_Packed.of(side), 0, side.rows[0], self.strata.bounds)

    def moments(self) -> Moments:
        """Arrays of (views, 1)."""
        first, n = np.zeros(1, np.intp), np.array([self.strata.n])
        return overlap_moments(self.x, self.y, first, first, n, self.strata, self.views, None)


class _Packed(NamedTuple):
    """`Features`, as compiled code takes them."""

    rows: np.ndarray
    tables: Tables
    units: Tables
    depths: np.ndarray

    @classmethod
    def of(cls, features: Features) -> "_Packed":
        return cls(features.rows, features.tables, features.units, features.depths)


def overlap_moments(
    left: Features,
    right: Features,
    x: np.ndarray,
    y: np.ndarray,
    n: np.ndarray,
    strata: Strata,
    views: Views,
    seeds: np.ndarray | None,
) -> Moments:
    """The moments of pairs that share n samples each. `seeds` first permutes y among those."""
    sizes, form_of = np.unique(n, return_inverse=True)
    moments = Moments(*np.empty((len(Moments._fields), len(views.x_depth), len(x))))
    sides = _Packed.of(left), np.ascontiguousarray(x), _Packed.of(right), np.ascontiguousarray(y)
    seeds = np.empty(0, np.uint64) if seeds is None else seeds
    _fill_moments(*sides, strata.bounds, views, moment_forms(sizes), form_of, seeds, moments)
    return moments


@compiled
def _fill_moments(
    left: _Packed,
    xs: np.ndarray,
    right: _Packed,
    ys: np.ndarray,
    bounds: np.ndarray,
    views: Views,
    forms: np.ndarray,
    form_of: np.ndarray,
    seeds: np.ndarray,
    moments: Moments,
) -> None:
    rows_x, rows_y = np.empty(bounds[-1] + 1, np.uint32), np.empty(bounds[-1] + 1, np.uint32)
    shared, weighted = np.zeros(len(bounds), np.int64), np.empty(SUMMARY_LENGTH)
    for pair in range(len(xs)):
        x, y, form = xs[pair], ys[pair], forms[form_of[pair]]
        _share(left.rows[x], right.rows[y], bounds, rows_x, rows_y, shared)
        if len(seeds):
            permute(rows_y, shared, seeds[pair])
        f, weights_x = _points(left, x, rows_x, shared)
        g, weights_y = _points(right, y, rows_y, shared)
        traces_x, summary_x = _described(f, weights_x, left.depths[x], shared)
        traces_y, summary_y = _described(g, weights_y, right.depths[y], shared)
        if min(len(weights_x), len(weights_y)) < shared[-1]:
            # For each point of x, the sum of the features of y that its samples meet.
            g = sums_by_row(rows_x[: shared[-1]], len(weights_x), g.T.copy(), rows_y).T.copy()
        squares = np.full((len(f), len(g)), -1.0)
        for view in range(len(views.x_depth)):
            i, j = views.x_depth[view], views.y_depth[view]
            statistic = mean = 0.0
            for a in range(left.depths[x, i]):
                for b in range(right.depths[y, j]):
                    if squares[a, b] < 0:
                        entry = 0.0
                        for k in range(f.shape[1]):
                            entry += f[a, k] * g[b, k]
                        squares[a, b] = entry * entry
                    statistic += squares[a, b]
            for s in range(len(shared) - 1):
                mean += traces_x[i, s] * traces_y[j, s] / max(shared[s + 1] - shared[s] - 1, 1)
            for a in range(SUMMARY_LENGTH):
                weighted[a] = 0.0
                for b in range(SUMMARY_LENGTH):
                    weighted[a] += form[a, b] * summary_x[i, b]
            moments.statistic[view, pair], moments.mean[view, pair] = statistic, mean
            moments.variance[view, pair], moments.third[view, pair] = cumulants(
                weighted, summary_y[j]
            )


@inner
def _share(
    all_x: np.ndarray,
    all_y: np.ndarray,
    bounds: np.ndarray,
    rows_x: np.ndarray,
    rows_y: np.ndarray,
    shared: np.ndarray,
) -> None:
    """Fill the last three with each side's rows on the shared samples, and their bounds."""
    count = np.uint64(0)
    for stratum in range(len(bounds) - 1):
        for i in range(np.uint64(bounds[stratum]), np.uint64(bounds[stratum + 1])):
            rows_x[count], rows_y[count] = all_x[i], all_y[i]
            count += np.uint64((all_x[i] != 0) & (all_y[i] != 0))
        shared[stratum + 1] = count


@compiled
def _centred(side: _Packed, variable: int, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    tables, stride = side.tables, np.uint64(side.tables.stride[variable])
    features = np.empty((side.depths[variable, -1], bounds[-1]))
    for a in range(len(features)):
        column, line = tables.values[tables.start[variable] + a :], features[a]
        unit = np.float64(side.units.values[side.units.start[variable] + a])
        for i in range(len(line)):
            line[i] = column[rows[i] * stride]
        for stratum in range(len(bounds) - 1):
            part, total = line[bounds[stratum] : bounds[stratum + 1]], 0.0
            for i in range(len(part)):
                total += part[i]
            mean = total / len(part)
            for i in range(len(part)):
                part[i] = (part[i] - mean) * unit
    return features


@inner
def _points(
    side: _Packed, variable: int, rows: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Centred features of (features, points), and the samples that each point stands for.

    `rows` becomes each sample's point. Within one stratum, samples that tie can share a point.
    """
    tables, n, height = side.tables, bounds[-1], side.tables.height[variable]
    if len(bounds) > 2 or 2 * height >= n:
        features = _centred(side, variable, rows, bounds)
        for i in range(n):
            rows[i] = i
        return features, np.ones(n)

    features, weights = np.empty((side.depths[variable, -1], height)), np.zeros(height)
    for i in range(n):
        weights[rows[i]] += 1
    for a in range(len(features)):
        unit, total = side.units.values[side.units.start[variable] + a], 0.0
        for i in range(height):
            features[a, i] = tables.values[tables.start[variable] + a + i * tables.stride[variable]]
            total += weights[i] * features[a, i]
        mean = total / n
        for i in range(height):
            features[a, i] = (features[a, i] - mean) * unit
    return features, weights


@inner
def _described(
    features: np.ndarray, weights: np.ndarray, depths: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each depth, a variable's trace in each stratum and its summary, given its points."""
    n = bounds[-1]
    whole, summary = np.empty(len(depths)), np.empty((len(depths), SUMMARY_LENGTH))
    summarise(features, weights, depths, whole, summary)
    if len(bounds) == 2:
        return whole.reshape(-1, 1), summary

    traces, lengths = np.zeros((len(depths), len(bounds) - 1)), np.zeros(n)
    for depth in range(len(depths)):
        for a in range(depths[depth - 1] if depth else 0, depths[depth]):
            for i in range(n):
                lengths[i] += features[a, i] ** 2
        for stratum in range(len(bounds) - 1):
            for i in range(bounds[stratum], bounds[stratum + 1]):
                traces[depth, stratum] += lengths[np.uint64(i)]
    return traces, summary
