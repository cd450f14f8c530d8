"""Whether a hit rests on a handful of samples.

A pair is put in a contingency table of at most about a hundred levels a side, so the work barely
grows with n, and the samples that add most to its HSIC are taken out one by one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.scaling import scaled

#: The most samples taken out, and the largest share of a small table that they may be.
HANDFUL = 5
HANDFUL_SHARE = 0.1

#: A hit is fragile if less than this share of its dependence is then left.
SURVIVING_SHARE = 1 / 3

#: Cuts by quantile follow the bulk, and as many evenly spaced ones keep outliers apart.
CUTS = 48
#: Categories beyond this many, from the commonest on, are dealt out among them in turn.
MOST_CATEGORIES = 200


def fragile(
    hits: pd.DataFrame, values: pd.DataFrame, settings: Mapping[str, Any]
) -> pd.arrays.BooleanArray:
    """For each hit, whether most of its dependence goes with its few most influential samples."""
    pairs = (values[[x, y]].dropna() for x, y in zip(hits["x"], hits["y"], strict=True))
    return pd.array([surviving_share(p, settings) < SURVIVING_SHARE for p in pairs], "boolean")


def surviving_share(pair: pd.DataFrame, settings: Mapping[str, Any]) -> float:
    """The dependence of two complete columns without their handful, over that with it."""
    (rows, k), (columns, m) = (_levels(values, settings) for _, values in pair.items())
    table = np.zeros((len(k), len(m)))
    np.add.at(table, (rows, columns), 1)
    before, influence = _dependence(table, k, m)
    after = before
    for _ in range(int(np.clip(HANDFUL_SHARE * len(pair), 1, HANDFUL))):
        table.flat[np.where(table > 0, influence, -np.inf).argmax()] -= 1
        after, influence = _dependence(table, k, m)
    return after / before if before > 0 else np.nan


def _dependence(table: np.ndarray, k: np.ndarray, m: np.ndarray) -> tuple[float, np.ndarray]:
    """Normalised HSIC above its permutation mean, and what a sample in each cell adds to HSIC."""
    n = table.sum()
    p, q = table.sum(axis=1) / n, table.sum(axis=0) / n
    if p.max() == 1 or q.max() == 1:
        return 0.0, table
    a, b = _centred(k, p), _centred(m, q)
    influence = a @ (table / n) @ b
    chance = (p @ a.diagonal()) * (q @ b.diagonal()) / (n - 1)
    scale = np.sqrt((p @ a**2 @ p) * (q @ b**2 @ q))
    return ((influence * table).sum() / n - chance) / (scale or np.inf), influence


def _centred(gram: np.ndarray, shares: np.ndarray) -> np.ndarray:
    means = gram @ shares
    return gram - means - means[:, None] + shares @ means


def _levels(values: pd.Series, settings: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's level, and the Gram matrix of the levels."""
    if not pd.api.types.is_numeric_dtype(values):
        codes, categories = pd.factorize(values)
        by_size = np.argsort(-np.bincount(codes), kind="stable").argsort()
        return by_size[codes] % MOST_CATEGORIES, np.eye(min(len(categories), MOST_CATEGORIES))
    x, power = scaled((values.rank() if settings["ranks"] else values).to_numpy(float))
    x -= np.median(x)
    steps = np.linspace(0, 1, CUTS)
    cuts = np.union1d(np.quantile(np.unique(x), steps), x.min() + np.ptp(x) * steps)
    _, codes, counts = np.unique(cuts.searchsorted(x), return_inverse=True, return_counts=True)
    if len(counts) == 1:
        return codes, np.zeros((1, 1))
    bandwidth = settings["bandwidth"] and np.ldexp(settings["bandwidth"], -power).item()
    kernel = Kernel.of_estimates(settings["kernel"], bandwidth, ranks=False)
    levels = np.bincount(codes, x) / counts
    # As a column, the levels need no compiled code. Two that overflow together count as equal.
    with np.errstate(over="ignore", invalid="ignore"):
        return codes, np.nan_to_num(kernel.points(levels[:, None], counts).gram(), nan=1.0)
