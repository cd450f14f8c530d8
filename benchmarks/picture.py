"""Draw the picture that explains the default test.

python benchmarks/picture.py docs/img/views.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hsicscreen import hsic_test
from hsicscreen.statistic.polynomials import rank_polynomials
from hsicscreen.statistic.views import DEGREES, MULTISCALE, SCALES

N = 400
COLOURS = dict(zip(SCALES, ("#d55e00", "#009e73", "#555555"), strict=True))


def shapes(rng):
    x, u, e, f = rng.normal(size=N), rng.uniform(-1, 1, N), *rng.normal(size=(2, N))
    yield "A trend", x, 0.4 * x + e
    yield "A ring", np.cos(np.pi * u) + 0.3 * e, np.sin(np.pi * u) + 0.3 * f
    yield "A wave", u, np.sin(3 * np.pi * u) + 0.8 * e


def draw_features(axes, features):
    for ax, degrees in zip(axes, ([1, 2], [3, 4, 8]), strict=True):
        for degree in degrees:
            ax.plot(np.arange(1, N + 1), features[degree - 1], label=f"degree {degree}")
        ax.set(xlabel="rank", yticks=[], ylim=(-2.8, 4.4))
        ax.legend(frameon=False, fontsize="small", loc="upper center", ncols=2)
    axes[0].set_title("Features of any variable")


def draw_views(ax, squares):
    views = zip(*np.take(DEGREES, MULTISCALE[:2]), MULTISCALE.scale, strict=True)
    needed = np.zeros(squares.shape, bool)
    for a, b, scale in sorted(views, key=lambda view: -view[2]):
        needed[:a, :b], inset = True, 0.12 * (2 - scale)
        corner, size = (0.5 + inset,) * 2, (a - 2 * inset, b - 2 * inset)
        ax.add_patch(Rectangle(corner, *size, fill=False, ec=COLOURS[SCALES[scale]], lw=1.6))
    shown = np.where(needed, squares, np.nan).T
    ax.imshow(shown, "Blues", vmin=0, vmax=60, origin="lower", extent=(0.5, 12.5) * 2)
    ax.set(xticks=DEGREES, yticks=DEGREES, xlabel="degree in x", ylabel="degree in y")
    ax.set(xlim=(0.3, 12.7), ylim=(0.3, 12.7))


def main(path):
    features = rank_polynomials(np.ones(N, int))[0] * np.sqrt(N)
    figure = Figure((11, 5.6), layout="constrained")
    axes = figure.subplots(2, 4)
    draw_features(axes[:, 0], features)
    for (above, below), (name, x, y) in zip(
        axes.T[1:], shapes(np.random.default_rng(0)), strict=True
    ):
        above.scatter(x, y, s=6, color="#2a6f9e", lw=0)
        above.set(title=name, xticks=[], yticks=[], xlabel="x", ylabel="y")
        f, g = (features[:, values.argsort().argsort()] for values in (x, y))
        draw_views(below, (f @ g.T) ** 2 / N)
        won = hsic_test(x, y, kernel="multiscale", resamples=99, tail=False).scale
        below.text(8.6, 8, f"won by a\n{won} view", color=COLOURS[won], ha="center")
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
