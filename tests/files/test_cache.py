from concurrent.futures import ThreadPoolExecutor

import pytest

from hsicscreen.files import cache


@pytest.fixture
def fetched():
    with cache.limited(300):
        yield []


def borrow(name, fetched):
    return cache.borrow(name, lambda copy: (fetched.append(name), copy.write_text(name * 100)))


def read(name, fetched):
    with borrow(name, fetched) as copy:
        return copy.read_text()[0]


def test_the_copy_that_lay_unused_longest_makes_room(fetched):
    assert [read(name, fetched) for name in "abcadab"] == list("abcadab")
    assert fetched == list("abcdb")
    assert sum(file.stat().st_size for file in cache.new_path().parent.iterdir()) == 300


def test_a_borrowed_copy_stays(fetched):
    with borrow("a", fetched) as copy:
        for name in "bcde":
            read(name, fetched)
        cache.clear()
        assert copy.exists()


def test_what_was_written_and_never_read_does_not_push_out_what_was_read(fetched):
    for name in "wxyz":
        read("a", fetched)
        for other in range(3):
            (file := cache.new_path()).write_text(name * 100)
            cache.adopt((name, other), file)
    assert fetched == ["a"]


def test_threads_share_one_fetch_and_repeat_one_that_failed(fetched):
    with pytest.raises(ZeroDivisionError), cache.borrow("a", lambda _: 1 / 0):
        pass
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: read("a", fetched), range(50))) == {"a"}
    assert fetched == ["a"]
