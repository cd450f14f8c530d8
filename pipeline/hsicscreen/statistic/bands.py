"""Every view's sum of C² for the pairs of a tile, from as few entries of C = F'G as they need.

A *band* holds the features that one depth adds to the one before. Each band of x meets only the
bands of y that some view pairs it with, which for the multiscale test is 32 entries of 144. With
gaps, the masks of observed samples go first as band 0, and give the sums that centre each overlap.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.blocks import Features
from hsicscreen.statistic.compiled import bare, compiled, inlined
from hsicscreen.statistic.integers import MOST_SAMPLES, QUAD, Multiplier
from hsicscreen.statistic.products import MASK, NO_EXTRA, Side
from hsicscreen.statistic.views import Views

#: Caps on the variables of a strip's two sides, and on their features for each such variable. They
#: keep its products in cache until they are summed.
_ACROSS, _DOWN, _FEATURES_EACH = 96, 512, 13
STRIP_FEATURES = _DOWN * _FEATURES_EACH
#: Features on up to this many samples are gathered once for a tile, and on more for each strip.
KEPT_SAMPLES = 4 * MOST_SAMPLES


class Strip(NamedTuple):
    """A rectangle of a tile's pairs. The last two axes of each array run over x and y."""

    across: slice
    down: slice
    #: For each view, Σ C² with F and G centred on the pair's overlap.
    sums: np.ndarray
    #: With gaps: the samples that each pair shares and, at each depth, what centring on those
    #: takes from the trace of x and of y.
    n: np.ndarray
    shift_x: np.ndarray
    shift_y: np.ndarray


def strips(
    left: Features, right: Features, views: Views, *, has_gaps: bool, upper: bool = False
) -> Iterator[Strip]:
    """Cover all pairs or, with `upper`, at least those above the diagonal."""
    # For each band of x, the first band of y that it does without.
    ends = np.append(views.reach[0], views.reach) + 2
    integers = left.tables.values.dtype == right.tables.values.dtype == np.int8
    stacks = [_Stack(left, across, has_gaps, by_place=False) for across in _runs(left, _ACROSS)]
    for down in _runs(right, _DOWN):
        y = _Stack(right, down, has_gaps, by_place=True)
        counts = y.layout.edges[ends].tolist()
        kept = list(y.multipliers(integers)) if y.is_short else None
        for x in stacks:
            if not upper or x.variables.start < down.stop:
                products = _products(x, kept or y.multipliers(integers), counts)
                yield _strip(x, y, products, views, has_gaps)


def _runs(features: Features, most: int) -> Iterator[slice]:
    ends, start = np.cumsum(features.tables.width), 0
    while start < len(ends):
        room = (ends[start - 1] if start else 0) + most * _FEATURES_EACH
        stop = min(start + most, max(start + 1, int(ends.searchsorted(room, side="right"))))
        yield slice(start, stop)
        start = stop


class _Columns(NamedTuple):
    """How the features of y lie in a product: in runs, each of the k-th features of a band."""

    variable: np.ndarray
    #: The square of each feature's unit.
    weight: np.ndarray
    #: Run r holds the columns runs[r] to runs[r + 1], and belongs to depth[r].
    runs: np.ndarray
    depth: np.ndarray


class _Layout:
    """Where some variables' features lie in a stack: band after band.

    Within a band they go variable by variable or, `by_place`, first features first, so that loops
    run along the variables.
    """

    def __init__(self, depths: np.ndarray, has_gaps: bool, by_place: bool) -> None:
        widths, n_bands = depths[:, -1] + has_gaps, depths.shape[1] + 1
        variable = np.repeat(np.arange(len(depths)), widths)
        feature = np.arange(len(variable)) - (widths.cumsum() - widths)[variable]
        band = (1 + (feature[:, None] >= depths[variable]).sum(axis=1)) % n_bands
        firsts = np.column_stack([depths[:, -1], np.zeros(len(depths), int), depths[:, :-1]])
        place = feature - firsts[variable, band]
        order = np.lexsort((place * by_place, band))
        self.lines, band, place = order.argsort(), band[order], place[order]
        self.variable, self.feature = variable[order].astype(np.uint32), feature[order]
        self.edges = band.searchsorted(np.arange(n_bands + 1))
        self.bands = list(starmap(slice, pairwise(self.edges.tolist())))

        keys = np.arange(n_bands)[:, None] * len(depths) + np.arange(len(depths) + 1)
        #: (bands, variables + 1): where each variable's features begin in each band.
        self.offsets = (band * len(depths) + variable[order]).searchsorted(keys)
        self.offsets -= self.edges[:-1, None]
        starts = np.flatnonzero(np.diff(band, prepend=0) | np.diff(place, prepend=-1))
        starts = starts[band[starts] > 0]
        self.runs = np.append(starts, len(band)), band[starts] - 1


