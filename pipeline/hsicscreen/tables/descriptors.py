"""Columns that describe the samples: variables, annotations, index levels and IDs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.types import is_temporal

from hsicscreen.errors import InputError
from hsicscreen.tables.dates import starts_with_dates, to_times, unpacked
from hsicscreen.tables.formats.columnar import typed_source
from hsicscreen.tables.identifiers import is_blank, n_distinct
from hsicscreen.tables.kinds import (
    CATEGORICAL,
    MANY_CATEGORIES,
    NUMERIC,
    TEXT,
    TOO_MANY_CATEGORIES,
    WHENS,
)
from hsicscreen.tables.names import find
from hsicscreen.tables.numerals import is_placeholder, matches
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import Identifiers, Table
from hsicscreen.tables.variables import Batch, View, check_variables

#: What an index or a column of IDs goes by if it has no name, as in pandas.
UNNAMED_INDEX = "index"
#: How pandas starts to call such a level in a file.
_UNNAMED_LEVEL = "__index_level_"


@dataclass(frozen=True)
class Sources:
    """Where the columns that describe the matched samples are looked for."""

    #: Those of --samples, of the screened tables, and of what their formats say about samples.
    sheets: Sequence[View]
    screened: Sequence[View]
    own_sheets: Sequence[View]
    #: The `keys_of` each table.
    keys: Sequence[View]
    #: The genotypes of a scan against traits.
    scanned: View | None = None

    @property
    def views(self) -> list[View]:
        return [*self.sheets, *self.screened, *self.own_sheets, *self.keys]

    @cached_property
    def levels(self) -> list[list["Descriptor"]]:
        """The columns of each of `keys`, which keep what has been read of them."""
        return [[Descriptor(view, k) for k in view.table.positions] for view in self.keys]


@dataclass(frozen=True, eq=False)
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

    @property
    def is_spoken_for(self) -> bool:
        """Whether an option gives it a use, which no default may then take from it."""
        settings = self.view.settings
        uses = [*settings.design_names, *settings.target, *settings.numeric]
        return bool(find(np.array([self.name]), uses))

    @cached_property
    def coded(self) -> Batch:
        return self.read(CATEGORICAL)

    @property
    def repeats(self) -> bool:
        found, rows = self.view.table.identifiers, self.view.rows
        ids = found.ids if self.name == found.column else None
        if ids is not None and n_distinct(ids.take(rows)) == len(rows):
            return False  # Labels for a million IDs would take seconds.
        return len(self.coded.labels[0]) < np.isfinite(self.coded.values[0]).sum()

    @property
    def text(self) -> pa.Array:
        """Each sample's label."""
        codes = pa.array(self.coded.values[0], from_pandas=True).cast(pa.int64())
        return pa.array(self.coded.labels[0], pa.string()).take(codes)

    def labels(self) -> np.ndarray:
        """Codes from 0, however many."""
        return self._checked(self.coded)

    @cached_property
    def times(self) -> np.ndarray:
        """Numbers as they are, and dates as seconds."""
        block = self.view.table.read(np.array([self.position]))
        words = block.words.get(0, pa.nulls(self.view.table.n_samples, pa.string()))
        is_word = np.isnan(to_dense(block.numbers)[0]) & ~np.asarray(is_placeholder(words))
        words = pc.if_else(is_word, words, None).take(self.view.rows)
        if words.null_count == len(words):
            return unpacked(self._checked(self.read(NUMERIC)))
        if (times := to_times(words)) is None:
            fault = "has dates that cannot be read in just one way"
        elif len(strays := np.flatnonzero(np.isnan(times) & np.asarray(words.is_valid()))):
            stray = f"{words[strays[0]].as_py()[:40]!r} ({self.view.locate(strays[0])})"
            fault = f"holds {stray}, which is neither a number nor a date"
        else:
            return times
        raise InputError(
            f"{self.title} {fault}. Write dates like 2024-01-31, or list what marks a gap in"
            " --missing. For a series, you may also sort the table and pass --time rows."
        )

    def covariate(self) -> tuple[np.ndarray, bool]:
        """Its values, and whether they are the codes of categories."""
        batch = self.read()
        kind = batch.kinds[0]
        if kind in WHENS or (kind == TEXT and self.position in self.view.table.dates):
            return self.times, False
        values = self._checked(batch)
        if len(batch.labels.get(0, ())) > MANY_CATEGORIES:
            raise InputError(
                f"{self.title} has over {MANY_CATEGORIES:,} categories, which is too many for a"
                " covariate. Name it in --strata."
            )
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


def named_like(pattern: str, views: Sequence[View]) -> Iterator[Descriptor]:
    for view in views:
        if view.table.has_header and not view.table.holds_genotypes:
            is_named = matches(pa.array(view.names, pa.string()), f"^({pattern})$")
            yield from (Descriptor(view, position) for position in view.table.positions[is_named])


def crossed(columns: Sequence[Descriptor]) -> np.ndarray | None:
    """A code for each combination of labels, and NaN where any is missing."""
    codes = None
    for labels in (column.labels() for column in columns):
        if codes is not None:
            combined = pd.factorize(codes * len(labels) + labels)[0]
            labels = np.where(combined < 0, np.nan, combined)
        codes = labels
    return codes


def keys_of(view: View) -> View:
    """The levels of a table's index and its IDs, as a table of their own."""
    table, found = view.table, view.table.identifiers
    levels = [
        ("" if name.startswith(_UNNAMED_LEVEL) else name, level) for name, level in found.levels
    ]
    unnamed = UNNAMED_INDEX if len(levels) == 1 else "level_{}"
    keys = {name or unnamed.format(k): level for k, (name, level) in enumerate(levels)}
    if len(levels) == 1 and not levels[0][0] and pa.types.is_integer(levels[0][1].type):
        keys = {}  # Row numbers, which repeat after a concat.
    # The header of a turned table has no name, and the levels of an index have their own.
    is_column = found.column is not None and found.column in table.names
    is_named = found.column in keys or (is_column and not is_blank(str(found.column)))
    name = str(found.column) if is_named else UNNAMED_INDEX
    if found.are_real and (is_column or not keys):
        keys.setdefault(name, found.ids)
    arrays = list(keys.values())
    source = typed_source(arrays.__getitem__, table.n_samples, view.settings)
    names, positions = np.array(list(keys), object), np.arange(len(keys))
    own = Table(table.title, names, positions, table.n_samples, source, locate=table.locate)
    dates = [k for k, key in enumerate(arrays) if is_temporal(key.type) or starts_with_dates(key)]
    ids = Identifiers(found.ids, name) if found.are_real else Identifiers()
    return replace(view, table=replace(own, identifiers=ids, dates=tuple(dates)))
