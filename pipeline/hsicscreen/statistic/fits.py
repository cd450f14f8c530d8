"""The functions of a predictor that `r2` tries, on the samples that it shares with a response.

Each *fit* is a projection: on the levels of a category or, for a number, on a line, on one step,
or on a *rung* of bins, whose size doubles from one rung to the next.
"""

from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.compiled import inner

#: The samples in the finest bins. Where most samples tie, levels of two stand alone too.
_FINEST, _FINEST_TIED = 4, 2
#: More than there can be, as each halves the bins.
_MOST_RUNGS = 40
#: The columns of `Fits.leverage`: Σ h/(1 - h) over the samples' leverages h, and Σ of its square.
PLAIN, SQUARED = range(2)


class Fits(NamedTuple):
    """Bins are runs of `samples`, which are in the predictor's order."""

    samples: np.ndarray
    #: The edges of all rungs, one rung after the other, and where each rung begins among them.
    edges: np.ndarray
    rungs: np.ndarray
    #: 1/(size - 1), of the bin that follows each edge.
    weights: np.ndarray
    #: Where a step may lie, and the weights of the bins below and above it.
    steps: np.ndarray
    step_weights: np.ndarray
    #: The centred predictor, of length 1, and 1/(1 - h). They are empty if there is no line.
    line: np.ndarray
    line_weights: np.ndarray
    #: (rungs and then the line, 2).
    leverage: np.ndarray


@inner
def in_order(ties: np.ndarray, n_distinct: int) -> np.ndarray:
    """The observed samples by level, in linear time."""
    places = np.zeros(n_distinct + 2, np.uint32)
    for tie in ties:
        places[tie + 1] += tie != 0
    for level in range(n_distinct):
        places[level + 2] += places[level + 1]
    order = np.empty(places[-1], np.uint32)
    for sample, tie in enumerate(ties):
        if tie:
            order[places[tie]] = sample
            places[tie] += 1
    return order


@inner
def fits_of(order: np.ndarray, ties: np.ndarray, values: np.ndarray, seen: np.ndarray) -> Fits:
    """Those of a predictor where `seen` is not 0. Three or more classes come with no `values`."""
    samples, levels = _levels(order, ties, seen)
    if not len(values):
        samples, levels = _with_singletons_pooled(samples, levels)
    edges, rungs = _ladder(levels, len(values) > 0)
    weights, leverage = np.zeros(len(edges)), np.zeros((len(rungs), 2))
    for rung in range(len(rungs) - 1):
        for k in range(rungs[rung], rungs[rung + 1] - 1):
            size = np.float64(edges[k + 1] - edges[k])
            if size > 1:
                weights[k] = weight = 1 / (size - 1)
                leverage[rung, PLAIN] += size * weight
                leverage[rung, SQUARED] += size * weight * weight

    n, first, last = len(samples), 0, len(levels) * (len(values) > 0)
    while first < last and levels[first] < 2:
        first += 1
    while first < last and levels[last - 1] + 2 > n:
        last -= 1
    steps, step_weights = levels[first:last], np.empty((2, last - first))
    for k in range(len(steps)):
        step_weights[0, k], step_weights[1, k] = 1 / (steps[k] - 1), 1 / (n - steps[k] - 1)
    line, line_weights = _line(values, samples[: n * (len(values) > 0)], leverage[-1])
    return Fits(samples, edges, rungs, weights, steps, step_weights, line, line_weights, leverage)


@inner
def _levels(order: np.ndarray, ties: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples that are seen, and the edges of their levels."""
    samples, levels = np.empty(len(order), np.uint32), np.empty(len(order) + 1, np.uint32)
    n, count, last = 0, 0, np.uint32(0)
    for sample in order:
        if seen[sample]:
            samples[n] = sample
            levels[count] = n
            n, count, last = n + 1, count + (ties[sample] != last), ties[sample]
    levels[count] = n
    return samples[:n], levels[: count + 1]


@inner
def _with_singletons_pooled(
    samples: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Classes that are seen once say nothing of another sample, so they form one last level."""
    moved, edges = np.empty(len(samples), np.uint32), np.zeros(len(levels), np.uint32)
    front, back, count = 0, len(samples), 0
    for k in range(len(levels) - 1):
        if levels[k + 1] - levels[k] == 1:
            back -= 1
            moved[back] = samples[levels[k]]
        else:
            for sample in samples[levels[k] : levels[k + 1]]:
                moved[front] = sample
                front += 1
            count += 1
            edges[count] = front
    count += back < len(samples)
    edges[count] = len(samples)
    return moved, edges[: count + 1]


@inner
def _ladder(levels: np.ndarray, is_ordered: bool) -> tuple[np.ndarray, np.ndarray]:
    """`Fits.edges` and `Fits.rungs`. No bin splits a level, and a full one takes in no other."""
    if not is_ordered:
        return levels, np.arange(2) * len(levels)
    n, count, finer = np.int64(levels[-1]), 0, levels
    edges, rungs = np.empty(2 * n + 4 * _MOST_RUNGS, np.uint32), np.zeros(_MOST_RUNGS, np.int64)
    size = _FINEST_TIED if 2 * len(levels) <= n + 2 else _FINEST
    while size <= n:
        start = end = rungs[count]
        edges[start] = 0
        for k in range(1, len(finer) - 1):
            held, is_next_full = finer[k] - edges[end], finer[k + 1] - finer[k] >= size
            is_full = held >= size and n - finer[k] >= size // 2
            if (is_full or (is_next_full and held >= 2)) and n - finer[k] >= 2:
                end += 1
                edges[end] = finer[k]
        edges[end + 1] = n
        size *= 2
        if end > start and (count == 0 or end + 2 - start < len(finer)):
            count += 1
            rungs[count], finer = end + 2, edges[start : end + 2]
        if end == start or end + 2 + len(finer) > len(edges):
            break
    return edges[: rungs[count]], rungs[: count + 1]


@inner
def _line(
    values: np.ndarray, samples: np.ndarray, leverage: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`Fits.line` and its weights. It fills in `leverage`."""
    line, weights = np.empty(len(samples)), np.empty(len(samples))
    energy = centre(values, samples, line)
    if not energy > 0:
        return line[:0], weights[:0]
    plain, squared, unit, flat = 0.0, 0.0, 1 / np.sqrt(energy), 1 - 1 / len(line)
    for i in range(len(line)):
        line[i] *= unit
        weights[i] = 1 / max(flat - line[i] * line[i], 1e-12)
        plain, squared = plain + (weights[i] - 1), squared + (weights[i] - 1) ** 2
    leverage[PLAIN], leverage[SQUARED] = plain, squared
    return line, weights


@inner
def centre(values: np.ndarray, samples: np.ndarray, centred: np.ndarray) -> float:
    """Fill the last with some samples' values, less their mean. Returns its sum of squares."""
    total = energy = 0.0
    for i in range(len(samples)):
        centred[i] = np.float64(values[samples[i]]) - values[samples[0]]  # A constant gives zeros.
        total += centred[i]
    mean = total / len(samples)
    for i in range(len(samples)):
        centred[i] -= mean
        energy += centred[i] * centred[i]
    return energy
