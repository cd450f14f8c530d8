import numpy as np
import pytest

from hsicscreen.statistic.tally import Tallies, tally


@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize("gaps", [0, 30, 100])
def test_levels_and_rows_give_back_the_whole_tally(decimals, gaps):
    values = np.random.default_rng(0).normal(size=100).round(decimals)
    values[:gaps] = np.nan
    first = tally(values)
    np.testing.assert_equal(
        tuple(Tallies.again(first.levels[None], first.rows[None])[0]), tuple(first)
    )
    np.testing.assert_array_equal(first.values(), values)
