"""The median of a column's pairwise distances, without forming them all."""

import numpy as np

from hsicscreen.statistic.compiled import compiled, inner

#: The median distance of normal data, over its interquartile range.
_FIRST_GUESS = 0.7
#: Secants find the distance in fewer steps than this on smooth data. Halving does on any data.
_SECANT_STEPS = 14


def median_distance(levels: np.ndarray, counts: np.ndarray) -> float:
    """The upper median of the distances between sorted `levels` that occur `counts` times each."""
    return median_distances(levels[None], counts[None]).item()


@compiled
def median_distances(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The same for each row of (variables, levels), which zero counts fill up."""
    medians, before = np.empty(len(levels)), np.zeros(counts.shape[1] + 1, np.int64)
    for k in range(len(levels)):
        distinct = distances = 0
        for count in counts[k]:
            distances += count * before[distinct]
            if count:
                before[distinct + 1] = before[distinct] + count
                distinct += 1
        medians[k] = _select_distance(levels[k][:distinct], before, distances // 2)
    return medians


@inner
def _select_distance(levels: np.ndarray, before: np.ndarray, rank: int) -> float:
    """The distance with `rank` others below it, by a search that snaps to actual distances."""
    low, high = 0.0, levels[-1] - levels[0]
    trial = _FIRST_GUESS * (levels[3 * len(levels) // 4] - levels[len(levels) // 4])
    earlier, within_earlier, step = 0.0, 0, 0
    while low < high:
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
            high = largest_within
        else:
            low = smallest_beyond

        slope = (trial - earlier) / float(within - within_earlier)
        earlier, within_earlier, step = trial, within, step + 1
        trial = max(low, trial + (rank - within + 0.5) * slope)
        if not trial < high or (step > _SECANT_STEPS and step % 2):
            trial = low + (high - low) / 2
        if not trial < high:
            trial = low
    return low
