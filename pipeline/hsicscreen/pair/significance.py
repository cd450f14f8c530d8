"""The test of one pair: its own resamples, and its own tail where they run out."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from hsicscreen.nulls.adjust import LAST_STEP, pvalue_of
from hsicscreen.nulls.floor import log_table_probabilities
from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.pvalues import own_tail
from hsicscreen.nulls.resampling import null_draws
from hsicscreen.nulls.scores import level_table, score_list, statistics_at
from hsicscreen.pair.dense import DensePair
from hsicscreen.pair.estimate import FEWEST_UNBIASED, Bandwidth, Estimates, Estimator
from hsicscreen.pair.inputs import Inputs, KernelChoice, read_inputs
from hsicscreen.settings import resolve
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.estimators import divisor
from hsicscreen.statistic.factors import Recipe, factor_block
from hsicscreen.statistic.kernels import MULTISCALE, Kernel
from hsicscreen.statistic.strata import Strata

#: Draws are in single precision. One this close to the statistic, relative to it, ties with it.
_NEAR_TIE = 1e-5
#: The tail is measured down to this probability, and extrapolated beyond.
_TAIL_DEPTH = 1e-16
#: A step along the tail costs the product of the two ranks, so it keeps this many features.
_TAIL_RANK = 16


@dataclass(frozen=True)
class HSICTestResult:
    """What `hsic_test` found.

    Attributes
    ----------
    statistic, nhsic : float
        The estimate of HSIC, and its normalised form.
    pvalue : float
        Never 0. It tests the biased statistic, whichever estimator is reported.
    null_distribution : ndarray
        One value for each resample, on the scale of `statistic`. For the unbiased estimator, these
        are the biased values less their exact mean over all permutations.
    estimator : str
    method : str
        How the p-value was found: permutation, bootstrap, tail, extrapolated or floor.
    n : int
        The samples at which both x and y are observed.
    scale : str or None
        With the multiscale kernel, the scale that won, to which the numbers above belong.
    """

    statistic: float
    pvalue: float
    nhsic: float
    estimator: str
    method: str
    n: int
    scale: str | None
    null_distribution: np.ndarray = field(repr=False, compare=False)


def hsic_test(
    x: Any,
    y: Any,
    *,
    kernel: KernelChoice | tuple[KernelChoice, KernelChoice] = "gaussian",
    bandwidth: Bandwidth = None,
    ranks: bool = False,
    estimator: Estimator = "biased",
    null: Literal["permutation", "bootstrap", "pooled"] = "permutation",
    resamples: int = 9999,
    tail: bool = True,
    rng: np.random.Generator | int | None = None,
) -> HSICTestResult:
    """Test whether x and y are independent.

    Parameters
    ----------
    x, y, kernel, bandwidth, ranks, estimator
        As for `hsic`. For single columns, `kernel` may also be "multiscale".
    null : {"permutation", "bootstrap", "pooled"}
        The bootstrap draws x and y independently, with replacement. As that alone is too bold on
        few samples or rare values, its p-value is never below that of as many permutations. The
        pool of a single pair is its own permutations, so "pooled" is the same as "permutation".
    resamples : int
    tail : bool
        If no resample reaches the statistic, follow the pair's permutation tail by multilevel
        splitting. Otherwise the p-value is always (1 + resamples that do) / (1 + resamples).
    rng : numpy.random.Generator or int, optional
        Whatever `numpy.random.default_rng` takes.

    Returns
    -------
    HSICTestResult

    Examples
    --------
    >>> import numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> test = hsic_test(x, x**2 + noise, rng=0)
    >>> test.pvalue < 1e-6, test.null_distribution.shape
    (True, (9999,))
    >>> hsic_test(x, x**2 + noise, resamples=999, tail=False).pvalue
    0.001
    """
    settings = resolve({"estimator": estimator, "null": null, "resamples": resamples})
    unbiased, bootstrap = estimator == "unbiased", null == "bootstrap"
    inputs = read_inputs(x, y, kernel, bandwidth, ranks, FEWEST_UNBIASED)
    estimates, generator, n = Estimates(inputs), np.random.default_rng(rng), len(inputs.shared)

    found = _resample(estimates, settings.resamples, bootstrap, generator)
    exceedances = found.exceedances
    if bootstrap:
        permuted = _resample(estimates, settings.resamples, False, generator)
        exceedances = max(exceedances, permuted.exceedances)
    pvalue = (1 + exceedances) / (1 + settings.resamples)
    method = "bootstrap" if bootstrap else "permutation"
    if tail and found.pair is not None and not exceedances:
        pvalue, method = _beyond(inputs, found.pair, (pvalue, method), generator)

    statistic, nhsic = estimates.at(found.scale, unbiased)
    # Features that the test leaves out add nearly the same to every resample as to the statistic.
    anchor, at_anchor = (found.mean, 0.0) if unbiased else (found.observed, statistic)
    draws = at_anchor + (found.draws - anchor) * (found.unit / divisor(n, unbiased))
    scale = list(MULTISCALE)[found.scale] if len(inputs.scales) > 1 else None
    return HSICTestResult(statistic, pvalue, nhsic, estimator, method, n, scale, draws)


@dataclass(frozen=True)
class _Resampled:
    """tr(AB) of the resamples and of the pair itself, and its mean over all permutations."""

    draws: np.ndarray
    observed: float = 0.0
    mean: float = 0.0
    #: What turns those into the variables' own units.
    unit: float = 1.0
    scale: int = 0
    pair: Pair | None = None

    @property
    def exceedances(self) -> int:
        bar = self.observed - _NEAR_TIE * (self.observed + self.mean)
        return int(np.count_nonzero(self.draws >= bar))


def _resample(
    estimates: Estimates, count: int, bootstrap: bool, rng: np.random.Generator
) -> _Resampled:
    inputs = estimates.inputs
    if inputs.is_constant:
        return _Resampled(np.zeros(count))
    if estimates.blocks:
        left, right = estimates.blocks
        pair = Pair.of(left, 0, right, 0, Strata.of_sizes([left.ties.shape[1]]))
        units = [a.norm[0] * b.norm[0] for a, b in zip(left.scales, right.scales, strict=True)]
    else:
        dense = DensePair.of(inputs)
        pair, units = dense.features, [dense.unit]
        if not dense.is_low_rank:
            draws = dense.draws(count, bootstrap, rng)
            return _Resampled(draws, dense.trace, dense.null_mean, dense.unit, 0, pair)

    moments = pair.moments()
    best = int(np.argmax([_levels(row[:1], row) for row in moments])) if len(moments) > 1 else 0
    draws = null_draws(pair, count, bootstrap, int(rng.integers(2**63))).astype(float)
    # A resample counts with its best score, shown as what the winning scale needs to score as much.
    for k in np.flatnonzero(np.arange(len(moments)) != best):
        draws[k] = statistics_at(_levels(draws[k], moments[k]), *moments[best, 1:])
    observed, mean = moments[best, :2]
    return _Resampled(draws.max(axis=0), observed, mean, units[best], best, pair)


def _levels(statistics: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The levels of some statistics, at a scale with this row of `Pair.moments`."""
    mean, spread, skewness = (np.full(len(statistics), value) for value in moments[1:])
    scored = np.empty((2, len(statistics)), np.float32)
    score_list(statistics / mean, spread, skewness, level_table(), scored)
    return scored[1]


