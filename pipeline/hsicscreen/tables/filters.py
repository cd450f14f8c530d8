"""Which variables are left out, and why."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from hsicscreen.tables.annotations import annotated, flags_of
from hsicscreen.tables.inputs import Roster
from hsicscreen.tables.kinds import DATE, MAX_CATEGORIES, NUMERIC, OTHER, TEXT
from hsicscreen.tables.names import matching
from hsicscreen.tables.table import Matrix
from hsicscreen.tables.variables import Batch


class Summary:
    """A few numbers for each variable of a matrix, dense or sparse."""

    def __init__(self, values: Matrix) -> None:
        n_variables, self.n_samples = values.shape
        if isinstance(values, np.ndarray):
            self._stored = values.ravel()
            self._edges = np.arange(n_variables + 1) * self.n_samples
        else:
            self._stored, self._edges = values.data, values.indptr
        self._n_stored = np.diff(self._edges)
        self._n_implied_zeros = self.n_samples - self._n_stored
        self.least, self.most = self._extreme(np.fmin), self._extreme(np.fmax)
        self.n = np.full(n_variables, self.n_samples)
        if (is_gap := np.isnan(self._stored)).any():
            self.n -= self._reduce(np.add, is_gap, int)

    def _reduce(self, operation: np.ufunc, stored: np.ndarray, dtype: type = float) -> np.ndarray:
        result: np.ndarray = np.zeros(len(self._n_stored), dtype)
        has_any = self._n_stored > 0
        result[has_any] = operation.reduceat(stored, self._edges[:-1][has_any], dtype=dtype)
        return result

    def _extreme(self, operation: np.ufunc) -> np.ndarray:
        extreme = self._reduce(operation, self._stored, self._stored.dtype.type)
        return np.where(self._n_implied_zeros, operation(extreme, 0), extreme)

    @property
    def n_nonzero(self) -> np.ndarray:
        return self._reduce(np.add, np.abs(self._stored) > 0, int)

    @cached_property
    def mean(self) -> np.ndarray:
        return self._average(self._stored, 0.0)

    @property
    def variance(self) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = (self._stored - np.repeat(self.mean, self._n_stored)) ** 2
            return self._average(squares, self.mean**2) * self.n / np.maximum(self.n - 1, 1)

    def _average(self, stored: np.ndarray, at_zeros: np.ndarray | float) -> np.ndarray:
        total = self._reduce(np.add, np.where(np.isnan(stored), 0, stored))
        implied = np.where(self._n_implied_zeros, at_zeros, 0) * self._n_implied_zeros
        return (total + implied) / np.maximum(self.n, 1)


def _reasons(side: Roster, batch: Batch, summary: Summary) -> Iterator[tuple[str, np.ndarray]]:
    """Each reason that values can give to leave a variable out, most telling first."""
    settings, is_numeric = side.view.settings, batch.kinds == NUMERIC
    yield "dates", batch.kinds == DATE
    yield "free text", batch.kinds == TEXT
    yield "neither numbers nor categories", batch.kinds == OTHER
    yield f"over {MAX_CATEGORIES:,} categories", ~is_numeric & (summary.most >= MAX_CATEGORIES)
    yield "no values", summary.n == 0
    yield "constant", summary.least == summary.most
    yield f"fewer than {settings.min_samples} values", summary.n < settings.min_samples
    if side.is_first and (share := settings.max_missing) is not None:
        is_gappy = (summary.n_samples - summary.n) / summary.n_samples > share
        yield f"over {100 * share:g}% missing", is_gappy
    if side.is_first and (count := settings.min_nonzero):
        yield f"fewer than {count} non-zero values", is_numeric & (summary.n_nonzero < count)
    if (side.is_first or side.view.table.holds_genotypes) and (least := settings.min_maf):
        is_dosage = is_numeric & (summary.least >= 0) & (summary.most <= 2)
        # Rounded, so that a frequency of just the limit is kept whichever allele is counted.
        frequency = (np.minimum(summary.mean, 2 - summary.mean) / 2).round(12)
        yield f"minor allele frequency below {least:g}", is_dosage & (frequency < least)


class Sieve:
    """Sorts the variables of a side. Each that is left out gets the first reason that applies."""

    def __init__(self, side: Roster, used: dict[str, list[str]]) -> None:
        self._side, settings, count = side, side.view.settings, len(side.names)
        self._is_kept, self._left_out = np.ones(count, bool), np.full(count, None)
        self._kinds, self._n = np.empty(count, object), np.empty(count, np.int64)
        self._means = np.full(count, np.nan)

        given = side.view.table.names[side.positions]
        for reason, names in used.items():
            self._leave_out(reason, pd.Index(given).isin(names))
        self._leave_out("excluded", self._are_named(given, settings.exclude))
        if side.is_first and settings.include:
            self._leave_out("not included", ~self._are_named(given, settings.include))
        if side.is_first and settings.most_variable:
            self._keep_most_variable(settings.most_variable)

    def kept_values(self) -> Iterator[Matrix]:
        for span, batch, _ in self._batches():
            is_kept = self._is_kept[span]
            yield batch.values if is_kept.all() else batch.values[np.flatnonzero(is_kept)]

    def listing(self) -> pd.DataFrame:
        """A row for each variable, once the values have been read."""
        side, left_out = self._side, pd.Series(self._left_out, dtype=object)
        about = {"name": side.names, "source": side.source, "position": side.positions}
        listing = pd.DataFrame({**about, "kind": self._kinds, "n": self._n, "left_out": left_out})
        return annotated(listing, side.view.table, self._means)

    def _are_named(self, given: np.ndarray, patterns: Sequence[str]) -> np.ndarray:
        flags = flags_of(self._side.view.table)
        is_flagged = flags.loc[:, flags.columns.isin(patterns)].to_numpy(bool).any(axis=1)
        is_named = matching(self._side.names, patterns) | matching(given, patterns)
        return is_named | is_flagged[self._side.positions]

    def _leave_out(self, reason: str, applies: np.ndarray, span: slice = slice(None)) -> None:
        self._left_out[span][applies & self._is_kept[span]] = reason
        self._is_kept[span] &= ~applies

    def _batches(self) -> Iterator[tuple[slice, Batch, Summary]]:
        start, view = 0, self._side.view
        for batch in view.batches(self._side.positions):
            span = slice(start, start := start + len(batch.positions))
            view.check(batch, self._is_kept[span])
            summary = Summary(batch.values)
            self._kinds[span], self._n[span] = batch.kinds, summary.n
            if view.table.holds_genotypes:
                self._means[span] = np.where(summary.n, summary.mean, np.nan)
            for reason, applies in _reasons(self._side, batch, summary):
                self._leave_out(reason, applies, span)
            yield span, batch, summary

    def _keep_most_variable(self, count: int) -> None:
        variance = np.empty(len(self._is_kept))
        for span, _, summary in self._batches():
            variance[span] = summary.variance
        ranked = np.flatnonzero((self._kinds == NUMERIC) & self._is_kept)
        beyond = ranked[np.argsort(-variance[ranked], kind="stable")][count:]
        self._left_out[beyond] = f"not among the {count:,} most variable"
        self._is_kept[beyond] = False
