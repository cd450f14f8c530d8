"""The test of one pair: its own resamples, and its own tail where they run out."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from hsicscreen.nulls.adjust import LAST_STEP, pvalue_of
from hsicscreen.nulls.floor import log_table_probabilities
from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.pvalues import own_tail
from hsicscreen.nulls.resampling import exceedance_thresholds, null_draws
from hsicscreen.nulls.scores import Moments, surprise_of, winner_of
from hsicscreen.nulls.standin import AMPLE_RANK
from hsicscreen.pair.dense import DensePair
from hsicscreen.pair.estimate import FEWEST_UNBIASED, Bandwidth, Estimator, estimates
from hsicscreen.pair.grams import shared_points
from hsicscreen.pair.inputs import Inputs, KernelChoice, read_inputs
from hsicscreen.settings import resolve
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.estimators import divisor
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.views import SCALES, SINGLE, Views

#: The tail is measured down to this probability, and extrapolated beyond.
_LEAST_P = 1e-16


@dataclass(frozen=True)
class HSICTestResult:
    """What `hsic_test` found.

    Attributes
    ----------
    statistic, nhsic : float
        The estimate of HSIC, and its normalised form.
    pvalue : float
        Never 0, and the same whichever estimator is reported.
    observed : float
        What was tested: `statistic` or, with the multiscale kernel, the winning view's surprise,
        which is about -log of its own p-value over its weight.
    null_distribution : ndarray
        One value for each resample, on the scale of `observed`. For the unbiased estimator, these
        are the biased values less their exact mean over all permutations.
    estimator : str
    method : str
        How the p-value was found: permutation, bootstrap, tail, extrapolated or floor.
    n : int
        The samples at which both x and y are observed.
    scale : str or None
        With the multiscale kernel, the scale of the view that won. It does not name a shape: a
        strong line shows most in the broad or fine views. The estimates are the Gaussian
        kernel's.
    """

    statistic: float
    pvalue: float
    nhsic: float
    estimator: str
    method: str
    n: int
    scale: str | None
    observed: float = field(repr=False)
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
        As for `hsic`. For single columns, "multiscale" is the test that a screen makes by default.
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
    generator, n = np.random.default_rng(rng), len(inputs.shared)

    law = _law_of(inputs)
    schemes = [True, False] if bootstrap else [False]
    draws = [law.draws(settings.resamples, scheme, generator) for scheme in schemes]
    thresholds = exceedance_thresholds(law.moments, law.views)
    exceedances = max(np.count_nonzero((some >= thresholds).any(axis=0)) for some in draws)
    pvalue = float((1 + exceedances) / (1 + settings.resamples))
    method = "bootstrap" if bootstrap else "permutation"
    if tail and law.pair is not None and not exceedances:
        pvalue, method = _beyond(inputs, law.pair, (pvalue, method), generator)

    statistic, nhsic = estimates(inputs, unbiased)
    if inputs.multiscale:
        winner = winner_of(law.moments, law.views)
        drawn = winner_of(law.moments._replace(statistic=draws[0]), law.views)
        scale = SCALES[law.views.scale[winner.number[0]]] if law.pair else None
        observed = surprise_of(winner.score.astype(float)).item()
        null_values = surprise_of(drawn.score.astype(float))
    else:  # Features that the test leaves out add nearly the same to every resample as to the pair.
        anchor, at_anchor = (
            (law.moments.mean, 0) if unbiased else (law.moments.statistic, statistic)
        )
        null_values = at_anchor + (draws[0] - anchor)[0] * (law.unit / divisor(n, unbiased))
        scale, observed = None, statistic
    return HSICTestResult(
        statistic, pvalue, nhsic, estimator, method, n, scale, observed, null_values
    )


@dataclass(frozen=True)
class _Law:
    """A pair's statistics, and what it is resampled from. A constant has nothing to resample."""

    moments: Moments
    pair: Pair | None = None
    #: The whole matrices, where the pair's features leave out too much of them.
    dense: DensePair | None = None
    #: What turns a statistic into the variables' own units.
    unit: float = 1.0

    @property
    def views(self) -> Views:
        return self.pair.views if self.pair else SINGLE

    def draws(self, count: int, bootstrap: bool, rng: np.random.Generator) -> np.ndarray:
        """The statistics of (views, resamples)."""
        if self.dense:
            return self.dense.draws(count, bootstrap, rng)[None]
        if self.pair:
            return null_draws(self.pair, count, bootstrap, int(rng.integers(2**63))).astype(float)
        return np.ones((1, count))


def _law_of(inputs: Inputs) -> _Law:
    if inputs.is_constant:
        one, zero = np.ones((1, 1)), np.zeros((1, 1))
        return _Law(Moments(statistic=one, mean=one, variance=zero, third=zero))
    if not all(variable.column_kernel for variable in inputs.variables):
        dense = DensePair.of(inputs)
        moments = dense.features.moments()
        if dense.is_low_rank:
            return _Law(moments, dense.features, unit=dense.unit)
        moments.statistic[...], moments.mean[...] = dense.trace, dense.null_mean
        return _Law(moments, dense.features, dense, dense.unit)

    design, sides, unit = make_design(len(inputs.variables[0].values)), [], 1.0
    for variable in inputs.variables:
        assert variable.column_kernel
        recipe = Recipe(variable.column_kernel, inputs.multiscale, exact=True, exact_test=True)
        is_categorical = variable.column_kernel.name == "delta"
        sides.append(make_block(variable.values.T, [is_categorical], recipe, design).features)
        unit *= shared_points(variable, inputs.shared).amplitude
    pair = Pair.of(sides[0], 0, sides[1], 0, design.strata, recipe.views)
    return _Law(pair.moments(), pair, unit=unit)


def _beyond(
    inputs: Inputs, pair: Pair, counted: tuple[float, str], rng: np.random.Generator
) -> tuple[float, str]:
    """The p-value and method of a pair that no resample reached.

    The tail may only lower the counted p-value, so the test keeps its exact level above that.
    """
    pair = pair.leading(AMPLE_RANK)
    score = winner_of(pair.moments(), pair.views).score[0]
    log_p, method = own_tail(pair, score, _LEAST_P, rng.integers(2**64, dtype=np.uint64))
    followed = float(max(np.exp(log_p), pvalue_of(np.array(LAST_STEP)))), method.name.lower()
    return max(min(counted, followed), (_floor(inputs), "floor"))


def _floor(inputs: Inputs) -> float:
    """The probability of the pair's own contingency table, below which no p-value can lie."""
    values = (variable.values[inputs.shared] for variable in inputs.variables)
    codes = np.array([np.unique(v, axis=0, return_inverse=True)[1] for v in values], float)
    design = make_design(len(inputs.shared))
    both = make_block(codes, [False, False], Recipe(Kernel("linear")), design).marginals
    x, y = np.array([[0], [1]])
    return float(np.exp(log_table_probabilities(both, both, x, y, design.strata)[0]))
