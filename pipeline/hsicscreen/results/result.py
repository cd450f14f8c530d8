"""A finished screen, read lazily from its folder."""

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError
from hsicscreen.results.exports import Exports
from hsicscreen.results.fragility import fragile
from hsicscreen.results.matrices import clump, spread
from hsicscreen.results.network import graph
from hsicscreen.results.nonlinear import by_excess, excess
from hsicscreen.results.scan import STRONGEST, Filter, PairFiles
from hsicscreen.results.summary import facts
from hsicscreen.results.values import MOST_CHECKED, RawValues
from hsicscreen.store.finished import FinishedFolder

if TYPE_CHECKING:
    import networkx

    from hsicscreen.results.plots import Plots

#: One variable's name, or several.
Names = str | Iterable[str]

#: Columns in which a variable scores 1 against itself.
UNIT_DIAGONAL = ("nhsic", "pearson", "spearman")


class Result:
    """A finished screen. Its rows stay on disk until they are asked for.

    `hsicscreen.screen` and `hsicscreen.load` return one.

    Parameters
    ----------
    directory : path
        The screen's folder.
    tables : dict, optional
        The tables that were screened, by role: "table", "against" and "samples".

    Attributes
    ----------
    manifest : Manifest
        Settings, counts, versions and timings.
    """

    def __init__(
        self, directory: str | PathLike[str], tables: Mapping[str, Any] | None = None
    ) -> None:
        self._folder = FinishedFolder(directory)
        self.manifest = self._folder.manifest
        self._files = PairFiles(self._folder)
        self._values = RawValues(self.manifest, tables or {})

    @property
    def directory(self) -> Path:
        """The screen's folder."""
        return self._folder.path

    @property
    def variables(self) -> pd.DataFrame:
        """Every input variable, with the reason if it was left out."""
        return self._folder.frame("variables.parquet")

    @property
    def pvalue_counts(self) -> pd.DataFrame:
        """How many of all the tests, kept or not, had each p-value."""
        return self._folder.frame("pvalue_counts.parquet")

    @property
    def plot(self) -> "Plots":
        """Plots, such as `result.plot.top(nonlinear=True)`."""
        from hsicscreen.results.plots import Plots

        return Plots(self)

    @property
    def export(self) -> Exports:
        """Files for other programs, such as `result.export.edges("edges.csv")`."""
        return Exports(self)

    def pairs(
        self,
        involving: Names | None = None,
        *,
        among: Names | None = None,
        max_q: float | None = None,
        min_nhsic: float | None = None,
        columns: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Read the pairs that meet every condition given, in the order of the files.

        Parameters
        ----------
        involving : str or list of str, optional
            One variable of the pair is among these.
        among : list of str, optional
            Both variables are among these; with `involving`, the other variable is.
        max_q, min_nhsic : float, optional
            The largest q-value and the smallest `nhsic`.
        columns : list of str, optional
            The columns to read; by default all.

        Returns
        -------
        DataFrame
            All the matching rows, in memory. `batches` gives them a piece at a time.
        """
        return self._files.read(
            self._filter(involving, among, max_q, min_nhsic), columns
        ).to_pandas()

    def batches(
        self, involving: Names | None = None, *, columns: Sequence[str] | None = None, **where: Any
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows of `pairs`, which takes the same arguments, a row group at a time."""
        for batch in self._files.scan(self._filter(involving, **where), columns):
            yield batch.to_pandas()

    def partners(
        self,
        variable: str,
        n: int | None = None,
        *,
        max_q: float | None = None,
        min_nhsic: float | None = None,
    ) -> pd.DataFrame:
        """One variable's pairs, by falling `nhsic`.

        Parameters
        ----------
        variable : str
        n : int, optional
            How many to return; by default all, significant or not.
        max_q, min_nhsic : float, optional
            The largest q-value and the smallest `nhsic`.

        Returns
        -------
        DataFrame
            The columns of `pairs`, with `partner` in place of `x` and `y`.
        """
        rows = self.pairs([variable], max_q=max_q, min_nhsic=min_nhsic)
        x, y = rows.pop("x"), rows.pop("y")
        rows.insert(0, "partner", y.where(x == str(variable), x))
        rows = rows.sort_values("nhsic", ascending=False, kind="stable", ignore_index=True)
        return rows if n is None else rows.head(_count(n))

    def top(
        self,
        n: int = 20,
        *,
        nonlinear: bool = False,
        check: bool = True,
        data: Any = None,
        **where: Any,
    ) -> pd.DataFrame:
        """The strongest discoveries, best first.

        Parameters
        ----------
        n : int
            The most rows to return.
        nonlinear : bool
            Rank by `excess`, which is `nhsic` less the larger squared correlation, and drop pairs
            that have no more of it than chance or a monotone step gives. Three or more categories
            have no order for a trend to follow, so their pairs are not ranked.
        check : bool
            Reread the raw values to fill in `fragile`.
        data : table, optional
            The input, if it has moved or was passed from memory.
        **where
            `involving`, `among`, `max_q` and `min_nhsic`, as in `pairs`. `max_q` defaults to the
            screen's alpha.

        Returns
        -------
        DataFrame
            The columns of `pairs`, `excess` if nonlinear, and `fragile`: whether the hit rests on
            a handful of samples. If the input cannot be reread, `fragile` is null and
            `attrs["unchecked"]` says why.
        """
        hits = self._edges(n, nonlinear=nonlinear, **where).read_pandas()
        if nonlinear:
            hits["excess"] = excess(*(hits[c].to_numpy() for c in ("nhsic", "spearman", "pearson")))
        hits["fragile"] = pd.Series(pd.NA, hits.index, "boolean")
        if not check or hits.empty:
            return hits
        try:
            values = self._values.read([*hits["x"], *hits["y"]], data, self._kept, lambda: hits)
        except InputError as error:
            if data is not None:
                raise
            hits.attrs["unchecked"] = str(error)
        else:
            hits["fragile"] = fragile(hits, values, self.manifest.settings)
        return hits

    def matrix(
        self, column: str = "nhsic", variables: Names | None = None, against: Names | None = None
    ) -> pd.DataFrame:
        """One column of the pairs as a labelled matrix.

        Parameters
        ----------
        column : str
        variables, against : list of str, optional
            The labels of the rows and of the columns. By default the matrix is square, or for a
            screen with two sides it sets the first against the second.

        Returns
        -------
        DataFrame
            NaN for pairs that were not tested or not kept. The diagonal of `nhsic` and of the
            correlations is 1.
        """
        schema = self._files.schema_of(["x", "y", column])
        rows = self._numbered(variables)
        if against is not None:
            columns = self._numbered(against)
        elif (n_left := self.manifest.n_left) is None:
            columns = rows
        else:
            everyone = self._numbered(None)
            rows, columns = (
                {name: i for name, i in rows.items() if i in side}
                or {name: i for name, i in everyone.items() if i in side}
                for side in (range(n_left), range(n_left, len(everyone)))
            )
        batches = self._files.scan(Filter((rows, columns)), schema.names)
        cells = spread(batches, schema.field(column), list(rows), list(columns))
        matrix = pd.DataFrame(cells, pd.Index(rows, name="variable"), list(columns), copy=False)
        if column in UNIT_DIAGONAL:
            kept = self._kept
            own = kept["name"][~self._unordered | (column == "nhsic")]
            own = matrix.index.intersection(matrix.columns).intersection(own)
            cells[matrix.index.get_indexer(own), matrix.columns.get_indexer(own)] = 1
        return matrix

    def groups(self, min_nhsic: float = 0.8) -> pd.DataFrame:
        """Groups of redundant variables, each with a representative that can stand for it.

        Parameters
        ----------
        min_nhsic : float
            Each member and its representative are a discovery at least this strong. For normal
            variables, the default is a correlation of about 0.95.

        Returns
        -------
        DataFrame
            A row per grouped variable: `group`, `name`, `representative`, and `nhsic` between them.
        """
        if self.manifest.n_left is not None:
            raise InputError("Groups need a screen of all pairs, with no --against or --target.")
        return clump(self._edges(min_nhsic=min_nhsic), list(self._kept["name"]))

    def to_networkx(self, n: int | None = None, **selection: Any) -> "networkx.Graph":
        """The discoveries as an undirected graph.

        Parameters
        ----------
        n : int, optional
            Keep the n strongest edges; by default all.
        **selection
            `nonlinear`, `involving`, `among`, `max_q` and `min_nhsic`, as in `top`.

        Returns
        -------
        networkx.Graph
            Edges carry the columns of `pairs`, and `nhsic` again as `weight`.
        """
        return graph(self._edges(n, **selection), self._kept)

    def values(self, variables: Names, *, data: Any = None) -> pd.DataFrame:
        """The raw values of some variables among the screen's samples.

        Parameters
        ----------
        variables : str or list of str
        data : table or dict, optional
            The input, if it has moved or was passed from memory. A dict gives several tables by
            role: "table", "against" and "samples".
        """
        names = list(self._numbered(variables))
        checked = names[:MOST_CHECKED]
        return self._values.read(names, data, self._kept, lambda: self.pairs(among=checked))

    def report(
        self, path: str | PathLike[str] | None = None, *, data: Any = None, overwrite: bool = False
    ) -> Path:
        """Write one self-contained HTML page, and return its path.

        Parameters
        ----------
        path : path, optional
            By default report.html in the screen's folder, which is always replaced. If that folder
            is temporary, a file in the current one that is named after the screen.
        data : table, optional
            The input, if it has moved or was passed from memory.
        overwrite : bool
            Replace `path` if it exists.
        """
        from hsicscreen.results.report import write_report

        if path is None:
            lasting = Path.cwd() / f"report-{self.manifest.id[:8]}.html"
            path = lasting if self._folder.is_temporary else self.directory / "report.html"
            overwrite = True
        write_report(self, path, data, overwrite)
        return Path(path).expanduser()

    def summary(self) -> str:
        """What was screened, what was found and where the files are."""
        return "\n".join(f"{label:<12} {text}" for label, text in self._summary_lines())

    def __repr__(self) -> str:
        return f"<hsicscreen.Result>\n{self.summary()}"

    def _repr_html_(self) -> str:
        # tex2jax_ignore and mathjax_ignore keep Jupyter from typesetting a name like $x_1$.
        rows = "".join(
            f'<tr><th>{label}</th><td style="text-align: left">{html.escape(text)}</td></tr>'
            for label, text in self._summary_lines()
        )
        return (
            f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'
            "<p>Try <code>.top(nonlinear=True)</code>, <code>.plot.top()</code>"
            " or <code>.report()</code>.</p>"
        )

    # What follows is shared with the plots, the report and the exports, but not with users.

    def _summary_lines(self) -> list[tuple[str, str]]:
        fate = " (temporary; pass out= to keep them)" if self._folder.is_temporary else ""
        return [*facts(self.manifest, self.variables), ("Files", f"{self.directory}{fate}")]

    @cached_property
    def _kept(self) -> pd.DataFrame:
        """The variables that were screened, indexed by their numbers."""
        variables = self.variables
        return variables[variables["left_out"].isna()].reset_index(drop=True)

    @property
    def _unordered(self) -> pd.Series:
        """Which kept variables have no correlations. Two categories (rank 1) do, after format 1."""
        has_order = (self._kept["rank"] == 1) & (self.manifest.format_version > 1)
        return (self._kept["kind"] == "categorical") & ~has_order

    def _numbered(self, names: Names | None) -> dict[str, int]:
        """Kept variables' numbers by name, in the order given; None means all."""
        known = {name: number for number, name in enumerate(self._kept["name"].tolist())}
        if names is None:
            return known
        one = isinstance(names, str) or not isinstance(names, Iterable)
        try:
            return {str(name): known[str(name)] for name in ([names] if one else names)}
        except KeyError as error:
            (name,) = error.args
        if reason := self.variables.set_index("name")["left_out"].get(name):
            raise InputError(f"{name!r} was left out of the screen: {reason}.")
        from hsicscreen.tables.names import suggestion

        hint = suggestion(name, self._kept["name"].to_numpy())
        raise InputError(f"The screen has no variable named {name!r}. {hint}")

    def _filter(
        self,
        involving: Names | None = None,
        among: Names | None = None,
        max_q: float | None = None,
        min_nhsic: float | None = None,
    ) -> Filter:
        if max_q is not None and not 0 <= max_q <= 1:
            raise InputError(f"max_q must lie between 0 and 1, and {max_q} does not.")
        second = None if among is None else self._numbered(among)
        first = second if involving is None else self._numbered(involving)
        return Filter((first, second), max_q, min_nhsic)

    def _edges(
        self,
        n: int | None = None,
        *,
        nonlinear: bool = False,
        max_q: float | None = None,
        **where: Any,
    ) -> pa.RecordBatchReader:
        """All the discoveries in the order of the files, or the n best in order of rank."""
        alpha = self.manifest.settings["alpha"]
        wanted = self._filter(max_q=alpha if max_q is None else max_q, **where)
        if n is not None:
            return self._files.best(
                _count(n), wanted, by_excess(self.manifest) if nonlinear else STRONGEST
            ).to_reader()
        batches = self._files.scan(wanted)
        if nonlinear:
            batches = (batch.filter(by_excess(self.manifest).admits(batch)) for batch in batches)
        return pa.RecordBatchReader.from_batches(self._files.schema, batches)


def _count(n: int) -> int:
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n must be a whole number, 1 or more, and {n!r} is not.")
    return int(n)


def load(directory: str | PathLike[str]) -> Result:
    """Open the finished screen in a folder.

    Parameters
    ----------
    directory : path
        The `out` of `screen`, or the `-o` of `hsicscreen run`.

    Raises
    ------
    InputError
        If the folder holds no screen, or one that has not finished.
    """
    return Result(directory)
