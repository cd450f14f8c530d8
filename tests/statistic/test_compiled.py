import errno
import os

import numba
import pytest

from hsicscreen.statistic.compiled import compiled


def double(x):
    return 2 * x


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_full_cache_fails_nothing(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(os, "replace", refuse)
    assert compiled(double)(2) == 4


def test_signatures_are_cached_apart_and_never_taken_for_each_other(cache):
    assert [compiled(double)(x) for x in (2, 1.25)] == [4, 2.5]
    again = compiled(double)
    assert (again(2), again(1.25), again.stats.cache_hits.total()) == (4, 2.5, 2)

    first, second = cache.rglob("*.nbc")
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:100])
    assert [compiled(double)(x) for x in (2, 1.25)] == [4, 2.5]
