import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from buckets import new_url
from building import awkward, block_of
from hsicscreen.files import location
from hsicscreen.nulls.pool import DRAW
from hsicscreen.store.encoding import decode
from hsicscreen.store.scratch import Key, Scratch


@pytest.fixture
def kept(tmp_path):
    def save_and_load(value):
        Scratch(tmp_path).save(Key("value"), value)
        assert Scratch(tmp_path).remove_damaged() == 0
        return Scratch(tmp_path).load(Key("value"), mapped=True)

    return save_and_load


def test_plain_values_come_back_as_they_were(kept):
    value = [None, True, 2**70, np.inf, "a\nb", ["array", 0], {(1, 2): ()}, np.int8(3)]
    assert repr(kept(value)) == repr(value)


@pytest.mark.parametrize(
    "array", [np.eye(400)[:, ::2], np.empty((1, 0)), np.ones(3, DRAW), np.arange(6).reshape(2, 3).T]
)
def test_arrays_come_back_aligned_and_writable(kept, array):
    _, found, _ = kept((np.ones(3, bool), array, np.empty(0)))
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.aligned and found.flags.writeable


def test_a_frame_keeps_its_gaps(kept):
    frame = pd.DataFrame({"name": ["a", None], "n": [1, 2], "left_out": None})
    pd.testing.assert_frame_equal(kept(frame), frame)


def test_an_array_that_fields_share_is_kept_once(kept):
    block = kept(block_of(awkward(30).T))
    assert block.marginals.ties is block.features.rows


@dataclass
class Foreign:
    command: str


@pytest.mark.parametrize("value", [{1, 2}, Foreign("rm"), np.array([print])])
def test_what_could_not_be_read_back_is_not_saved(kept, tmp_path, value):
    with pytest.raises(TypeError):
        kept(value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "kind",
    [
        "builtins:print",
        "hsicscreen.store.scratch:Path",
        "hsicscreen.store.scratch:Scratch",
        "hsicscreen.files.urls:Url",
        f"{__name__}:Foreign",
    ],
)
def test_a_file_can_name_only_records_that_hold_data(kind):
    with pytest.raises(TypeError, match="cannot hold"):
        decode([kind, "text"], [], Path())


@pytest.mark.parametrize("name", ["/etc", "..", "values/../..", "", "s3://bucket", "C:\\"])
def test_a_file_cannot_lead_out_of_scratch(tmp_path, name):
    with pytest.raises(ValueError, match="cannot name"):
        decode(["path", name], [], tmp_path)
    with pytest.raises(ValueError, match="cannot name"):
        Scratch(tmp_path).load(Key(f"{name}/value"))


def test_a_folder_in_scratch_moves_with_it(tmp_path):
    (before := tmp_path / "before").mkdir()
    Scratch(before).save(Key("value"), before / "values")
    after = before.rename(tmp_path / "after")
    assert Scratch(after).load(Key("value")) == after / "values"


def test_a_copy_from_a_store_is_not_taken_for_a_value_that_was_saved_again():
    scratch = Scratch(replace(location(new_url()), era="now"))
    for value in range(3):
        assert scratch.has(Key("value")) == bool(value)
        scratch.save(Key("value"), value)
        assert pickle.loads(pickle.dumps(scratch)).load(Key("value")) == value
