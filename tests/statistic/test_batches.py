"""Variables that are prepared in batches against the same ones, one at a time."""

import numpy as np
import pytest

from building import block_of, factored
from genomes import genotypes
from hsicscreen.nulls.tile import Scoring, score_tile
from hsicscreen.statistic import batches
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.effects import Pairs, effects
from hsicscreen.statistic.views import MULTISCALE

N = 150
RNG = np.random.default_rng(0)
COVARIATES, BATCH = RNG.normal(size=(N, 3)), RNG.integers(30, size=N)
DESIGNS = {
    "none": make_design(N),
    "strata": make_design(N, BATCH),
    "one covariate": make_design(N, None, COVARIATES[:, :1], [False]),
    "three covariates": make_design(N, BATCH % 2, COVARIATES, [False] * 3),
}


def columns(has_gaps):
    """Hard calls, dosages, counts and measurements, a function of the strata, and a category."""
    rng = np.random.default_rng(1)
    calls, mix = genotypes(rng, N, 6), COVARIATES.sum(axis=1)
    dosages = np.abs(calls[:2] - rng.exponential(0.01, (2, N)).round(2))
    others = rng.poisson(np.exp(mix / 2)), mix + rng.normal(size=N), rng.standard_cauchy(N).round()
    table = np.vstack([*calls, *dosages, *others, BATCH % 2, rng.integers(3, size=N)])
    table[:9][rng.random((9, N)) < 0.05 * has_gaps] = np.nan
    table[0, (BATCH == 0) & has_gaps] = np.nan
    return table


def findings(table, design):
    block, factors = (f(table, design=design, categorical=[12]) for f in (block_of, factored))
    scores = score_tile(block, block, Scoring(design.strata, MULTISCALE))
    x, y = np.nonzero(scores.null_class >= 0)
    found = effects(factors, factors, Pairs(x, y, scores.n[x, y]), unbiased=False)
    stored = {"depths": block.features.depths, "bandwidth": block.bandwidth, **vars(block.raw)}
    return found | stored | {"x": x, "y": y, "share": block.projected_share}, scores.winner.score[
        x, y
    ]


@pytest.mark.parametrize(
    ("name", "has_gaps"),
    [*((name, False) for name in DESIGNS), *((name, True) for name in list(DESIGNS)[:3])],
)
def test_a_batch_gives_what_single_variables_give(name, has_gaps, monkeypatch):
    table, sizes, make = columns(has_gaps), [], batches.PreparedBatch.of
    monkeypatch.setattr(batches.PreparedBatch, "of", lambda *a: sizes.append(len(a[0])) or make(*a))
    found, scores = findings(table, DESIGNS[name])
    assert min(sizes) >= 9
    monkeypatch.setattr(batches, "_LEAST_VARIABLES", 99)
    expected, expected_scores = findings(table, DESIGNS[name])
    for column, values in expected.items():
        np.testing.assert_allclose(found[column], values, atol=5e-4, err_msg=column)
    # Rounding is at random, and with gaps its draws fall on other samples.
    np.testing.assert_allclose(scores, expected_scores, atol=25 if has_gaps else 0.1)
