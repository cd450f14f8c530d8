"""The ways to show a pair under a screen's design, and a variable over time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from hsicscreen.errors import InputError
from hsicscreen.results.plots.canvas import BLUE, NAME_WIDTH, finish
from hsicscreen.results.plots.colors import Coloring
from hsicscreen.results.plots.genome import mark_genotypes
from hsicscreen.results.plots.scatter import Placement, draw_pair
from hsicscreen.results.text import printable

if TYPE_CHECKING:
    from hsicscreen.results.tested import TestedValues

TITLES = {
    "raw": "as read",
    "adjusted": "adjusted",
    "within": "within subjects",
    "between": "subject means",
}
#: More lines than this hide each other, so the longest series stand for the rest.
_MOST_SERIES = 30


@dataclass(frozen=True)
class Panels:
    tested: "TestedValues"
    #: What each variable is called in a plot.
    labels: dict[str, str]
    is_adjusted: bool
    #: Each variant's other allele, and the one that it counts.
    alleles: dict[str, tuple[str, str]]
    #: `StoredScreen.with_dates`.
    with_dates: Callable[[pd.DataFrame], pd.DataFrame]

    @cached_property
    def coloring(self) -> Coloring | None:
        return None if (color := self.tested.read.color) is None else Coloring.of(color)

    def kinds(self, x: str, y: str) -> list[str]:
        """The raw values, and then what was tested, with the most telling first."""
        if self.tested.read.design.subject is None:
            return ["raw", "adjusted"] if self.is_adjusted else ["raw"]
        if any(self.tested.is_steady(self.tested.read.values[name]) for name in (x, y)):
            return ["raw", "between"]
        return ["raw", "within", "between"]

    def pick(self, x: str, y: str, show: str | None) -> str:
        """The one panel that `show` asks for; by default what was tested."""
        kinds = self.kinds(x, y)
        if show is not None and show not in (choices := dict.fromkeys([*kinds, "adjusted"])):
            raise InputError(
                f"show is {show!r}, and this pair has {', '.join(map(repr, choices))}."
            )
        return show or kinds[:2][-1]

    def draw(self, ax: Axes, x: str, y: str, kind: str) -> Axes:
        tested, color = self.tested, self.tested.read.color
        is_raw = kind == "raw" or not self.is_adjusted
        pair = tested.read.values[[x, y]] if is_raw else tested.adjusted([x, y])
        # A trait is read against the genotypes as they are.
        variants = [name for name in (x, y) if name in self.alleles and kind != "within"]
        variants = [name for name in variants if is_numeric_dtype(pair[name]) and x != y]
        pair = pair.assign(**{name: tested.read.values[name] for name in variants})
        if kind == "within":
            pair = tested.within(pair)
        elif kind == "between":
            pair = tested.between(pair.where(pair.notna().all(axis=1)))
            color = None if color is None else tested.between(color.to_frame()).iloc[:, 0]
        pair = self.with_dates(pair) if is_raw and kind != "within" else pair
        colors = None
        if self.coloring and color is not None:
            colors = self.coloring(color.reindex(pair.index))
        draw_pair(ax, pair.rename(columns=self.labels), colors)
        for name in variants:
            axis = ax.xaxis if name == x else ax.yaxis
            mark_genotypes(axis, pair.dropna()[name], *self.alleles[name])
        return ax

    def draw_series(self, ax: Axes, name: str) -> Axes:
        """A line for each series of a variable's raw values."""
        read = self.tested.read
        if (time := read.time) is None:
            raise InputError("This screen's samples are no series. See --time.")
        values, series = read.values[name].dropna(), read.design.series
        placed = Placement.of(self.with_dates(values.to_frame())[name])
        series = np.zeros(len(time), int) if series is None else series
        points = pd.DataFrame({"value": placed.positions}, values.index)
        points = points.assign(time=time, series=pd.Series(series)).sort_values("time")
        points = points[points["series"].isin(points["series"].value_counts().index[:_MOST_SERIES])]
        style: dict[str, Any] = {
            "lw": 0.8,
            "alpha": 1 if series.max() == 0 else 0.6,
            "rasterized": True,
        }
        style["drawstyle"] = "default" if is_numeric_dtype(values) else "steps-mid"
        for _, line in points.groupby("series"):
            ax.plot(line["time"], line["value"], color="0.75" if self.coloring else BLUE, **style)
        if self.coloring and read.color is not None:
            colors = self.coloring(read.color[points.index])
            ax.scatter(points["time"], points["value"], 5, colors, lw=0, zorder=3, rasterized=True)
        if is_datetime64_any_dtype(time):
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        placed.mark(ax.yaxis, NAME_WIDTH // 2)
        return finish(ax, time.name, printable(self.labels.get(name, name), NAME_WIDTH))
