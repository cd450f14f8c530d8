"""The plots that only a genome scan has."""

from contextlib import suppress
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from hsicscreen.errors import InputError
from hsicscreen.results.loci import GenomeScan
from hsicscreen.results.plots.canvas import LITERAL, new_axes, say
from hsicscreen.results.plots.genome import draw_locus, draw_manhattan
from hsicscreen.results.queries import Queries

#: The peaks that a Manhattan plot marks, and the variants of a locus whose linkage is found.
MARKED, LINKED = 15, 600


class ScanPlots:
    def __init__(self, result: Queries) -> None:
        self._result = result

    def manhattan(self, trait: str | None = None, *, ax: Axes | None = None) -> Axes:
        """The p-values of a genome scan's kept pairs along the genome, or those of one trait.

        The best leads or peaks are marked. The dashed line is where pairs become discoveries.
        """
        scan, labels, only = self._scan(), self._result.stored.labels, trait and [trait]
        peaks = scan.hits(MARKED, False, involving=only)
        names = peaks[scan.trait if trait is None and len(scan.traits) > 1 else scan.variant]
        pvalues = peaks.get("pair_pvalue", peaks["pvalue"])
        peaks = peaks.assign(name=names.map(labels.shown(names)), pvalue=pvalues)
        batches = scan.placed([scan.variant, "pvalue"], involving=only)
        ax = draw_manhattan(ax or new_axes(10, 3.8), scan.variants, batches, peaks, self._cut())
        title = [*labels.shown(map(str, only or ())).values()]
        if self._result.manifest.n_rows < self._result.manifest.n_pairs:
            title.append("only the pairs that were kept")
        ax.set_title(": ".join(title), size="medium", **LITERAL)
        return ax

    def locus(
        self, name: str, trait: str | None = None, *, ax: Axes | None = None, data: Any = None
    ) -> Axes:
        """One trait's p-values around a variant, coloured by linkage with it.

        A green line or band marks the trait itself. Without the input there are no colours.

        Parameters
        ----------
        name : str
            A trait, for the locus of its best variant; or a variant.
        trait : str, optional
            With a variant, the trait to show; by default the one that it goes with best.
        """
        scan, ax = self._scan(), ax or new_axes(7, 3.8)
        if (found := self.locus_rows(name, trait)) is None:
            return say(ax, "No pairs to show")
        rows, lead, trait = found
        rows["linkage"] = float("nan")
        with suppress(*([InputError] if data is None else [])):
            values = self._result.values([lead, *rows.index[:LINKED]], data=data)
            values = values.select_dtypes("number")
            if lead in values:
                rows["linkage"] = values.corrwith(values[lead]) ** 2
        place = scan.traits.loc[trait].rename(self._result.stored.labels.shown([trait])[trait])
        return draw_locus(ax, rows, lead, place, self._cut())

    def locus_rows(self, name: str, trait: str | None) -> tuple[pd.DataFrame, str, str] | None:
        """The pairs of `locus` by variant, best first, and its lead and trait."""
        scan, stored = self._scan(), self._result.stored
        among = None if trait is None else [trait]
        best = scan.hits(1, False, max_q=1, involving=[name], among=among)
        if best.empty or best[["chromosome", "base"]].isna().any(axis=None):
            return None
        lead, trait, chromosome, base = best.loc[
            0, [scan.variant, scan.trait, "chromosome", "base"]
        ]
        batches = [*scan.placed([scan.variant, "pvalue"], involving=[trait])]
        if not batches or lead not in (rows := pd.concat(batches).set_index(scan.variant)).index:
            return None
        if stored.manifest.n_leads is None:
            is_near = (rows["chromosome"] == chromosome) & (
                (rows["base"] - base).abs() <= scan.radius
            )
            rows = rows[is_near.fillna(False)]
        return rows.sort_values("pvalue", kind="stable"), lead, trait

    def _scan(self) -> GenomeScan:
        if (scan := self._result.genome_scan) is None:
            raise InputError(
                "This plot needs a genome scan: genotypes with positions against traits, or --cis"
                " with two tables."
            )
        return scan

    def _cut(self) -> float | None:
        """The largest p-value of a discovery."""
        counts = self._result.pvalue_counts
        found = counts["pvalue"][counts["qvalue"] <= self._result.manifest.settings["alpha"]]
        return found.max() if len(found) else None
