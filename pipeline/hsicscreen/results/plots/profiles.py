"""A target along one feature: its mean, the rate of a class, or the shares of its classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from pandas.api.types import is_numeric_dtype

from hsicscreen.results.plots.canvas import ACCENT, BLUE, GREY, LITERAL, NAME_WIDTH, finish, say
from hsicscreen.results.plots.colors import HUES
from hsicscreen.results.plots.scatter import LEVELS, UPRIGHT_CHARACTERS, drawable
from hsicscreen.results.text import printable

#: A number has this many bins for each √n, unless that gives fewer or more bins than these.
_BINS_PER_ROOT, _FEWEST_BINS, _MOST_BINS = 0.35, 5, 40
#: A rare target often lives in a tail, so these shares of either end get bins of their own, if
#: those then hold this many samples.
_TAILS, _LEAST_IN_TAIL = np.array([0.005, 0.01]), 10
#: The quantiles of a number at which its axis is labelled.
_TICKS = (0.02, 0.26, 0.5, 0.74, 0.98)
#: Classes of a target that get a hue.
_MOST_CLASSES = 10
_MISSING = "missing"
#: The share of an axis that a slanted label takes.
_SLANTED_ROOM = 0.12


@dataclass(frozen=True)
class Bins:
    """The samples of a feature, in bins side by side from 0 to 1. Gaps lie in one beyond those."""

    #: Each sample's bin, or -1 if it is not shown.
    of_sample: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    ticks: dict[float, str]
    is_ordered: bool
    has_gaps: bool = False
    #: The categories that are not shown.
    n_hidden: int = 0

    def with_gaps(self, is_missing: np.ndarray) -> "Bins":
        if not is_missing.any():
            return self
        width = max(self.widths.min(initial=1), 0.08)
        centre = 1 + max(0.65 * width, 0.2)
        return Bins(
            np.where(is_missing, len(self.centres), self.of_sample),
            np.append(self.centres, centre),
            np.append(self.widths, width),
            self.ticks | {centre: _MISSING},
            self.is_ordered,
            True,
            self.n_hidden,
        )


def draw_profile(
    ax: Axes, feature: pd.Series, target: pd.Series, spell: Callable[[np.ndarray], list[str]]
) -> Axes:
    """`spell` gives the text of some of a numeric feature's values."""
    feature, target = feature[target.notna()], target.dropna()
    if target.empty:
        return say(ax, "No samples in common")
    heights, label = _heights(target)
    if is_numeric_dtype(feature):
        bins = _of_number(feature.to_numpy(float), spell)
    else:
        bins = _of_category(feature, heights)
    bins = bins.with_gaps(feature.isna().to_numpy())
    shown = heights[bins.of_sample >= 0].groupby(bins.of_sample[bins.of_sample >= 0])
    if heights.shape[1] > 1:
        _stack(ax, bins, shown.mean())
    else:
        _trace(ax, bins, shown.mean().iloc[:, 0], shown.sem().iloc[:, 0].fillna(0))
        ax.axhline(heights.iloc[:, 0].mean(), color=GREY, lw=0.8, ls="--", zorder=0)
    if (heights.dtypes == "bool").all():
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, -0.04 * min(high, 1)), min(high, 1.04))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    _mark(ax, bins.ticks)
    of_all = f" ({LEVELS} of {LEVELS + bins.n_hidden:,})" * bool(bins.n_hidden)
    return finish(ax, printable(feature.name, NAME_WIDTH) + of_all, label)