def _beyond(
    inputs: Inputs, pair: Pair, counted: tuple[float, str], rng: np.random.Generator
) -> tuple[float, str]:
    """The p-value and method of a pair that no resample reached.

    The tail may only lower the counted p-value, so the test keeps its exact level above that.
    """
    x, y = (tuple(scale[:_TAIL_RANK] for scale in side) for side in (pair.x, pair.y))
    level = max(_levels(row[:1], row)[0] for row in Pair(x, y, pair.strata).moments())
    # On many samples the walk moves runs of neighbours, which must owe nothing to the rows' order.
    orders = (rng.permutation(len(inputs.shared)) for _ in "xy")
    x, y = (tuple(f.take(o, axis=1) for f in side) for side, o in zip((x, y), orders, strict=True))
    pair = Pair(x, y, pair.strata)
    log_p, method = own_tail(pair, level, _TAIL_DEPTH, rng.integers(2**64, dtype=np.uint64))
    followed = float(max(np.exp(log_p), pvalue_of(np.array(LAST_STEP)))), method.name.lower()
    return max(min(counted, followed), (_floor(inputs), "floor"))


def _floor(inputs: Inputs) -> float:
    """The probability of the pair's own contingency table, below which no p-value can lie."""
    values = (variable.values[inputs.shared] for variable in inputs.scales[0])
    codes = np.array([np.unique(v, axis=0, return_inverse=True)[1] for v in values], float)
    design = make_design(len(inputs.shared))
    block = factor_block(codes, [False, False], Recipe((Kernel("linear"),)), design)
    x, y = np.array([[0], [1]])
    return float(np.exp(log_table_probabilities(block, block, x, y, design.strata)[0]))
