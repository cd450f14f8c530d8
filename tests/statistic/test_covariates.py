"""Columns that share only a covariate stay null, however that covariate is written."""

import numpy as np
import pandas as pd
import pytest

import scenarios
from building import rows, screened
from hsicscreen.statistic.covariates import tame

N = 200


def with_wild(covariates, *values):
    spoiled = covariates.copy()
    spoiled.flat[: len(values)] = values
    return spoiled


def assert_null(table, covariates, strata=None):
    samples = pd.DataFrame(covariates).add_prefix("z")
    options = {"covariates": list(samples)}
    if strata is not None:
        samples["batch"], options["strata"] = strata, "batch"
    result = screened(table, samples=samples, max_q=0.05, **options)
    assert 0.6 < scenarios.excess(result, [0.05])[0] < 1.4
    assert result.manifest.n_discoveries <= 2


REWRITTEN = {
    "tiny": lambda c: c * 1e-300,
    "huge": lambda c: c * 1e300,
    "offset": lambda c: c + 1e12,
    "exponential": lambda c: np.exp(3 * c),
    "exponential with an offset": lambda c: 1000 - np.exp(3 * c),
    "cubed": lambda c: c**3,
    "a proportion": lambda c: 1 / (1 + np.exp(-3 * c)),
    "one wild value": lambda c: with_wild(c, 99999999),
    "several wild values": lambda c: with_wild(c, -999, -999, -999, 50, 1e300),
}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(REWRITTEN)))
def test_columns_that_follow_a_rewritten_covariate_closely_stay_null(seed, name):
    rng = np.random.default_rng(seed)
    c = rng.normal(size=(N, 1))
    assert_null(c + rng.uniform(0.1, 1, 80) * rng.normal(size=(N, 80)), REWRITTEN[name](c))


@pytest.mark.parametrize("count", [2, 20])
def test_a_wild_value_among_several_covariates_leaves_pairs_null(count):
    rng = np.random.default_rng(count)
    z = rng.normal(size=(N, count))
    table = z @ rng.normal(0.5, 0.3, (count, 80)) + rng.normal(size=(N, 80))
    assert_null(table, with_wild(z, 99999999))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: np.exp(3 * rng.normal(size=N)),
        lambda rng: rng.standard_cauchy(N),
        lambda rng: rng.lognormal(size=N) * (rng.random(N) < 0.3),
    ],
    ids=["skewed", "heavy tails", "mostly zero"],
)
def test_an_effect_that_is_linear_in_the_covariate_as_given_is_removed(draw):
    rng = np.random.default_rng(0)
    c = draw(rng)[:, None]
    assert_null(c + 0.3 * rng.normal(size=(N, 80)), c)


def test_a_wild_covariate_that_differs_between_strata_leaves_pairs_null():
    rng = np.random.default_rng(0)
    batch = rng.integers(4, size=(N, 1))
    c = batch + rng.normal(size=(N, 1))
    table = c + 3 * (batch == 1) + 0.1 * rng.normal(size=(N, 80))
    table[rng.random(N) < 0.2, :40] = np.nan
    assert_null(table, with_wild(c, 99999999), batch[:, 0])


def test_a_true_pair_outlasts_a_wild_covariate():
    c, hidden, noise = np.random.default_rng(0).normal(size=(3, N))
    table = pd.DataFrame({"x": c + hidden, "y": c + hidden**2 + noise, "c": with_wild(c, 1e12)})
    assert rows(table, covariates="c").pvalue.item() < 1e-4


def test_only_a_few_far_samples_are_set_aside():
    rng = np.random.default_rng(0)
    c = rng.normal(size=N)
    assert np.flatnonzero(tame([with_wild(c, 1e8, -999)], N)[0]).tolist() == [0, 1]
    for ordinary in (c, np.exp(3 * c), (c > 2) * 1.0, np.where(c > 0, 100 + c, 0)):
        assert not tame([ordinary], N)[0].any()
    assert tame(list(rng.standard_cauchy((20, N))), N)[0].sum() <= N / 20
