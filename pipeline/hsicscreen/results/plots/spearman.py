"""`nhsic` against |Spearman's ρ|, where what correlation missed stands out at the upper left."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from hsicscreen.results.plots.canvas import ACCENT, DENSITY, GREY, finish, say

#: Pairs are counted on a grid with this many steps a side, so that any number of them fit.
STEPS = 250

#: With no more occupied cells than this, each is drawn large enough to be seen alone.
SPARSE = 1500

#: Until some cell holds this many pairs, their shades need no key.
DEEP = 10


def draw_versus_spearman(
    ax: Axes, batches: Iterable[pa.RecordBatch], hits: pd.DataFrame, label: str
) -> Axes:
    """The few negative values of an unbiased `nhsic` are drawn at 0."""
    counts = np.zeros((STEPS + 1) ** 2, np.int64)
    for batch in batches:
        across = np.rint(STEPS * np.abs(batch["spearman"]).clip(0, 1))
        cells = across * (STEPS + 1) + np.rint(STEPS * np.asarray(batch["nhsic"]).clip(0, 1))
        counts += np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=len(counts))
    occupied = np.flatnonzero(counts)
    if not occupied.size:
        return say(ax, "No pairs with a correlation")
    rho, nhsic = (steps / STEPS for steps in np.divmod(occupied, STEPS + 1))
    sparse = len(occupied) <= SPARSE
    dots = ax.scatter(
        rho,
        nhsic,
        c=counts[occupied],
        s=12 if sparse else 3,
        marker="o" if sparse else "s",
        norm=LogNorm(1, max(counts.max(), DEEP)),
        cmap=DENSITY,
        linewidths=0,
        rasterized=True,
    )
    if counts.max() >= DEEP:
        ax.figure.colorbar(dots, ax=ax, label="pairs", shrink=0.7)
    curve = np.linspace(0, min(1, 1.1 * max(rho.max(), np.sqrt(nhsic.max()))))
    ax.plot(curve, curve**2, color=GREY, linestyle="--", linewidth=1, label="nhsic = ρ²")
    if not hits.empty:
        centres = hits["spearman"].abs(), hits["nhsic"]
        ax.plot(*centres, "o", color=ACCENT, fillstyle="none", label="nonlinear hits")
    ax.legend(frameon=False, fontsize="small", loc="upper center")
    return finish(ax, "|Spearman's ρ|", label)
