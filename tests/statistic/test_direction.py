import numpy as np
import pandas as pd
import pytest

import naive
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.direction import r2_of
from hsicscreen.statistic.features import make_block
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.relations import Relations

N = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shares(xs, ys, classes="", design=None):
    """r2_y of each x with each y. `classes` names the sides that are categorical."""
    xs, ys = np.atleast_2d(xs).astype(float), np.atleast_2d(ys).astype(float)
    design = design or make_design(xs.shape[1])
    recipe = Recipe(multiscale=True, adjusts=design.adjusts, least_observed=0.5)
    left = make_block(xs, ["x" in classes] * len(xs), recipe, design)
    right = make_block(ys, ["y" in classes] * len(ys), recipe, design)
    x, y = np.indices((len(xs), len(ys))).reshape(2, -1)
    found = r2_of(left, right, x, y, design, exact=True)
    np.testing.assert_array_equal(found["r2_y"], r2_of(right, left, y, x, design, True)["r2_x"])
    return found["r2_y"].squeeze()


def indicators(labels):
    return pd.get_dummies(labels).to_numpy(float)


def test_strong_fits_have_the_share_of_leaving_each_sample_out(rng):
    n = 300
    level, x = rng.integers(4, size=n), rng.normal(size=n)
    y, label = level + x / 2, np.where(rng.random(n) < 0.8, level, rng.integers(6, size=n))
    line = np.c_[np.ones(n), x]
    for found, basis, response in [
        (shares(level, y, "x"), indicators(level), y[:, None]),
        (shares(level, label, "xy"), indicators(level), indicators(label)),
        (shares(x, 9 * x + level), line, (9 * x + level)[:, None]),
    ]:
        assert found == pytest.approx(naive.share_explained(basis, response), abs=2e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda u: u > 0.99,
        lambda u: np.abs(u - 0.5) < 0.02,
        lambda u: 8 * u % 1,
        lambda u: np.floor(5 * u) % 2,
        lambda u: 1 / u,
    ],
)
def test_a_function_of_any_shape_is_determined(rng, function):
    u = rng.random(N)
    assert shares(u, function(u)) > 0.93


def test_a_threshold_fixes_even_three_samples(rng):
    x = rng.normal(size=300)
    assert shares(x, x >= np.sort(x)[-3]) == pytest.approx(1)


def test_direction_shows_which_is_the_function(rng):
    x, level = rng.normal(size=N), rng.integers(200, size=N)
    assert shares(x, x * x) > 0.99 > 0.02 > shares(x * x, x)
    assert shares(level, level % 7, "xy") == pytest.approx(1)
    assert shares(level % 7, level, "xy") == pytest.approx(6 / 199, abs=0.005)
    assert shares(x, np.digitize(x, [-1, 0, 1]), "y") > 0.99


def test_half_the_variance_is_half_whatever_explains_it(rng):
    x, noise = rng.normal(size=(2, N))
    level, effects = rng.integers(200, size=N), np.resize([-1, 1], 200)
    found = [
        shares(x, x + noise),
        shares(x, np.sqrt(2) * np.sin(4 * x) + noise),
        shares(level, effects[level] + noise, "x"),
        shares(np.where(rng.random(N) < 0.3, np.nan, x), np.where(level < 50, np.nan, x + noise)),
    ]
    assert found == pytest.approx([0.5] * 4, abs=0.05)


def test_independent_variables_explain_nothing(rng):
    def numbers():
        x = rng.normal(size=N)
        gappy = np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N))
        rare, skewed = rng.permutation(N) < 20, np.exp(2 * rng.normal(size=N))
        return [x, gappy, rare, skewed, rng.standard_cauchy(N), rng.poisson(0.1, N)]

    def classes():
        return [*(rng.integers(k, size=N) for k in (3, 200, 5000)), rng.zipf(1.3, N)]

    for kinds in ("", "x", "y", "xy"):
        xs, ys = ((classes if side in kinds else numbers)() for side in "xy")
        found = shares(xs, ys, kinds)
        assert 0 <= found.min() <= found.max() < 0.02


def test_levels_seen_once_predict_nothing(rng):
    level = np.r_[np.arange(N // 2) % 5, 5 + np.arange(N // 2)]
    y = np.where(level < 5, 0, rng.normal(size=N))
    assert shares(level, y, "x") < 0.01


def test_one_wild_value_takes_no_variance_from_the_rest(rng):
    x, noise = rng.normal(size=(2, N))
    y = np.r_[1e300, (x + noise)[1:]]
    assert [shares(x, y), shares(y, x)] == pytest.approx([0.5, 0.5], abs=0.04)


def test_the_order_of_samples_and_their_units_do_not_matter(rng):
    x, level = rng.normal(size=N).round(1), rng.integers(900, size=N)
    y, order = np.sin(3 * x) + level % 2, rng.permutation(N)
    assert shares(1e-9 * x[order], 5 - 1e9 * y[order]) == pytest.approx(shares(x, y))
    assert shares(-level[order], y[order], "x") == pytest.approx(shares(level, y, "x"))


def test_a_response_that_is_constant_on_the_overlap_has_no_share(rng):
    x = np.r_[rng.normal(size=50), np.full(50, np.nan)]
    assert np.isnan(shares(x, np.r_[np.full(50, 0.1), rng.normal(size=50)]))


@pytest.mark.parametrize("adjustment", ["strata", "covariates"])
def test_the_share_is_of_what_the_design_leaves(rng, adjustment):
    (own, noise), z = rng.normal(size=(2, N)), rng.integers(8, size=N)
    design = make_design(N, z)
    if adjustment == "covariates":
        z = z + rng.random(N)
        design = make_design(N, None, z[:, None], [False])
    x, level = own + z, (4 * z).astype(int) + rng.integers(8, size=N)
    assert shares(x, z + noise, design=design) < 0.02
    assert shares(x, 3 * z + own + noise, design=design) == pytest.approx(0.5, abs=0.05)
    assert shares(x, z + own**2 + noise, design=design) == pytest.approx(2 / 3, abs=0.07)
    assert shares(level, z + level % 3, "x", design) > 0.9
    assert shares(level, level % 20, "xy", design) > 0.85


def test_knowing_the_subject_or_the_time_explains_nothing(rng):
    subject = np.arange(N) // 20
    steady = rng.normal(size=(4, 100))[:, subject]
    design = Relations(subject=subject).design(N)
    assert shares(steady[:2], steady[2:], design=design).max() < 0.1
    assert shares(steady[0], steady[0] ** 2, design=design) > 0.7
    regimes = rng.integers(30, size=(4, 40)).repeat(50, axis=1)
    design = Relations(time=np.arange(N, dtype=float)).design(N)
    assert shares(regimes[:2], regimes[2:], "xy", design).max() < 0.1
