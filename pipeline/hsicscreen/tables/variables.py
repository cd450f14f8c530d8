"""Variables among the samples of a run, each with its kind."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.kinds import CATEGORICAL, NUMERIC, TRUTHS, interpret
from hsicscreen.tables.names import check_names, find, matching, refuse_labels
from hsicscreen.tables.pieces import stored, to_dense
from hsicscreen.tables.table import Column, Matrix, Table


@dataclass(frozen=True)
class Batch:
    """Variables that were read together."""

    positions: np.ndarray
    #: Numbers or category codes, as floats.
    values: Matrix
    kinds: np.ndarray
    #: By row of `values`: the categories, and why a variable cannot be used as it stands.
    labels: dict[int, tuple[str, ...]]
    problems: dict[int, str]
    #: And why it is left out, if its kind does not say.
    left_out: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class View:
    """A table, cut down to the samples of a run and put in their order."""

    table: Table
    rows: np.ndarray
    settings: Settings
    #: `_wanted`, where the table is a part of the one that the user's patterns were meant for.
    inherited: np.ndarray | None = None

    @property
    def names(self) -> np.ndarray:
        return self.table.names[self.table.positions]

    @cached_property
    def _wanted(self) -> np.ndarray:
        """The kind that the user gave each column, if any."""
        if self.inherited is not None:
            return self.inherited
        names, settings = self.table.names, self.settings
        wanted = np.full(len(names), None)
        wanted[matching(names, settings.categorical)] = CATEGORICAL
        is_numeric = matching(names, settings.numeric)
        for name in names[is_numeric & (wanted == CATEGORICAL)]:
            raise InputError(f"{name!r} is in both --categorical and --numeric.")
        wanted[is_numeric] = NUMERIC
        wanted[matching(names, settings.group_names)] = CATEGORICAL
        return wanted

    def own_sheets(self) -> list["View"]:
        """The same samples in the table's own sheet, if it has one."""
        return [replace(self, table=self.table.own_sheet)] if self.table.own_sheet else []

    def runs(self, positions: np.ndarray) -> list[np.ndarray]:
        """The positions of each batch."""
        has_categories = bool((self._wanted[positions] == CATEGORICAL).any())
        return self.table.batches(positions, dense=has_categories)

    def batches(self, positions: np.ndarray) -> Iterator[Batch]:
        return map(self.read, self.runs(positions))

    def part(self, positions: np.ndarray) -> "View":
        """Only these columns, numbered from 0, and with little else to send to a worker."""
        whole, source = self.table, self.table.source
        table = Table(
            whole.title,
            whole.names[positions],
            np.arange(len(positions)),
            whole.n_samples,
            lambda some: source(positions[some]),
            holds_genotypes=whole.holds_genotypes,
            locate=whole.locate,
        )
        return View(table, self.rows, self.settings.without_tables(), self._wanted[positions])

    def read(self, positions: np.ndarray, kind: str | None = None) -> Batch:
        """Some variables, all of one `kind` if that is given."""
        block = self.table.read(positions)
        wanted = self._wanted[positions] if kind is None else np.full(len(positions), kind, object)
        is_whole = np.array_equal(self.rows, np.arange(self.table.n_samples))
        values = block.numbers if is_whole else block.numbers[:, self.rows]
        kinds = np.full(len(positions), NUMERIC, dtype=object)
        labels: dict[int, tuple[str, ...]] = {}
        problems, left_out = {}, {}
        if values.dtype == bool:
            kinds[wanted != NUMERIC] = CATEGORICAL
            labels = dict.fromkeys(np.flatnonzero(wanted != NUMERIC).tolist(), TRUTHS)
        if values.dtype not in (np.float32, np.float64):
            values = values.astype(np.float64)
        given, values = values, self.without_sentinels(values)

        if special := sorted({*block.words, *np.flatnonzero(wanted == CATEGORICAL)} - {*labels}):
            values = to_dense(values).astype(np.float64)
        for row in special:
            if (words := block.words.get(row)) is not None:
                is_sentinel = np.isnan(values[row]) & ~np.isnan(given[row])
                words = pc.if_else(is_sentinel, None, words.take(self.rows))
            column = Column(values[row], words, block.declared.get(row))
            found = interpret(column, wanted[row], self.locate)
            values[row], kinds[row], labels[row] = found.values, found.kind, found.labels
            if found.problem:
                problems[row] = found.problem
            if found.left_out:
                left_out[row] = found.left_out
        return Batch(positions, values, kinds, labels, problems, left_out)

    def locate(self, sample: int) -> str:
        return self.table.locate(self.rows[sample])

    def check(self, batch: Batch, is_used: np.ndarray) -> None:
        """Refuse a variable that is to be used but cannot be."""
        if faulty := [row for row in batch.problems if is_used[row]]:
            more = f" {len(faulty) - 1:,} more nearby have such faults." if len(faulty) > 1 else ""
            raise InputError(f"{self.subject(batch, faulty[0])} {batch.problems[faulty[0]]}{more}")
        if not np.isinf(stored(batch.values)).any():
            return
        for row in np.flatnonzero(is_used).tolist():
            for sample in np.flatnonzero(np.isinf(to_dense(batch.values[[row]]))).tolist():
                raise InputError(
                    f"{self.subject(batch, row)} holds an infinite value ({self.locate(sample)})."
                    " Correct it, or pass --missing inf,-inf to treat such values as missing."
                )

    def subject(self, batch: Batch, row: int) -> str:
        return f"The variable {self.table.names[batch.positions[row]]!r} of {self.table.title}"

    def without_sentinels(self, values: Matrix) -> Matrix:
        """Turn numbers that stand for a gap, such as -999, into gaps."""
        sentinels = np.empty(0, values.dtype)
        for spelling in self.settings.missing:
            with suppress(ValueError):
                sentinels = np.append(sentinels, values.dtype.type(spelling))
        if not len(sentinels):
            return values
        values = (to_dense(values) if 0 in sentinels else values).copy()
        stored(values)[np.isin(stored(values), sentinels)] = np.nan
        return values


def check_variables(views: Sequence[View], patterns: Sequence[str], option: str) -> None:
    for view in views:
        for name in (name for name in patterns if name in view.table.embeddings):
            raise InputError(f"{name!r} is a set, and --{option} takes single columns.")
    refuse_labels_of(views, patterns, option)
    titles = " or ".join(dict.fromkeys(view.table.title for view in views))
    names = np.concatenate([view.names for view in views])
    check_names(names, patterns, option, f"No variable of {titles} matches", each=True)


def refuse_labels_of(views: Sequence[View], patterns: Sequence[str], option: str) -> None:
    if any(find(view.names, patterns) for view in views):
        return
    for view in views:
        if (known := view.table.annotations) is not None and "label" in known:
            labels = known["label"].to_numpy(object, na_value="")[view.table.positions]
            refuse_labels(view.names, labels, patterns, f"--{option}")
