"""The p-values of a whole screen, and the null distribution of one pair."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hsicscreen.results.plots.canvas import ACCENT, BLUE, GREY, LITERAL, finish, say
from hsicscreen.results.text import printable

if TYPE_CHECKING:
    from hsicscreen.pair import HSICTestResult

#: The first bar then holds p <= 0.05.
BARS = 20


def draw_histogram(ax: Axes, counts: pd.DataFrame) -> Axes:
    """Bars are closed on the right, as p-values are rounded up."""
    if not (total := counts["count"].sum()):
        return say(ax, "No pairs were tested")
    edges = np.arange(BARS + 1) / BARS
    shares = np.bincount(edges[1:-1].searchsorted(counts["pvalue"]), counts["count"], BARS) / total
    ax.bar(edges[:-1], shares, 1 / BARS, align="edge", color=BLUE, edgecolor="white", linewidth=0.5)
    ax.axhline(1 / BARS, color=GREY, linestyle="--", linewidth=1, label="if all were independent")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.set_xlim(0, 1)
    ax.margins(y=0.15)
    ax.legend(frameon=False, fontsize="small")
    return finish(ax, "p-value", "share of tests")


def draw_qq(ax: Axes, counts: pd.DataFrame, alpha: float) -> Axes:
    """A point for each distinct p-value, at the share of tests that are at least as small."""
    if not (total := counts["count"].sum()):
        return say(ax, "No pairs were tested")
    expected = -np.log10(counts["count"].cumsum() / (total + 1))
    observed = -np.log10(counts["pvalue"])
    found = counts["qvalue"] <= alpha
    ax.plot(*[[0, expected.max()]] * 2, color=GREY, linestyle="--", linewidth=1)
    for rows, colour, label in ((found, ACCENT, f"q ≤ {alpha:g}"), (~found, BLUE, "the rest")):
        if rows.any():
            ax.plot(
                expected[rows], observed[rows], ".", ms=4, c=colour, label=label, rasterized=True
            )
    if found.any():
        ax.legend(frameon=False, fontsize="small", loc="upper left")
    return finish(ax, "expected −log₁₀ p", "observed −log₁₀ p")


def draw_null(ax: Axes, test: "HSICTestResult", names: list[str], caveats: list[str]) -> Axes:
    """If no shuffle reaches the observed value, the shuffles only bound the p-value."""
    draws = test.null_distribution
    if not np.isfinite([*draws, test.observed]).all():
        return say(ax, "HSIC overflows in these units")
    relation = "≤" if round(test.pvalue * (1 + len(draws))) == 1 else "="
    ax.hist(
        draws, bins=40, histtype="stepfilled", color=BLUE, ec=BLUE, label=f"{len(draws):,} shuffles"
    )
    ax.axvline(test.observed, color=ACCENT, label=f"observed, p {relation} {test.pvalue:.2g}")
    title = " × ".join(printable(name, 20) for name in names)
    ax.set_title(title + (f"\n({'; '.join(caveats)})" if caveats else ""), size="small", **LITERAL)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.margins(y=0.25)
    ax.legend(fontsize="small", loc="upper center", edgecolor="none", framealpha=0.9)
    label = "best view's surprise, about −ln p" if test.scale else f"HSIC ({test.estimator})"
    return finish(ax, label, "shuffles")
