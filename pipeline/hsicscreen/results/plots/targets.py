"""The plots of a screen against a target."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hsicscreen.errors import InputError
from hsicscreen.results.plots.canvas import (
    ACCENT,
    BLUE,
    LITERAL,
    NAME_WIDTH,
    finish,
    flat_axes,
    grid,
    label_ticks,
    new_axes,
    say,
)
from hsicscreen.results.plots.profiles import draw_profile
from hsicscreen.results.plots.scatter import caption
from hsicscreen.results.queries import Queries
from hsicscreen.results.targets import are_leaks, coverage_notes
from hsicscreen.results.text import printable

#: The height of a bar, and of the axis below the bars.
_BAR_INCHES, _AXIS_INCHES = 0.24, 0.7


def bars_height(count: int) -> float:
    return _AXIS_INCHES + _BAR_INCHES * count


class TargetPlots:
    _result: Queries

    def ranking(self, target: str | None = None, n: int = 20, *, ax: Axes | None = None) -> Axes:
        """A bar for each of a target's n best features. Likely leaks stand out in colour."""
        target, stored = self._target(target), self._result.stored
        hits = self._features(target, n)
        ax = ax or new_axes(7, bars_height(len(hits)))
        if hits.empty:
            return say(ax, "No feature is a discovery")
        shown = stored.labels.shown([*hits["x"], target])
        column, meaning = "nhsic", f"nhsic with {printable(shown[target], NAME_WIDTH)}"
        if stored.manifest.ranks_by_r2:
            column, meaning = "r2_y", f"share of {printable(shown[target], NAME_WIDTH)} explained"
        lengths = hits[column].fillna(hits["nhsic"])
        colors = np.where(are_leaks(stored, hits, self._result.leaks()), ACCENT, BLUE)
        bars = ax.barh(range(len(hits)), lengths, 0.72, color=colors)
        notes = np.where(hits[column].isna(), " (nhsic)", coverage_notes(stored, hits))
        texts = [f"{length:.3f}{note}" for length, note in zip(lengths, notes, strict=True)]
        ax.bar_label(bars, texts, padding=3, size="small")
        label_ticks(ax.yaxis, hits["x"].map(shown), 2 * NAME_WIDTH)
        ax.set(ylim=(len(hits) - 0.4, -0.6), xlim=(0, 1.1 * max(lengths.max(), 0.01)))
        ax.tick_params(axis="y", length=0)
        return finish(ax, meaning, "")

    def target(
        self,
        name: str | None = None,
        n: int = 12,
        *,
        target: str | None = None,
        ax: Axes | None = None,
        axes: Iterable[Axes] | None = None,
        data: Any = None,
    ) -> Any:
        """A target's mean, its rate or the shares of its classes, along features.

        Numbers lie by their ranks, and a feature's gaps get a place of their own.

        Parameters
        ----------
        name : str, optional
            A target, for a grid of its n best features on `axes`; or one feature, on `ax`. By
            default the first target.
        target : str, optional
            With a feature, which of several targets to show.

        Returns
        -------
        Axes, or for a grid an ndarray of them
        """
        if name is None or str(name) in self._result.targets:
            target = self._target(target if name is None else name)
            hits = self._features(target, n if ax is None else 1)
            if ax is None:
                return self.profiles(hits, axes=axes, data=data)
        else:
            target = self._target(target)
            hits = self._result.pairs([name], among=[target]).reindex([0]).assign(x=name, y=target)
        return self.profiles(hits, axes=[ax or new_axes(5, 3.5)], data=data)[0]

    def profiles(
        self, hits: pd.DataFrame, *, axes: Iterable[Axes] | None = None, data: Any = None
    ) -> np.ndarray:
        """A panel of `target` for each of some pairs of a feature x and one target y."""
        stored, names = self._result.stored, [*map(str, hits["x"]), *map(str, hits["y"])]
        values, shown = (
            self._result.tested(names, data, None).read.values,
            stored.shown(names),
        )
        flat = flat_axes(grid(len(hits)) if axes is None else axes, len(hits))
        for ax, row in zip(flat, hits.to_dict("records"), strict=False):
            x, y = (values[str(row[side])].rename(shown[str(row[side])]) for side in "xy")
            draw_profile(ax, x, y, partial(self._spelled, str(row["x"])))
            ax.set_title(caption(row), size="small")
        for ax in flat[len(hits) :]:
            say(ax, "" if len(hits) else "No feature is a discovery")
        if len(hits) and (bars := flat[0].containers) and flat[0].patches:
            # Beside one panel, or below a grid.
            owner, place = flat[0].figure, {"loc": "outside lower center", "ncols": 6}
            if len(flat) == 1 or owner.get_layout_engine() is None:
                owner, place = flat[len(hits) - 1], {"loc": "upper left", "bbox_to_anchor": (1, 1)}
            labels = [each.get_label() for each in bars]
            legend = owner.legend(bars, labels, frameon=False, fontsize="small", **place)
            for text in legend.get_texts():
                text.update(LITERAL)
        return flat

    def _target(self, name: str | None) -> str:
        targets = self._result.targets
        if not targets:
            raise InputError("This plot needs a screen with --target.")
        if name is not None and str(name) not in targets:
            raise InputError(f"{name!r} is not a target of this screen, as {targets[0]!r} is.")
        return targets[0] if name is None else str(name)

    def _features(self, target: str, n: int) -> pd.DataFrame:
        return self._result.stored.edges(n, involving=[target]).read_pandas()

    def _spelled(self, name: str, numbers: np.ndarray) -> list[str]:
        """Some values of a numeric variable, which may stand for dates, as short text."""
        values = self._result.stored.with_dates(pd.DataFrame({name: numbers}))[name]
        if pd.api.types.is_datetime64_any_dtype(values):
            is_long = len(values) and np.ptp(values) > pd.Timedelta(days=len(values))
            return values.dt.strftime("%Y-%m-%d" if is_long else "%m-%d %H:%M").tolist()
        if not pd.api.types.is_numeric_dtype(values):
            return [str(value).removeprefix("0 days ")[:5] for value in values]
        for digits in range(3, 17):
            texts = [
                f"{v:.0f}" if 10**digits <= abs(v) < 1e7 else f"{v:.{digits}g}" for v in values
            ]
            if len(set(texts)) == len(texts):
                break
        return texts
