"""An output folder in a store, under runs that meet, die, and come back from the dead."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pandas as pd
import pytest

from buckets import WRITES, Bucket, contents, new_url
from hsicscreen import InputError, RunError
from hsicscreen.files import location
from hsicscreen.run.progress import Progress
from hsicscreen.store import tenure
from hsicscreen.store.finished import FinishedFolder
from hsicscreen.store.folder import claim
from hsicscreen.store.manifest import Manifest
from hsicscreen.store.pairs import write_frame
from hsicscreen.store.scratch import Scratch
from hsicscreen.store.status import read_status

#: Screens differ in their number of parts, by seed.
PARTS = {1: 3, 2: 1, 3: 2}


def claimed(out, seed, overwrite=False, **options):
    fresh = Manifest(
        format="hsicscreen",
        settings={"seed": seed},
        estimator="",
        seed=seed,
        inputs={},
        versions={},
    )
    return claim(location(out, options), fresh, overwrite=overwrite)


def screen(out, seed, overwrite=False, **options):
    """What a run does to its folder. Every file holds the seed."""
    with claimed(out, seed, overwrite, **options) as folder:
        if folder.is_complete:
            return
        folder.log(f"seed {seed}\n")
        folder.begin()
        for name in ("variables", *(f"pairs/part-{k}" for k in range(PARTS[seed]))):
            file = Scratch(folder.scratch).staged(f"{name}.parquet")
            write_frame(file, pd.DataFrame({"seed": [seed]}))
        folder.publish()


def whole_seed(out):
    """That of the screen that a reader gets, which must have all its files and no other."""
    folder = FinishedFolder(out)
    seeds = [folder.frame(name)["seed"][0] for name in ("variables.parquet", *folder.parts)]
    assert seeds == [folder.manifest.seed] * (1 + PARTS[folder.manifest.seed])
    return folder.manifest.seed


def results(out):
    return {name: held for name, held in contents(out).items() if not name.startswith(".")}


@pytest.fixture
def out():
    return new_url()


@pytest.fixture
def quick_beats(monkeypatch):
    monkeypatch.setattr(tenure, "BEAT_SECONDS", 0.02)


@pytest.mark.parametrize(("earlier", "later"), [(None, 2), (1, 2), (1, 3)])
def test_a_run_that_freezes_at_any_write_spoils_nothing_when_it_wakes(monkeypatch, earlier, later):
    """Until it wakes it is as good as killed. Its successor resumes it, or replaces it."""
    monkeypatch.setattr(tenure, "_SILENCE_SECONDS", 0)
    monkeypatch.setattr(tenure, "BEAT_SECONDS", 60)
    monkeypatch.setattr(tenure.random, "uniform", lambda *_: 0)

    def freeze(request, _path, options):
        if options.get("is_stale") and request in WRITES and next(writes) >= moment:
            is_frozen.set()
            is_awake.wait()

    monkeypatch.setattr(Bucket, "before", freeze)
    seen = set()
    for moment in count():
        out, writes = f"{new_url()}/{moment}", count()
        is_frozen, is_awake = threading.Event(), threading.Event()
        if earlier:
            screen(out, earlier)
        with ThreadPoolExecutor() as elsewhere:
            stale = elsewhere.submit(screen, out, 2, True, is_stale=True)
            stale.add_done_callback(lambda _, event=is_frozen: event.set())
            is_frozen.wait()
            if stale.done():
                break
            try:
                has_claimed = any(name.endswith(".claim") for name in contents(out))
                with suppress(*[] if earlier else [InputError]):
                    seen.add(whole_seed(out))
                screen(out, later, overwrite=True)
                assert whole_seed(out) == later
                before = results(out)
                assert len(before) == 3 + PARTS[later]
            finally:
                is_awake.set()
            with suppress(RunError):
                stale.result()
        # One that had yet to claim the folder is simply the next run.
        assert results(out) == before if has_claimed else whole_seed(out) == 2
    assert moment > 15
    assert seen == {earlier or 2, 2}


def test_a_second_run_is_refused_and_the_first_goes_on(out, quick_beats):
    with claimed(out, 1) as folder:
        with pytest.raises(InputError, match="Another run"):
            screen(out, 2, overwrite=True)
        with Progress(folder, False).stage("Testing pairs", total=10, done=4):
            while (status := str(read_status(location(out)))).endswith("Starting"):
                time.sleep(0.01)
        assert status == "running\nTesting pairs: 40%"
        folder.begin()
    assert str(read_status(location(out))).startswith("stopped\nTesting pairs: 40%")


def test_of_runs_that_start_together_one_gets_the_folder(out, quick_beats, monkeypatch):
    together, done, refusals = threading.Barrier(4), threading.Event(), count(1)

    def claim_together(request, path, _options):
        if request == "pipe_file" and path.endswith(".claim") and next(claims) < 4:
            together.wait()

    def run(_):
        try:
            with claimed(out, 1):
                return done.wait(10)
        except InputError:
            if next(refusals) == 3:
                done.set()

    claims = count()
    monkeypatch.setattr(Bucket, "before", claim_together)
    with ThreadPoolExecutor(4) as threads:
        assert [*filter(None, threads.map(run, range(4)))] == [True]
    assert not contents(out)


def test_a_run_that_was_killed_elsewhere_gives_way_after_its_silence(out, monkeypatch, quick_beats):
    monkeypatch.setattr(tenure, "_SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(tenure, "this_process", lambda: "another-machine")
    dead = tenure.Tenure.take(location(out))
    assert str(read_status(location(out))).startswith("running")
    screen(out, 1)
    assert whole_seed(out) == 1
    with pytest.raises(RunError, match="taken over"):
        dead.check()


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "pairs/mine.parquet"])
def test_a_prefix_that_holds_something_else_is_never_touched(out, name):
    Bucket().pipe_file(f"{out}/{name}", b"{}")
    with pytest.raises(InputError, match=r"not (hold )?a screen"):
        screen(out, 1, overwrite=True)
    assert contents(out) == {name: b"{}"}


def test_overwrite_removes_only_our_own_files(out):
    screen(f"{out}/run[1]", 1)
    for name in ("run[1]/report.html", "run[1]/notes.txt", "run1/report.html", "run[1]x/pairs/a"):
        Bucket().pipe_file(f"{out}/{name}", b"mine")
    screen(f"{out}/run[1]", 2, overwrite=True)
    assert whole_seed(f"{out}/run[1]") == 2
    mine = {name for name, held in contents(out).items() if held == b"mine"}
    assert mine == {"run[1]/notes.txt", "run1/report.html", "run[1]x/pairs/a"}
