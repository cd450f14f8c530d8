"""What the design does to a set's values, for test and estimates alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, prepare
from hsicscreen.statistic.batches import BATCH_VALUES
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.members import Members, as_columns
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.tally import Tallies, tally


class Cloud(NamedTuple):
    """A set on the samples that have all its members, in the design's order."""

    #: Its levels are the distinct rows, numbered from 0.
    variable: Prepared
    #: (columns, samples): see `as_columns`.
    columns: np.ndarray
    #: For each level, one of the samples that have it.
    firsts: np.ndarray
    is_categorical: bool
    is_embedding: bool

    @classmethod
    def of(cls, members: Members, recipe: Recipe, design: Design) -> "Cloud":
        values, categorical = members.values, members.categorical
        if (has_gap := np.isnan(values).any(axis=0)).any():
            values = np.where(has_gap, np.nan, values)
        values = design.arranged(values, categorical)
        observed = ~np.isnan(values[0])
        columns = as_columns(values if observed.all() else values[:, observed], categorical)
        # A residual would make a set of the subjects seem to vary within them.
        if design.shifts_values and not recipe.has_subjects:
            columns = _residuals(columns, design.among(observed))
        codes = np.full(design.n, np.nan)
        firsts, codes[observed] = _distinct(columns)
        variable = prepare(tally(codes), True, design)
        return cls(variable, columns, firsts, bool(categorical.all()), members.is_embedding)

    def at_levels(self, features: np.ndarray) -> np.ndarray:
        """Features of its samples, as those of its levels."""
        return features if len(self.firsts) == features.shape[1] else features[:, self.firsts]


def tallied(columns: np.ndarray) -> Iterator[tuple[slice, Tallies]]:
    """Some of the columns at a time."""
    step = max(1, BATCH_VALUES // columns.shape[1])
    for first in range(0, len(columns), step):
        some = slice(first, first + step)
        yield some, Tallies.of(np.ascontiguousarray(columns[some]))


def _residuals(columns: np.ndarray, design: Design) -> np.ndarray:
    """As for a single column, only continuous members are replaced."""
    found = columns.copy()
    for some, tallies in tallied(columns):
        if len(continuous := some.start + np.flatnonzero(tallies.is_continuous)):
            found[continuous] = design.residual_values(columns[continuous])
    return found


def _distinct(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first sample of each distinct row, in rising order, and each sample's row among them."""
    samples = np.arange(columns.shape[1])
    if len(np.unique(columns[0])) == len(samples):
        return samples, samples
    rows = np.add(columns.T, 0.0, order="C")  # The sum leaves no negative zero.
    keys = rows.view(np.dtype((np.void, rows.itemsize * len(columns)))).ravel()
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.sort(firsts), firsts.argsort().argsort()[codes]
