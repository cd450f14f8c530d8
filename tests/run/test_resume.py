"""Whole screens that are killed, stopped or fail, and then give the rows of an unbroken one."""

import errno
import signal

import pytest

import hsicscreen
from hsicscreen import InputError, RunError
from hsicscreen.store.scratch import Scratch
from hsicscreen.store.status import read_status
from interruptions import assert_same_results, kill_a_worker, running, write_table


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "table.parquet", 400, 1000)


@pytest.fixture(scope="module")
def unbroken(table):
    result = hsicscreen.screen(table, table.parent / "unbroken", workers=2, progress=False)
    assert len(result.manifest.layout["block_edges"]) > 3, "too few tiles to interrupt"
    return table.parent / "unbroken"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_screen_killed_again_and_again_gives_the_same_rows(table, unbroken, out):
    for stage in ("Reading", "Testing pairs"):
        with running(table, out, until=stage):
            pass
        assert not (out / "pairs").exists()
    assert str(read_status(out)).startswith("killed")
    with pytest.raises(InputError, match="not finished"):
        hsicscreen.load(out)
    with running(table, out, "--workers", "3", until="Writing pairs"):
        pass
    hsicscreen.screen(table, out, workers=1, progress=False)
    assert_same_results(out, unbroken)


def test_a_screen_that_loses_a_worker_process_gives_the_same_rows(table, unbroken, out):
    with running(table, out, "--processes", "--workers", "2", until="Testing pairs") as process:
        kill_a_worker(process)
        _, said = process.communicate()
    assert process.returncode == 0, said
    assert_same_results(out, unbroken)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_screen_resumably(table, unbroken, out, stop, request):
    # A test run in the background ignores Ctrl-C, and the screen would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    with running(table, out, until="Testing pairs") as process:
        process.send_signal(stop)
        _, said = process.communicate()
    assert process.returncode == 1
    assert said.endswith("Run the same command to continue.\n")
    assert "Traceback" not in said
    assert str(read_status(out)).startswith("stopped")
    hsicscreen.screen(table, out, progress=False)
    assert_same_results(out, unbroken)


def test_after_a_full_disk_only_unfinished_tasks_run_again(table, unbroken, out, monkeypatch):
    save, saved = Scratch.save, []

    def save_until_full(scratch, key, *contents):
        if is_full and key.name.startswith("rows") and any(n.startswith("rows") for n in saved):
            raise OSError(errno.ENOSPC, "No space left on device")
        save(scratch, key, *contents)
        saved.append(key.name)

    monkeypatch.setattr(Scratch, "save", save_until_full)
    is_full = True
    with pytest.raises(RunError, match="is full"):
        hsicscreen.screen(table, out, workers=1, progress=False)
    assert str(read_status(out)).startswith("failed")
    is_full = False
    blocks = len(hsicscreen.screen(table, out, progress=False).manifest.layout["block_edges"]) - 1
    results = [name for name in saved if name.startswith(("described-", "factored-", "tested-"))]
    assert len(results) == len(set(results)) > 2 * blocks + 1
    swaths = sorted(tuple(map(int, n.split("-")[-2:])) for n in results if n.startswith("tested-"))
    assert [k for swath in swaths for k in range(*swath)] == [*range(blocks * (blocks + 1) // 2)]
    assert_same_results(out, unbroken)
