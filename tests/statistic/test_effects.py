import numpy as np
import pandas as pd
import pytest

import naive
from building import awkward, rows
from hsicscreen import hsic
from hsicscreen.statistic import effects as effects_module
from hsicscreen.statistic import products
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.effects import Pairs, effects
from hsicscreen.statistic.factors import make_factors
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.recipe import Recipe

KERNELS = ["gaussian", "laplace", "linear", "polynomial", "distance"]


def estimates(table, kernel="gaussian", unbiased=False, design=None, only=slice(None), **recipe):
    design = design or make_design(len(table))
    columns = np.array(table, float).T
    observed = 1 - np.isnan(columns)
    recipe = Recipe(Kernel(kernel), least_observed=observed.mean(axis=1).min(), **recipe)
    factors = make_factors(columns, [False] * len(columns), recipe, design)
    # A screen estimates no pair in which a variable is constant.
    varies = np.array(
        [
            [np.ptp(c[(s * o) > 0]) > 0 for o in observed]
            for c, s in zip(columns, observed, strict=True)
        ]
    )
    x, y = (places[only] for places in np.nonzero(np.triu(varies & varies.T, 1)))
    pairs = Pairs(x, y, (observed @ observed.T)[x, y])
    return pd.DataFrame({"x": x, "y": y, **effects(factors, factors, pairs, unbiased)})


def textbook(table, found, kernel="gaussian", unbiased=False):
    columns = np.asarray(table).T
    pairs = zip(found.x, found.y, strict=True)
    return np.array([naive.hsic(columns[x], columns[y], kernel, unbiased) for x, y in pairs]).T


def with_gaps(table, gaps):
    table = table.mask(np.random.default_rng(1).random(table.shape) < gaps)
    if gaps > 0.2:
        table.loc[table.normal < 0.8, "uniform"] = np.nan
    return table


