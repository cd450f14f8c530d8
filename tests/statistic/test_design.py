import numpy as np
import pytest

from hsicscreen import InputError
from hsicscreen.statistic.design import make_design


@pytest.mark.parametrize("seed", range(5))
def test_cells_hold_a_few_neighbours_of_one_stratum_and_category(seed):
    rng = np.random.default_rng(seed)
    strata, group, age = rng.integers(3, size=400), rng.integers(2, size=400), rng.normal(size=400)
    design = make_design(400, strata, np.column_stack([group, age]), (True, False))
    cells = np.split(design.order, design.strata.bounds[1:-1])
    assert sorted(design.order) == list(range(400))
    assert all(len(set(strata[cell])) == len(set(group[cell])) == 1 for cell in cells)
    assert all(5 <= len(cell) < 15 for cell in cells)
    assert np.median([np.ptp(age[cell]) for cell in cells]) < 0.6


def test_what_is_removed_is_gone_from_every_feature():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(300, 2))
    design = make_design(300, None, covariates, (False, False))
    features = design.remove(rng.normal(size=(3, 300)), design.basis)
    a, b = covariates[design.order].T
    np.testing.assert_allclose(features @ np.array([a, b, a**2, a * b]).T, 0, atol=1e-8)
    sums = np.add.reduceat(features, design.strata.bounds[:-1], axis=1)
    np.testing.assert_allclose(sums, 0, atol=1e-10)


def test_more_covariates_than_the_samples_bear_are_refused():
    with pytest.raises(InputError, match="too few for these covariates"):
        make_design(14, None, np.random.default_rng(0).normal(size=(14, 10)), (False,) * 10)


def test_relabelling_strata_and_categories_changes_nothing():
    rng = np.random.default_rng(0)
    strata, group, age = rng.integers(5, size=200), rng.integers(9, size=200), rng.normal(size=200)
    first, second = (
        make_design(200, s, np.column_stack([g, age]), (True, False))
        for s, g in [(strata, group), (rng.permutation(5)[strata], rng.permutation(9)[group])]
    )
    np.testing.assert_array_equal(first.strata.bounds, second.strata.bounds)
    for field in ("order", "basis"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))


@pytest.mark.filterwarnings("error")
def test_residuals_of_values_near_the_largest_float_do_not_overflow():
    rng = np.random.default_rng(0)
    batch = np.arange(200) // 100
    design = make_design(200, batch, rng.normal(size=(200, 1)), (False,))
    values = (2 * batch - 1 + rng.uniform(-0.5, 0.5, 200))[design.order]
    huge = design.residual_values(values * 1e308)
    np.testing.assert_allclose(huge / 1e308, design.residual_values(values), atol=1e-12)
    assert np.abs(huge).max() < 0.7e308


def test_many_covariates_cost_only_their_own_degrees_of_freedom():
    rng = np.random.default_rng(0)
    covariates = rng.standard_t(5, size=(300, 40))
    design = make_design(300, None, covariates, (False,) * 40, rng.normal(size=(50, 300)))
    assert design.freedom - len(design.basis) == 300 - 1 - 40
