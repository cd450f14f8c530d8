import numpy as np
import pandas as pd
import pytest

import naive
from building import rows
from hsicscreen import hsic, hsic_test

KERNELS = ["gaussian", "laplace", "linear", "polynomial", "distance"]
WILD = [999, -1e6, 1e12, 1e300]
SIZES = ["nhsic", "pearson", "spearman"]


def wild_table(n=60):
    """Copies of x that differ only in the first sample, where y is missing."""
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    table = pd.DataFrame({"y": x + 0.5 * noise, "x": x} | {f"x{k}": x for k in range(len(WILD))})
    table.iloc[0] = [np.nan, np.nan, *WILD]
    return table


@pytest.mark.parametrize(
    "options",
    [
        *({"kernel": kernel} for kernel in KERNELS),
        *({"kernel": kernel, "exact": True, "estimator": "unbiased"} for kernel in KERNELS[2:]),
        {"strata": "batch"},
        {"strata": "batch", "kernel": "linear", "null": "permutation", "resamples": 199},
        {"covariates": ["batch"], "kernel": "multiscale"},
    ],
    ids=str,
)
def test_a_wild_value_outside_the_overlap_leaves_a_screened_pair_alone(options):
    table = wild_table()
    if {"strata", "covariates"} & set(options):
        table["batch"] = np.arange(len(table)) % 3
    found = rows(table, **options).loc["y"]
    assert len(found) == 1 + len(WILD)
    assert (found.pvalue < 0.01).all()
    # Like any other value, 999 counts towards the median rule.
    same = found.drop("x0") if options.get("kernel") in KERNELS[:2] else found
    np.testing.assert_allclose(same[SIZES] - found[SIZES].loc["x"], 0, atol=1e-5)
    np.testing.assert_allclose(same.hsic, found.hsic["x"], rtol=1e-4)
    np.testing.assert_allclose(found.nhsic, found.nhsic["x"], atol=0.01)


@pytest.mark.parametrize("estimator", ["biased", "unbiased"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_wild_value_outside_the_overlap_leaves_one_pair_alone(kernel, estimator):
    table, options = wild_table(), {"kernel": kernel, "estimator": estimator}
    expected = naive.hsic(table.x, table.y, kernel, estimator == "unbiased")
    for name in ("x1", "x2", "x3"):
        test = hsic_test(table[name], table.y, resamples=99, tail=False, rng=0, **options)
        assert (test.statistic, test.nhsic, test.pvalue) == pytest.approx((*expected, 0.01))
    several = hsic(table[["x3", "x1"]], table.y, **options)
    assert several == pytest.approx(hsic(table[["x", "x"]], table.y, **options))


@pytest.mark.parametrize("seed", range(3))
def test_linear_effect_sizes_depend_on_the_overlap_alone(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(80, 12)) + rng.normal(size=(80, 1))
    values[:, ::3] = values[:, ::3].round()
    values[rng.random(values.shape) < 0.2] = np.nan
    for k in range(12):  # Each of the first samples is observed in just one variable.
        for sample in (k, 12 + k):
            values[sample] = np.nan
            values[sample, k] = rng.choice([-1, 1]) * 10 ** rng.uniform(0, rng.choice([2, 12, 300]))
    table = pd.DataFrame(values).add_prefix("v")
    found = rows(table, kernel="linear")
    assert len(found) == 66
    pearson, spearman = (table[24:].corr(m).stack()[found.index] for m in SIZES[1:])
    np.testing.assert_allclose(found[SIZES].T, [pearson**2, pearson, spearman], atol=1e-5)


@pytest.mark.parametrize("first", [9985, 19970])
@pytest.mark.parametrize("kernel", ["multiscale", "gaussian"])
def test_a_narrow_overlap_is_tested_as_if_it_were_the_whole_table(kernel, first):
    x = np.sort(np.random.default_rng(0).normal(size=20_000))
    table = pd.DataFrame({"x": pd.Series(x), "y": pd.Series(x)[first : first + 30]})
    found, alone = (rows(t, kernel=kernel).iloc[0] for t in (table, table.dropna()))
    assert found.pvalue < 1e-7
    assert found.nhsic == pytest.approx(alone.nhsic, abs=1e-4)
    assert hsic(table.x, table.y) == pytest.approx(found.hsic, rel=1e-3)
