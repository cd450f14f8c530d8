from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from building import awkward, block_of, rows
from hsicscreen.nulls.overlap import Pair, overlap_moments
from hsicscreen.nulls.shuffles import seeds_for
from hsicscreen.statistic.blocks import Features
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.views import MULTISCALE


def test_many_pairs_at_once_are_permuted_and_centred_as_single_pairs_are():
    table = awkward(90).mask(np.random.default_rng(0).random((90, 8)) < 0.3).iloc[:, :6]
    design = make_design(90, np.arange(90) // 30)
    features, strata = block_of(table.T, design=design).features, design.strata
    x, y = np.triu_indices(6, 1)
    observed = table.notna().to_numpy(int)
    n, seeds = (observed.T @ observed)[x, y], seeds_for(len(x), 0)
    single = [
        Pair.of(features, a, features, b, strata, MULTISCALE).permuted(seed).moments()
        for a, b, seed in zip(x, y, seeds, strict=True)
    ]
    together = overlap_moments(features, features, x, y, n, strata, MULTISCALE, seeds)
    np.testing.assert_allclose(together, np.concatenate(single, axis=-1), rtol=1e-8)


@pytest.mark.parametrize("option", ["strata", "covariates"])
def test_gaps_that_shift_strata_in_opposite_ways_are_no_dependence(option):
    x, y, s = np.random.default_rng(0).normal(size=(3, 1200))
    s = np.sign(s) if option == "strata" else s
    table = pd.DataFrame({"x": x, "y": y, "s": s}).mask(np.column_stack([y, x, s]) * s[:, None] < 0)
    found, alone = (rows(t, **{option: "s"}).iloc[0] for t in (table, table.dropna()))
    assert min(found.pvalue, alone.pvalue) > 0.01
    assert found.z < 3


@pytest.mark.parametrize("partner", ["count", "category", "normal"])
def test_tied_samples_that_share_a_point_give_the_moments_of_single_samples(partner):
    rng = np.random.default_rng(0)
    x = rng.poisson(3, 300).astype(float)
    y = x + (rng.normal(size=300) if partner == "normal" else rng.integers(9, size=300))
    x[:40], y[-30:] = np.nan, np.nan
    features = block_of([x, y], categorical=[1] * (partner == "category")).features
    for a, b in (0, 1), (1, 0):
        pair = Pair.of(features, a, features, b, make_design(300).strata, MULTISCALE)
        f, g = (Features.of([pair.centred(side)], side.depths) for side in (pair.x, pair.y))
        np.testing.assert_allclose(pair.moments(), replace(pair, x=f, y=g).moments(), rtol=1e-5)


def test_strata_keep_the_level_on_an_overlap_with_less_spread_than_the_rest():
    rng = np.random.default_rng(0)
    shared, side = rng.random((2, 600, 1)) < [[[0.2]], [[0.5]]]
    x, y = rng.poisson(np.where(shared, 0.3, 3), (2, 600, 40))
    x, y = pd.DataFrame(x).where((shared | side) & (x >= 0)), np.where(shared | ~side, y, np.nan)
    table, against = x.add_prefix("x").assign(s=np.arange(600) % 3), pd.DataFrame(y).add_prefix("y")
    found = rows(table, against=against, strata="s")
    assert 0.03 < (found.pvalue <= 0.05).mean() < 0.07
