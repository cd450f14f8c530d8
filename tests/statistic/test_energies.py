import numpy as np
import pytest

from building import block_of
from hsicscreen.statistic.energies import overlap_energies


@pytest.mark.parametrize("n", [41, 2500])
def test_energies_on_overlaps_are_sums_over_the_shared_samples(n):
    rng = np.random.default_rng(n)
    values = rng.poisson(rng.uniform(0.2, 30, (40, 1)), (40, n)).astype(float)
    values[rng.random((40, n)) < np.linspace(0, 0.8, 40)[:, None]] = np.nan
    left, right = block_of(values[::2]), block_of(values[1:-4:2])

    def slow(block, partners):
        each = [block.energies.of(k)[rows] for k, rows in enumerate(block.features.rows)]
        return np.einsum("xid,yi->dxy", np.array(each, float), partners.features.rows != 0)

    expected = [slow(left, right), slow(right, left).transpose(0, 2, 1)]
    np.testing.assert_allclose(overlap_energies(left, right), expected, rtol=1e-6)
