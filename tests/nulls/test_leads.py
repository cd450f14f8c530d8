"""A trait's p-value pays for its window, and no more."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from building import screened
from genomes import TRAITS, genotypes
from hsicscreen.nulls.adjust import step_of
from hsicscreen.nulls.leads import DECOYS, window_draws, window_log_pvalues


@pytest.mark.parametrize("wanted", [0.5, 0.05, 1e-3, 1e-6])
def test_a_window_of_independent_tests_gets_sidaks_p_value(wanted):
    rng, tests = np.random.default_rng(0), np.geomspace(1, 5000, 200).round()
    draws = step_of(np.log(rng.beta(1, tests[:, None], (len(tests), DECOYS))))
    best = -np.expm1(np.log1p(-wanted) / tests)
    found = window_log_pvalues(step_of(np.log(best)), draws, np.log(best * tests))
    ratios = np.exp(found) / wanted
    assert 0.9 < np.median(ratios) < 1.4
    assert ratios.min() > 0.6


def test_a_very_strong_lead_stays_near_bonferronis_bound():
    draws = step_of(np.log(np.random.default_rng(0).beta(1, 100, (1, DECOYS))))
    found = window_log_pvalues(step_of(np.log([1e-80])), draws, np.log([1e-78]))
    assert 1e-78 < np.exp(found) < 2e-77


def test_no_smooth_tail_passes_under_draws_that_pile_up():
    draws = np.arange(DECOYS)[None].copy()
    draws[0, -30:] = 20_000
    assert np.exp(window_log_pvalues(np.array([20_000]), draws, np.zeros(1))) > 15 / DECOYS


def test_a_draw_is_the_best_step_inside_the_window():
    rng = np.random.default_rng(0)
    steps, inside = rng.integers(-1, 99, (30, 7), np.int32), rng.random((30, 4)) < 0.3
    expected = [steps[own].max(axis=0, initial=0) for own in inside.T]
    np.testing.assert_array_equal(window_draws(steps, inside), expected)


def test_null_traits_have_uniform_p_values_under_many_covariates():
    rng, n, each = np.random.default_rng(0), 150, 400
    z, shapes = rng.normal(size=(n, 20)), np.repeat(["normal", "sparse", "binary"], each)
    latent = 0.9 * rng.normal(size=(len(shapes), n)) + rng.normal(0, 0.1, (len(shapes), 20)) @ z.T
    values = [TRAITS[shape](row, rng) for shape, row in zip(shapes, latent, strict=True)]
    variants = pd.DataFrame(genotypes(rng, n, 400, rarest=0.03).T).add_prefix("v")
    traits = pd.DataFrame(np.transpose(values)).add_prefix("g")
    bases = 1 + np.append(np.arange(400), rng.integers(400, size=len(shapes)))
    result = screened(
        variants,
        against=traits,
        annotations=pd.DataFrame({"id": [*variants, *traits], "chr": "1", "pos": bases}),
        samples=pd.DataFrame(z).add_prefix("z"),
        covariates="*",
        cis=20,
        max_q=1e-9,
    )
    pvalues = result.leads().set_index("variable").pvalue.reindex(traits.columns)
    for _, own in pvalues.groupby(shapes):
        assert stats.kstest(own.dropna(), "uniform").statistic < 0.09
    assert 0.03 < np.mean(pvalues <= 0.05) < 0.07
