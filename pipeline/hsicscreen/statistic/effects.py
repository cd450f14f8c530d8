"""The effect sizes of the pairs that a screen keeps: hsic, nhsic, Pearson and Spearman."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hsicscreen.statistic.blocks import ALL, KEPT, Factors, take
from hsicscreen.statistic.categories import are_summed, with_summed
from hsicscreen.statistic.correlations import correlations
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.estimators import Traces, centred_trace, divisor, unless_rounding
from hsicscreen.statistic.gram import gram_traces
from hsicscreen.statistic.products import (
    MASK,
    MASK_AND_LENGTH,
    Side,
    inner_products,
    local_squared_norms,
    overlap_sums,
    squared_norms,
    sums_by_row,
)

#: Scattered pairs are estimated for this many x variables at a time, against just their partners.
_GROUP = 16
#: What a scattered pair costs, in pairs of a full tile. Gram matrices are dear to form.
_SCATTERED_COST, _SCATTERED_GRAM_COST = 40, 300
#: The Gram route's cost in multiply-adds: for a sample squared, to form an entry, and for a pair.
_TRIANGLE, _GRAM_ENTRY, _GRAM_PAIR = 0.7, 120, 5000
#: Gaps make it this many times as dear.
_GRAM_GAPS = 4
#: What a product with a local feature costs, in those of two others.
_LOCAL = 0.1
#: Entries in the stack of one variable's products of two features.
_PRODUCT_ENTRIES = 2**23
#: Under this many masks, those products cost more to form than they save.
_FEW_MASKS = 32


@dataclass(frozen=True)
class Pairs:
    """Some pairs of a tile, in the order of x, and the samples that each shares."""

    x: np.ndarray
    y: np.ndarray
    n: np.ndarray


def effects(
    left: Factors, right: Factors, pairs: Pairs, unbiased: bool, design: Design | None = None
) -> dict[str, np.ndarray]:
    """The four effect sizes of `pairs`, by name. They are NaN where they are undefined."""
    dtype = left.factor.values.dtype
    columns = {name: np.empty(len(pairs.x), dtype) for name in ("nhsic", "pearson", "spearman")}
    columns["hsic"] = np.empty(len(pairs.x))
    for some, xs, ys, places in _groups(left, right, pairs):
        a = take(left, xs)
        b = a if right is left and isinstance(xs, slice) else take(right, ys)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for name, values in correlations(a, b, places, pairs.n[some]).items():
                columns[name][some] = values
            hsic, nhsic = _estimates(_traces(a, b, unbiased, design), unbiased)
            columns["hsic"][some] = hsic.ravel()[places] / divisor(pairs.n[some], unbiased)
            columns["nhsic"][some] = nhsic.ravel()[places]
    return columns


def _groups(
    left: Factors, right: Factors, pairs: Pairs
) -> Iterator[tuple[slice, np.ndarray | slice, np.ndarray | slice, np.ndarray]]:
    """Cover the pairs with dense sub-tiles: which pairs, which x and y, and the places to read."""
    cost = _SCATTERED_GRAM_COST if _prefers_grams(left, right) else _SCATTERED_COST
    if len(pairs.x) * cost > len(left) * len(right):
        yield slice(None), slice(None), slice(None), pairs.x.astype(np.intp) * len(right) + pairs.y
        return
    cuts = [*np.unique(pairs.x, return_index=True)[1][::_GROUP], len(pairs.x)]
    for some in map(slice, cuts[:-1], cuts[1:]):
        xs, x = np.unique(pairs.x[some], return_inverse=True)
        ys, y = np.unique(pairs.y[some], return_inverse=True)
        yield some, xs, ys, x * len(ys) + y


def _prefers_grams(left: Factors, right: Factors) -> bool:
    if not (left.factored.all() and right.factored.all()):
        return True
    if left.adjusted.any() and (are_summed(left).any() or are_summed(right).any()):
        return False
    # Multiply-adds per pair and sample.
    n, (k, m) = left.rows.shape[1], (len(left.rows), len(right.rows))
    ranks = left.factor.width.mean(), right.factor.width.mean()
    entry = _GRAM_ENTRY + left.lacks_points * ranks[0] + right.lacks_points * ranks[1]
    grams = n * (_TRIANGLE + entry * (k + m) / (k * m)) + _GRAM_PAIR / n
    is_complete = left.marginals.complete and right.marginals.complete
    dense = (ranks[0] - left.n_local.mean()) * (ranks[1] - right.n_local.mean())
    factors = dense + _LOCAL * (ranks[0] * ranks[1] - dense)
    return grams * (1 if is_complete else _GRAM_GAPS) < factors


def _traces(left: Factors, right: Factors, unbiased: bool, design: Design | None) -> Traces:
    if _prefers_grams(left, right):
        return gram_traces(left, right, unbiased)
    is_complete = left.marginals.complete and right.marginals.complete
    traces = (_complete_traces if is_complete else _overlap_traces)(left, right, unbiased)
    if are_summed(left).any() or are_summed(right).any():
        return with_summed(traces, left, right, unbiased, design)
    return traces


def _estimates(traces: Traces, unbiased: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every pair's trace in the variables' units, and its nhsic."""
    cross = traces.cross if unbiased else np.maximum(traces.cross, 0)
    shrink_x, shrink_y = ((own**-0.5).astype(cross.dtype) for own in (traces.own_x, traces.own_y))
    nhsic = cross * shrink_x
    nhsic *= shrink_y
    return cross * np.outer(*traces.unit), np.clip(nhsic, -1, 1, out=nhsic)


