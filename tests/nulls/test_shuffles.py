import numpy as np
from scipy.stats import chisquare

from building import block_of
from hsicscreen.nulls.shuffles import seeds_for, shuffled
from hsicscreen.statistic.blocks import take
from hsicscreen.statistic.strata import Strata


def test_shuffles_are_uniform_within_cells_and_leave_gaps_in_place():
    copies = take(block_of([[1, 2, np.nan, 3, 4, 5]]).features, np.zeros(6000, int))
    rows = shuffled(copies, seeds_for(6000, 0), Strata(np.array([0, 4, 6]))).rows
    assert (rows[:, 2] == 0).all()
    assert (np.sort(rows[:, 4:]) == [4, 5]).all()
    _, counts = np.unique(rows, axis=0, return_counts=True)
    assert len(counts) == 12
    assert chisquare(counts).pvalue > 0.001
