"""Samples that follow each other in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hsicscreen.statistic.compiled import compiled
from hsicscreen.statistic.innovations import MOST_OCTAVES, Line, Timeline, innovate
from hsicscreen.statistic.regression import dot, subtract
from hsicscreen.statistic.seasons import take_off_seasons

#: Spacings that are all this near to whole steps are those of a calendar, as months are.
_CALENDAR_SLACK = 0.15
#: Shorter series than this show no seasons by themselves.
_LEAST_FOR_OWN_SEASONS = 40


@dataclass(frozen=True)
class Series:
    """One series, or several side by side. The arrays go series by series, each in time order."""

    #: Which sample stands in each place, and the series that it belongs to.
    order: np.ndarray
    number: np.ndarray
    #: Time since the earliest sample, in usual spacings.
    steps: np.ndarray
    #: Samples of different series that are close in time share a wave. Empty for one series.
    wave: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, series: np.ndarray) -> "Series":
        order = np.lexsort((time, series))
        number = np.unique(series[order], return_inverse=True)[1]
        times, place = np.unique(time[order], return_inverse=True)
        spacings = np.diff(time[order])[np.diff(number) == 0]
        gaps = np.diff(times) / (np.median(spacings) if len(spacings) else 1.0)
        if np.all((np.abs(gaps - gaps.round()) < _CALENDAR_SLACK) & (gaps > 0.5)):
            gaps = gaps.round()
        steps = np.append(0.0, gaps.cumsum())
        wave = np.unique(steps.round(), return_inverse=True)[1][place]
        return cls(order, number, steps[place], wave if number[-1] else wave[:0])

    @property
    def previous(self) -> np.ndarray:
        """For each sample, the one before it in its series. The first has itself."""
        places, previous = np.arange(len(self.order)), np.empty_like(self.order)
        previous[self.order] = self.order[places - (np.diff(self.number, prepend=-1) == 0)]
        return previous

    @cached_property
    def bounds(self) -> np.ndarray:
        """Series s has the places bounds[s] to bounds[s + 1]."""
        return self.number.searchsorted(np.arange(self.number[-1] + 2))

    def take_off_seasons(
        self, rows: np.ndarray, observed: np.ndarray, edges: np.ndarray, evenly: bool
    ) -> np.ndarray:
        """See `seasons`. Long series each have their own, and short ones those that they share."""
        bounds, found = self.bounds, np.zeros(len(observed), bool)
        if np.median(np.diff(bounds)) < _LEAST_FOR_OWN_SEASONS:
            bounds = bounds[[0, -1]]
        for some in map(slice, bounds[:-1], bounds[1:]):
            part, steps = np.ascontiguousarray(rows[:, some]), self.steps[some]
            seen = np.ascontiguousarray(observed[:, some])
            found |= take_off_seasons(part, seen, edges, steps - steps.min(), evenly)
            if len(bounds) > 2:
                rows[:, some] = part
        return found

    def whiten(
        self,
        features: np.ndarray,
        observed: np.ndarray,
        edges: np.ndarray,
        regressors: np.ndarray | None,
    ) -> np.ndarray:
        """Replace features of (features, samples) by what their own past does not predict.

        Variable k has the features edges[k] to edges[k + 1], which are 0 where not `observed[k]`.
        Returns the degrees of freedom that each has lost.
        """
        in_time, observed = features.take(self.order, axis=1), observed.take(self.order, axis=1)
        means = centre_series(in_time, observed, edges, self.bounds)
        self.take_off_seasons(in_time, observed, edges, evenly=True)
        lost, shared = np.empty(len(observed)), None
        for k, seen in enumerate(observed):
            if shared is None or not np.array_equal(seen, observed[k - 1]):
                shared = self._timeline(np.flatnonzero(seen), regressors)
            some = slice(edges[k], edges[k + 1])
            innovate(in_time[some], means[some].take(shared.series, axis=1), shared, features[some])
            lost[k] = len(np.unique(shared.spacing))
        return lost

    def _timeline(self, seen: np.ndarray, regressors: np.ndarray | None) -> Timeline:
        """That of a variable which is observed at these places. It closes up over its gaps."""
        number = self.number[seen]
        series, lengths = np.unique(number, return_counts=True)
        own, later = Line.of(lengths), np.diff(number) == 0
        gaps = np.diff(self.steps[seen])[later]
        octaves = np.log2(gaps / (np.median(gaps) if len(gaps) else 1)).round().astype(np.intp)
        times, waves = np.unique(self.wave[seen[: len(self.wave)]], return_inverse=True)
        common = Line.of(np.full(min(len(times), 1), len(times)))
        curves = np.zeros((0 if regressors is None else len(regressors), len(own.ones)))
        if regressors is not None:
            curves[:, own.places] = regressors[:, self.order[seen]]
        return Timeline(
            seen=seen,
            samples=self.order[seen],
            series=series,
            own=own,
            unusual=own.places[1:][later][octaves != 0],
            spacing=octaves[octaves != 0].clip(-MOST_OCTAVES, MOST_OCTAVES) + MOST_OCTAVES,
            common=common,
            waves=common.places[waves],
            regressors=curves,
        )


@compiled
def centre_series(
    rows: np.ndarray, observed: np.ndarray, edges: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Take each series' mean off rows that are in time order, where observed. Returns the means."""
    means = np.empty((len(rows), len(bounds) - 1))
    for variable in range(len(observed)):
        for s in range(len(bounds) - 1):
            seen = observed[variable][bounds[s] : bounds[s + 1]]
            count = max(dot(seen, seen), 1.0)
            for a in range(edges[variable], edges[variable + 1]):
                part = rows[a][bounds[s] : bounds[s + 1]]
                means[a, s] = dot(part, seen) / count
                subtract(part, means[a, s], seen)
    return means
