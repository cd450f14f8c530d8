import numpy as np
import pandas as pd
import pytest

from building import awkward, rows
from hsicscreen.statistic import integers
from hsicscreen.statistic.integers import LARGEST, MOST_SAMPLES, QUAD, Multiplier

needs_vnni = pytest.mark.skipif(not integers._LANES, reason="the processor has only the twin")


@pytest.fixture(params=[pytest.param("integers", marks=needs_vnni), "float32"])
def either_way(request, monkeypatch):
    if request.param == "float32":
        monkeypatch.setattr(integers, "_LANES", 0)


def assert_exact(left, right, count):
    found = Multiplier(right, integers=True).times(left, count)
    assert found.dtype == np.float32
    expected = left.astype(np.int64) @ right[:count].T.astype(np.int64)
    np.testing.assert_array_equal(found[:, :count], expected)


@pytest.mark.parametrize("n", [QUAD, 7 * QUAD, MOST_SAMPLES])
def test_products_are_exact_whatever_is_left_over_from_a_patch(either_way, n):
    rng = np.random.default_rng(n)
    for height in (0, 1, 5, 6, 7, 25):
        for width, count in [(1, 1), (15, 15), (17, 16), (64, 64), (65, 65), (200, 0), (200, 129)]:
            left, right = (
                rng.integers(-LARGEST, LARGEST + 1, (k, n), np.int8) for k in (height, width)
            )
            assert_exact(left, right, count)


def test_the_largest_sums_lose_no_bit(either_way):
    extreme = np.full((6, MOST_SAMPLES), LARGEST, np.int8)
    extreme[2, ::2], extreme[4, -1] = -LARGEST, LARGEST - 1
    extreme[1::2] = -extreme[::2]
    assert_exact(extreme, extreme, 6)


@needs_vnni
@pytest.mark.parametrize(("n", "gaps"), [(101, 0), (101, 0.15), (MOST_SAMPLES + 203, 0)])
def test_a_screen_gives_the_same_rows_either_way(monkeypatch, n, gaps):
    table = awkward(n).mask(np.random.default_rng(1).random((n, 8)) < gaps)
    table["kind"] = pd.Categorical((np.arange(n) % 7).astype(str))
    with monkeypatch.context() as patch:
        patch.setattr(integers, "_LANES", 0)
        patch.setattr(integers, "_multiply", None)
        twin = rows(table)
    pd.testing.assert_frame_equal(rows(table), twin, check_exact=True)
