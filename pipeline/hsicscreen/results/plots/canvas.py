"""What the plots share: their figures, their colours and how they write users' text."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from hsicscreen.errors import InputError
from hsicscreen.results.text import printable

# Blue and vermilion stay apart under every common colour blindness.
BLUE = "#2a6f9e"
ACCENT = "#d55e00"
GREY = "#8b949e"
#: Its palest shade is still plain against white, so a lone point shows.
DENSITY = LinearSegmentedColormap.from_list("density", ["#7fb2d6", BLUE, "#08233a"])

#: Given to every piece of users' text, so that a name like $x_1$ is not typeset.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

#: Characters of a name that fit beside an axis.
NAME_WIDTH = 26

GRID_COLUMNS = 4
PANEL_INCHES = 2.6
STRIP_INCHES = 1.6


def new_figure(width: float, height: float) -> Figure:
    import matplotlib.pyplot as plt  # Not for the report, which must not open a window.

    return plt.figure(figsize=(width, height), layout="constrained")


def new_axes(width: float, height: float) -> Axes:
    return new_figure(width, height).add_subplot()


def grid(panels: int, figure: Figure | None = None) -> np.ndarray:
    """At least that many axes, on a figure that is sized to hold them."""
    columns = min(max(panels, 1), GRID_COLUMNS)
    rows = math.ceil(max(panels, 1) / columns)
    size = PANEL_INCHES * columns, PANEL_INCHES * rows
    figure = figure or new_figure(*size)
    figure.set_size_inches(size)
    return figure.subplots(
        rows, columns, squeeze=False, gridspec_kw={"hspace": 0.1, "wspace": 0.06}
    )


def flat_axes(axes: Iterable[Axes], needed: int, noun: str = "pairs") -> np.ndarray:
    flat = np.ravel(np.asarray(axes, dtype=object))
    if len(flat) < needed:
        raise InputError(f"{needed} {noun} need as many axes, and {len(flat)} were given.")
    return flat


def row_above_strips(
    panels: int, strips: int, figure: Figure | None = None
) -> tuple[list[Axes], list[Axes]]:
    """A row of square axes, and below it wide ones that share their x axis."""
    heights = [3.6] * bool(panels) + [STRIP_INCHES] * max(strips, not panels)
    size = 4.0 * (panels or 2), sum(heights)
    figure = figure or new_figure(*size)
    figure.set_size_inches(size)
    cells = figure.add_gridspec(len(heights), panels or 1, height_ratios=heights)
    row, below = [figure.add_subplot(cells[0, k]) for k in range(panels)], list[Axes]()
    for k in range(strips):
        below.append(figure.add_subplot(cells[bool(panels) + k, :], sharex=next(iter(below), None)))
    return row, below


def label_ticks(axis: Axis, names: Iterable[object], width: int = NAME_WIDTH, **style: Any) -> None:
    """Put names at 0, 1, 2 and so on."""
    labels = [printable(name, width) for name in names]
    axis.set_ticks(range(len(labels)), labels, **LITERAL, **style)


def finish(ax: Axes, x: object, y: object) -> Axes:
    """Label both axes and drop the box."""
    ax.set_xlabel(printable(x), **LITERAL)
    ax.set_ylabel(printable(y), **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    return ax


def say(ax: Axes, message: str) -> Axes:
    """Leave a message in place of a plot."""
    ax.text(0.5, 0.5, message, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return ax
