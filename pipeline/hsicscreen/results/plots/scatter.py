"""One pair's values: points for measurements, bubbles for counts and categories, or strips."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, MultipleLocator, ScalarFormatter

from hsicscreen.results.plots.canvas import (
    ACCENT,
    BLUE,
    DENSITY,
    NAME_WIDTH,
    finish,
    label_ticks,
    say,
)
from hsicscreen.results.text import FRAGILE_MARK, printable

#: A variable with no more distinct values than this is discrete. Rarer categories are pooled.
LEVELS = 12

#: Past this many samples, points hide each other and hexagonal bins take over.
CROWD = 5000

#: The share of the gap between two levels that a strip fills.
STRIP_WIDTH = 0.6

#: Square points that all of a panel's bubbles may cover together.
BUBBLE_INK = 3000

#: A level with fewer samples gets no bar for its median, which would only hide them.
LEAST_FOR_MEDIAN = 5

#: Characters of category names that fit side by side under a panel.
UPRIGHT_CHARACTERS = 24

#: Beyond this power of ten, either way, matplotlib's own arithmetic may overflow.
MOST_DIGITS = 100

#: The dates that matplotlib can name, and the step between ticks on most of a day.
_CALENDAR, _HOURS_APART = np.array(["0001-01-02", "9999-12-31"], "datetime64[D]"), 6


@dataclass(frozen=True)
class Placement:
    """Where a variable's samples lie along an axis."""

    positions: np.ndarray
    #: The least gap between the levels of a discrete variable, and 0 for any other.
    gap: float = 0.0
    categories: tuple[str, ...] = ()
    #: NumPy's letter: M for dates, which lie at days, and m for times of day, which lie at hours.
    kind: str = ""

    @classmethod
    def of(cls, values: pd.Series) -> "Placement":
        if (kind := values.dtype.kind) in "Mm":
            plain = dates.date2num(values) if kind == "M" else values / pd.Timedelta(hours=1)
            return replace(cls.of(pd.Series(plain)), kind=kind)
        if not pd.api.types.is_numeric_dtype(values):
            codes, names = pd.factorize(values, sort=True)
            common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:LEVELS])
            places = np.full(len(names), len(common))
            places[common] = range(len(common))
            others = [f"({len(names) - LEVELS} more)"] if len(names) > LEVELS else []
            return cls(places[codes].astype(float), 1.0, (*map(str, names[common]), *others))
        positions = values.to_numpy(float)
        levels = np.unique(positions)
        if len(levels) > min(LEVELS, len(positions) / 2):
            return cls(positions)
        return cls(positions, np.diff(levels).min(initial=np.ptp(levels) or 1.0))

    def jittered(self, rng: np.random.Generator) -> np.ndarray:
        """Each level's samples, spread across a strip."""
        half = STRIP_WIDTH * self.gap / 2
        return self.positions + rng.uniform(-half, half, len(self.positions))

    def mark(self, axis: Axis, width: int, **style: Any) -> None:
        if self.categories:
            label_ticks(axis, self.categories, width, **style)
        elif self.kind == "M":
            axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
            axis.get_offset_text().set_fontsize("x-small")
            # Margins must not reach beyond the calendar, as they would from the year 9999.
            first, last = np.clip(axis.get_view_interval(), *dates.date2num(_CALENDAR))
            axis.axes.set(**{"xlim" if axis is axis.axes.xaxis else "ylim": (first, last)})
        elif self.kind == "m":
            is_long = np.ptp(self.positions) > _HOURS_APART * 2
            axis.set_major_locator(MultipleLocator(_HOURS_APART) if is_long else MaxNLocator(4))
            axis.set_major_formatter(lambda at, _: "{}:{:02}".format(*divmod(round(60 * at), 60)))
        else:
            whole = bool((self.positions % 1 == 0).all())
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
            formatter = ScalarFormatter()
            formatter.set_powerlimits((-3, 5))
            axis.set_major_formatter(formatter)
            axis.get_offset_text().set_fontsize("x-small")


