import numpy as np
import pandas as pd
import pytest

import hsicscreen
from hsicscreen.statistic import categories

N = 600


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    code, z = rng.integers(0, 200, N) ** 2 // 200, rng.normal(size=N)
    other = np.where(rng.random(N) < 0.7, code, rng.integers(0, 200, N))
    return pd.DataFrame(
        {
            "y": rng.normal(size=200)[code] + z + rng.standard_t(2, N) / 4,
            "code": pd.Categorical(code),
            "flag": code % 3 == 0,
            "other": pd.Categorical(other),
            "z": z,
            "site": rng.choice([*"abc"], N),
        }
    )


def estimates(table, **options):
    pairs = hsicscreen.screen(table, null="permutation", resamples=19, progress=False, **options)
    return pairs.pairs()[["nhsic", "hsic"]]


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "unbiased"},
        {"kernel": "laplace"},
        {"strata": "site"},
        {"covariates": "z,site"},
        {"time": "rows"},
    ],
    ids=str,
)
def test_sums_over_levels_agree_with_factors(table, monkeypatch, options, has_gaps):
    if has_gaps:
        gappy = ["y", "code", "other"]
        table[gappy] = table[gappy].mask(np.random.default_rng(1).random((N, 3)) < 0.15)
    monkeypatch.setattr(categories, "MOST_FACTORED_LEVELS", 20)
    summed = estimates(table, **options)
    monkeypatch.setattr(categories, "MOST_FACTORED_LEVELS", N)
    factored = estimates(table, **options)
    assert summed.notna().all(axis=None)
    np.testing.assert_allclose(summed.nhsic, factored.nhsic, atol=2e-4)
    np.testing.assert_allclose(summed.hsic, factored.hsic, atol=2e-6)


def test_a_few_probes_come_close_to_one_for_each_level(table, monkeypatch):
    exact = estimates(table, covariates="z")
    monkeypatch.setattr(categories, "_PROBE_ENTRIES", 0)
    probed = estimates(table, covariates="z")
    assert not probed.equals(exact)
    np.testing.assert_allclose(probed.nhsic, exact.nhsic, rtol=0.03)


def test_a_category_that_the_strata_determine_is_untested(table):
    pairs = hsicscreen.screen(table.assign(by=table.code), strata="by", progress=False).pairs(
        "code"
    )
    assert (pairs.method == "untested").all()