def _mark(ax: Axes, ticks: dict[float, str]) -> None:
    """Labels turn as far as it takes to keep them apart."""
    names, room = (
        [printable(t, NAME_WIDTH // 2) for t in ticks.values()],
        np.diff([*ticks]).min(initial=1),
    )
    style: dict[str, Any] = {}
    if room < _SLANTED_ROOM:
        style = {"rotation": 90}
    elif max(map(len, names)) > room * UPRIGHT_CHARACTERS / max(1, *ticks):
        style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks([*ticks], names, **LITERAL, **style)


def _heights(target: pd.Series) -> tuple[pd.DataFrame, str]:
    """The columns whose means are drawn, and what those are."""
    counts, name = target.value_counts(), printable(target.name, NAME_WIDTH - 6)
    counts = counts[counts > 0]
    if is_numeric_dtype(target) and set(counts.index) <= {0, 1}:
        return (target == 1).to_frame(), f"rate of {name}"
    if is_numeric_dtype(target):
        target = drawable(target.rename(name))
        return target.to_frame(), f"mean of {target.name}"
    if len(counts) <= 2:
        rarer = counts.index[-1]
        return (target == rarer).to_frame(), f"{name} = {printable(rarer, NAME_WIDTH // 2)}"
    classes = {str(each): target == each for each in sorted(counts.index[:_MOST_CLASSES], key=str)}
    if len(counts) > _MOST_CLASSES:
        classes[f"({len(counts) - _MOST_CLASSES:,} more)"] = ~target.isin(
            counts.index[:_MOST_CLASSES]
        )
    return pd.DataFrame(classes), f"shares of {name}"


def _of_number(values: np.ndarray, spell: Callable[[np.ndarray], list[str]]) -> Bins:
    """A few levels lie evenly apart, and many by their ranks."""
    is_seen, of_sample = ~np.isnan(values), np.full(len(values), -1)
    levels, level, counts = np.unique(values[is_seen], return_inverse=True, return_counts=True)
    if len(levels) <= LEVELS:
        of_sample[is_seen] = level
        return _even(of_sample, spell(levels), is_ordered=len(levels) > 2)
    n = counts.sum()
    tails = _TAILS[_TAILS * n >= _LEAST_IN_TAIL]
    even = np.linspace(0, 1, int(np.clip(_BINS_PER_ROOT * n**0.5, _FEWEST_BINS, _MOST_BINS)) + 1)
    middles = (counts.cumsum() - counts / 2) / n
    cuts = np.sort([*even, *tails, *(1 - tails)])
    of_sample[is_seen] = np.unique(cuts.searchsorted(middles), return_inverse=True)[1][level]
    widths = np.bincount(of_sample[is_seen]) / n
    marked = np.unique((counts.cumsum() / n).searchsorted(_TICKS))
    ticks = dict(zip(middles[marked], spell(levels[marked]), strict=True))
    return Bins(of_sample, widths.cumsum() - widths / 2, widths, ticks, True)


def _of_category(feature: pd.Series, heights: pd.DataFrame) -> Bins:
    """The categories that explain the most, in the order of the target."""
    codes, names = pd.factorize(feature)
    groups = (heights - heights.mean())[codes >= 0].groupby(codes[codes >= 0])
    means = groups.mean()
    chosen = (means.pow(2).sum(axis=1) * (groups.size() - 1)).nlargest(LEVELS).index
    order = (means.loc[chosen] @ np.arange(1, means.shape[1] + 1)).sort_values().index
    texts = [str(name) for name in names[order]]
    return _even(order.get_indexer(codes), texts, False, len(names) - len(order))


def _even(of_sample: np.ndarray, texts: list[str], is_ordered: bool, n_hidden: int = 0) -> Bins:
    centres = (np.arange(len(texts)) + 0.5) / max(len(texts), 1)
    widths = np.full(len(texts), 0.85 / max(len(texts), 1))
    ticks = dict(zip(centres, texts, strict=True))
    return Bins(of_sample, centres, widths, ticks, is_ordered, n_hidden=n_hidden)


def _trace(ax: Axes, bins: Bins, means: pd.Series, errors: pd.Series) -> None:
    """Each mean, with two standard errors either way."""
    last, size = len(means) - bins.has_gaps, 3.5 if len(means) > LEVELS + 1 else 5
    points = np.array([bins.centres, means, 2 * errors])
    line = "o-" if bins.is_ordered else "o"
    for (x, y, reach), style, color in (
        (points[:, :last], line, BLUE),
        (points[:, last:], "D", ACCENT),
    ):
        ax.errorbar(x, y, reach, fmt=style, color=color, ms=size, lw=1)
    ax.set_xlim(-0.04, max(1, (bins.centres + bins.widths / 2).max()) + 0.04)


def _stack(ax: Axes, bins: Bins, shares: pd.DataFrame) -> None:
    below = shares.cumsum(axis=1) - shares
    for k, name in enumerate(shares):
        color = HUES[k] if k < _MOST_CLASSES else "#d1d9e0"
        label = printable(name, NAME_WIDTH // 2)
        ax.bar(bins.centres, shares[name], bins.widths, below[name], color=color, label=label, lw=0)
    ax.set_ylim(0, 1)
