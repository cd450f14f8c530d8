"""One pair on the samples that it shares, with its exact permutation moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hsicscreen.nulls.shuffles import permute
from hsicscreen.statistic.blocks import Block, Tables
from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.moments import (
    SUMMARY_LENGTH,
    moment_form,
    moment_forms,
    null_shape,
    summarise,
)
from hsicscreen.statistic.strata import Strata


@dataclass(frozen=True)
class Pair:
    """For each scale, F and G of (features, samples), float64, centred within strata."""

    x: tuple[np.ndarray, ...]
    y: tuple[np.ndarray, ...]
    strata: Strata

    @classmethod
    def of(
        cls,
        left: Block,
        x: int,
        right: Block,
        y: int,
        strata: Strata,
        seed: np.uint64 | None = None,
    ) -> "Pair":
        """The heads of two variables, on the samples that they share. `seed` permutes y there."""
        return cls.with_each(left, x, right, [y], strata, seed)[0]

    @classmethod
    def with_each(
        cls,
        left: Block,
        x: int,
        right: Block,
        partners: Sequence[int],
        strata: Strata,
        seed: np.uint64 | None = None,
    ) -> list["Pair"]:
        """The same for several partners, which all share the same samples with x."""
        observed = left.scales[0].rows[x] != 0, right.scales[0].rows[partners[0]] != 0
        shared = np.flatnonzero(observed[0] & observed[1])
        strata = strata.among(shared)
        order = shared.astype(np.uint32)
        if seed is not None:
            permute(order, strata.bounds, seed)

        def heads(block: Block, variable: int, samples: np.ndarray) -> tuple[np.ndarray, ...]:
            centred = []
            for scale in block.scales:
                table = scale.factor.of(variable)[:, : scale.head_rank[variable]]
                features = table.take(scale.rows[variable].take(samples), axis=0)
                centred.append(strata.centred(features.T.astype(float, order="C")))
            return tuple(centred)

        first = heads(left, x, shared)
        return [cls(first, heads(right, y, order), strata) for y in partners]

    def moments(self) -> np.ndarray:
        """For each scale: the statistic, its null mean, its relative spread and its skewness."""
        form = moment_form(self.strata.n)
        sides = zip(self.x, self.y, strict=True)
        return np.array([_moments(x, y, self.strata.bounds, form) for x, y in sides])


def overlap_moments(
    left: Block,
    right: Block,
    x: np.ndarray,
    y: np.ndarray,
    n: np.ndarray,
    strata: Strata,
    seeds: np.ndarray | None,
) -> np.ndarray:
    """`Pair.moments` for many pairs, which share n samples each: (scales, 4, pairs)."""
    x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
    sizes, size_of = np.unique(n, return_inverse=True)
    moments = np.empty((len(left.scales), 4, len(x)))
    for a, b, out in zip(left.scales, right.scales, moments, strict=True):
        sides = (a.rows, *_layout(a.head), x), (b.rows, *_layout(b.head), y)
        _many_moments(
            *sides,
            strata.bounds,
            moment_forms(sizes),
            size_of,
            np.empty(0, np.uint64) if seeds is None else seeds,
            out,
        )
    return moments


def _layout(tables: Tables) -> tuple[np.ndarray, ...]:
    return tables.values, tables.start, tables.stride, tables.width


@compiled
def _moments(
    x: np.ndarray, y: np.ndarray, bounds: np.ndarray, form: np.ndarray
) -> tuple[float, float, float, float]:
    statistic = mean = 0.0
    for a in range(len(x)):
        for b in range(len(y)):
            entry = 0.0
            for i in range(x.shape[1]):
                entry += x[a, i] * y[b, i]
            statistic += entry * entry
    for stratum in range(len(bounds) - 1):
        first, last = bounds[stratum], bounds[stratum + 1]
        if last - first > 1:
            mean += _energy(x, first, last) * _energy(y, first, last) / (last - first - 1)

    weights = np.empty(x.shape[1])
    for i in range(len(weights)):
        weights[i] = 1.0
    summaries = np.zeros((3, SUMMARY_LENGTH))
    summarise(x, weights, summaries[0])
    summarise(y, weights, summaries[1])
    for a in range(SUMMARY_LENGTH):
        for b in range(SUMMARY_LENGTH):
            summaries[2, a] += form[a, b] * summaries[0, b]
    spread, skewness = null_shape(summaries[2], summaries[1])
    return statistic, mean, spread, skewness


@inner
def _energy(features: np.ndarray, first: int, last: int) -> float:
    total = 0.0
    for a in range(len(features)):
        for i in range(first, last):
            total += features[a, np.uint64(i)] ** 2
    return total


@compiled
def _many_moments(
    left: tuple,
    right: tuple,
    bounds: np.ndarray,
    forms: np.ndarray,
    size_of: np.ndarray,
    seeds: np.ndarray,
    moments: np.ndarray,
) -> None:
    shared = np.empty(bounds[-1] + 1, np.uint32)
    own_bounds = np.zeros(len(bounds), np.int64)
    for pair in range(len(size_of)):
        rows_x, rows_y = left[0][left[5][pair]], right[0][right[5][pair]]
        count = 0
        for stratum in range(len(bounds) - 1):
            for i in range(bounds[stratum], bounds[stratum + 1]):
                shared[count] = i
                count += (rows_x[np.uint64(i)] != 0) & (rows_y[np.uint64(i)] != 0)
            own_bounds[stratum + 1] = count
        x = _gather(left, pair, shared, own_bounds)
        if len(seeds):
            permute(shared, own_bounds, seeds[pair])
        y = _gather(right, pair, shared, own_bounds)
        found = _moments(x, y, own_bounds, forms[size_of[pair]])
        for k in range(4):
            moments[k, pair] = found[k]


@inner
def _gather(side: tuple, pair: int, shared: np.ndarray, own_bounds: np.ndarray) -> np.ndarray:
    rows, values, start, stride, width, variables = side
    variable = variables[pair]
    features = np.empty((width[variable], own_bounds[-1]))
    for a in range(len(features)):
        line = features[a]
        for i in range(len(line)):
            line[i] = values[start[variable] + rows[variable, shared[i]] * stride[variable] + a]
        for stratum in range(len(own_bounds) - 1):
            part = line[own_bounds[stratum] : own_bounds[stratum + 1]]
            total = 0.0
            for i in range(len(part)):
                total += part[i]
            mean = total / len(part)
            for i in range(len(part)):
                part[i] -= mean
    return features
