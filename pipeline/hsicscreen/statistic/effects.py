"""The effect sizes of the pairs that a screen keeps: hsic, nhsic, Pearson and Spearman."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.blocks import KEPT, WHOLE, Block, Scale, take
from hsicscreen.statistic.correlations import correlations
from hsicscreen.statistic.estimators import Traces, centred_trace, divisor, unless_rounding
from hsicscreen.statistic.gram import gram_traces
from hsicscreen.statistic.products import Side, inner_products, overlap_sums, squared_norms

#: Scattered pairs are estimated for this many x variables at a time, against just their partners.
_GROUP = 16
#: What a scattered pair costs, in pairs of a full tile. Gram matrices are dear to form.
_SCATTERED_COST, _SCATTERED_GRAM_COST = 40, 300
#: The Gram route's cost in multiply-adds: for a sample squared, to form an entry, and for a pair.
_TRIANGLE, _GRAM_ENTRY, _GRAM_PAIR = 0.7, 120, 5000
#: Entries in the stack of one variable's products of two features.
_PRODUCT_ENTRIES = 2**23


@dataclass(frozen=True)
class Pairs:
    """Some pairs of a tile, in the order of x, and what the test already knows of the tile."""

    x: np.ndarray
    y: np.ndarray
    n: np.ndarray
    #: The scale at which each pair is reported.
    scale: np.ndarray
    #: For each scale, ‖F'G‖² of the heads over the whole tile.
    head_sums: tuple[np.ndarray, ...]


def effects(left: Block, right: Block, pairs: Pairs, unbiased: bool) -> dict[str, np.ndarray]:
    """The four effect sizes of `pairs`, by name. They are NaN where they are undefined."""
    dtype = left.scales[0].factor.values.dtype
    columns = {name: np.empty(len(pairs.x), dtype) for name in ("nhsic", "pearson", "spearman")}
    columns["hsic"] = np.empty(len(pairs.x))
    for some, xs, ys, cells in _groups(left, right, pairs):
        a = take(left, xs)
        b = a if right is left and isinstance(xs, slice) else take(right, ys)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for name, values in correlations(a, b, cells, pairs.n[some]).items():
                columns[name][some] = values
            for k, (first, second) in enumerate(zip(a.scales, b.scales, strict=True)):
                won = slice(None) if len(a.scales) == 1 else pairs.scale[some] == k
                if len(at := cells[won]):
                    head_sums = pairs.head_sums[k][xs][:, ys]
                    traces = _traces(first, second, a.complete and b.complete, head_sums, unbiased)
                    hsic, nhsic = _estimates(traces, unbiased)
                    n = pairs.n[some][won]
                    columns["hsic"][some][won] = hsic.ravel()[at] / divisor(n, unbiased)
                    columns["nhsic"][some][won] = nhsic.ravel()[at]
    return columns


def _groups(
    left: Block, right: Block, pairs: Pairs
) -> Iterator[tuple[slice, np.ndarray | slice, np.ndarray | slice, np.ndarray]]:
    """Cover the pairs with dense sub-tiles: which pairs, which x and y, and the cells to read."""
    through_grams = any(map(_prefers_grams, left.scales, right.scales))
    cost = _SCATTERED_GRAM_COST if through_grams else _SCATTERED_COST
    if len(pairs.x) * cost > len(left) * len(right):
        yield slice(None), slice(None), slice(None), pairs.x.astype(np.intp) * len(right) + pairs.y
        return
    cuts = [*np.unique(pairs.x, return_index=True)[1][::_GROUP], len(pairs.x)]
    for some in map(slice, cuts[:-1], cuts[1:]):
        xs, x = np.unique(pairs.x[some], return_inverse=True)
        ys, y = np.unique(pairs.y[some], return_inverse=True)
        yield some, xs, ys, x * len(ys) + y


def _prefers_grams(left: Scale, right: Scale) -> bool:
    if not (left.factored.all() and right.factored.all()):
        return True
    if not left.points.width.all():  # Adjusted variables have no kernel to evaluate.
        return False
    # Multiply-adds per pair and sample. The heads have been multiplied already.
    n, (k, m) = left.rows.shape[1], (len(left.rows), len(right.rows))
    factors = left.factor.width.mean() * right.factor.width.mean()
    factors -= left.head_rank.mean() * right.head_rank.mean()
    return n * (_TRIANGLE + _GRAM_ENTRY * (k + m) / (k * m)) + _GRAM_PAIR / n < factors


def _traces(
    left: Scale, right: Scale, complete: bool, head_sums: np.ndarray, unbiased: bool
) -> Traces:
    if _prefers_grams(left, right):
        return gram_traces(left, right, unbiased)
    if complete:
        return _complete_traces(left, right, head_sums, unbiased)
    return _overlap_traces(left, right, unbiased)


def _estimates(traces: Traces, unbiased: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's trace in the variables' units, and its nhsic."""
    cross = traces.cross if unbiased else np.maximum(traces.cross, 0)
    shrink_x, shrink_y = ((own**-0.5).astype(cross.dtype) for own in (traces.own_x, traces.own_y))
    nhsic = cross * shrink_x
    nhsic *= shrink_y
    return cross * np.outer(*traces.unit), np.clip(nhsic, -1, 1, out=nhsic)


