"""The multiscale test against its twin in `naive`. They differ by rounding to eight bits."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import lapack

import naive
from building import block_of, rows
from hsicscreen.statistic.bands import strips
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.views import MULTISCALE

N = 150
CATEGORICAL = ("kind", "flag")
BATCH = np.arange(N) // 50


def mixed(gaps=0.0, strata=None):
    rng = np.random.default_rng(0)
    x, *noise = rng.normal(size=(6, N))
    table = pd.DataFrame(
        {
            "x": x,
            "line": np.exp(x + noise[0]),
            "bowl": x**2 / 2 + noise[1],
            "ripple": np.sin(6 * x) + 0.5 * noise[2],
            "noise": rng.standard_cauchy(N),
            "counts": rng.poisson(np.exp(x - 1)),
            "three": np.digitize(x + noise[3], [-1, 1]),
            "kind": np.digitize(x + noise[4], [-1.5, -0.5, 0, 1]) * 2 % 5,
            "flag": abs(x) > 1,
        },
        dtype=float,
    )
    if strata is not None:
        table.iloc[:, :5] += 100 * strata[:, None]
    return table.mask(rng.random(table.shape) < gaps)


def twin_grams(table, x, y, strata=None):
    columns = [table[name] for name in (x, y)]
    if strata is not None:  # Values without ties are centred before they are ranked.
        centred = [c - c.groupby(strata).transform("mean") for c in columns]
        columns = [a if c.dropna().is_unique else c for a, c in zip(centred, columns, strict=True)]
    kinds = [name in CATEGORICAL for name in (x, y)]
    return naive.view_grams(*(c.to_numpy() for c in columns), kinds, strata)


def screen_of(table, **options):
    return rows(table, categorical=list(CATEGORICAL), **options)


def view_sums(block):
    sums, features = np.full((7, len(block), len(block)), np.nan), block.features
    for strip in strips(features, features, MULTISCALE, has_gaps=not block.marginals.complete):
        sums[:, strip.across, strip.down] = strip.sums
    return sums


@pytest.mark.parametrize(("gaps", "strata"), [(0, None), (0.2, None), (0, BATCH)])
def test_a_tile_sums_each_view_as_the_twin_does(gaps, strata):
    table = mixed(gaps, strata)
    categorical = table.columns.get_indexer(CATEGORICAL)
    sums = view_sums(block_of(table.T, design=make_design(N, strata), categorical=categorical))
    for (i, x), (j, y) in itertools.permutations(enumerate(table), 2):
        for found, (a, b) in zip(sums[:, i, j], twin_grams(table, x, y, strata), strict=True):
            chance = naive.permutation_mean(a, b)
            expected = np.sqrt(np.vdot(a, b) / chance)
            assert np.sqrt(found / chance) == pytest.approx(expected, abs=0.05, rel=0.01), (x, y)


@pytest.mark.parametrize(
    ("gaps", "strata", "tolerance"), [(0, None, 0.02), (0, BATCH, 0.04), (0.2, None, 0.1)]
)
def test_z_and_scale_are_those_of_the_twins_most_surprising_view(gaps, strata, tolerance):
    """With gaps, a pair takes its spread from its variables' own samples."""
    table, rng = mixed(gaps, strata), np.random.default_rng(1)
    options = {} if strata is None else {"samples": pd.DataFrame({"b": strata}), "strata": "b"}
    found = screen_of(table, **options).query("pvalue < 0.01")
    assert len(found) >= 15
    assert set(found.scale) == {"monotone", "broad", "fine"}
    for (x, y), row in found.iterrows():
        views, candidates = twin_grams(table, x, y, strata), []
        orders = rng.permuted(np.tile(np.arange(row.n), (2000, 1)), axis=1)
        for (a, b), (*_, scale, weight) in zip(views, naive.VIEWS, strict=True):
            ratio = np.vdot(a, b) / naive.permutation_mean(a, b, strata)
            z = (ratio - 1) / naive.relative_spread(a, b)
            surprise = np.log(weight) - stats.pearson3.logsf(z, drawn_skewness(a, b, orders))
            candidates.append((surprise, scale, z))
        best = max(candidates)[0]  # Drawn skewnesses cannot tell near ties apart.
        near = [
            z for surprise, scale, z in candidates if surprise > 0.8 * best and scale == row.scale
        ]
        assert any(row.z == pytest.approx(z, rel=tolerance) for z in near), (x, y, candidates)


def drawn_skewness(a, b, orders):
    g, f = sorted(map(cholesky_root, (a, b)), key=np.size)
    return stats.skew(np.square(f.T @ g[orders]).sum(axis=(1, 2)))


def cholesky_root(gram):
    root, order, rank, _ = lapack.dpstrf(gram, tol=1e-9, lower=True)
    return np.tril(root)[order.argsort(), :rank]


def test_the_first_view_is_a_squared_correlation_of_bounded_normal_scores():
    table = mixed().drop(columns="kind")
    expected = table.apply(naive.bounded_scores).corr().abs()
    sums = view_sums(block_of(table.T))[0]
    lengths = np.sqrt(sums.diagonal())
    np.testing.assert_allclose(lengths, 1, atol=0.01)
    np.testing.assert_allclose(np.sqrt(sums / np.outer(lengths, lengths)), expected, atol=0.003)


@pytest.mark.parametrize("seed", range(3))
def test_a_rising_change_of_any_variable_changes_no_pvalue(seed):
    rng, table = np.random.default_rng(seed), mixed(gaps=0.1 * seed).drop(columns="noise")
    changes = [np.arctan, np.cbrt, lambda v: v**3, lambda v: 1e6 + v, lambda v: np.exp(v / 4)]
    changed = table.apply(lambda values: changes[rng.integers(len(changes))](values))
    before, after = screen_of(table), screen_of(changed)
    tested = ["pvalue", "qvalue", "z", "scale", "method"]
    pd.testing.assert_frame_equal(before[tested], after[tested], check_exact=True)
    assert not np.allclose(before.nhsic, after.nhsic, atol=0.01)


@pytest.mark.parametrize("n", [33, 200])
def test_a_line_is_found_about_as_often_as_by_spearman(n):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, 20))
    y = np.repeat(x, 30, axis=1) * 3.7 / np.sqrt(n - 10) + rng.normal(size=(n, 600))
    pvalues = rows(x, against=y).pvalue[[(str(k // 30), f"y{k}") for k in range(600)]]
    spearman = [stats.spearmanr(x[:, k // 30], y[:, k]).pvalue for k in range(600)]
    power = np.mean(np.array(spearman) <= 1e-3)
    assert 0.3 < power < 0.8
    assert (pvalues <= 1e-3).mean() > 0.9 * power


@pytest.mark.parametrize("options", [{}, {"estimator": "unbiased"}, {"ranks": True}])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_estimates_are_the_gaussian_kernels(gaps, options):
    table, estimates = mixed(gaps), ["n", "hsic", "nhsic", "pearson", "spearman"]
    default, gaussian = screen_of(table, **options), screen_of(table, kernel="gaussian", **options)
    pd.testing.assert_frame_equal(default[estimates], gaussian[estimates], check_exact=True)
    assert "scale" in default and "scale" not in gaussian
