import numpy as np

from building import awkward, block_of
from hsicscreen.nulls.overlap import Pair, overlap_moments
from hsicscreen.nulls.shuffles import seeds_for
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
