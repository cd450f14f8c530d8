"""Keep values far outside a pair's overlap away from that pair.

A variable is factored once, on all of its samples. A wild value then takes all of its digits, its
standard deviation or its stratum's mean, even for a partner that is missing at that sample. Such
a partner meets a *trimmed* copy of the variable, factored without the value.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.statistic.blocks import Block, take
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.tally import Tallies

#: A value is wild if it lies this many times the overlap's range beyond that range. Where its size
#: reaches no other sample's features, only the digits of Pearson's r are at stake.
_MARGIN, _BOUNDED_MARGIN = 3.0, 1e4
#: An overlap of this many samples is narrow if its range holds under this share of a variable's.
#: Features barely vary over it, so every value beyond it is wild.
_NARROW_SAMPLES, _NARROW_SHARE = 6, 1 / 16


def margin_for(kernel: Kernel, adjusted: bool) -> float:
    """How many ranges of an overlap a value may lie beyond it, under this kernel."""
    return _BOUNDED_MARGIN if kernel.resists_outliers and not adjusted else _MARGIN


def trimmed_values(values: np.ndarray, shared: np.ndarray, margin: float) -> np.ndarray:
    """Values of (samples, columns), with NaN for those that are wild for the `shared` samples."""
    low, high = values[shared].min(axis=0), values[shared].max(axis=0)
    reach = margin * float((high - low).max()) or np.inf
    within = np.count_nonzero((values >= low) & (values <= high))
    is_narrow = within < _NARROW_SHARE * np.count_nonzero(~np.isnan(values))
    if is_narrow and len(shared) >= _NARROW_SAMPLES and reach < np.inf:
        reach = 0.0
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)


@dataclass(frozen=True)
class Part:
    """Two blocks that stand for some pairs of a tile."""

    left: Block
    right: Block
    #: Each variable's place in the tile.
    x: np.ndarray
    y: np.ndarray
    #: The pairs of these blocks that another part stands for, or none does.
    elsewhere: np.ndarray | None = None


def parts_of(left: Block, right: Block, recipe: Recipe, design: Design) -> Iterator[Part]:
    """The tile itself, and then trimmed copies for the pairs that need them. None is larger."""
    whole = left, right, np.arange(len(left), dtype=np.int16), np.arange(len(right), dtype=np.int16)
    margin = margin_for(recipe.kernel, design.adjusts)
    suspects = _suspects(left, right, margin), _suspects(right, left, margin)
    if not any(map(len, suspects)):
        yield Part(*whole)
        return
    cuts_x = _cuts(left, suspects[0], right, margin)
    cuts_y = (cuts_x if right is left else _cuts(right, suspects[1], left, margin)).transpose(
        0, 2, 1
    )
    # 1 where x is trimmed, 2 where y is, and 3 where both are.
    sides = np.where(cuts_y.any(axis=0), 2, 0) + cuts_x.any(axis=0)
    if right is left:
        sides = np.triu(sides, 1)
    yield Part(*whole, sides > 0)

    # Pairs that trim the same sides go together, so that a whole side needs no factoring.
    for side in np.unique(sides[sides > 0]):
        x, y = np.nonzero(sides == side)
        for some, a, xs, rows in _copies(left, x, cuts_x[:, x, y], recipe, design):
            cuts = cuts_y[:, x[some], y[some]]
            for few, b, ys, columns in _copies(right, y[some], cuts, recipe, design):
                elsewhere = np.ones((len(a), len(b)), bool)
                elsewhere[rows[few], columns] = False
                yield Part(a, b, xs, ys, elsewhere)


def _copies(
    block: Block, variables: np.ndarray, cuts: np.ndarray, recipe: Recipe, design: Design
) -> Iterator[tuple[np.ndarray, Block, np.ndarray, np.ndarray]]:
    """Blocks of the copies that pairs need: which pairs, the block, its originals, their places."""
    copies, copy_of = np.unique(np.vstack([variables, cuts]).T, axis=0, return_inverse=True)
    for first in range(0, len(copies), len(block)):
        some = copies[first : first + len(block)]
        pairs, originals = np.flatnonzero(copy_of // len(block) == first // len(block)), some[:, 0]
        if some[:, 1:].any():
            values = Tallies.of(np.array([_values(block, *copy) for copy in some]))
            categorical = [False] * len(some)
            made = make_block(values, categorical, recipe, design)
            made = replace(made, windows=block.windows[originals])
        else:
            made = take(block, originals)
        yield pairs, made, originals.astype(np.int16), copy_of[pairs] - first


def _values(block: Block, variable: int, lowest: int, highest: int) -> np.ndarray:
    """A variable's values, less that many of its lowest and its highest distinct ones."""
    ties, last = block.raw.ties[variable], block.raw.n_distinct[variable] - highest
    return np.where((ties > lowest) & (ties <= last), block.values(variable), np.nan)


def _suspects(block: Block, partners: Block, margin: float) -> np.ndarray:
    """The variables that could have a wild value, if a partner's gaps lay at one of their ends."""
    marginals, levels = block.raw, block.levels
    lost = marginals.ties.shape[1] - partners.raw.observed.min()
    last = marginals.n_distinct - 1
    inward = np.minimum(lost, last)
    places = 0 * last, inward, last - inward, last
    lowest, low, high, highest = (levels.values[levels.start + k] / 2 for k in places)
    with np.errstate(over="ignore"):
        is_safe = np.maximum(low - lowest, highest - high) <= margin * (high - low)
    return np.flatnonzero(~(is_safe | marginals.categorical | (last < 2)))


def _cuts(block: Block, suspects: np.ndarray, partners: Block, margin: float) -> np.ndarray:
    """How many distinct values are wild, at the low and the high end: (2, variables, partners)."""
    cuts = np.zeros((2, len(block), len(partners)), np.int32)
    observed = np.ascontiguousarray((partners.raw.ties != 0).T)
    for k in suspects.tolist():
        ties, levels = block.raw.ties[k], block.levels.of(k)[:, 0]
        order = ties.argsort()[len(ties) - block.raw.observed[k] :]
        _count_wild(
            levels.copy(), ties.astype(np.intp), order, observed, margin, cuts[0, k], cuts[1, k]
        )
    return cuts


@compiled
def _count_wild(
    levels: np.ndarray,
    ties: np.ndarray,
    order: np.ndarray,
    observed: np.ndarray,
    margin: float,
    below: np.ndarray,
    above: np.ndarray,
) -> None:
    up_to = np.cumsum(np.bincount(ties))
    for partner in range(len(below)):
        first, last = 0, len(order) - 1
        while first < last and not observed[order[first], partner]:
            first += 1
        while first < last and not observed[order[last], partner]:
            last -= 1
        lowest, highest = ties[order[first]] - 1, ties[order[last]]
        low, high = levels[lowest], levels[highest - 1]
        reach = margin * (high - low)
        is_narrow = reach > 0 and up_to[highest] - up_to[lowest] < _NARROW_SHARE * len(order)
        if is_narrow and observed[order[first : last + 1], partner].sum() >= _NARROW_SAMPLES:
            below[partner], above[partner] = lowest, len(levels) - highest
        while reach > 0 and levels[below[partner]] < low - reach:
            below[partner] += 1
        while reach > 0 and levels[-1 - above[partner]] > high + reach:
            above[partner] += 1
