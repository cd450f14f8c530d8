import errno
import json
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from hsicscreen import InputError, RunError
from hsicscreen.run.progress import Progress
from hsicscreen.settings import Settings
from hsicscreen.store.atomic import temporary_path
from hsicscreen.store.folder import claim
from hsicscreen.store.manifest import FORMAT_VERSION, Input, Manifest, locate
from hsicscreen.store.status import read_status

FINISHED = ["hsicscreen.log", "manifest.json", "matrix", "pairs", "variables.parquet"]


def manifest(seed=0, fingerprint="abc", version="1.0"):
    return Manifest(
        format="hsicscreen",
        settings={"seed": seed},
        estimator="biased",
        seed=seed,
        inputs={"table": Input(path=None, fingerprint=fingerprint)},
        versions={"hsicscreen": version},
    )


def screen(out, fresh, overwrite=False):
    """What a run does to its folder. Every file holds the seed."""
    with claim(out, fresh, overwrite=overwrite) as folder:
        if folder.is_complete:
            return
        Progress(folder, False).say("Reading")
        folder.begin()
        for name in ("pairs/0.parquet", "pairs/1.parquet", "matrix/q.parquet", "variables.parquet"):
            (folder.staged / name).parent.mkdir(exist_ok=True)
            (folder.staged / name).write_text(str(fresh.seed))
        folder.publish()


def stop_midway(out, error=KeyboardInterrupt, overwrite=False):
    with (
        pytest.raises((KeyboardInterrupt, RunError)),
        claim(out, manifest(), overwrite=overwrite) as folder,
    ):
        folder.begin()
        (folder.scratch / "tile").write_text("done")
        temporary_path(folder.scratch, "tile").write_text("half")
        with Progress(folder, False).stage("Testing pairs", total=10, done=4):
            raise error


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def seeds(directory):
    return [file.read_text() for file in directory.rglob("*.parquet")]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "out"


def test_a_finished_folder_holds_results_and_no_scratch(out):
    screen(out, manifest())
    assert names(out) == FINISHED
    assert "Reading" in (out / "hsicscreen.log").read_text()
    assert str(read_status(out)).startswith("complete")


def test_the_same_screen_again_changes_nothing(out):
    screen(out, manifest())
    before = contents(out)
    screen(out, manifest(version="2.0"))
    assert contents(out) == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_stopped_screen_resumes_with_its_whole_parts_only(out, overwrite):
    stop_midway(out, overwrite=overwrite)
    assert str(read_status(out)).startswith("stopped\nTesting pairs: 40%")
    with claim(out, manifest(), overwrite=overwrite) as folder:
        folder.begin()
        assert (folder.scratch / "tile").exists()
        assert not list(folder.scratch.glob("*.tmp"))
        assert "Testing pairs" in folder.manifest.timings


def test_adding_overwrite_starts_an_unfinished_screen_afresh(out):
    stop_midway(out)
    with claim(out, manifest(), overwrite=True) as folder:
        folder.begin()
        assert not list(out.rglob("tile"))


def test_a_failure_is_recorded_with_its_cause(out):
    stop_midway(out, RunError("The cause."))
    assert str(read_status(out)).startswith("failed\nTesting pairs: 40%\nThe cause.")


def test_a_full_disk_is_explained(out):
    with pytest.raises(RunError, match="is full"), claim(out, manifest(), overwrite=False):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"seed": 1}, "seed: was 0, now 1"),
        ({"fingerprint": "xyz"}, "table: other contents"),
        ({"version": "2.0"}, "begun by version 1.0, and this is 2.0"),
    ],
)
def test_a_different_screen_is_refused_with_the_difference_shown(out, change, difference):
    stop_midway(out)
    before = contents(out)
    with pytest.raises(InputError, match=f"(?s){difference}.*--overwrite"):
        screen(out, manifest(**change))
    assert contents(out) == before


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "pairs", ".profile"])
def test_a_folder_that_holds_something_else_is_never_touched(tmp_path, name):
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"not (hold )?a screen"):
        screen(tmp_path, manifest(), overwrite=True)
    assert contents(tmp_path) == before


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot use"):
        screen(tmp_path / "file", manifest())


def test_overwrite_removes_only_our_own_files(out):
    screen(out, manifest())
    (out / "report.html").touch()
    (out / "notes.txt").write_text("mine")
    screen(out, manifest(seed=1), overwrite=True)
    assert set(names(out)) == {*FINISHED, "notes.txt"}
    assert set(seeds(out)) == {"1"}


@pytest.mark.parametrize(
    "prepare", [lambda out: None, stop_midway, lambda o: screen(o, manifest())]
)
def test_bad_input_leaves_everything_as_it_was(tmp_path, out, prepare):
    prepare(out)
    before = contents(tmp_path)
    with pytest.raises(InputError), claim(out, manifest(seed=1), overwrite=True) as folder:
        (folder.scratch / "values").touch()
        with Progress(folder, False).stage("Reading", total=1):
            raise InputError("One column.")
    assert contents(tmp_path) == before


