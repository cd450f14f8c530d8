"""The questions that a finished screen answers with a frame or a graph."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.files import Location, PathOrUrl
from hsicscreen.results.fragility import fragile
from hsicscreen.results.groups import clump, fresh_arcs, stored_arcs
from hsicscreen.results.loci import GenomeScan, genomic_lambda
from hsicscreen.results.matrices import spread
from hsicscreen.results.network import graph
from hsicscreen.results.nonlinear import excess
from hsicscreen.results.scan import scan
from hsicscreen.results.stored import Names, StoredScreen, row_count
from hsicscreen.results.targets import leaks_of, targets_of
from hsicscreen.results.values import RawValues, Tables
from hsicscreen.results.varp import varp_matrices
from hsicscreen.store.schema import MIRRORED

if TYPE_CHECKING:
    import networkx

    from hsicscreen.results.tested import TestedValues

#: The best features of a target, among which redundant ones are looked for.
GROUPED_FEATURES = 30


class Queries:
    """The part of `Result` that its plots, report and exports are made from.

    `tables` are those that were screened, by role: "table", "against" and "samples".
    """

    def __init__(
        self,
        directory: PathOrUrl,
        tables: Mapping[str, Any] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.stored = StoredScreen(directory, storage_options)
        self.manifest = self.stored.manifest
        # A bound method would make a cycle, and a temporary folder would outlive its result.
        compute = partial(self._computed, self.manifest.settings)
        self._values = RawValues(self.stored, tables or {}, compute)

    @staticmethod
    def _computed(settings: Mapping[str, Any], tables: Tables) -> Tables:
        """Tables that were given as `data`, in a form that can be read."""
        return tables

    @property
    def directory(self) -> Location:
        """The screen's folder."""
        return self.stored.path

    @property
    def variables(self) -> pd.DataFrame:
        """Every input variable, with the reason if it was left out."""
        return self.stored.variables()

    @property
    def pvalue_counts(self) -> pd.DataFrame:
        """How many of all the tests, kept or not, had each p-value."""
        return self.stored.frame("pvalue_counts.parquet")

    @property
    def genomic_lambda(self) -> float:
        """λ, the inflation of the median test as a χ². It is 1 if nearly all pairs are null."""
        return genomic_lambda(self.pvalue_counts)

    @cached_property
    def genome_scan(self) -> GenomeScan | None:
        """The places of its variants, if it sets variants against traits."""
        return GenomeScan.of(self.stored)

    @cached_property
    def targets(self) -> list[str]:
        """The variables of `target`, or the only one of `against`."""
        return targets_of(self.stored)

    def leaks(self) -> pd.DataFrame:
        """The features that give a target away, strongest first.

        Returns
        -------
        DataFrame
            The feature `x`, the target `y`, `through` and `r2`. Through "values", `r2` is an `r2_y`
            of 0.9 or more. Through "gaps", it is the share of being missing that y explains.
        """
        return self.stored.labels.beside(leaks_of(self.stored), x_label="x", y_label="y")

    def leads(self) -> pd.DataFrame:
        """Under `cis`, a row for each trait: its best variant, and the p-value of its window.

        Returns
        -------
        DataFrame
            `variable`, `n_tests`, `lead`, `pvalue` (having paid for all the window's tests) and
            `qvalue` (over these rows), and then the lead's position, alleles and effect.
        """
        if self.manifest.n_leads is None:
            raise InputError("Only a screen with --cis and two tables has leads.")
        return self.stored.frame("leads.parquet")

    def pairs(
        self,
        involving: Names | None = None,
        *,
        among: Names | None = None,
        max_q: float | None = None,
        min_nhsic: float | None = None,
        distinct_labels: bool = False,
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
        distinct_labels : bool
            Skip pairs whose variables share a label, such as two probes of one gene.
        columns : list of str, optional
            The columns to read; by default all.

        Returns
        -------
        DataFrame
            All the matching rows, in memory. `batches` gives them a piece at a time.
        """
        where = self.stored.filter(involving, among, max_q, min_nhsic, distinct_labels)
        return scan(self.stored, where, columns).read_pandas()

    def batches(
        self, involving: Names | None = None, *, columns: Sequence[str] | None = None, **where: Any
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows of `pairs`, which takes the same arguments, a row group at a time."""
        for batch in self.stored.rows(columns, involving=involving, **where):
            yield batch.to_pandas()

    def partners(
        self,
        variable: str,
        n: int | None = None,
        *,
        max_q: float | None = None,
        min_nhsic: float | None = None,
    ) -> pd.DataFrame:
        """One variable's pairs, by falling `nhsic` or, against a target, `r2_y`.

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
            The columns of `pairs`, with `partner` and any `label` in place of `x` and `y`. The
            partner counts as x, so `r2_y` is the share of `variable` that it explains.
        """
        rows = self.pairs([variable], max_q=max_q, min_nhsic=min_nhsic)
        rows = rows.iloc[np.argsort(-self.stored.ranking.of(rows), kind="stable")]
        rows = rows.reset_index(drop=True)
        x, y = rows.pop("x"), rows.pop("y")
        rows.insert(0, "partner", y.where(x == str(variable), x))
        if self.manifest.has_r2:
            rows = rows.assign(
                **{a: rows[a].where(x != str(variable), rows[b]) for a, b in MIRRORED.items()}
            )
        rows = rows if n is None else rows.head(row_count(n))
        return self.stored.labels.beside(rows, label="partner")

    def top(
        self,
        n: int = 20,
        *,
        nonlinear: bool = False,
        every_pair: bool = False,
        check: bool = True,
        data: Any = None,
        **where: Any,
    ) -> pd.DataFrame:
        """The strongest discoveries, best first: by `nhsic` or, against a target, by `r2_y`.

        A genome scan gives its most significant leads or, without `cis`, the peak of each locus.

        Parameters
        ----------
        n : int
            The most rows to return.
        nonlinear : bool
            Rank by `excess`, which is `nhsic` less the larger squared correlation, and drop pairs
            that have no more of it than chance or a monotone step gives. Three or more categories
            have no order for a trend to follow, so their pairs are not ranked.
            In a genome scan, keep the hits that are far more significant than their correlation.
        every_pair : bool
            Rank a genome scan's pairs as any others, with all the linked copies of each signal.
        check : bool
            Reread the raw values to fill in `fragile`.
        data : table, optional
            The input, if it has moved or was passed from memory.
        **where
            `involving`, `among`, `max_q`, `min_nhsic` and `distinct_labels`, as in `pairs`.
            `max_q` defaults to the screen's alpha.

        Returns
        -------
        DataFrame
            The columns of `pairs`, `excess` if nonlinear, and `fragile`: whether the hit rests on
            a handful of samples. If the input cannot be reread, `fragile` is null and
            `attrs["unchecked"]` says why. If variables have labels, `x_label` and `y_label`.
            A peak also has its variant's position and alleles. A lead has the columns of `leads`,
            with the variant as `x` and the trait as `y`.
        """
        if self.genome_scan and not every_pair:
            hits = self.genome_scan.hits(row_count(n), nonlinear, **where)
        else:
            hits = self.stored.edges(n, nonlinear=nonlinear, **where).read_pandas()
        hits = self.stored.labels.beside(hits, x_label="x", y_label="y")
        if nonlinear:
            hits["excess"] = excess(*(hits[c].to_numpy() for c in ("nhsic", "spearman", "pearson")))
        hits["fragile"] = pd.Series(pd.NA, hits.index, "boolean")
        if not check or hits.empty:
            return hits
        try:
            values = self._values.read(names := [*hits["x"], *hits["y"]], data, hits)
            if self.manifest.sampling.time:  # A jump is one sample among changes.
                values = self._values.tested(names, data).adjusted(list(values))
        except InputError as error:
            if data is not None:
                raise
            hits.attrs["unchecked"] = str(error)
        else:
            # A set's leading component need not show its dependence at all.
            single = ~hits[["x", "y"]].isin(self.stored.sets).any(axis=1)
            hits.loc[single, "fragile"] = fragile(hits[single], values, self.manifest.settings)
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
            correlations is 1. In that of `r2_y`, each row's variable explains each column's.
        """
        return spread(self.stored, column, variables, against)

    def groups(
        self, min_nhsic: float = 0.8, *, min_r2: float | None = None, data: Any = None
    ) -> pd.DataFrame:
        """Groups of redundant variables, each with a representative that can stand for it.

        Parameters
        ----------
        min_nhsic : float
            Each member and its representative are a discovery at least this strong. For normal
            variables, the default is a correlation of about 0.95.
        min_r2 : float, optional
            In place of that, the representative explains at least this share of each member.
            Against a target, this groups the 30 best features, from their raw values.
        data : table, optional
            For that case, the input, if it has moved or was passed from memory.

        Returns
        -------
        DataFrame
            A row per grouped variable: `group`, `name`, `representative`, and `nhsic` or `r2`.
        """
        names = list(self.stored.kept["name"])
        if min_r2 is not None and not 0 < min_r2 <= 1:
            raise InputError(f"min_r2 must be above 0 and at most 1, and {min_r2} is not.")
        if min_r2 is not None and self.targets:
            best = self.stored.edges(GROUPED_FEATURES * len(self.targets)).read_pandas()
            names = [x for x in best["x"].unique() if x not in self.stored.sets][:GROUPED_FEATURES]
            arcs = fresh_arcs(self.tested(names, data, None), names)
            groups = clump(arcs, names, "r2", min_r2, is_ranked=True)
        elif self.manifest.n_left is not None:
            raise InputError(
                "Groups need a screen of all pairs, with no --against or --target."
                + " With --min-r2, the target's best features are grouped." * bool(self.targets)
            )
        elif min_r2 is None:
            arcs = stored_arcs(self.stored.edges(min_nhsic=min_nhsic), names, "nhsic", "nhsic")
            groups = clump(arcs, names, "nhsic", min_nhsic)
        elif self.manifest.has_r2:
            arcs = stored_arcs(self.stored.edges(), names, "r2_y", "r2_x")
            groups = clump(arcs, names, "r2", min_r2)
        else:
            raise InputError("--min-r2 needs a screen that was run with --r2.")
        return self.stored.labels.beside(groups, label="name")

    def to_networkx(self, n: int | None = None, **selection: Any) -> "networkx.Graph":
        """The discoveries as an undirected graph.

        Parameters
        ----------
        n : int, optional
            Keep the n strongest edges; by default all.
        **selection
            `nonlinear`, and the conditions of `top`.

        Returns
        -------
        networkx.Graph
            Edges carry the columns of `pairs`, and `nhsic` again as `weight`.
        """
        return graph(self.stored.edges(n, **selection), self.stored.kept)

    def to_anndata(
        self,
        adata: Any,
        columns: Names = ("nhsic", "qvalue"),
        *,
        prefix: str = "",
        **selection: Any,
    ) -> Any:
        """Add the discoveries to `adata.varp`, as sparse symmetric matrices over all its genes.

        Parameters
        ----------
        adata : AnnData
            It is changed in place. Genes are matched by name, so it may have more or fewer than
            were screened, in any order.
        columns : str or list of str
            A matrix is made from each of these columns of `pairs`, under its name. A pair that is
            left out reads as 0, so `pvalue` and `qvalue` become `neg_log10_pvalue` and
            `neg_log10_qvalue`.
        prefix : str
            Goes before each name, to keep several screens apart.
        **selection
            `n`, `nonlinear`, and the conditions of `top`.

        Returns
        -------
        AnnData
            `adata` itself.
        """
        if not hasattr(adata, "varp"):
            raise InputError(f"to_anndata takes an AnnData, and this is a {type(adata).__name__}.")
        wanted = [columns] if isinstance(columns, str) else list(columns)
        edges = self.stored.edges(**selection)
        for name, matrix in varp_matrices(self.stored, edges, adata.var_names, wanted).items():
            adata.varp[prefix + name] = matrix
        return adata

    def tested(self, variables: Names, data: Any, color: str | None) -> "TestedValues":
        """What the plots draw from: `values`, with the design and a column to colour by."""
        return self._values.tested(self.stored.numbered(variables), data, color)

    def values(self, variables: Names, *, adjusted: bool = False, data: Any = None) -> pd.DataFrame:
        """The raw values of some variables among the screen's samples.

        A set gives its leading principal component.

        Parameters
        ----------
        variables : str or list of str
        adjusted : bool
            Give numeric variables as the estimates saw them: without strata, covariates, trends
            and seasons, and as changes where a series wanders. With a variant on X among them,
            all are without sex too.
        data : table or dict, optional
            The input, if it has moved or was passed from memory. A dict gives several tables by
            role: "table", "against" and "samples".
        """
        names = list(self.stored.numbered(variables))
        if adjusted and names and self.stored.changes_values:
            return self._values.tested(names, data).adjusted(names)
        return self.stored.with_dates(self._values.read(names, data))
