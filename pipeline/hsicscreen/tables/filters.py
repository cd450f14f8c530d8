"""Which variables are left out, and why."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hsicscreen.files import Location
from hsicscreen.tables.annotations import annotated, flags_of
from hsicscreen.tables.kinds import CATEGORICAL, MAX_CATEGORIES, NUMERIC, OTHER, TEXT
from hsicscreen.tables.leaks import Target
from hsicscreen.tables.names import matching
from hsicscreen.tables.pieces import StoredValues, to_dense
from hsicscreen.tables.sets.naming import members_of, names_of
from hsicscreen.tables.sharing import Readers
from hsicscreen.tables.sides import Roster
from hsicscreen.tables.table import Matrix
from hsicscreen.tables.variables import Batch, View

#: The columns of a listing that say which of two categories counts as 0, and which as 1.
CATEGORIES = ["category_0", "category_1"]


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


def _reasons(
    view: View, is_first: bool, batch: Batch, summary: Summary
) -> Iterator[tuple[str, np.ndarray]]:
    """Each reason that values can give to leave a variable out, most telling first."""
    settings, is_numeric = view.settings, batch.kinds == NUMERIC
    for reason in dict.fromkeys(batch.left_out.values()):
        rows = [row for row, own in batch.left_out.items() if own == reason]
        yield reason, np.isin(np.arange(len(batch.kinds)), rows)
    yield "free text", batch.kinds == TEXT
    yield "neither numbers nor categories", batch.kinds == OTHER
    is_vast = (batch.kinds == CATEGORICAL) & (summary.most >= MAX_CATEGORIES)
    yield f"over {MAX_CATEGORIES:,} categories", is_vast
    yield "no values", summary.n == 0
    yield "constant", summary.least == summary.most
    yield f"fewer than {settings.min_samples} values", summary.n < settings.min_samples
    if is_first and (share := settings.max_missing) is not None:
        is_gappy = (summary.n_samples - summary.n) / summary.n_samples > share
        yield f"over {100 * share:g}% missing", is_gappy
    if is_first and (count := settings.min_nonzero):
        yield f"fewer than {count} non-zero values", is_numeric & (summary.n_nonzero < count)
    if (is_first or view.table.holds_genotypes) and (least := settings.min_maf):
        is_dosage = is_numeric & (summary.least >= 0) & (summary.most <= 2)
        # Rounded, so that a frequency of just the limit is kept whichever allele is counted.
        frequency = (np.minimum(summary.mean, 2 - summary.mean) / 2).round(12)
        yield f"minor allele frequency below {least:g}", is_dosage & (frequency < least)


class _Sieved(NamedTuple):
    """What their values say of a batch of variables."""

    kinds: np.ndarray
    n: np.ndarray
    #: Of genotypes alone.
    means: np.ndarray
    left_out: dict[str, np.ndarray]
    #: By row, for the variables of two categories.
    categories: dict[int, tuple[str, str]]
    #: The row, the target and the r² of each leak through gaps.
    leaks: list[tuple[int, str, float]]
    #: Their variances, or else what `StoredValues.save_piece` said of those that are kept.
    outcome: Any


def _leaks(
    values: Matrix, is_searched: np.ndarray, targets: Sequence[Target]
) -> list[tuple[int, str, float]]:
    if not (targets and len(rows := np.flatnonzero(is_searched))):
        return []
    gaps = np.isnan(to_dense(values[rows])).nonzero()
    return [(rows[k], each.name, r2) for each in targets for k, r2 in each.leaked_by(*gaps)]


def _sieve(
    view: View,
    is_first: bool,
    is_kept: np.ndarray,
    runs: dict[int, slice],
    directory: Location | None,
    targets: Sequence[Target],
) -> list[_Sieved]:
    """Sieve some runs of a view. With a `directory`, each is saved as the piece of its number."""
    found = []
    for number, run in runs.items():
        batch, kept = view.read(view.table.positions[run]), is_kept[run].copy()
        view.check(batch, kept)
        summary, left_out = Summary(batch.values), {}
        leaks = _leaks(batch.values, kept & (summary.n < summary.n_samples), targets)
        for reason, applies in _reasons(view, is_first, batch, summary):
            left_out[reason] = np.flatnonzero(applies & kept)
            kept &= ~applies
        means = np.full(len(kept), np.nan)
        if view.table.holds_genotypes:
            means = np.where(summary.n, summary.mean, np.nan)
        if directory is None:
            outcome: Any = summary.variance
        else:
            values = batch.values if kept.all() else batch.values[np.flatnonzero(kept)]
            outcome = StoredValues.save_piece(directory, number, values)
        categories = {row: both for row, both in batch.labels.items() if len(both) == 2}
        found.append(_Sieved(batch.kinds, summary.n, means, left_out, categories, leaks, outcome))
    return found


class Sieve:
    """Sorts the variables of a side. Each that is left out gets the first reason that applies."""

    def __init__(
        self,
        side: Roster,
        used: dict[str, list[str]],
        readers: Readers,
        targets: Sequence[Target] = (),
    ) -> None:
        self._targets = targets
        #: The variable, the target and the r² of each leak through gaps.
        self.leaks: list[tuple[str, str, float]] = []
        self._side, settings, count = side, side.view.settings, len(side.names)
        self._readers = readers.of(side.view.table, count)
        self._is_kept, self._left_out = np.ones(count, bool), np.full(count, None)
        self._kinds, self._n = np.empty(count, object), np.empty(count, np.int64)
        self._means = np.full(count, np.nan)
        self._categories: dict[int, tuple[str, str]] = {}

        given = side.view.table.names[side.positions]
        for reason, names in used.items():
            self._leave_out(reason, pd.Index(given).isin(names))
        self._leave_out("excluded", self._are_named(given, settings.exclude))
        if side.is_first and settings.include:
            is_named = matching(names_of(side.sets), settings.include)
            is_member = np.isin(side.positions, members_of([*compress(side.sets, is_named)]))
            self._leave_out("not included", ~(self._are_named(given, settings.include) | is_member))
        #: Those that no option has passed over, whatever their values are.
        self._is_chosen = self._is_kept.copy()
        if side.is_first and settings.most_variable:
            self._keep_most_variable(settings.most_variable)

    def save(self, directory: Location, first_piece: int) -> list[tuple[int, bool]]:
        """Save the kept values, as pieces of `StoredValues`."""
        return self._pass(directory, first_piece)

    def listing(self) -> pd.DataFrame:
        """A row for each variable, once the values have been read."""
        side, left_out = self._side, pd.Series(self._left_out, dtype=object)
        about = {"name": side.names, "source": side.source, "position": side.positions}
        listing = pd.DataFrame({**about, "kind": self._kinds, "n": self._n, "left_out": left_out})
        if named := {k: both for k, both in self._categories.items() if self._is_kept[k]}:
            listing = listing.join(pd.DataFrame([*named.values()], [*named], CATEGORIES, "string"))
        return annotated(listing, side.view.table, self._means)

    def worth_indicating(self, indicators: Roster) -> Roster:
        """Those of its variables' indicators that have gaps to show, and are asked for."""
        places = pd.Index(self._side.positions).get_indexer(indicators.positions)
        is_asked = self._is_chosen[places] | matching(
            indicators.names, self._side.view.settings.include
        )
        return indicators.where(is_asked & (self._n[places] < len(self._side.view.rows)))

    def _are_named(self, given: np.ndarray, patterns: Sequence[str]) -> np.ndarray:
        flags = flags_of(self._side.view.table)
        is_flagged = flags.loc[:, flags.columns.isin(patterns)].to_numpy(bool).any(axis=1)
        is_named = matching(self._side.names, patterns) | matching(given, patterns)
        return is_named | is_flagged[self._side.positions]

    def _leave_out(self, reason: str, applies: np.ndarray) -> None:
        self._left_out[applies & self._is_kept] = reason
        self._is_kept &= ~applies

    def _pass(self, directory: Location | None, first_piece: int = 0) -> list[Any]:
        """Sieve every batch, a share for each reader. Returns their outcomes."""
        side = self._side
        edges = np.cumsum([0, *map(len, side.view.runs(side.positions))]).tolist()
        calls = []
        for share in filter(len, np.array_split(range(len(edges) - 1), self._readers.count)):
            start, stop = edges[share[0]], edges[share[-1] + 1]
            runs = {first_piece + k: slice(edges[k] - start, edges[k + 1] - start) for k in share}
            view = side.view.part(side.positions[start:stop])
            is_kept = self._is_kept[start:stop]
            calls.append((view, side.is_first, is_kept, runs, directory, self._targets))
        self._targets = ()  # The first pass finds all leaks.
        readers = self._readers if len(calls) > 1 else Readers()
        found = [sieved for share in readers.map(_sieve, calls) for sieved in share]
        for (start, stop), sieved in zip(pairwise(edges), found, strict=True):
            self._kinds[start:stop], self._n[start:stop] = sieved.kinds, sieved.n
            self._means[start:stop] = sieved.means
            self._categories |= {start + row: both for row, both in sieved.categories.items()}
            self.leaks += [(side.names[start + row], y, r2) for row, y, r2 in sieved.leaks]
            for reason, places in sieved.left_out.items():
                self._left_out[start + places], self._is_kept[start + places] = reason, False
        return [sieved.outcome for sieved in found]

    def _keep_most_variable(self, count: int) -> None:
        variance = np.concatenate([[], *self._pass(None)])
        ranked = np.flatnonzero((self._kinds == NUMERIC) & self._is_kept)
        beyond = ranked[np.argsort(-variance[ranked], kind="stable")][count:]
        self._left_out[beyond] = f"not among the {count:,} most variable"
        self._is_kept[beyond] = self._is_chosen[beyond] = False
