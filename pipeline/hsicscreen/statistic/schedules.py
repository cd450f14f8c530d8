"""Values that are new only on a schedule, as a monthly rate is in a daily table.

The samples in between are copies, and count as gaps. Otherwise all such variables would seem to
depend on each other, because they stir on the same days.
"""

import numpy as np

from hsicscreen.statistic.series import Series

#: A schedule takes this many waits between changes, of which this share are whole periods.
_LEAST_WAITS, _REGULAR = 3, 0.9
#: A wait may be off by this share of a period, as months of business days are.
_SLACK = 0.12
#: A period spans at least this many usual spacings.
_LEAST_PERIOD = 2


def without_copies(values: np.ndarray, series: Series) -> np.ndarray:
    """Values of (variables, samples), with NaN where a scheduled one is only carried forward."""
    in_time = values.take(series.order, axis=1)
    before, after = in_time[:, :-1], in_time[:, 1:]
    changes = ((before < after) | (before > after)) & (np.diff(series.number) == 0)
    count, in_a_row = changes.sum(axis=1), (changes[:, 1:] & changes[:, :-1]).sum(axis=1)
    held = np.flatnonzero((count > _LEAST_WAITS) & (in_a_row <= (1 - _REGULAR) * count))
    values = values.copy() if len(held) else values
    for k in held:
        values[k, series.order[_copies(np.flatnonzero(changes[k]) + 1, series)]] = np.nan
    return values


def widest_spacing(observed: np.ndarray, series: Series) -> int:
    """The usual number of samples from one value to the next, in the sparsest of some variables."""
    sparse = observed[observed.mean(axis=1) < 0.5].take(series.order, axis=1)
    waits = (np.diff(np.flatnonzero(seen)) for seen in sparse)
    return max((int(np.median(own)) for own in waits if len(own)), default=1)


def _copies(changes: np.ndarray, series: Series) -> np.ndarray:
    """The places of the copies, for a variable that changes at these places, if regularly."""
    starts = np.union1d(changes, series.bounds[:-1])
    opens = np.isin(starts, changes)  # Whether a run starts with a change, and ends in one.
    closes = np.append(opens[1:], False)
    is_whole = opens & closes
    waits = np.append(np.diff(series.steps[starts]), 0)
    if len(known := waits[is_whole]) < _LEAST_WAITS:
        return changes[:0]
    period = known[known < 1.5 * np.quantile(known, 1 - _REGULAR, method="lower")].mean()
    is_regular = np.abs(known / period - np.maximum(known / period, 1).round()) <= _SLACK
    if period < _LEAST_PERIOD or is_regular.mean() < _REGULAR:
        return changes[:0]
    # A value that lasts for several periods was new in each. The first counts back from its end.
    periods = np.full(len(starts), period)
    periods[is_whole] = known / np.maximum(known / period, 1).round()
    origins = series.steps[starts] + (closes & ~opens) * waits
    run = np.searchsorted(starts, np.arange(len(series.steps)), "right") - 1
    turn = np.floor((series.steps - origins[run]) / periods[run] + 1e-9)
    return np.flatnonzero((np.diff(run) == 0) & (np.diff(turn) == 0)) + 1