def draw_pair(ax: Axes, pair: pd.DataFrame, colors: np.ndarray | None = None) -> Axes:
    """Plot a frame's second column against its first, with a colour for each row if given."""
    colors = None if colors is None else colors[pair.notna().all(axis=1)]
    pair = pair.dropna()
    if pair.empty:
        return say(ax, "No samples in common")
    pair = pd.concat([drawable(values) for _, values in pair.items()], axis=1)
    x, y = (Placement.of(values) for _, values in pair.items())
    spots, counts = np.unique(x.positions + 1j * y.positions, return_counts=True)
    is_piled = (x.gap and y.gap) or (len(spots) <= len(pair) / 2 and not (x.gap or y.gap))
    if is_piled and colors is None:
        _bubbles(ax, spots, counts)
    else:
        rng = np.random.default_rng(0)
        _points(ax, x.jittered(rng), y.jittered(rng), colors)
    if bool(x.gap) != bool(y.gap):
        _medians(ax, x, y)
    crowded = sum(map(len, x.categories)) > UPRIGHT_CHARACTERS
    x.mark(ax.xaxis, NAME_WIDTH // 2, **({"rotation": 45, "ha": "right"} if crowded else {}))
    y.mark(ax.yaxis, NAME_WIDTH // 2)
    return finish(ax, *(printable(name, NAME_WIDTH) for name in pair))


def caption(row: Mapping[str, Any]) -> str:
    """A panel's title."""
    strength = ("r2_y", "r² {:.3f}") if pd.notna(row.get("r2_y")) else ("nhsic", "nhsic {:#.2g}")
    parts = [
        text.format(row[column])
        for column, text in (strength, ("spearman", "ρ {:z.2f}"))
        if pd.notna(row.get(column))
    ]
    return ", ".join(parts) + (f" {FRAGILE_MARK}" if row.get("fragile") is True else "")


def drawable(values: pd.Series) -> pd.Series:
    """Values that are too large or small for matplotlib, in a unit that their name then gives."""
    largest = values.abs().max() if pd.api.types.is_float_dtype(values) else 0
    if not largest or abs(power := int(np.log10(largest))) < MOST_DIGITS:
        return values
    return (values / 10.0**power).rename(f"{values.name} / 1e{power}")


def _points(ax: Axes, x: np.ndarray, y: np.ndarray, colors: np.ndarray | None) -> None:
    if colors is not None:  # In a random order, no colour lies on top of the rest.
        shown = np.random.default_rng(0).permutation(len(x))[:CROWD]
        x, y, colors = x[shown], y[shown], colors[shown]
    if len(x) > CROWD:
        ax.hexbin(x, y, gridsize=40, bins="log", mincnt=1, cmap=DENSITY, lw=0, rasterized=True)
        return
    size, opacity = (
        np.interp(np.log10(len(x)), [1, 2, 3.7], [30, 14, 3]),
        0.7 if len(x) < 500 else 0.4,
    )
    ax.scatter(
        x,
        y,
        s=size,
        color=BLUE if colors is None else colors,
        alpha=opacity,
        linewidths=0,
        rasterized=True,
    )


def _bubbles(ax: Axes, spots: np.ndarray, counts: np.ndarray) -> None:
    """Area follows the count, but never falls out of sight: a lone sample may be the whole hit."""
    across = max(len(np.unique(spots.real)), len(np.unique(spots.imag)))
    largest = np.clip(110 / across, 14, 36) ** 2
    areas = np.interp(len(spots), [50, 500], [9, 2]) + counts * min(
        largest / counts.max(), BUBBLE_INK / counts.sum()
    )
    ax.scatter(spots.real, spots.imag, s=areas, color=BLUE, alpha=0.7, lw=0, rasterized=True)
    ax.margins(max(0.08, 0.7 / across))


def _medians(ax: Axes, x: Placement, y: Placement) -> None:
    """Bar the median of each level's strip."""
    levels, measured = (x, y) if x.gap else (y, x)
    half = STRIP_WIDTH * levels.gap / 2
    strips = pd.Series(measured.positions).groupby(levels.positions)
    medians = strips.median()[strips.size() >= LEAST_FOR_MEDIAN]
    bars = ax.hlines if x.gap else ax.vlines
    bars(medians, medians.index - 1.2 * half, medians.index + 1.2 * half, color=ACCENT, lw=1.8)