@pytest.mark.parametrize("gaps", [0, 0.05, 0.3])
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("exact", "tolerance"), [(False, 1e-3), (True, 1e-8)])
def test_estimates_match_the_textbook(kernel, unbiased, gaps, exact, tolerance):
    table = with_gaps(awkward(150), gaps)
    found = estimates(table, kernel, unbiased, exact=exact).dropna()
    plain, nhsic = textbook(table, found, kernel, unbiased)
    assert len(found) >= 24
    np.testing.assert_allclose(found.nhsic, nhsic, atol=tolerance)
    np.testing.assert_allclose(found.hsic / (plain / nhsic), nhsic, atol=2 * tolerance)


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("strata", [None, np.arange(90) % 3], ids=["plain", "strata"])
def test_gram_matrices_and_factors_agree(monkeypatch, strata, unbiased, gaps):
    table, found, design = with_gaps(awkward(90), gaps), [], make_design(90, strata)
    for through_grams in (False, True):
        monkeypatch.setattr(effects_module, "_prefers_grams", lambda *_, g=through_grams: g)
        found.append(estimates(table, unbiased=unbiased, design=design, exact=True))
    pd.testing.assert_frame_equal(*found, atol=1e-9, rtol=0)


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize(("few_masks", "count"), [(0, 0), (100, np.inf)])
def test_sums_by_table_row_match_the_textbook(monkeypatch, few_masks, count, unbiased, gaps):
    monkeypatch.setattr(products, "_COUNT", count)
    monkeypatch.setattr(products, "_prefers_rows", lambda *_: True)
    monkeypatch.setattr(effects_module, "_prefers_grams", lambda *_: False)
    monkeypatch.setattr(effects_module, "_FEW_MASKS", few_masks)
    table = with_gaps(awkward(150).round(1), gaps)
    found = estimates(table, unbiased=unbiased, exact=True).dropna()
    assert len(found) >= 24
    expected = textbook(table, found, unbiased=unbiased)
    np.testing.assert_allclose(found[["hsic", "nhsic"]].T, expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_partners_aimed_at_the_dropped_features_stay_within_the_promise(seed):
    rng = np.random.default_rng(seed)
    x = [rng.normal, rng.lognormal, rng.standard_cauchy, rng.uniform, rng.laplace][seed](size=300)
    directions = np.linalg.eigh(naive.centred(naive.gram(x)))[1][:, -40:]
    table = np.column_stack([x, directions, directions > 0.05])
    table = table[:, table.std(axis=0) > 0]
    found = estimates(table).query("x == 0")
    np.testing.assert_allclose(found.nhsic, textbook(table, found)[1], atol=1e-3)


@pytest.mark.parametrize("kernel", ["gaussian", "distance"])
def test_merging_close_values_of_a_tall_table_keeps_the_promise(kernel):
    table = awkward(4200)[["normal", "wave", "skewed", "cauchy"]]
    found, exact = estimates(table, kernel), estimates(table, kernel, exact=True)
    np.testing.assert_allclose(found.nhsic, exact.nhsic, atol=1e-3)


def test_a_tall_skewed_variable_is_factored_under_the_laplace_kernel():
    x, noise = np.random.default_rng(0).normal(size=(2, 300_000))
    columns, recipe = np.array([np.exp(x), np.round(x + noise)]), Recipe(Kernel("laplace"))
    factors = make_factors(columns, [False, False], recipe, make_design(len(x)))
    assert factors.factored.all()
    found = effects(factors, factors, Pairs(*np.array([[0], [1], [len(x)]])), False)
    assert found["nhsic"] == pytest.approx(
        hsic(*columns, kernel="laplace", normalised=True), abs=1e-3
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_range_beyond_the_largest_float_changes_no_effect_size(kernel):
    table, sizes = awkward(60)[["normal", "wave"]], ["nhsic", "pearson", "spearman"]
    wide = table.assign(wave=1.7e308 * table.wave)
    found, expected = (rows(t, kernel=kernel)[sizes] for t in (wide, table))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


@pytest.mark.parametrize("unbiased", [False, True])
def test_local_features_of_shared_heavy_tails_keep_the_promise(monkeypatch, unbiased):
    monkeypatch.setattr(effects_module, "_prefers_grams", lambda *_: False)
    rng = np.random.default_rng(0)
    x, y = rng.standard_cauchy((2, 400))
    table = np.column_stack([x, x + y, y.round(), np.abs(x) > 9, rng.normal(size=400), -2 * x])
    assert make_factors([x], [False], Recipe(), make_design(400)).n_local[0] > 10
    found = estimates(table, unbiased=unbiased)
    np.testing.assert_allclose(found.nhsic, textbook(table, found, unbiased=unbiased)[1], atol=1e-3)


def test_a_narrow_bandwidth_makes_nearly_every_feature_local(monkeypatch):
    monkeypatch.setattr(effects_module, "_prefers_grams", lambda *_: False)
    x = np.random.default_rng(0).random(400)
    columns, recipe = np.round([x, x**2], 2), Recipe(Kernel(bandwidth=0.002))
    factors = make_factors(columns, [False, False], recipe, make_design(400))
    assert factors.n_local[0] > 0.9 * factors.factor.width[0]
    found = effects(factors, factors, Pairs(*np.array([[0], [1], [400]])), False)
    assert found["nhsic"] == pytest.approx(
        hsic(*columns, bandwidth=0.002, normalised=True), abs=1e-3
    )


def test_scattered_pairs_get_the_values_of_a_full_tile():
    table = np.random.default_rng(0).standard_t(4, size=(60, 120))
    some = slice(None, None, 53)
    scattered, full = estimates(table, only=some), estimates(table)[some].reset_index(drop=True)
    pd.testing.assert_frame_equal(scattered, full, atol=1e-6, rtol=0)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_correlations_are_those_of_pandas(gaps):
    table = with_gaps(awkward(150), gaps)
    table.loc[0, "cauchy"] = 1e7
    found = estimates(table)
    for name in ("pearson", "spearman"):
        expected = table.corr(name).to_numpy()[found.x, found.y]
        np.testing.assert_allclose(found[name], expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "distance"])
def test_strata_centre_continuous_values_and_all_gram_matrices(kernel):
    table, strata = awkward(120), np.random.default_rng(0).integers(5, size=120)
    table = table[["normal", "square", "wave", "sparse", "extreme"]]
    table = table + np.outer(strata, [3, -5, 4, 0, 0])
    same = strata[:, None] == strata
    centring = np.eye(120) - same / same.sum(axis=1)
    columns = [*(centring @ table.iloc[:, :3].to_numpy()).T, table["sparse"], table["extreme"]]
    grams = [centring @ naive.gram(column, kernel) @ centring for column in columns]
    found = estimates(table, kernel, design=make_design(120, strata))
    expected = [
        np.vdot(grams[x], grams[y]) / np.linalg.norm(grams[x]) / np.linalg.norm(grams[y])
        for x, y in zip(found.x, found.y, strict=True)
    ]
    np.testing.assert_allclose(found.nhsic, expected, atol=1e-3)


def test_the_unbiased_estimate_is_not_clipped_at_zero():
    table = np.random.default_rng(0).normal(size=(30, 20))
    assert 0.4 < (estimates(table, unbiased=True).hsic < 0).mean() < 0.75
