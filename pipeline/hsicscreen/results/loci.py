"""A genome scan's pairs by their places: the leads of its windows, or the peak of each locus."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import pandas as pd

from hsicscreen.results.nonlinear import beyond_trend
from hsicscreen.results.stored import Names, StoredScreen
from hsicscreen.store.schema import OF_VARIANT

#: A peak is the best of its trait within this many bases, or as many as this many variants span.
_LEAST_RADIUS, _VARIANTS_IN_RADIUS = 10**6, 20
#: Hits are compared by stretches, of which this many make up that radius.
_STRETCHES = 4


@dataclass(frozen=True)
class GenomeScan:
    """A screen of variants, which have positions, against traits."""

    stored: StoredScreen
    #: The columns of `pairs` that hold each.
    variant: str
    trait: str

    @classmethod
    def of(cls, stored: StoredScreen) -> Self | None:
        """None for any other screen."""
        if stored.manifest.n_leads is not None:
            return cls(stored, "x", "y")
        n_left = stored.manifest.n_left
        if n_left is None or stored.sets or not {"is_variant", "base"} <= stored.variable_columns:
            return None
        is_placed = stored.kept["is_variant"] & stored.kept["chromosome"].notna()
        is_placed &= stored.kept["base"].notna()
        has_left, has_right = is_placed[:n_left].any(), is_placed[n_left:].any()
        return cls(stored, *("xy" if has_left else "yx")) if has_left != has_right else None

    @cached_property
    def variants(self) -> pd.DataFrame:
        """`OF_VARIANT`, by name."""
        return self._side(self.variant).reindex(columns=OF_VARIANT)

    @cached_property
    def traits(self) -> pd.DataFrame:
        """Their places by name, where they have any."""
        return self._side(self.trait).reindex(columns=["chromosome", "base", "end"])

    @cached_property
    def radius(self) -> float:
        """Of a locus, in bases. Sparse markers belong to crosses, whose linkage reaches far."""
        bases = self.variants.groupby("chromosome")["base"]
        spacing = (bases.max() - bases.min()).sum() / len(self.variants)
        return max(_LEAST_RADIUS, _VARIANTS_IN_RADIUS * float(spacing))

    def placed(self, columns: list[str] | None, **where: Any) -> Iterator[pd.DataFrame]:
        """Batches of the tested pairs that meet some conditions, each with `OF_VARIANT`."""
        for batch in self.stored.rows(columns, **where):
            yield batch.to_pandas().dropna(subset="pvalue").join(self.variants, on=self.variant)

    def hits(
        self, n: int, nonlinear: bool, max_q: float | None = None, **where: Any
    ) -> pd.DataFrame:
        """The n most significant leads or, where those cannot answer, peaks."""
        max_q = self.stored.manifest.settings["alpha"] if max_q is None else max_q
        conditions = self.stored.filter(max_q=max_q, **where)
        of_traits = self.traits.index.get_indexer([*(conditions.first or ())]).min(initial=0) >= 0
        is_plain = where.get("among") is None and not where.get("distinct_labels")
        if self.stored.manifest.n_leads is not None and of_traits and is_plain:
            hits = self._leads(nonlinear, max_q, conditions.first, conditions.min_nhsic)
        else:
            hits = self._peaks(nonlinear, max_q=max_q, **where)
        return _best_first(hits).head(n).reset_index(drop=True)

    def _side(self, column: str) -> pd.DataFrame:
        kept, n_left = self.stored.kept.set_index("name"), self.stored.manifest.n_left
        return kept[:n_left] if column == "x" else kept[n_left:]

    def _leads(
        self, nonlinear: bool, max_q: float, traits: Names | None, min_nhsic: float | None
    ) -> pd.DataFrame:
        leads = self.stored.frame("leads.parquet").rename(columns={"lead": "x", "variable": "y"})
        leads = leads[["x", *leads.columns.drop("x")]][leads["qvalue"] <= max_q]
        if traits is not None:
            leads = leads[leads["y"].isin([*traits])]
        if min_nhsic is not None:
            leads = leads[leads["nhsic"] >= min_nhsic]
        return leads[beyond_trend(self.stored, leads, leads["pair_pvalue"])] if nonlinear else leads

    def _peaks(self, nonlinear: bool, **where: Any) -> pd.DataFrame:
        """The pairs that no better one of their trait lies near. It holds one for each stretch."""
        keys = [self.trait, "chromosome", "stretch"]
        best = self.stored.rows(**where).schema.empty_table().to_pandas()
        best = best.join(self.variants, on=self.variant).assign(stretch=0)
        for rows in self.placed(None, **where):
            is_placed = rows[["chromosome", "base"]].notna().all(axis=1)
            stretch = rows["base"].astype(float) * _STRETCHES // self.radius
            # A variant without a place is a locus of its own, far from any other.
            own = -(2 * _STRETCHES + 1) * (1 + self.variants.index.get_indexer(rows[self.variant]))
            rows["stretch"] = np.where(is_placed, stretch, own).astype(int)
            best = _best_first(pd.concat([best, rows]) if len(best) else rows).drop_duplicates(keys)
        stretches = best[keys].fillna({"chromosome": ""})
        places = pd.MultiIndex.from_frame(stretches)
        is_peak = np.ones(len(best), bool)
        for step in range(-_STRETCHES, _STRETCHES + 1):
            beside = stretches.assign(stretch=best["stretch"] + step)
            rival = places.get_indexer(pd.MultiIndex.from_frame(beside))
            is_peak &= (rival < 0) | (rival >= np.arange(len(best)))
        peaks = best[is_peak].drop(columns="stretch")
        return peaks[beyond_trend(self.stored, peaks, peaks["pvalue"])] if nonlinear else peaks


def genomic_lambda(pvalue_counts: pd.DataFrame) -> float:
    """The χ² on one degree of freedom that the median p-value stands for, over its null median.

    Examples
    --------
    >>> counts = pd.DataFrame({"pvalue": [0.01, 0.4, 0.9], "count": [1, 5, 1]})
    >>> round(genomic_lambda(counts), 2)
    1.56
    """
    below = pvalue_counts["count"].cumsum().to_numpy()
    if not len(below):
        return math.nan
    median = pvalue_counts["pvalue"].iloc[below.searchsorted(below[-1] / 2)]
    return (NormalDist().inv_cdf(median / 2) / NormalDist().inv_cdf(0.25)) ** 2


def _best_first(hits: pd.DataFrame) -> pd.DataFrame:
    return hits.sort_values(["pvalue", "nhsic"], ascending=[True, False], kind="stable")
