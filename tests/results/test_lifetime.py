"""A result gives its own rows or an error, wherever it travels and whatever befalls its folder."""

import copy
import gc
import os
import pickle
import shutil
import subprocess
import sys
import tempfile

import pytest
from pandas.testing import assert_frame_equal

import hsicscreen
from hsicscreen import InputError


@pytest.fixture(scope="module")
def replaced(tiled, study, tmp_path_factory):
    """A result whose folder was overwritten, and its batches, begun before that."""
    folder = shutil.copytree(tiled.directory, tmp_path_factory.mktemp("replaced") / "out")
    result = hsicscreen.load(folder)
    result.top()
    batches = result.batches()
    next(batches)
    hsicscreen.screen(study[::2], folder, overwrite=True, progress=False)
    return result, batches


@pytest.mark.parametrize(
    "route",
    [
        lambda r: r.pairs(),
        lambda r: r.top(check=False),
        lambda r: r.matrix(),
        lambda r: r.groups(),
        lambda r: r.variables,
        lambda r: r.plot.qq(),
        lambda r: r.plot.heatmap(),
        lambda r: r.export.edges("edges.csv"),
        lambda r: r.report(),
        lambda r: pickle.loads(pickle.dumps(r)).pairs(),
    ],
)
def test_a_replaced_screen_is_not_read_under_the_old_manifest(replaced, route):
    with pytest.raises(InputError, match="has been replaced"):
        route(replaced[0])


def test_batches_in_progress_stop_at_a_replaced_screen(replaced):
    with pytest.raises(InputError, match="has been replaced"):
        list(replaced[1])


def test_a_lost_part_is_noticed(tiled, tmp_path):
    folder = shutil.copytree(tiled.directory, tmp_path / "out")
    (folder / "pairs" / "part-000001.parquet").unlink()
    with pytest.raises(InputError, match="wrote 78 rows"):
        hsicscreen.load(folder).pairs()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))]
)
def test_a_copy_of_a_temporary_result_outlives_it(study, tmp_path, monkeypatch, clone):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    original = hsicscreen.screen(study[["twin", "twin copy"]], progress=False)
    hits, cloned = original.top(), clone(original)
    del original
    gc.collect()
    assert_frame_equal(cloned.top(), hits)
    del cloned
    assert not list(tmp_path.glob("hsicscreen-*"))


TRAVELS = """
import multiprocessing, os, pickle, sys

def unpack(packed):
    global held  # The pool kills this worker while it has the result.
    held = pickle.loads(packed)
    return held

packed = sys.stdin.buffer.read()
own = pickle.loads(packed)
if not os.fork():
    sys.exit()
os.wait()
with multiprocessing.get_context("fork").Pool(1) as pool:
    returned = pool.apply(unpack, [packed])
print(len(own.pairs()), len(returned.pairs()))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_temporary_result_survives_other_processes_and_leaves_nothing(targeted, tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", TRAVELS],
        input=pickle.dumps(targeted),
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        check=True,
    )
    assert list(map(int, process.stdout.split())) == [targeted.manifest.n_rows] * 2
    assert not list(tmp_path.iterdir())
