import numpy as np
import pandas as pd
import pytest

import scenarios
from building import screened
from hsicscreen.run import budget, factoring, publishing, swaths, tasks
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
    constants += [(publishing, "PART_ROWS"), (publishing, "_PART_TILES")]
    constants += [(swaths, "BUNDLE_ROWS"), (factoring, "VALUES_READ")]
    for k, (module, name) in enumerate(constants):
        value = getattr(module, name)
        changed = value * 7.0 ** (k - 3) if isinstance(value, float) else value // 5000 + 2
        monkeypatch.setattr(module, name, 3 * changed)
    result = screened(table, workers=3, **options)
    pd.testing.assert_frame_equal(result.pairs(), expected, check_exact=True)


@pytest.mark.parametrize("options", [{"max_q": 0.3}, {"top_k": 2}])
def test_rows_are_the_same_in_any_swaths_rounds_and_sums(monkeypatch, options):
    monkeypatch.setattr(budget, "_MOST_VARIABLES", 4)
    table = scenarios.planted(np.random.default_rng(0), "skewed", 60, 40)[0]
    expected = screened(table, workers=1, **options).pairs()
    monkeypatch.setattr(tasks, "_LONGEST_TASK_SECONDS", 0.005)
    monkeypatch.setattr(tasks, "_FEW_RESULTS", 3)
    monkeypatch.setattr(swaths, "BUNDLE_ROWS", 5)
    found = screened(table, workers=2, **options).pairs()
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("slots", [1, 2, 64, 1000])
@pytest.mark.parametrize("tiles", [0, 1, 105, 200_000])
def test_batches_take_every_piece_once_and_fill_the_slots(slots, tiles):
    batches = tasks.Batching(slots).batches(np.full(tiles, 0.1))
    assert [k for some in batches for k in range(tiles)[some]] == list(range(tiles))
    worth_scheduling = slots if tiles > 10_000 else min(slots, tiles, 64)
    assert worth_scheduling <= len(batches) <= 10 * slots + tiles / 70
    assert all(some.stop - some.start <= 121 for some in batches)


def test_a_run_of_tiles_shares_its_blocks():
    tiles = PairSet(tuple(range(0, 1000, 10))).tiles()
    assert np.median([len(np.unique(tiles[k : k + 64])) for k in range(0, 4800, 64)]) <= 17


@pytest.mark.parametrize("left_blocks", [None, 1, 2])
def test_tiles_hold_every_pair_of_the_set_once(left_blocks):
    pairs = PairSet((0, 1, 4, 6, 9), left_blocks)
    found = [
        (x, y) for a, b in pairs.tiles() for x in pairs.span(a) for y in pairs.span(b) if x < y
    ]
    split = pairs.edges[left_blocks or 0]
    expected = [(x, y) for y in range(9) for x in range(y) if not split or x < split <= y]
    assert sorted(found) == sorted(expected)
    assert len(found) == pairs.n_pairs == pairs.pairs_in(pairs.tiles()).sum()
