"""`result.plot`: fetches what each plot needs, and hands it to the module that draws it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hsicscreen.results.nonlinear import by_excess
from hsicscreen.results.plots.canvas import flat_axes, grid, new_axes, row_above_strips, say
from hsicscreen.results.plots.heatmap import draw_heatmap
from hsicscreen.results.plots.network import draw_network
from hsicscreen.results.plots.panels import TITLES, Panels
from hsicscreen.results.plots.scans import ScanPlots
from hsicscreen.results.plots.scatter import caption
from hsicscreen.results.plots.significance import draw_histogram, draw_null, draw_qq
from hsicscreen.results.plots.spearman import draw_versus_spearman
from hsicscreen.results.plots.targets import TargetPlots
from hsicscreen.results.queries import Queries
from hsicscreen.results.scan import STRONGEST, Filter, best

#: The most variables that a heatmap picks for itself; more cannot be labelled legibly.
HEATMAP_VARIABLES = 40

#: The exact test of one pair takes seconds at this many samples, so a taller table is cut to it.
NULL_SAMPLES = 5000


class Plots(ScanPlots, TargetPlots):
    """Plots of one screen. Each draws on the axes given, or on a new figure, and returns them.

    Those that show raw values take `data=`, as `Result.values` does.
    """

    def __init__(self, result: Queries) -> None:
        super().__init__(result)
        self._label = f"nhsic ({result.manifest.estimator})"

    def pair(
        self,
        x: str,
        y: str,
        *,
        color: str | None = None,
        show: str | None = None,
        ax: Axes | None = None,
        data: Any = None,
    ) -> Axes:
        """One pair's values, drawn to suit continuous, count or categorical variables.

        A new figure has the raw values beside what was tested, and a series over time below them.

        Parameters
        ----------
        x, y : str
        color : str, optional
            A variable, or any column that `strata` could name, to colour the samples by.
        show : {"raw", "adjusted", "within", "between"}, optional
            One panel only. The last two need subjects. On a given `ax` the default is what was
            tested.

        Returns
        -------
        Axes
            Those of what was tested.
        """
        x, y = str(x), str(y)
        panels = self._panels([x, y], data, color)
        main, is_alone = panels.pick(x, y, show), ax is not None or show is not None
        kinds = [main] if is_alone else panels.kinds(x, y)
        names = [x, y] if self._result.manifest.sampling.time and not is_alone else []
        row, below = ([ax], []) if ax else row_above_strips(len(kinds), len(names))
        for each, kind in zip(row, kinds, strict=True):
            panels.draw(each, x, y, kind)
            if len(panels.kinds(x, y)) > 1:
                each.set_title(TITLES[kind], size="small")
        for each, name in zip(below, names, strict=True):
            panels.draw_series(each, name).label_outer()
        if panels.coloring:
            panels.coloring.explain(row[-1], ax is None)
        return row[kinds.index(main)]

    def series(
        self,
        *variables: str,
        color: str | None = None,
        axes: Iterable[Axes] | None = None,
        data: Any = None,
    ) -> np.ndarray:
        """The raw values of some variables over time, with a panel for each."""
        names = list(map(str, variables))
        panels = self._panels(names, data, color)
        flat = flat_axes(
            row_above_strips(0, len(names))[1] if axes is None else axes, len(names), "variables"
        )
        for ax, name in zip(flat, names, strict=False):
            panels.draw_series(ax, name)
            if axes is None:
                ax.label_outer()
        if panels.coloring and names:
            panels.coloring.explain(flat[0], axes is None)
        return flat

    def top(
        self,
        n: int = 12,
        *,
        nonlinear: bool = False,
        color: str | None = None,
        show: str | None = None,
        axes: Iterable[Axes] | None = None,
        data: Any = None,
        **where: Any,
    ) -> np.ndarray:
        """A grid of the pairs of `Result.top`, which takes the same arguments."""
        hits = self._result.top(n, nonlinear=nonlinear, data=data, **where)
        return self.pairs(hits, color=color, show=show, axes=axes, data=data)

    def pairs(
        self,
        hits: pd.DataFrame,
        *,
        color: str | None = None,
        show: str | None = None,
        axes: Iterable[Axes] | None = None,
        data: Any = None,
    ) -> np.ndarray:
        """A grid with a panel for each of some rows of `Result.pairs` or `Result.top`.

        `color` and `show` are those of `pair`. Where a screen did not test the raw values, a new
        figure has them to the left of each panel.

        Returns
        -------
        ndarray of Axes
            Flat. Spare panels are hidden.
        """
        panels = self._panels([*hits["x"], *hits["y"]], data, color)
        is_own_figure = axes is None
        if is_own_figure and show is None and self.has_two_panels:
            both = grid(2 * max(1, len(hits))).ravel()
            self._fill(both[::2], panels, hits, "raw")
            axes = both[1::2]
        flat = flat_axes(grid(len(hits)) if axes is None else axes, len(hits))
        self._fill(flat, panels, hits, show)
        if panels.coloring and len(hits):
            panels.coloring.explain(flat[len(hits) - 1], is_own_figure)
        return flat

    @property
    def has_two_panels(self) -> bool:
        """Whether what was tested looks other than the raw values."""
        return self._result.stored.changes_values or bool(self._result.manifest.sampling.subject)

    def heatmap(self, variables: Iterable[str] | None = None, *, ax: Axes | None = None) -> Axes:
        """`nhsic` among some variables, clustered. By default, those of the strongest pairs."""
        if variables is None and self._result.manifest.n_variables > HEATMAP_VARIABLES:
            ends = best(self._result.stored, HEATMAP_VARIABLES**2, Filter(), STRONGEST, ["x", "y"])
            variables = pd.unique(ends.to_pandas().to_numpy().ravel())[:HEATMAP_VARIABLES]
        matrix = self._result.matrix("nhsic", variables)
        matrix = self._labelled(self._labelled(matrix).T).T
        return draw_heatmap(ax or new_axes(7.5, 6.5), matrix, self._label)

    def versus_spearman(self, *, hits: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
        """`nhsic` against |Spearman's ρ|, with `hits` or the top nonlinear ones ringed."""
        hits = self._result.top(nonlinear=True, check=False) if hits is None else hits
        batches = self._result.stored.rows(["spearman", "nhsic"])
        return draw_versus_spearman(ax or new_axes(6.0, 4.5), batches, hits, self._label)

    def pvalues(self, *, ax: Axes | None = None) -> Axes:
        """A histogram of the p-values of all tests, whichever rows were kept."""
        return draw_histogram(ax or new_axes(4.5, 3.5), self._result.pvalue_counts)

    def qq(self, *, ax: Axes | None = None) -> Axes:
        """The p-values of all tests against those that independent pairs would give."""
        alpha = self._result.manifest.settings["alpha"]
        ax = draw_qq(ax or new_axes(4.5, 3.5), self._result.pvalue_counts, alpha)
        if self._result.genome_scan and self._result.manifest.n_tests:
            ax.set_title(f"λ = {self._result.genomic_lambda:.2f}", size="small")
        return ax

    def null(
        self, x: str, y: str, *, resamples: int = 1999, ax: Axes | None = None, data: Any = None
    ) -> Axes:
        """One pair's own permutation null, with the observed value marked.

        That is the best view's surprise under the multiscale test, and HSIC under a single kernel.
        This is a fresh `hsic_test` with the screen's kernel, and on raw values that it takes as
        independent. Over 5,000 samples are cut to a random 5,000. The title says when either
        applies.
        """
        from hsicscreen.pair import hsic_test

        settings = self._result.manifest.settings
        pair = self._values(x, y, data).dropna()
        caveats = ["unadjusted"] if self._result.stored.adjusts else []
        if self._result.manifest.has_three_kernels or self._result.stored.sets & {str(x), str(y)}:
            caveats.append("another test than the screen's")
        if len(pair) > NULL_SAMPLES:
            caveats.append(f"{NULL_SAMPLES:,} of {len(pair):,} samples")
            pair = pair.sample(NULL_SAMPLES, random_state=np.random.default_rng(settings["seed"]))
        test = hsic_test(
            *(values for _, values in pair.items()),
            **{key: settings[key] for key in ("kernel", "bandwidth", "ranks", "estimator")},
            resamples=resamples,
            tail=False,
            rng=settings["seed"],
        )
        return draw_null(ax or new_axes(4.5, 3.5), test, list(pair), caveats)

    def network(
        self,
        n: int = 60,
        *,
        hits: pd.DataFrame | None = None,
        ax: Axes | None = None,
        **selection: Any,
    ) -> Axes:
        """`hits`, or the pairs that `Result.top` selects, as a network."""
        hits = self._result.top(n, check=False, **selection) if hits is None else hits
        nonlinear = by_excess(self._result.stored).admits(hits)
        shown = self._result.stored.labels.shown([*hits["x"], *hits["y"]])
        edges = hits.assign(x=hits["x"].map(shown), y=hits["y"].map(shown))
        return draw_network(ax or new_axes(9.0, 7.0), edges, nonlinear)

    def _panels(self, names: list[str], data: Any, color: str | None) -> Panels:
        stored = self._result.stored
        tested = self._result.tested(names, data, color)
        alleles = stored.kept.reindex(columns=["name", "other_allele", "effect_allele"]).dropna()
        known = {name: (a, b) for name, a, b in alleles[alleles["name"].isin(names)].to_numpy()}
        return Panels(
            tested,
            stored.shown(names),
            stored.changes_values,
            known,
            stored.with_dates,
        )

    def _fill(self, axes: np.ndarray, panels: Panels, hits: pd.DataFrame, show: str | None) -> None:
        for ax, row in zip(axes, hits.to_dict("records"), strict=False):
            kind = panels.pick(row["x"], row["y"], show)
            # The estimates are those of the adjusted values, however they are shown.
            has_caption = kind != "raw" if panels.is_adjusted else kind in ("raw", "adjusted")
            lines = [TITLES[kind]] * self.has_two_panels + [caption(row)] * has_caption
            panels.draw(ax, row["x"], row["y"], kind).set_title("\n".join(lines), size="small")
        for ax in axes[len(hits) :]:
            say(ax, "" if len(hits) else "No pairs to show")

    def _values(self, x: str, y: str, data: Any) -> pd.DataFrame:
        values = self._result.tested([x, y], data, None).read.values[[str(x), str(y)]]
        return values.rename(columns=self._result.stored.shown(values))

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With columns that go by the labels of their variables."""
        return frame.rename(columns=self._result.stored.labels.shown(frame.columns))
