"""A finished screen's variables by name, and its pairs by condition."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hsicscreen.errors import InputError
from hsicscreen.results.labels import Labels
from hsicscreen.results.nonlinear import by_excess
from hsicscreen.results.scan import DETERMINING, STRONGEST, Filter, Ranking, best, scan
from hsicscreen.store.finished import FinishedFolder

#: One variable's name, or several.
Names = str | Iterable[str]


class StoredScreen(FinishedFolder):
    """What the queries, the plots, the report and the exports all read."""

    @cached_property
    def kept(self) -> pd.DataFrame:
        """The variables that were screened, indexed by their numbers."""
        variables = self.variables()
        return variables[variables["left_out"].isna()].reset_index(drop=True)

    @cached_property
    def variable_columns(self) -> set[str]:
        """Most screens have no labels or places, and `top` then need not read their variables."""
        with self.open("variables.parquet") as file:
            return set(pq.read_schema(file).names)

    @cached_property
    def labels(self) -> Labels:
        return Labels.of(self.kept if "label" in self.variable_columns else pd.DataFrame())

    @property
    def unordered(self) -> pd.Series:
        """Which kept variables have no correlations. Two categories (rank 1) do, after format 1."""
        has_order = (self.kept["rank"] == 1) & (self.manifest.format_version > 1)
        return (self.kept["kind"] == "categorical") & ~has_order | (self.kept["kind"] == "set")

    @cached_property
    def sets(self) -> frozenset[str]:
        """The names of those that were screened."""
        if "n_members" not in self.variable_columns:
            return frozenset()
        return frozenset(self.kept["name"][self.kept["kind"] == "set"])

    def shown(self, names: Iterable[str]) -> dict[str, str]:
        """What a plot of their values calls some variables."""
        labels = self.labels.shown(names).items()
        return {name: "PC1 of " * (name in self.sets) + label for name, label in labels}

    def with_dates(self, values: pd.DataFrame) -> pd.DataFrame:
        """Raw values, in which dates and times of day are seconds, as a user would have them."""
        from hsicscreen.tables.kinds import WHENS, as_times

        whens = self.kept[self.kept["kind"].isin(WHENS) & self.kept["name"].isin(values.columns)]
        values = values.copy(deep=False)
        for name, kind in zip(whens["name"], whens["kind"], strict=True):
            for k in np.flatnonzero(values.columns == name):
                values.isetitem(k, as_times(values.iloc[:, k].to_numpy(), kind))
        return values

    @property
    def ranking(self) -> Ranking:
        """What makes one of its pairs stronger than another."""
        return DETERMINING if self.manifest.ranks_by_r2 else STRONGEST

    def numbered(self, names: Names | None) -> dict[str, int]:
        """Kept variables' numbers by name, in the order given; None means all."""
        known = {name: number for number, name in enumerate(self.kept["name"].tolist())}
        if names is None:
            return known
        one = isinstance(names, str) or not isinstance(names, Iterable)
        try:
            return {str(name): known[str(name)] for name in ([names] if one else names)}
        except KeyError as error:
            (name,) = error.args
        if reason := self.variables().set_index("name")["left_out"].get(name):
            raise InputError(f"{name!r} was left out of the screen: {reason}.")
        from hsicscreen.tables.names import refuse_labels, suggestion

        kept, labels = self.kept.reindex(columns=["name", "label"]).fillna("").to_numpy(object).T
        refuse_labels(kept, labels, [name], "a query")
        hint = suggestion(name, kept)
        raise InputError(f"The screen has no variable named {name!r}. {hint}")

    def rows(self, columns: Sequence[str] | None = None, **where: Any) -> pa.RecordBatchReader:
        """The pairs that meet the conditions of `Result.pairs`, in the order of the files."""
        return scan(self, self.filter(**where), columns)

    def edges(
        self,
        n: int | None = None,
        *,
        nonlinear: bool = False,
        max_q: float | None = None,
        **where: Any,
    ) -> pa.RecordBatchReader:
        """All the discoveries in the order of the files, or the n best in order of rank."""
        where["max_q"] = self.manifest.settings["alpha"] if max_q is None else max_q
        ranking = by_excess(self) if nonlinear else self.ranking
        if n is not None:
            return best(self, row_count(n), self.filter(**where), ranking).to_reader()
        rows = self.rows(**where)
        admitted = (batch.filter(ranking.admits(batch)) for batch in rows)
        return pa.RecordBatchReader.from_batches(rows.schema, admitted) if nonlinear else rows

    def filter(
        self,
        involving: Names | None = None,
        among: Names | None = None,
        max_q: float | None = None,
        min_nhsic: float | None = None,
        distinct_labels: bool = False,
    ) -> Filter:
        if distinct_labels and not self.labels:
            raise InputError("--distinct-labels needs labels. Give the screen --annotations.")
        if max_q is not None and not 0 <= max_q <= 1:
            raise InputError(f"max_q must lie between 0 and 1, and {max_q} does not.")
        second = None if among is None else self.numbered(among)
        first = second if involving is None else self.numbered(involving)
        return Filter(first, second, max_q, min_nhsic, self.labels if distinct_labels else None)


def row_count(n: int) -> int:
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n must be a whole number, 1 or more, and {n!r} is not.")
    return int(n)
