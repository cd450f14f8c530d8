"""P-values along the genome and around one locus, and genotypes along an axis."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from hsicscreen.results.plots.canvas import ACCENT, BLUE, GREY, LITERAL, finish, say
from hsicscreen.results.text import printable

_MB = 1e6
#: Points are thinned to a grid with this many places along the genome, and for each power of ten.
_ALONG, _PER_DECADE = 3000, 40
#: The space between chromosomes, and the shortest that is named, as shares of the genome.
_SPACE, _LEAST_NAMED = 0.004, 0.012
#: A name hides the others within these shares of the plot's width and height.
_NAME_ROOM = 0.07, 0.06
#: r² with the lead up to each of these edges, and its colour.
_LINKAGE = {0.2: "#aeb8c2", 0.4: "#7fb2d6", 0.6: BLUE, 0.8: "#e69f00", 1.0: ACCENT}
_HEIGHT = "−log₁₀ p"
_ALLELE_WIDTH = 5
_DOTS: dict[str, Any] = {"ls": "", "marker": "o", "ms": 3.5, "mew": 0, "rasterized": True}
_ABOVE: dict[str, Any] = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"} | LITERAL


def draw_manhattan(
    ax: Axes,
    variants: pd.DataFrame,
    batches: Iterable[pd.DataFrame],
    peaks: pd.DataFrame,
    threshold: float | None,
) -> Axes:
    """All three frames have `chromosome` and `base`, the last two `pvalue`, and peaks a `name`."""
    spans = variants.groupby("chromosome")["base"].agg(["min", "max"]).dropna().astype(float)
    spans = spans.loc[sorted(spans.index, key=_natural)]
    lengths = spans["max"] - spans["min"] + 1
    room = lengths + _SPACE * lengths.sum()
    starts, total = room.cumsum() - room, room.sum()
    offsets = starts - spans["min"] * (len(spans) > 1)

    def points(rows: pd.DataFrame) -> pd.DataFrame:
        along = rows["chromosome"].map(offsets).astype(float) + rows["base"].astype(float)
        return rows.assign(along=along / _MB, height=-np.log10(rows["pvalue"])).dropna(
            subset="along"
        )

    def thinned(rows: pd.DataFrame) -> pd.DataFrame:
        grid = rows[["along", "height"]] * [_ALONG * _MB / total, _PER_DECADE]
        return rows.loc[~grid.round().duplicated().to_numpy(), ["along", "height", "chromosome"]]

    shown = None
    for rows in batches:
        shown = thinned(pd.concat([shown, points(rows)]))
    if shown is None or shown.empty:
        return say(ax, "No pairs to show")
    is_odd = spans.index.get_indexer(shown["chromosome"]) % 2
    for some, colour in (shown[is_odd == 0], BLUE), (shown[is_odd == 1], "#7fb2d6"):
        ax.plot(some["along"], some["height"], ".", ms=4.5, mew=0, c=colour, rasterized=True)
    peaks = points(peaks)
    ax.plot(peaks["along"], peaks["height"], "D", ms=3.5, mew=0, c=ACCENT)
    ax.margins(0.01, 0.1)
    _threshold(ax, threshold)
    _name_peaks(ax, peaks)
    if len(spans) == 1:
        return finish(ax, f"chromosome {spans.index[0]} (Mb)", _HEIGHT)
    named = lengths >= _LEAST_NAMED * total
    names = [printable(name, 8) for name in spans.index[named]]
    ax.set_xticks((starts + lengths / 2)[named] / _MB, names, **LITERAL)
    return finish(ax, "chromosome", _HEIGHT)


def draw_locus(
    ax: Axes, rows: pd.DataFrame, lead: str, trait: pd.Series, threshold: float | None
) -> Axes:
    """`rows` go by variant, with `linkage`: r² with the lead, or NaN. `trait` has its place."""
    x, y, chromosome = (
        rows["base"].astype(float) / _MB,
        -np.log10(rows["pvalue"]),
        rows.at[lead, "chromosome"],
    )
    shade = np.searchsorted([*_LINKAGE][:-1], rows["linkage"].fillna(0))
    is_known = rows["linkage"].notna()
    ax.plot(x[~is_known], y[~is_known], c="0.87" if is_known.any() else BLUE, **_DOTS)
    for k, (edge, colour) in enumerate(_LINKAGE.items() if is_known.any() else ()):
        some = is_known & (shade == k)
        ax.plot(x[some], y[some], c=colour, label=f"≤ {edge:g}", **_DOTS)
    ax.plot(x[lead], y[lead], "D", ms=6, c=ACCENT, mec="black", mew=0.8)
    ax.annotate(printable(lead, 30), (x[lead], y[lead]), size="small", **_ABOVE)
    ax.margins(0.02, 0.15)
    _threshold(ax, threshold)
    if trait.notna().all() and trait["chromosome"] == chromosome:
        limits = ax.get_xlim()
        ax.axvspan(trait["base"] / _MB, trait["end"] / _MB, color="#009e73", alpha=0.5, zorder=0)
        ax.set_xlim(limits)
    if is_known.any():
        side: Any = "upper left" if x[lead] > np.mean(ax.get_xlim()) else "upper right"
        sizes: dict[str, Any] = {
            "fontsize": "x-small",
            "title_fontsize": "x-small",
            "handletextpad": 0,
        }
        ax.legend(title="r² with the lead", loc=side, reverse=True, frameon=False, **sizes)
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.set_title(printable(trait.name, 40), size="medium", **LITERAL)
    return finish(ax, f"chromosome {chromosome} (Mb)", _HEIGHT)


def mark_genotypes(axis: Axis, dosages: pd.Series, other: str, effect: str) -> None:
    """Name 0, 1 and 2 by their alleles, and count the samples nearest to each."""
    a, b = (printable(allele, _ALLELE_WIDTH) for allele in (other, effect))
    counts = dosages.round().value_counts()
    names = [f"{a}/{a}", f"{a}/{b}", f"{b}/{b}"]
    labels = [f"{name}\n({counts.get(k, 0):,})" for k, name in enumerate(names)]
    axis.set_ticks(range(len(labels)), labels, **LITERAL)


def _natural(chromosome: str) -> list[tuple[bool, int | str]]:
    """Numbers in their order, and then names, with the mitochondria last."""
    parts = filter(None, re.split(r"(\d+)", chromosome.replace("MT", "~")))
    return [(False, int(part)) if part.isdecimal() else (True, part) for part in parts]


def _threshold(ax: Axes, pvalue: float | None) -> None:
    if pvalue is not None:
        ax.axhline(-np.log10(pvalue), color=GREY, linestyle="--", linewidth=1)
    ax.set_ylim(bottom=0)


def _name_peaks(ax: Axes, peaks: pd.DataFrame) -> None:
    """The best first, and each only where it has room."""
    taken: list[np.ndarray] = []
    room = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) * _NAME_ROOM
    for peak in peaks.itertuples():
        place, name = np.array([peak.along, peak.height]), printable(peak.name, 20)
        wanted = room * [max(1, len(name) / 8), 1]
        if all((np.abs(place - other) > wanted).any() for other in taken):
            ax.annotate(name, tuple(place), size="x-small", **_ABOVE)
            taken.append(place)
