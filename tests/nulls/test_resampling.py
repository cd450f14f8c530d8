from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import naive
from building import pair_of, rows
from hsicscreen import InputError, hsic_test, screen
from hsicscreen.nulls.resampling import null_draws


@pytest.mark.parametrize("bootstrap", [False, True])
def test_draws_follow_the_obvious_resampling(bootstrap):
    rng = np.random.default_rng(0)
    x, y = rng.exponential(size=(2, 25))
    grams = naive.gram(x), naive.gram(y)
    obvious = [
        naive.estimate(*(g[np.ix_(*[rng.choice(25, 25, replace=bootstrap)] * 2)] for g in grams))
        for _ in range(3000)
    ]
    (draws,) = null_draws(pair_of([x, y], "gaussian", exact_test=True), 3000, bootstrap, 0)
    assert ks_2samp(draws / 25**2, obvious).pvalue > 0.001


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_pairs_own_permutations_agree_with_the_pool(gaps):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1))
    table = np.hstack([x, 0.3 * x + rng.normal(size=(60, 5)), x**2 / 3 + rng.normal(size=(60, 5))])
    table[rng.random(table.shape) < gaps] = np.nan
    pooled, own = rows(table), rows(table, null="permutation", early_stop=False, resamples=4999)
    measured = pooled.pvalue > 0.005
    assert (measured & (pooled.pvalue < 0.1)).sum() >= 5
    np.testing.assert_allclose(np.log(own.pvalue / pooled.pvalue)[measured], 0, atol=0.5)
    assert (own.scale == pooled.scale).all()


def test_a_perfect_pair_gets_one_over_the_resamples_plus_one():
    x = np.random.default_rng(0).normal(size=50)
    (row,) = rows(pd.DataFrame({"x": x, "y": x}), null="permutation", resamples=100).itertuples()
    assert row.method == "permutation"
    assert 1 <= row.pvalue * 101 <= 1.001


@pytest.mark.parametrize(
    "options",
    [
        {"null": "permutation"},
        {"null": "permutation", "no_early_stop": True},
        {"null": "permutation", "kernel": "gaussian"},
        {"null": "bootstrap", "kernel": "gaussian"},
    ],
)
def test_independent_pairs_hold_their_level(options):
    assert shares_of_the_level(**options) == pytest.approx(1, abs=0.3)


def test_the_bootstrap_of_the_seven_views_errs_only_towards_caution():
    assert (shares_of_the_level(null="bootstrap") < 1.1).all()


@cache
def shares_of_the_level(**options):
    table = np.random.default_rng(0).normal(size=(80, 70))
    table[:20, :10] = np.nan
    pvalues = rows(table, resamples=399, **options).pvalue
    return np.array([(pvalues <= t).mean() / t for t in (0.05, 0.2, 0.6)])


@pytest.mark.parametrize("null", ["permutation", "bootstrap"])
def test_ties_with_the_observed_statistic_count(null):
    table = pd.DataFrame({"x": np.arange(20) == 0, "y": np.arange(20) == 0}, dtype=float)
    assert rows(table, null=null).pvalue.item() == pytest.approx(1 / 20, rel=0.3)
    assert hsic_test(table.x, table.y, null=null, rng=0).pvalue == pytest.approx(1 / 20, rel=0.3)


@pytest.mark.parametrize("shape", [(5,), (30, 100)], ids=["few samples", "many columns"])
def test_the_bootstrap_of_one_pair_holds_its_level(shape):
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(100, 2, *shape))
    pvalues = [hsic_test(*pair, null="bootstrap", resamples=99, rng=rng).pvalue for pair in pairs]
    assert np.mean(np.array(pvalues) <= 0.2) < 0.3


def test_too_few_resamples_for_a_lone_hit_are_announced(capsys):
    screen(np.random.default_rng(0).normal(size=(30, 20)), null="permutation", resamples=99)
    assert "Use --resamples 3799" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["strata", "covariates"])
def test_the_bootstrap_is_refused_with_strata_or_covariates(option):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3))).assign(c=np.arange(40) // 2)
    with pytest.raises(InputError, match="--null permutation"):
        screen(table, null="bootstrap", **{option: "c"})