def _complete_traces(left: Scale, right: Scale, head_sums: np.ndarray, unbiased: bool) -> Traces:
    """The test multiplied the heads. This adds the other features, then mends the diagonal."""
    upper = left is right
    cross = squared_norms(Side(left.rows, left.rest), Side(right.rows, right.factor), upper=upper)
    cross += squared_norms(Side(left.rows, left.head), Side(right.rows, right.rest), upper=upper)
    cross += head_sums

    def diagonal(scale: Scale, column: int) -> Side:
        return Side(scale.rows, scale.diagonal.columns(column, 1))

    kept = inner_products(diagonal(left, KEPT), diagonal(right, KEPT))
    unit = (left.norm, right.norm)
    if not unbiased:
        cross += inner_products(diagonal(left, WHOLE), diagonal(right, WHOLE)) - kept
        return Traces(cross, np.ones((len(cross), 1)), np.ones(cross.shape[1]), unit)

    # With a zero diagonal, the rows of a centred matrix sum to minus what was there.
    n = left.rows.shape[1]
    traces, own = [], []
    for scale in (left, right):
        lengths = diagonal(scale, KEPT).stacked()
        whole = diagonal(scale, WHOLE).stacked()
        traces.append(lengths.sum(axis=1, dtype=float))
        squares = np.einsum("ki,ki->k", whole, whole, dtype=float)
        trace = centred_trace(1 - squares, squares, whole.sum(axis=1, dtype=float) ** 2, n, True)
        own.append(unless_rounding(trace, 1.0, cross.dtype))
    cross = centred_trace(cross - kept, kept, np.outer(*traces), n, True)
    return Traces(cross, own[0][:, None], own[1], unit)


def _overlap_traces(left: Scale, right: Scale, unbiased: bool) -> Traces:
    sides = [Side(scale.rows, scale.factor, 2 if unbiased else 1) for scale in (left, right)]
    joint, row_sums, total_x, total_y = overlap_sums(*sides, upper=left is right)
    masks = [(scale.rows != 0).astype(scale.factor.values.dtype) for scale in (left, right)]
    overlap = (masks[0] @ masks[1].T).astype(float)
    own_x = _own_traces(left, masks[1], unbiased)
    own_y = own_x if left is right else _own_traces(right, masks[0], unbiased)
    cross = centred_trace(joint, row_sums, total_x * total_y, overlap, unbiased)
    return Traces(cross, own_x, own_y.T, (left.norm, right.norm))


def _own_traces(scale: Scale, masks: np.ndarray, unbiased: bool) -> np.ndarray:
    """Each variable's trace with itself, on the samples that it shares with each mask."""
    patterns: dict[bytes, int] = {}
    pattern = [patterns.setdefault(np.packbits(m != 0).tobytes(), len(patterns)) for m in masks]
    masks = masks[np.unique(pattern, return_index=True)[1]]
    side, n = Side(scale.rows, scale.factor, 2), masks.shape[1]
    traces = np.empty((len(side), len(masks)))
    for k in range(len(side)):
        stacked = side.stacked(slice(k, k + 1))
        features, lengths = stacked[:-2], stacked[-1]
        sums = (stacked @ masks.T).astype(float)
        means, overlap, trace = sums[:-2], sums[-2], sums[-1]
        joint, row_sums = np.zeros((2, len(masks)))
        total = (means**2).sum(axis=0)
        first, second = np.triu_indices(len(features))
        step = max(1, _PRODUCT_ENTRIES // max(n, len(masks)))
        for start in range(0, len(first), step):
            a, b = first[start : start + step], second[start : start + step]
            moments = ((features[a] * features[b]) @ masks.T).astype(float)
            copies = np.where(a == b, 1.0, 2.0)
            joint += copies @ moments**2
            row_sums += copies @ (moments * means[a] * means[b])
        uncentred = joint
        if unbiased:
            weighted = ((stacked * lengths) @ masks.T).astype(float)
            joint, total = joint - weighted[-1], total - trace
            row_sums += weighted[-1] - 2 * (means * weighted[:-2]).sum(axis=0)
        own = centred_trace(joint, row_sums, total**2, overlap, unbiased)
        traces[k] = unless_rounding(own, uncentred, masks.dtype) if unbiased else own
    return traces[:, pattern]
