"""The median of a column's pairwise distances, without forming them all."""

import numpy as np

from hsicscreen.statistic.compiled import compiled


def median_distance(levels: np.ndarray, counts: np.ndarray) -> float:
    """The upper median of the distances between sorted `levels` that occur `counts` times each."""
    before = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=before[1:])
    distances = int(counts @ before[:-1])
    return _select_distance(levels, before, distances // 2)


@compiled
def _select_distance(levels: np.ndarray, before: np.ndarray, rank: int) -> float:
    """The distance with `rank` others below it, by a search that snaps to actual distances."""
    low, high = 0.0, levels[-1] - levels[0]
    below_low, up_to_high = 0.0, 2.0 * rank + 1.0
    step = 0
    while low < high:
        # Interpolating the counts converges fast on smooth data, and halving on any data.
        share = (rank + 0.5 - below_low) / (up_to_high - below_low) if step % 3 != 2 else 0.5
        trial = low + share * (high - low)
        if not trial < high:
            trial = low
        step += 1
        within, largest_within, smallest_beyond = 0, low, high
        first = 0
        for last in range(len(levels)):
            while levels[last] - levels[first] > trial:
                first += 1
            within += (before[last + 1] - before[last]) * (before[last] - before[first])
            largest_within = max(largest_within, levels[last] - levels[first])
            if first > 0:
                smallest_beyond = min(smallest_beyond, levels[last] - levels[first - 1])
        if within > rank:
            high, up_to_high = largest_within, float(within)
        else:
            low, below_low = smallest_beyond, float(within)
    return low