def _parts(factors: Factors) -> tuple[Side, Side]:
    """The local features, and the rest."""
    rows, tables, cut = factors.rows, factors.factor, factors.n_local
    return Side(rows, tables.columns(0, cut)), Side(rows, tables.columns(cut, tables.width - cut))


def _diagonal(factors: Factors, column: int) -> Side:
    return Side(factors.rows, factors.diagonal.columns(column, 1))


def _dropped_diagonal(left: Factors, right: Factors) -> np.ndarray:
    """What the dropped features add to each pair's biased trace."""
    whole, kept = (inner_products(_diagonal(left, k), _diagonal(right, k)) for k in (ALL, KEPT))
    return whole - kept


def _complete_traces(left: Factors, right: Factors, unbiased: bool) -> Traces:
    """The product of the factors, with the diagonal of the dropped features put back."""
    (local_x, rest_x), (local_y, rest_y) = _parts(left), _parts(right)
    cross = squared_norms(rest_x, rest_y, upper=left is right)
    cross += local_squared_norms(local_x, Side(right.rows, right.factor))
    cross += local_squared_norms(local_y, rest_x).T

    unit = (left.norm, right.norm)
    if not unbiased:
        cross += _dropped_diagonal(left, right)
        return Traces(cross, np.ones((len(cross), 1)), np.ones(cross.shape[1]), unit)

    # With a zero diagonal, the rows of a centred matrix sum to minus what was there.
    n, kept = left.rows.shape[1], inner_products(_diagonal(left, KEPT), _diagonal(right, KEPT))
    traces, own = [], []
    for factors in (left, right):
        lengths = _diagonal(factors, KEPT).stacked()
        whole = _diagonal(factors, ALL).stacked()
        traces.append(lengths.sum(axis=1, dtype=float))
        squares = np.einsum("ki,ki->k", whole, whole, dtype=float)
        trace = centred_trace(1 - squares, squares, whole.sum(axis=1, dtype=float) ** 2, n, True)
        own.append(unless_rounding(trace, 1.0, cross.dtype))
    cross = centred_trace(cross - kept, kept, np.outer(*traces), n, True)
    return Traces(cross, own[0][:, None], own[1], unit)


