"""The dependence that a monotone trend does not explain."""

from functools import partial

import numpy as np
import pandas as pd

from hsicscreen.results.scan import Ranking
from hsicscreen.store.finished import FinishedFolder

#: Independent variables have a biased nhsic of up to about this over their degrees of freedom.
CHANCE = 5.0

#: Strata of uneven spread raise that. Lines reached 21 where spreads differed a thousandfold.
MOST_CHANCE = 40.0

#: Between those two, a pair's p-value must be this far below that of its correlation.
SURPRISE = 1e-4

#: nhsic is computed only to this accuracy, so a smaller excess means nothing at any n.
ACCURACY = 1e-3

#: A sharp step is monotone, yet up to this share of its nhsic lies above both correlations.
STEP_SHARE = 0.2

#: Beyond a trend, log p is this many times that of the correlation, and p this much smaller still.
TREND_MARGIN, TREND_SURPRISE = 1.25, 1e-2


def excess(
    nhsic: np.ndarray, spearman: np.ndarray | float = 0.0, pearson: np.ndarray | float = 0.0
) -> np.ndarray:
    """`nhsic` less the larger squared correlation.

    `nhsic` is on the scale of a squared correlation: it equals r² for a linear kernel or two binary
    variables, and lies below it for a noisy line. Spearman's ρ discounts any monotone curve.
    Pearson's r discounts a cluster of samples that is extreme in both variables, which ranks hide.
    Three or more categories have no order and no correlation, so their pairs get NaN.

    Examples
    --------
    A parabola and a line:

    >>> nhsic, rho = np.array([0.4, 0.7]), np.array([0.0, 0.9])
    >>> excess(nhsic, rho, rho)
    array([ 0.4 , -0.11])
    """
    return nhsic - np.maximum(spearman * spearman, pearson * pearson)


def by_excess(folder: FinishedFolder) -> Ranking:
    """Ranks a screen's pairs by `excess`, but not those to which chance or a step gives as much."""
    return Ranking(("nhsic", "spearman", "pearson", "n", "pvalue"), partial(_score, folder))


def freedom_of(folder: FinishedFolder, n: np.ndarray) -> np.ndarray:
    """The degrees of freedom that a screen's design leaves to pairs that share n samples."""
    if not folder.adjusts:
        return n
    total = folder.manifest.n_samples
    # Strata of two leave the least freedom, and lose it fastest to gaps. Format 1 records none.
    whole = folder.manifest.freedom or total / 2
    return np.maximum(n - (total - whole), whole * (n / total) ** 2).clip(1)


def beyond_trend(folder: FinishedFolder, rows: pd.DataFrame, pvalues: pd.Series) -> np.ndarray:
    """Which pairs are far more significant than their correlation is.

    A variant's effect on a trait's spread is too slight for `excess` to tell from chance.
    """
    manifest = folder.manifest
    freedom = (
        rows["n"].to_numpy(float) * (manifest.freedom or manifest.n_samples) / manifest.n_samples
    )
    trend = (rows[["spearman", "pearson"]].to_numpy(float) ** 2).max(axis=1, initial=0)
    with np.errstate(divide="ignore"):
        deviance = -freedom * np.log1p(-trend)
    of_trend = (deviance + np.log1p(np.pi / 2 * deviance)) / 2
    return -np.log(pvalues.to_numpy(float)) > TREND_MARGIN * of_trend - np.log(TREND_SURPRISE)


def _score(folder: FinishedFolder, *columns: np.ndarray) -> np.ndarray:
    unexplained = excess(*columns[:3])
    if len(columns) < 5:
        return unexplained
    nhsic, _, _, n, pvalue = columns
    chance = _chance(folder, n, nhsic - unexplained, pvalue)
    least = np.maximum(chance + ACCURACY, STEP_SHARE * nhsic)
    return np.where(unexplained > least, unexplained, np.nan)


def _chance(
    folder: FinishedFolder, n: np.ndarray, trend: np.ndarray, pvalue: np.ndarray
) -> np.ndarray:
    """The most excess that chance gives to pairs whose squared correlation is `trend`.

    Under strata or covariates it depends on the values, and only the p-value knows by how much.
    """
    if not folder.adjusts:
        return CHANCE / np.maximum(n, 1)
    settings, freedom = folder.manifest.settings, freedom_of(folder, n)
    # A pair's own resamples give no p-value below 1/resamples.
    reach = 0 if settings["null"] == "pooled" else settings["resamples"] ** -0.5
    is_surprising = pvalue <= max(SURPRISE, reach) * np.exp(-freedom * trend / 2)
    return np.where(is_surprising, CHANCE, MOST_CHANCE) / freedom
