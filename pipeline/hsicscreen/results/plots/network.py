"""A network of pairs. Each component is laid out alone, so that small ones do not pile up."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist

from hsicscreen.results.plots.canvas import ACCENT, BLUE, GREY, LITERAL, say
from hsicscreen.results.text import printable

#: Rounds of stress majorisation; graphs small enough to read have settled by then.
ROUNDS = 200

#: Room around a component for its labels, in edge lengths.
MARGIN = np.array([1.3, 0.9])

#: Labels are cut to the first length, and need more room across than down from the second.
LABEL_WIDTH = 18
SQUARE_LABEL = 7

#: Of the font's size, on average.
CHARACTER_WIDTH = 0.62

#: More labels than this overprint each other, so only the best connected nodes get one.
MOST_LABELS = 130


def draw_network(ax: Axes, edges: pd.DataFrame, nonlinear: np.ndarray) -> Axes:
    """Width follows `nhsic`. The edges that are `nonlinear` stand out in colour."""
    if edges.empty:
        return say(ax, "No pairs to show")
    codes, names = pd.factorize(edges[["x", "y"]].to_numpy().ravel())
    ends = codes.reshape(-1, 2)
    labels = [printable(name, LABEL_WIDTH) for name in names]
    # The axes stretch the layout to fit, so a narrow one leaves room for long labels.
    stretch = max(1, np.mean([len(label) for label in labels]) / SQUARE_LABEL)
    places = layout(ends, len(names), ax.bbox.width / ax.bbox.height / stretch)
    widths = 0.8 + 2.4 * (edges["nhsic"] / edges["nhsic"].abs().max()).clip(0)
    colours = np.where(nonlinear, ACCENT, GREY).tolist()
    ax.add_collection(LineCollection(list(places[ends]), colors=colours, lw=widths, alpha=0.7))
    degree = np.bincount(codes)
    areas = 20 + 20 * np.sqrt(degree)
    ax.scatter(places[:, 0], places[:, 1], s=areas, color=BLUE, edgecolors="white", zorder=3)
    ax.margins(0.07)
    _label(ax, places, labels, np.argsort(-degree, kind="stable")[:MOST_LABELS])
    if nonlinear.any():
        key = Line2D([], [], color=ACCENT, lw=2, label="more than a monotone trend explains")
        ax.legend(handles=[key], frameon=False, fontsize="small", loc=(0, -0.04))
    ax.set_axis_off()
    return ax


def _label(ax: Axes, places: np.ndarray, labels: list[str], nodes: np.ndarray) -> None:
    """Write each label above its node, or below if it then runs into fewer others."""
    ax.autoscale_view()
    points = ax.transData.transform(places) * 72 / ax.figure.dpi
    size = float(np.interp(len(nodes), [15, 90], [9, 6]))
    taken: list[Bbox] = []
    for node in nodes:
        (x, y), width = points[node], CHARACTER_WIDTH * size * len(labels[node])
        boxes = {
            lift: Bbox.from_bounds(x - width / 2, y + lift - size / 2, width, size)
            for lift in (size, -size - 1)
        }
        lift = min(boxes, key=lambda lift: boxes[lift].count_overlaps(taken))
        taken.append(boxes[lift])
        ax.annotate(
            labels[node],
            places[node],
            xytext=(0, lift),
            textcoords="offset points",
            ha="center",
            va="center",
            size=size,
            **LITERAL,
        )


def layout(ends: np.ndarray, size: int, aspect: float = 1.0) -> np.ndarray:
    """Places for the nodes, (size, 2), with the components set in rows from the largest."""
    links = csr_array((np.ones(len(ends)), tuple(ends.T)), shape=(size, size))
    count, component = csgraph.connected_components(links, directed=False)
    groups = sorted((np.flatnonzero(component == c) for c in range(count)), key=len, reverse=True)
    shapes = [_embed(csgraph.shortest_path(links[g][:, g], directed=False)) for g in groups]
    boxes = np.array([np.ptp(shape, axis=0) + MARGIN for shape in shapes])
    width = max(boxes[:, 0].max(), np.sqrt(aspect * boxes.prod(axis=1).sum()))
    places = np.empty((size, 2))
    left = top = bottom = 0.0
    for group, shape, box in zip(groups, shapes, boxes, strict=True):
        if left + box[0] > width:
            left, top = 0.0, bottom
        places[group] = shape - shape.min(axis=0) + [left, top - box[1]]
        left, bottom = left + box[0], min(bottom, top - box[1])
    return places


def _embed(hops: np.ndarray) -> np.ndarray:
    """Points whose distances follow the counts of hops between nodes, by SMACOF."""
    size = len(hops)
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    solve = np.linalg.pinv(csgraph.laplacian(weights), hermitian=True)
    squares = hops**2 - (hops**2).mean(axis=0)
    points = np.linalg.eigh(squares - squares.mean(axis=1, keepdims=True))[1][:, :2]
    points += np.random.default_rng(0).normal(0, 0.02, points.shape)  # Parts twin nodes.
    for _ in range(ROUNDS):
        pull = weights * hops / (cdist(points, points) + np.eye(size))
        points = solve @ (csgraph.laplacian(pull) @ points)
    # Lay the long side flat, then open out dense clusters, whose nodes are all one hop apart.
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    nearest = np.sort(cdist(points, points))[:, 1]
    return points / np.median(nearest)
