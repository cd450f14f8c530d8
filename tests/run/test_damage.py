"""Whole screens whose scratch files, inputs or successors go wrong."""

import os
import shutil
from pathlib import Path

import pandas as pd
import psutil
import pytest

import hsicscreen
from building import screened
from hsicscreen import InputError
from hsicscreen.run import budget, publishing, reading, tiling
from hsicscreen.run.progress import Progress
from hsicscreen.store import scratch
from hsicscreen.store.folder import SCRATCH, Folder
from hsicscreen.store.status import read_status
from interruptions import assert_same_results, write_table

QUICK = {"null": "permutation", "resamples": 99}
STAGES = ("Reading", "Factoring", "Permuting", "Testing pairs", "Writing pairs", "Writing matrices")


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Two blocks, and so three tiles, with a part for each."""
    monkeypatch.setattr(budget, "_MOST_VARIABLES", 3)
    monkeypatch.setattr(publishing, "PART_ROWS", 1)
    return write_table(tmp_path / "table.parquet", 40, 6)


def stop(monkeypatch, table, out, stage, **options):
    """Run a screen up to the start of a stage, or else up to publishing."""
    begin = Progress.stage
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Progress, "stage", lambda *a: 1 / 0 if a[1] == stage else begin(*a))
        patch.setattr(Folder, "publish", lambda _: 1 / 0)
        screened(table, out=out, **options)


def truncated(contents):
    return contents[: len(contents) // 2]


def zeroed(contents):
    third = len(contents) // 3
    return contents[:third] + bytes(third) + contents[2 * third :]


@pytest.mark.parametrize(
    ("stage", "options", "pattern", "damage"),
    [
        ("Writing pairs", QUICK, "*", zeroed),
        (None, QUICK | {"top_k": 1}, "*", truncated),
        ("Testing pairs", {}, "[pt]*.kept", zeroed),
    ],
)
def test_any_damaged_scratch_file_is_made_again(
    table, monkeypatch, stage, options, pattern, damage
):
    unbroken, stopped, out = (table.parent / name for name in ("unbroken", "stopped", "out"))
    screened(table, out=unbroken, workers=1, **options)
    stop(monkeypatch, table, stopped, stage, workers=1, **options)
    files = [path for path in (stopped / SCRATCH).rglob(pattern) if path.is_file()]
    assert len(files) >= (15 if pattern == "*" else 3)
    for file in files:
        shutil.copytree(stopped, out)
        (out / file.relative_to(stopped)).write_bytes(damage(file.read_bytes()))
        screened(table, out=out, workers=1, **options)
        assert_same_results(out, unbroken)
        shutil.rmtree(out)


def test_a_tile_that_runs_again_keeps_the_rows_that_were_recovered(table, tmp_path, monkeypatch):
    options = QUICK | {"max_q": 0.9}
    screened(table, out=tmp_path / "unbroken", **options)
    monkeypatch.setattr(tiling, "first_cut", lambda *_: (100, 0))
    stop(monkeypatch, table, tmp_path / "out", "Writing pairs", **options)
    for file in (tmp_path / "out").rglob("tested-100-*"):
        file.write_bytes(b"")
    screened(table, out=tmp_path / "out", **options)
    assert_same_results(tmp_path / "out", tmp_path / "unbroken")


def test_no_failure_of_an_overwrite_costs_the_earlier_screen(table, tmp_path, monkeypatch):
    out = tmp_path / "out"
    earlier = screened(table, out=out, **QUICK).pairs()
    with pytest.raises(InputError, match="--memory"):
        screened(table, out=out, overwrite=True, memory="310MB")
    for stage in (*STAGES, None):
        stop(monkeypatch, table, out, stage, overwrite=True)
        pd.testing.assert_frame_equal(hsicscreen.load(out).pairs(), earlier)
        status = str(read_status(out))
        assert status.startswith("complete") if stage == "Reading" else "earlier screen" in status
    with monkeypatch.context() as patch:
        patch.setattr(reading, "ingest", None)  # It resumes.
        screened(table, out=out, overwrite=True)
    screened(table, out=tmp_path / "unbroken")
    assert_same_results(out, tmp_path / "unbroken")


def test_one_whole_screen_loads_whichever_rename_of_an_overwrite_fails(table, monkeypatch):
    out, loaded, rename = table.parent / "out", [], os.rename
    rows = [screened(table, out=out, seed=seed, overwrite=True, **QUICK).pairs() for seed in (0, 1)]

    def load_and_rename(*paths):
        result = hsicscreen.load(out)
        loaded.append((result.manifest.seed, result.pairs(), len(result.variables)))
        rename(*paths)

    monkeypatch.setattr(os, "rename", load_and_rename)
    screened(table, out=out, overwrite=True, **QUICK)
    assert {seed for seed, _, _ in loaded} == {0, 1}
    assert all(pairs.equals(rows[seed]) and count == 6 for seed, pairs, count in loaded)


def test_an_input_that_is_replaced_after_its_fingerprint_is_refused(table, tmp_path, monkeypatch):
    ingest = reading.ingest

    def replace_and_ingest(*arguments):
        write_table(tmp_path / "other.parquet", 50, 6).replace(table)
        return ingest(*arguments)

    monkeypatch.setattr(reading, "ingest", replace_and_ingest)
    with pytest.raises(InputError, match="changed while it was read"):
        screened(table, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not psutil.LINUX, reason="it reads the process's mappings")
def test_results_are_on_disk_and_scratch_is_unmapped_when_they_move(table, tmp_path, monkeypatch):
    out, synced, moves, rename = tmp_path / "out", set(), [], os.rename
    stop(monkeypatch, table, out, "Testing pairs")

    def check_and_rename(source, target):
        if Path(source).name in ("staged", SCRATCH):
            assert SCRATCH not in Path("/proc/self/maps").read_text()
            moves.append({path.stat().st_ino for path in Path(source).rglob("*")} <= synced)
        rename(source, target)

    monkeypatch.setattr(scratch, "_WORTH_MAPPING", 0)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "rename", check_and_rename)
    screened(table, out=out)
    assert len(moves) == 2 and moves[0]