@lru_cache(maxsize=64)
def _layout(depths: bytes, count: int, has_gaps: bool, by_place: bool) -> _Layout:
    """Most stacks of a screen hold variables of the same depths, and share a layout."""
    return _Layout(np.frombuffer(depths, np.intp).reshape(count, -1), has_gaps, by_place)


class _Stack:
    """Some variables' features, as one side of a product."""

    def __init__(self, features: Features, variables: slice, has_gaps: bool, by_place: bool):
        self.variables = variables
        self._side = Side(features.rows, features.tables, MASK if has_gaps else NO_EXTRA)
        depths = features.depths[variables].astype(np.intp)
        self.layout = layout = _layout(depths.tobytes(), len(depths), has_gaps, by_place)
        real = slice(layout.edges[1], None)
        self.weights, self.totals = np.zeros((2, len(layout.lines)), np.float32)
        for out, source in ((self.weights, features.units), (self.totals, features.totals)):
            starts = source.start[variables].take(layout.variable[real])
            out[real] = source.values.take(starts + layout.feature[real])
        self.weights **= 2
        self.columns = _Columns(layout.variable, self.weights, *layout.runs)
        self.n_samples = features.rows.shape[1]
        self.means = self.totals / np.float32(self.n_samples)
        self.is_short = self.n_samples <= KEPT_SAMPLES

    def __len__(self) -> int:
        return self.variables.stop - self.variables.start

    def matrices(self) -> Iterable[np.ndarray]:
        """The matrix of (features, samples), in pieces that float32 sums exactly."""
        return self._kept if self.is_short else self._gathered()

    def multipliers(self, integers: bool) -> Iterator[Multiplier]:
        return (Multiplier(matrix, integers) for matrix in self._gathered())

    @cached_property
    def _kept(self) -> list[np.ndarray]:
        return list(self._gathered())

    def _gathered(self) -> Iterator[np.ndarray]:
        pieces = -(-self.n_samples // MOST_SAMPLES)
        size = -(-self.n_samples // (pieces * QUAD)) * QUAD
        for first in range(0, self.n_samples, size):
            samples = slice(first, first + size)
            yield self._side.stacked(self.variables, samples, self.layout.lines, QUAD)


def _products(x: _Stack, y: Iterable[Multiplier], counts: list[int]) -> Iterator[np.ndarray]:
    """Each band of x times as many of y's features as it needs. One piece makes each when due."""

    def of_piece(matrix: np.ndarray, multiplier: Multiplier) -> Iterator[np.ndarray]:
        return map(multiplier.times, [matrix[band] for band in x.layout.bands], counts)

    pieces = map(of_piece, x.matrices(), y)
    products = next(pieces)
    for more in pieces:
        products = iter([np.add(a, b, out=a) for a, b in zip(products, more, strict=True)])
    return products


def _strip(
    x: _Stack, y: _Stack, products: Iterator[np.ndarray], views: Views, has_gaps: bool
) -> Strip:
    shape, of_masks = (len(x), len(y)), next(products)
    sums = np.empty((len(views.x_depth), *shape), np.float32)
    shift_x, shift_y = np.zeros((2, (len(x.layout.bands) - 1) * has_gaps, *shape), np.float32)
    work = np.empty((len(x.layout.bands), len(y)), np.float32)
    totals_y = of_masks if has_gaps else y.totals[None]
    for depth, product in enumerate(products):
        own = x.layout.bands[depth + 1]
        features = x.layout.offsets[depth + 1], x.weights[own], x.means[own]
        _add_band(product, *features, totals_y, y.columns, views, depth, sums, shift_x, work)
    if has_gaps:
        _shifts_of_columns(totals_y, y.columns, shift_y)
    return Strip(x.variables, y.variables, sums, totals_y[:, : len(y)], shift_x, shift_y)


@inlined
def _add_squares(
    entries: np.ndarray,
    means: np.ndarray,
    totals: np.ndarray,
    weight: np.float32,
    columns: _Columns,
    lines: np.ndarray,
) -> None:
    """Add up the centred squares of one row of a product: for each y, and to each depth."""
    for run in range(len(columns.depth)):
        if columns.depth[run] >= len(lines):
            break
        some, line = slice(columns.runs[run], columns.runs[run + 1]), lines[columns.depth[run]]
        own, total, unit, variable = (
            entries[some],
            totals[some],
            columns.weight[some],
            columns.variable[some],
        )
        if len(own) == len(line):  # Every variable has this feature, and the loop vectorises.
            for y in range(len(line)):
                entry = own[y] - means[y] * total[y]
                line[y] += entry * entry * (unit[y] * weight)
        else:
            for k in range(len(own)):
                entry = own[k] - means[variable[k]] * total[k]
                line[variable[k]] += entry * entry * (unit[k] * weight)


@inlined
def _add(source: np.ndarray, target: np.ndarray) -> None:
    for y in range(len(target)):
        target[y] += source[y]


@inlined
def _fill(target: np.ndarray, value: np.float32) -> None:
    for y in range(len(target)):
        target[y] = value


@bare
def _add_band(
    product: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    means_x: np.ndarray,
    totals_y: np.ndarray,
    columns: _Columns,
    views: Views,
    depth: int,
    sums: np.ndarray,
    shift: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add one band of x to the views that hold it. `shift` is empty unless there are gaps."""
    width, has_gaps, reach = sums.shape[2], len(shift) > 0, 0
    for view in range(len(sums)):
        if views.x_depth[view] >= depth:
            reach = max(reach, views.y_depth[view] + 1)
    means, lines = work[0], work[1 : 1 + reach]
    for x in range(sums.shape[1]):
        totals = totals_y[x if has_gaps else 0]
        for below in range(reach):
            _fill(lines[below], np.float32(0))
        if has_gaps and depth:
            _add(shift[depth - 1, x], shift[depth, x])
        for a in range(offsets[x], offsets[x + 1]):
            entries, weight = product[a], weights[a]
            if has_gaps:  # The first columns are the masks of y, so `totals` begins with n.
                lost = shift[depth, x]
                for y in range(width):
                    means[y] = entries[y] / max(totals[y], np.float32(1))
                    lost[y] += means[y] * entries[y] * weight
            else:
                _fill(means, means_x[a])
            _add_squares(entries, means, totals, weight, columns, lines)
        for below in range(reach - 1):
            _add(lines[below], lines[below + 1])
        for view in range(len(sums)):
            if depth == 0:
                _fill(sums[view, x], np.float32(0))
            if views.x_depth[view] >= depth:
                _add(lines[views.y_depth[view]], sums[view, x])


@compiled
def _shifts_of_columns(totals_y: np.ndarray, columns: _Columns, shift: np.ndarray) -> None:
    lines, zeros = (
        np.empty((len(shift), shift.shape[2]), np.float32),
        np.zeros(shift.shape[2], np.float32),
    )
    for x in range(shift.shape[1]):
        totals = totals_y[x]
        for line in lines:
            _fill(line, np.float32(0))
        _add_squares(totals, zeros, totals, np.float32(1), columns, lines)
        for depth in range(len(lines)):
            if depth:
                _add(lines[depth - 1], lines[depth])
            line, lost = lines[depth], shift[depth, x]
            for y in range(len(line)):
                lost[y] = line[y] / max(totals[y], np.float32(1))
