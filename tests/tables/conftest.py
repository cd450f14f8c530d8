from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
import pytest

from hsicscreen.settings import resolve
from hsicscreen.tables import Study, ingest


@dataclass
class Read:
    """A study, in the forms that are easy to assert on."""

    study: Study

    @property
    def frame(self):
        names = self.study.variables.name[self.study.variables.left_out.isna()]
        return pd.DataFrame(self.study.values.read(0, len(names)).T, columns=names.tolist())

    @property
    def names(self):
        return self.frame.columns.tolist()

    @property
    def kinds(self):
        return dict(zip(self.study.variables.name, self.study.variables.kind, strict=True))

    @property
    def left_out(self):
        rows = self.study.variables.dropna(subset="left_out")
        return dict(zip(rows.name, rows.left_out, strict=True))

    @property
    def notes(self):
        return " ".join(self.study.notes)

    def assert_same(self, other):
        pd.testing.assert_frame_equal(self.frame, other.frame, check_exact=True)
        assert self.kinds == other.kinds


@pytest.fixture
def read(tmp_path):
    numbers = count()

    def read(table, **options):
        directory = tmp_path / f"study-{next(numbers)}"
        directory.mkdir()
        return Read(ingest(table, resolve(options), directory))

    return read


@pytest.fixture
def save(tmp_path):
    """Write text or bytes exactly as given, and return the path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def mixed():
    """A small study with IDs, numbers, gaps, categories and a boolean."""
    rng, n = np.random.default_rng(0), 24
    return pd.DataFrame(
        {
            "sample_id": [f"{1000 + 7 * k:05}" for k in range(n)],
            "age": rng.integers(20, 80, n),
            "größe": np.where(np.arange(n) % 7 == 3, np.nan, rng.normal(size=n).round(3)),
            "site": rng.choice(["New York", "Zürich", "Oslo"], n),
            "income": (3000 * rng.normal(size=n)).round(2),
            "smoker": rng.random(n) < 0.5,
        }
    )


@pytest.fixture
def numbers():
    return pd.DataFrame(np.random.default_rng(1).normal(size=(20, 4)).round(4), columns=[*"abcd"])


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small tables cross the edges of every kind of batch."""
    for module in ("table", "formats.frames", "formats.singlecell", "formats.chunks"):
        monkeypatch.setattr(f"hsicscreen.tables.{module}.BLOCK_VALUES", 50)
    monkeypatch.setattr("hsicscreen.tables.formats.delimited._BATCH_CHARACTERS", 100)
