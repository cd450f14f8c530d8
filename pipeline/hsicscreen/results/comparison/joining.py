"""The rows of two screens side by side, in bounded memory and whatever their order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.results.scan import Chunk, Filter, chunks_of, in_threads
from hsicscreen.results.stored import StoredScreen
from hsicscreen.statistic.views import SCALES

_STORED = ("n", "hsic", "nhsic", "spearman", "z")
#: All but the key are NaN for a pair that a screen lacks. `scale` is a place in `SCALES`.
ROW = np.dtype([("key", "i8"), *((name, "f4") for name in (*_STORED, "log_p", "scale"))])
#: Pairs that are compared at once, at about 400 bytes each.
_BUCKET_ROWS = 2**18
#: A prime. With more pairs than this, some share a mark and are compared for nothing.
_MOST_MARKS = 2**27 - 39


@dataclass(frozen=True)
class Shared:
    """The variables that both screens kept, as the same kind, numbered in the first one's order."""

    names: pd.Index
    #: The most pairs that both can have tested.
    n_pairs: int

    @classmethod
    def of(cls, old: StoredScreen, new: StoredScreen) -> Self:
        sides = (s.kept[["name"]].assign(kind=kinds_of(s.kept)) for s in (old, new))
        both = pd.merge(*sides)
        names = pd.Index(both["name"], dtype=object)
        counts = [len(names) * (len(names) - 1) // 2, old.manifest.n_tests, new.manifest.n_tests]
        for screen in (screen for screen in (old, new) if screen.manifest.n_left):
            n_left = int(screen.kept["name"][: screen.manifest.n_left].isin(names).sum())
            counts.append(n_left * (len(names) - n_left))
        return cls(names, min(counts))

    def keys(self, rows: pa.RecordBatch) -> np.ndarray:
        """A number for each pair, whichever variable comes first. Negative if one is not shared."""
        x, y = (
            self.names.get_indexer(pd.Index(c.dictionary.to_pylist(), object))[c.indices.to_numpy()]
            for c in (rows["x"], rows["y"])
        )
        return np.minimum(x, y) * len(self.names) + np.maximum(x, y)


def kinds_of(variables: pd.DataFrame) -> pd.Series:
    """A set that has gained or lost members is another variable."""
    kinds = variables["kind"].astype(object)
    if (is_set := kinds == "set").any():
        kinds[is_set] = [f"set of {size:,}" for size in variables["n_members"][is_set]]
    return kinds


def joined(
    screens: Sequence[StoredScreen], shared: Shared, least_z: float
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield x, y and either screen's rows, for pairs with enough dependence in one to have changed.

    Rows are dealt into files by their keys, and each pair of files is joined in memory.
    """
    marks = np.zeros(min(_MOST_MARKS, len(shared.names) ** 2 + 1), bool)
    chunks, n_marked = [list(chunks_of(screen, Filter())) for screen in screens], 0
    for keys in in_threads(partial(_notable, shared, least_z), [*chunks[0], *chunks[1]]):
        marks[keys % len(marks)] = True
        n_marked += len(keys)
    n_buckets = 1 + n_marked // _BUCKET_ROWS
    with TemporaryDirectory(prefix="hsicscreen-compare-") as folder:
        files = [[Path(folder, f"{side}-{k}") for k in range(n_buckets)] for side in range(2)]
        for some, buckets in zip(chunks, files, strict=True):
            for rows in in_threads(partial(_marked, shared, marks), some):
                _deal(rows, buckets)
        for pair in zip(*files, strict=True):
            sides = [np.fromfile(f, ROW) if f.exists() else np.empty(0, ROW) for f in pair]
            keys, places = np.unique(np.r_[sides[0]["key"], sides[1]["key"]], return_inverse=True)
            table = np.full((2, len(keys)), np.array((-1, *[np.nan] * (len(_STORED) + 2)), ROW))
            table[0, places[: len(sides[0])]], table[1, places[len(sides[0]) :]] = sides
            yield *np.divmod(keys, max(1, len(shared.names))), *table


def _notable(shared: Shared, least_z: float, chunk: Chunk) -> np.ndarray:
    """Estimates that are both within z/√2 standard errors of zero are within z of each other."""
    rows = chunk.read(["x", "y", "n", "nhsic", "spearman", "z"])
    n, nhsic, spearman, z = map(np.asarray, rows.columns[2:])
    is_notable = np.fmax(n * np.fmax(nhsic, spearman**2), 2 * z) > least_z**2 / 2
    keys = shared.keys(rows.select(["x", "y"]).filter(is_notable))
    return keys[keys >= 0]


def _marked(shared: Shared, marks: np.ndarray, chunk: Chunk) -> np.ndarray:
    keys = shared.keys(chunk.read(["x", "y"]))
    places = np.flatnonzero((keys >= 0) & marks[keys % len(marks)])
    rows = np.empty(len(places), ROW)
    if len(places):
        scale = {"scale"} & {*chunk.metadata.schema.names}
        stored = chunk.read([*_STORED, "pvalue", *scale], places)
        for name in _STORED:
            rows[name] = np.asarray(stored[name])
        rows["key"], rows["log_p"] = keys[places], np.log(np.asarray(stored["pvalue"]))
        # A single kernel weighs about as many entries as the finest view.
        rows["scale"] = _scales(stored["scale"]) if scale else len(SCALES) - 1
    return rows


def _scales(column: pa.DictionaryArray) -> np.ndarray:
    places = [SCALES.index(name) for name in column.dictionary.to_pylist()]
    return np.array([*places, 0])[column.indices.fill_null(-1).to_numpy()]


def _deal(rows: np.ndarray, files: list[Path]) -> None:
    # Without the multiplier, the pairs of one target could all fall in one file.
    buckets = (rows["key"].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> 40) % len(files)
    order = np.argsort(buckets.astype(np.min_scalar_type(len(files))), kind="stable")
    ends = np.bincount(buckets.astype(np.intp), minlength=len(files)).cumsum()
    for path, some in zip(files, np.split(rows.take(order), ends[:-1]), strict=True):
        if len(some):
            with path.open("ab") as file:
                some.tofile(file)