def _overlap_traces(left: Factors, right: Factors, unbiased: bool) -> Traces:
    extra = MASK_AND_LENGTH if unbiased else MASK
    sides = [Side(factors.rows, factors.factor, extra) for factors in (left, right)]
    joint, row_sums, total_x, total_y = overlap_sums(*sides, upper=left is right)
    own_x, overlap = _own_traces(left, right.rows != 0, unbiased)
    own_y = own_x if left is right else _own_traces(right, left.rows != 0, unbiased)[0]
    cross = centred_trace(joint, row_sums, total_x * total_y, overlap, unbiased)
    if not unbiased and (left.holds_sets or right.holds_sets):  # Wide sets drop much of it.
        cross = cross + _dropped_diagonal(left, right)
        own_x, own_y = own_x + _own_dropped(left, right), own_y + _own_dropped(right, left)
    return Traces(cross, own_x, own_y.T, (left.norm, right.norm))


def _own_dropped(factors: Factors, partners: Factors) -> np.ndarray:
    """The same for each variable with itself, on the samples that it shares with each partner."""
    whole, kept = (_diagonal(factors, column).stacked() ** 2 for column in (ALL, KEPT))
    return (whole - kept) @ (partners.rows != 0).T.astype(whole.dtype)


def _own_traces(factors: Factors, masks: np.ndarray, unbiased: bool) -> np.ndarray:
    """Each variable's trace with itself on the samples that it shares with each mask; how many."""
    patterns: dict[bytes, int] = {}
    pattern = [patterns.setdefault(np.packbits(m).tobytes(), len(patterns)) for m in masks]
    side, dtype = Side(factors.rows, factors.factor, MASK_AND_LENGTH), factors.factor.values.dtype
    masks = np.ascontiguousarray(masks[np.unique(pattern, return_index=True)[1]].T, dtype)
    found, samples = np.empty((2, len(side), len(patterns))), np.arange(len(masks), dtype=np.uint32)
    for k, height in enumerate(factors.factor.height):
        if 2 * height < len(masks):
            stacked = side.table(k)
            weights = sums_by_row(side.rows[k], height, masks, samples).astype(dtype)
        else:
            stacked, weights = side.stacked(slice(k, k + 1)), masks
        sums = (stacked @ weights).astype(float)
        means, overlap, trace = sums[:-2], sums[-2], sums[-1]
        joint, row_sums = _own_sums(stacked[:-2], weights, means)
        total, uncentred = (means**2).sum(axis=0), joint
        if unbiased:
            weighted = ((stacked * stacked[-1]) @ weights).astype(float)
            joint, total = joint - weighted[-1], total - trace
            row_sums += weighted[-1] - 2 * (means * weighted[:-2]).sum(axis=0)
        own = centred_trace(joint, row_sums, total**2, overlap, unbiased)
        found[:, k] = unless_rounding(own, uncentred, dtype) if unbiased else own, overlap
    return found[:, :, pattern]


def _own_sums(features: np.ndarray, weights: np.ndarray, means: np.ndarray) -> np.ndarray:
    """‖C‖² and u'Cu, with C = F'WF, for each column W of `weights` and u of `means`."""
    sums = np.zeros((2, weights.shape[1]))
    if weights.shape[1] < _FEW_MASKS:
        for k, u in enumerate(means.T):
            weighted = features * np.sqrt(weights[:, k])
            moments = (weighted @ weighted.T).astype(float)
            sums[:, k] = np.vdot(moments, moments), u @ moments @ u
        return sums
    first, second = np.triu_indices(len(features))
    step = max(1, _PRODUCT_ENTRIES // max(weights.shape))
    for start in range(0, len(first), step):
        a, b = first[start : start + step], second[start : start + step]
        moments = ((features[a] * features[b]) @ weights).astype(float)
        copies = np.where(a == b, 1.0, 2.0)
        sums += copies @ moments**2, copies @ (moments * means[a] * means[b])
    return sums
