"""No p-value can lie below the probability of the pair's own contingency table.

That probability is Π(row totals)! · Π(column totals)! / (n! · Π(entries)!), over each stratum.
"""

import numpy as np

from hsicscreen.statistic.blocks import Marginals
from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.strata import Strata

#: The floor can matter only if a variable has few samples off its commonest value: this many,
#: or this share of them.
_FEW_UNCOMMON, _SMALL_SHARE = 150, 0.05
#: Larger tables have vanishing probabilities.
_MOST_ENTRIES = 2**22


def lumpy(some: Marginals) -> np.ndarray:
    """Which variables are tied enough, or short enough, for a floor to be worth finding."""
    few = some.n_uncommon <= np.maximum(_FEW_UNCOMMON, _SMALL_SHARE * some.observed)
    return few & ((some.n_distinct < some.observed / 2) | (some.arrangements < 25))


def log_table_probabilities(
    left: Marginals, right: Marginals, x: np.ndarray, y: np.ndarray, strata: Strata
) -> np.ndarray:
    """The log of each pair's floor."""
    heights, widths = left.n_distinct[x] + 1, right.n_distinct[y] + 1
    floors = np.full(len(x), -np.inf)
    small = heights * widths <= _MOST_ENTRIES
    if len(strata) == 1 and left.complete and right.complete:
        # Against a variable without ties, every arrangement of the other is a table of its own.
        tie_free = np.maximum(heights, widths) > strata.n
        floors[tie_free] = (
            -np.log(10) * np.minimum(left.arrangements[x], right.arrangements[y])[tie_free]
        )
        small &= ~tie_free
    if small.any():
        found = np.empty(np.count_nonzero(small))
        log_factorial = np.log(np.maximum(np.arange(strata.n + 1), 1)).cumsum()
        entries = np.zeros((heights * widths)[small].max(), np.int32)
        totals = np.zeros((2, max(heights.max(), widths.max())), np.int32)
        pairs = np.array([x, y, widths])[:, small].copy()
        _log_probabilities(
            left.ties, right.ties, pairs, strata.bounds, log_factorial, entries, totals, found
        )
        floors[small] = found
    return floors


@compiled
def _log_probabilities(
    ties_x: np.ndarray,
    ties_y: np.ndarray,
    pairs: np.ndarray,
    bounds: np.ndarray,
    log_factorial: np.ndarray,
    entries: np.ndarray,
    totals: np.ndarray,
    found: np.ndarray,
) -> None:
    filled = np.empty((bounds[-1], 2), np.uint32)
    for pair in range(len(found)):
        width, log_p = np.uint64(pairs[2, pair]), 0.0
        for stratum in range(len(bounds) - 1):
            x = ties_x[pairs[0, pair]][bounds[stratum] : bounds[stratum + 1]]
            y = ties_y[pairs[1, pair]][bounds[stratum] : bounds[stratum + 1]]
            n_filled = n = 0
            for i in range(len(x)):
                at = x[i] * width + y[i]
                if entries[at] == 0:
                    filled[n_filled, 0], filled[n_filled, 1] = x[i], y[i]
                    n_filled += 1
                entries[at] += 1
            for k in range(n_filled):
                row, column = filled[k, 0], filled[k, 1]
                count, entries[row * width + column] = entries[row * width + column], 0
                if row != 0 and column != 0:
                    log_p -= log_factorial[count]
                    totals[0, row] += count
                    totals[1, column] += count
                    n += count
            for k in range(n_filled):
                for side in range(2):
                    log_p += log_factorial[totals[side, filled[k, side]]]
                    totals[side, filled[k, side]] = 0
            log_p -= log_factorial[n]
        found[pair] = log_p
