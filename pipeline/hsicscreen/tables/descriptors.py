"""Columns that describe the samples: variables, annotations, index levels and IDs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.tables.formats.columnar import read_column
from hsicscreen.tables.kinds import CATEGORICAL, DATE, MAX_CATEGORIES, NUMERIC, TOO_MANY_CATEGORIES
from hsicscreen.tables.names import find
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import RawBatch, Table
from hsicscreen.tables.variables import Batch, View, check_variables

#: What an index or a column of IDs goes by if it has no name, as in pandas.
UNNAMED_INDEX = "index"


@dataclass(frozen=True)
class Descriptor:
    """One column, read in whichever way its use calls for. Gaps are NaN."""

    view: View
    position: int

    @property
    def name(self) -> str:
        return self.view.table.names[self.position]

    @property
    def title(self) -> str:
        return f"The variable {self.name!r} of {self.view.table.title}"

    def read(self, kind: str | None = None) -> Batch:
        """As it comes, or as one `kind`, with any faults unreported."""
        return self.view.read(np.array([self.position]), kind)

    def labels(self) -> np.ndarray:
        """Codes from 0, however many."""
        return self._checked(self.read(CATEGORICAL))

    def times(self) -> np.ndarray:
        """Numbers as they are, and dates as seconds."""
        batch = self.read()
        if batch.kinds[0] == NUMERIC:
            return self._checked(batch)
        times = self._checked(self.read(NUMERIC))
        if batch.kinds[0] != DATE and np.isnan(times).sum() > np.isnan(batch.values).sum():
            raise InputError(
                f"{self.title} holds neither numbers nor dates, so it cannot be the time. Write"
                " dates like 2024-01-31, or sort the table and pass --time rows."
            )
        return times

    def covariate(self) -> tuple[np.ndarray, bool]:
        """Its values, and whether they are the codes of categories."""
        batch = self.read()
        if (kind := batch.kinds[0]) == DATE:
            return self.times(), False
        values = self._checked(batch)
        if len(batch.labels.get(0, ())) > MAX_CATEGORIES:
            raise InputError(f"{self.title} {TOO_MANY_CATEGORIES}")
        if kind not in (NUMERIC, CATEGORICAL):
            raise InputError(
                f"{self.title} is of the kind {kind!r}, so it cannot be a covariate. If its values"
                " are labels, name it in --categorical."
            )
        return values, kind == CATEGORICAL

    def _checked(self, batch: Batch) -> np.ndarray:
        if batch.problems.get(0) != TOO_MANY_CATEGORIES:
            self.view.check(batch, np.array([True]))
        return to_dense(batch.values)[0].astype(np.float64)


def look_up(option: str, patterns: Sequence[str], views: Sequence[View]) -> list[Descriptor]:
    """Find each name or pattern in the first of `views` that has it."""
    if not patterns:
        return []
    check_variables(views, patterns, option)
    hits = [find(view.names, patterns) for view in views]
    columns: dict[tuple[int, int], Descriptor] = {}
    for pattern in patterns:
        index = next(k for k, found in enumerate(hits) if pattern in found)
        view, found = views[index], hits[index][pattern]
        if len(found) > 1 and view.names[found[0]] == pattern:
            raise InputError(f"{view.table.title} has {len(found)} variables named {pattern!r}.")
        columns |= {(index, k): Descriptor(view, view.table.positions[k]) for k in found}
    return list(columns.values())


def look_up_one(option: str, name: str, views: Sequence[View]) -> Descriptor:
    first, *more = look_up(option, [name], views)
    if more:
        raise InputError(f"--{option} takes one column, but {name!r} matches several.")
    return first


def keys_of(view: View) -> View:
    """The levels of a table's index and its IDs, as a table of their own."""
    table, found = view.table, view.table.identifiers
    unnamed = UNNAMED_INDEX if len(found.levels) == 1 else "level_{}"
    keys = {name or unnamed.format(k): level for k, (name, level) in enumerate(found.levels)}
    # The header of a turned table has no name, and the levels of an index have their own.
    is_column = found.column is not None and found.column in table.names
    if found.ids is not None and (is_column or not keys):
        keys.setdefault((is_column and found.column) or UNNAMED_INDEX, found.ids)
    arrays = list(keys.values())

    def source(positions: np.ndarray) -> RawBatch:
        return RawBatch(np.empty((0, table.n_samples))).among(
            np.zeros(len(positions), bool),
            lambda row: read_column(arrays[positions[row]], view.settings),
        )

    names, positions = np.array(list(keys), object), np.arange(len(keys))
    own = Table(table.title, names, positions, table.n_samples, source, locate=table.locate)
    return replace(view, table=own)
