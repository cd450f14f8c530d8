import numpy as np
import pandas as pd
import pytest

import scenarios
from building import screened
from hsicscreen.run import budget, factoring, tasks, tiling
from hsicscreen.run.pairset import PairSet


@pytest.mark.parametrize("options", [{}, {"top_k": 2}])
def test_no_constant_that_schedules_work_changes_a_row(monkeypatch, options):
    monkeypatch.setattr(budget, "_MOST_VARIABLES", 15)
    table = scenarios.planted(np.random.default_rng(0), "skewed", 60, 40)[0]
    expected = screened(table, **options).pairs()
    assert "tail" in set(expected.method)

    constants = [
        (tasks, name) for name, value in vars(tasks).items() if isinstance(value, int | float)
    ]
    assert len(constants) >= 6
    constants += [(tiling, "PART_ROWS"), (tiling, "_PART_TILES"), (factoring, "VALUES_READ")]
    for k, (module, name) in enumerate(constants):
        value = getattr(module, name)
        changed = value * 7.0 ** (k - 3) if module is tasks else value // 5000 + 2
        monkeypatch.setattr(module, name, 3 * changed)
    result = screened(table, workers=3, **options)
    pd.testing.assert_frame_equal(result.pairs(), expected, check_exact=True)


@pytest.mark.parametrize("left_blocks", [None, 1, 2])
def test_tiles_hold_every_pair_of_the_set_once(left_blocks):
    pairs = PairSet((0, 1, 4, 6, 9), left_blocks)
    found = [
        (x, y) for a, b in pairs.tiles() for x in pairs.span(a) for y in pairs.span(b) if x < y
    ]
    split = pairs.edges[left_blocks or 0]
    expected = [(x, y) for y in range(9) for x in range(y) if not split or x < split <= y]
    assert sorted(found) == sorted(expected)
    assert len(found) == pairs.n_pairs == sum(map(pairs.pairs_in, pairs.tiles()))