def test_two_runs_cannot_share_a_folder(out):
    with claim(out, manifest(), overwrite=False) as folder:
        with pytest.raises(InputError, match="Another run"):
            screen(out, manifest(), overwrite=True)
        assert str(read_status(out)).startswith("running")
        assert folder.scratch.is_dir()


def test_a_screen_whose_rows_were_deleted_runs_again(out):
    screen(out, manifest())
    shutil.rmtree(out / "pairs")
    screen(out, manifest())
    assert len(seeds(out / "pairs")) == 2


def test_a_kill_before_any_change_to_the_folder_leaves_it_resumable(tmp_path, monkeypatch):
    """A copy of the folder, taken before each rename and removal, is what a kill would leave."""
    out = tmp_path / "out"
    screen(out, manifest(seed=1))
    moments = count()

    def copying_first(change):
        def copy_and_change(*args, **kwargs):
            shutil.copytree(out, tmp_path / f"killed-{next(moments)}")
            return change(*args, **kwargs)

        return copy_and_change

    with monkeypatch.context() as patch:
        for change in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, change, copying_first(getattr(os, change)))
        screen(out, manifest(seed=2), overwrite=True)

    copies = list(tmp_path.glob("killed-*"))
    assert len(copies) > 15
    assert {read_status(copy).state for copy in copies} == {"complete", "killed"}
    for copy in copies:
        seed = Manifest.read(copy).seed
        assert seeds(locate(copy, "pairs")) == [str(seed)] * 2
        assert locate(copy, "variables.parquet").read_text() == str(seed)
        assert seeds(copy / "pairs") == [] or seeds(copy / "pairs") == [top_seed(copy)] * 2
        screen(copy, manifest(seed=2), overwrite=seed != 2)
        assert names(copy) == FINISHED
        assert seeds(copy) == ["2"] * 4


def top_seed(out):
    """As a program that reads the files itself would find it."""
    file = out / "manifest.json"
    return str(json.loads(file.read_text())["seed"]) if file.exists() else "2"


def test_a_failure_of_any_change_to_the_folder_leaves_one_whole_screen(tmp_path, monkeypatch):
    def failing(change):
        def change_or_fail(*args, **kwargs):
            if next(changes) >= moment:
                raise PermissionError
            return change(*args, **kwargs)

        return change_or_fail

    for moment in count():
        out, changes = tmp_path / str(moment), count()
        screen(out, manifest(seed=1))
        with monkeypatch.context() as patch, suppress(PermissionError):
            for change in ("rename", "replace"):
                patch.setattr(os, change, failing(getattr(os, change)))
            screen(out, manifest(seed=2), overwrite=True)
            break
        stored = Manifest.read(out)
        assert stored.state == "complete"
        assert seeds(locate(out, "pairs")) == [str(stored.seed)] * 2
        screen(out, manifest(seed=2), overwrite=True)
        assert (names(out), seeds(out)) == (FINISHED, ["2"] * 4)
    assert moment > 10


def test_opening_the_earlier_screen_keeps_a_stopped_overwrite(out):
    screen(out, manifest(seed=1))
    stop_midway(out, overwrite=True)
    screen(out, manifest(seed=1))
    assert str(read_status(out)).startswith(
        "stopped\nTesting pairs: 40%\nThe folder holds the earlier"
    )
    with claim(out, manifest(), overwrite=True) as folder:
        assert (folder.scratch / "tile").exists()


def test_a_new_setting_differs_from_an_older_screen_only_off_its_default():
    older, newer = manifest(), manifest()
    newer.settings["adjust"] = "bh"
    assert older.differences(newer) == []
    newer.settings["adjust"] = "by"
    assert older.differences(newer) == ['adjust: was "bh", now "by"']


@pytest.fixture
def format_1(out):
    return Manifest.read(shutil.copytree(Path(__file__).parents[1] / "results" / "format-1", out))


def rerun(stored, **options):
    changes = {"settings": Settings(**options).recorded(), "inputs": stored.inputs}
    return manifest().model_copy(update=changes)


def test_a_gaussian_screen_of_format_1_is_served_once_its_kernel_is_named(out, format_1):
    before = contents(out)
    with pytest.raises(InputError, match=r"Add --kernel gaussian to keep it.*--overwrite"):
        screen(out, rerun(format_1))
    with pytest.raises(InputError, match="Choose another folder"):
        screen(out, rerun(format_1, seed=1))
    screen(out, rerun(format_1, kernel="gaussian"))
    assert contents(out) == before


def test_a_multiscale_screen_of_format_1_does_not_pass_for_the_seven_views(out, format_1):
    format_1.settings["kernel"] = "multiscale"
    format_1.write(out)
    with pytest.raises(InputError, match=r"best of three kernels.*\n.*--overwrite"):
        screen(out, rerun(format_1))
    screen(out, rerun(format_1), overwrite=True)
    assert Manifest.read(out).has_views


def test_an_unfinished_screen_of_format_1_starts_afresh(out):
    stop_midway(out)
    Manifest.read(out).model_copy(update={"format_version": 1}).write(out)
    with claim(out, manifest(), overwrite=False) as folder:
        folder.begin()
        assert not list(out.rglob("tile"))
    assert Manifest.read(out).format_version == FORMAT_VERSION
