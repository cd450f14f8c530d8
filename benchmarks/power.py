"""Power at p <= 1e-4 with 200 samples, for three kernels, Spearman's test and Chatterjee's xi.

    pip install hyppo "scipy>=1.15"
    python benchmarks/power.py [--rounds 4] [--plot docs/img/power.png]

Each round is one screen of many replicates' x against the same replicates' y. Its diagonal holds
the dependent pairs. All other pairs are independent, and measure the level.
"""

import argparse
import inspect
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from hyppo.tools import SIMULATIONS
from matplotlib.figure import Figure
from scipy.stats import chatterjeexi, spearmanr

import hsicscreen

Draw = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]

SAMPLES = 200
THRESHOLD = 1e-4
#: Replicates in one screen, over all shapes. It has the square of this many pairs.
SIDE = 950
#: Xi takes each pair on its own, so it meets only this many independent partners of each x.
XI_PARTNERS = 100
KERNELS = {"default": "multiscale", "Gaussian": "gaussian", "distance correlation": "distance"}
METHODS = [*KERNELS, "Spearman", "xi"]

#: x, e and f are standard normal, u is uniform on (-1, 1), and s is ±1.
SHAPES: dict[str, Callable[..., tuple[np.ndarray, np.ndarray]]] = {
    "line": lambda x, e, **_: (x, 0.33 * x + e),
    "parabola": lambda x, e, **_: (x, 0.35 * x**2 + e),
    "slow sine": lambda u, e, **_: (u, np.sin(2 * np.pi * u) + 0.8 * e),
    "fast sine": lambda u, e, **_: (u, np.sin(4 * np.pi * u) + 0.6 * e),
    "ring": lambda u, e, f, **_: (np.cos(np.pi * u) + 0.25 * e, np.sin(np.pi * u) + 0.25 * f),
    "cross": lambda x, s, e, **_: (x, s * x + 0.6 * e),
    "funnel": lambda x, e, **_: (x, np.exp(0.5 * x) * e),
    "step": lambda x, e, **_: (x, 0.65 * (x > 0) + e),
    "log-normal": lambda x, e, **_: (np.exp(x), np.exp(0.35 * x + e)),
}


def own_shape(shape: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Draw:
    def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        x, e, f = rng.normal(size=(3, SAMPLES))
        return shape(x=x, e=e, f=f, u=rng.uniform(-1, 1, SAMPLES), s=rng.choice([-1, 1], SAMPLES))

    return draw


def hyppo_shape(simulation: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Draw:
    options = {"noise": True} if "noise" in inspect.signature(simulation).parameters else {}

    def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        np.random.seed(rng.integers(2**32))  # noqa: NPY002 - hyppo draws from the global state.
        x, y = simulation(SAMPLES, 1, **options)
        return x.ravel(), y.ravel()

    return draw


SUITES = {
    "Nine shapes": {name: own_shape(shape) for name, shape in SHAPES.items()},
    "hyppo's simulations": {
        name.replace("_", " "): hyppo_shape(simulation)
        for name, simulation in SIMULATIONS.items()
        if name != "multimodal_independence"
    },
}


def one_round(shapes: dict[str, Draw], seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Whether each method found each replicate, and its false hits among independent pairs."""
    rng = np.random.default_rng(seed)
    names = np.repeat(list(shapes), SIDE // len(shapes))
    x, y = np.array([shapes[name](rng) for name in names], float).transpose(1, 0, 2)
    found, level = {}, {}
    pvalues_by = {
        method: hsicscreen.screen(x.T, against=y.T, kernel=kernel, seed=seed, progress=False)
        .matrix("pvalue")
        .to_numpy()
        for method, kernel in KERNELS.items()
    }
    pvalues_by["Spearman"] = spearmanr(x, y, axis=1).pvalue[: len(x), len(x) :]
    for method, pvalues in pvalues_by.items():
        hits = pvalues <= THRESHOLD
        found[method] = hits.diagonal()
        level[method] = hits.sum() - hits.trace(), hits.size - len(hits)

    shifts = [0, *rng.choice(np.arange(1, len(y)), XI_PARTNERS, replace=False)]
    pvalues = [chatterjeexi(x, np.roll(y, shift, axis=0), axis=1).pvalue for shift in shifts]
    hits = np.array(pvalues) <= THRESHOLD
    found["xi"], level["xi"] = hits[0], (hits[1:].sum(), hits[1:].size)
    return pd.DataFrame(found, names), pd.DataFrame(level, ["false hits", "independent pairs"])


def study(title: str, rounds: int) -> pd.DataFrame:
    found, levels = zip(*(one_round(SUITES[title], seed) for seed in range(rounds)), strict=True)
    by_shape = pd.concat(found).groupby(level=0, sort=False)
    power, replicates = by_shape.mean(), by_shape.size().iloc[0]
    error = np.sqrt((power * (1 - power) / replicates).sum()) / len(power)
    power.loc["mean"] = power.mean()
    level = sum(levels)
    ratio = level.loc["false hits"] / level.loc["independent pairs"] / THRESHOLD
    rows = pd.DataFrame({"standard error of the mean": error, "level / threshold": ratio}).T
    print(f"{title}, {replicates} replicates of each")
    print(
        pd.concat([power, rows]).round(3).to_string(), level.to_string(), "", sep="\n", flush=True
    )
    return power


def plot(powers: dict[str, pd.DataFrame], path: Path) -> None:
    figure = Figure((10, 5.4), layout="constrained")
    styles = [
        ("o", "#d55e00"),
        ("s", "#2a6f9e"),
        ("^", "#009e73"),
        ("d", "#cc79a7"),
        ("x", "#555555"),
    ]
    for ax, (title, power) in zip(figure.subplots(1, len(powers)), powers.items(), strict=True):
        rows = np.arange(len(power))
        for k, (method, (marker, colour)) in enumerate(zip(METHODS, styles, strict=True)):
            ax.plot(power[method], rows + 0.15 * (k - 2), marker, c=colour, ms=4.5, label=method)
        for row in rows[::2]:
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", lw=0)
        ax.set_yticks(rows, power.index)
        ax.get_yticklabels()[-1].set_fontweight("bold")
        ax.set(title=title, xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5))
        ax.set_xlabel(f"power at p ≤ {THRESHOLD:g}, n = {SAMPLES}")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS))
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    powers = {title: study(title, arguments.rounds) for title in SUITES}
    if arguments.plot:
        plot(powers, arguments.plot)
