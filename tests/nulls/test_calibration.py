"""A quick slice of benchmarks/calibration.py and benchmarks/accuracy.py."""

import numpy as np
import pandas as pd
import pytest

import scenarios
from building import rows, screened

#: With 450 variables, at least 100 null pairs are expected below each.
THRESHOLDS = (0.05, 0.01, 0.001)


def assert_calibrated(result, most=1.3, thresholds=THRESHOLDS):
    excess = scenarios.excess(result, thresholds)
    assert (excess <= most).all(), excess
    assert excess[0] > 0.3, "p-values this cautious would be useless"
    assert result.manifest.n_discoveries <= 2


@pytest.mark.parametrize(
    ("marginal", "n", "kernel"),
    [
        ("normal", 12, "multiscale"),
        ("sparse counts", 200, "multiscale"),
        ("mixed", 60, "multiscale"),
        ("normal", 12, "gaussian"),
        ("heavy tails", 100, "gaussian"),
        ("sparse counts", 200, "gaussian"),
        ("mixed", 60, "distance"),
    ],
)
def test_independent_columns_give_uniform_pvalues(marginal, n, kernel):
    table, _ = scenarios.planted(np.random.default_rng(0), marginal, n, 450, groups=0)
    assert_calibrated(screened(table, kernel=kernel, max_q=0.05))


@pytest.mark.parametrize(("gaps", "missing"), [("random", 0.05), ("random", 0.7), ("together", 0)])
def test_gaps_leave_them_uniform(gaps, missing):
    rng = np.random.default_rng(0)
    table, _ = scenarios.planted(rng, "skewed", 200, 450, groups=0, gaps=gaps, missing=missing)
    assert_calibrated(screened(table, max_q=0.05))


def test_a_selective_overlap_leaves_them_uniform():
    rng = np.random.default_rng(0)
    table, options = scenarios.selective(rng, 300, 1000)
    # The x columns track one thing, so one y that matches it by chance makes hundreds of hits.
    # Shuffling them inside the overlap keeps it selective, and makes the counts steady.
    overlap = ~np.isnan(options["against"][:, 0])
    table[overlap] = rng.permuted(table[overlap], axis=0)
    excess = scenarios.excess(screened(table, max_q=0.05, **options), THRESHOLDS)
    assert excess == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("confounder", scenarios.CONFOUNDERS)
def test_a_shared_confounder_is_removed_and_a_planted_pair_stays(confounder):
    rng = np.random.default_rng(0)
    table, options = scenarios.confounded(rng, confounder, 300, 450)
    hidden = rng.normal(size=300)
    table[:, 0] += 2 * hidden
    table[:, 1] += 2 * hidden**2
    result = screened(table, max_q=0.05, **options)
    assert_calibrated(result, most=1.6)
    assert result.top(1)[["x", "y"]].to_numpy().tolist() == [["0", "1"]]
    assert screened(table[:, -20:]).manifest.n_discoveries > 100


def test_the_false_discovery_rate_holds_among_planted_groups():
    outcomes = []
    for seed in range(6):
        table, group = scenarios.planted(np.random.default_rng(seed), "skewed", groups=16)
        outcomes.append(scenarios.outcome(screened(table, seed=seed), group))
    rate, power = np.mean(outcomes, axis=0)
    assert rate < 0.05 + 3 * (0.05 / (6 * 96)) ** 0.5
    assert power > 0.95


def test_binary_pairs_are_near_their_exact_pvalues():
    table = scenarios.dependent_binary(np.random.default_rng(0), 600, 100)
    pairs = screened(table).pairs().astype({"x": int, "y": int})
    true = scenarios.hypergeometric(table, pairs.x, pairs.y)
    ratios = (true / pairs.pvalue)[(true > 1e-8) & (true < 1e-3)]
    assert len(ratios) > 100
    assert ratios.quantile(0.1) >= 0.1
    assert ratios.quantile(0.9) <= 3
    assert ratios.max() <= 10


def test_two_singletons_on_one_sample_are_no_rarer_than_one_in_n():
    table = pd.DataFrame(np.eye(40)[:, [0, 0, 1, 2]])
    assert rows(table).pvalue["0", "1"] == pytest.approx(1 / 40, rel=0.3)


def test_covariates_and_gaps_in_the_same_samples_leave_them_uniform():
    rng = np.random.default_rng(0)
    table, samples = rng.normal(size=(1000, 250)), pd.DataFrame(rng.normal(size=(1000, 5)))
    table[rng.random(1000) > 0.15] = np.nan
    result = screened(table, samples=samples.add_prefix("z"), covariates="z0,z1,z2,z3,z4")
    assert_calibrated(result, most=1.6, thresholds=THRESHOLDS[:2])
