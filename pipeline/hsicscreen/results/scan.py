"""Reading `pairs/` a row group at a time, and skipping the groups that cannot matter."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hsicscreen.errors import InputError
from hsicscreen.results.labels import Labels
from hsicscreen.store.finished import FinishedFolder
from hsicscreen.store.schema import determination

T = TypeVar("T")

#: Text columns are read as codes, and spelled out only for the rows that are returned.
TEXT_COLUMNS = ("x", "y", "method", "scale")

#: Row groups decoded at once. Each can take 100 MB, and this is what bounds a scan's memory.
THREADS = min(pa.cpu_count(), 4)


@dataclass(frozen=True)
class Chunk:
    """One row group of one part."""

    folder: FinishedFolder
    part: str
    metadata: pq.FileMetaData
    index: int

    def __len__(self) -> int:
        return self.metadata.row_group(self.index).num_rows

    def read(self, columns: Sequence[str], rows: np.ndarray | None = None) -> pa.RecordBatch:
        """Some columns of all rows, or of `rows`. Nothing after the last of them is decoded."""
        length = len(self) if rows is None else rows.max() + 1
        text = [name for name in columns if name in TEXT_COLUMNS]
        with self.folder.open(self.part) as source:
            file = pq.ParquetFile(
                source, metadata=self.metadata, read_dictionary=text, pre_buffer=False
            )
            head = next(file.iter_batches(length, [self.index], columns, use_threads=False))
        return head if rows is None else head.take(rows)

    def extremes(self, column: str) -> tuple[float, float]:
        position = self.metadata.schema.names.index(column)
        statistics = self.metadata.row_group(self.index).column(position).statistics
        if statistics is None or not statistics.has_min_max:
            return -np.inf, np.inf
        return statistics.min, statistics.max

    def covers(self, side: str, variables: Mapping[str, int] | None) -> bool:
        start, stop = json.loads(self.metadata.metadata[f"{side}_range".encode()])
        return variables is None or any(start <= number < stop for number in variables.values())


@dataclass(frozen=True)
class Filter:
    """Which rows to keep.

    A pair has one variable in `first` and one in `second`, in either order. These map names to the
    numbers of the kept variables, and None stands for all of them.
    """

    first: Mapping[str, int] | None = None
    second: Mapping[str, int] | None = None
    max_q: float | None = None
    min_nhsic: float | None = None
    #: Pairs that share one of these are left out.
    labels: Labels | None = None

    def may_match(self, chunk: Chunk) -> bool:
        """Whether the footer alone leaves it open that some row matches."""
        if self.max_q is not None and chunk.extremes("qvalue")[0] > self.max_q:
            return False
        if self.min_nhsic is not None and chunk.extremes("nhsic")[1] < self.min_nhsic:
            return False
        orders = (self.first, self.second), (self.second, self.first)
        return any(chunk.covers("x", x) and chunk.covers("y", y) for x, y in orders)

    def matches(self, chunk: Chunk, rows: np.ndarray | None = None) -> np.ndarray:
        """Which of a chunk's rows, or of `rows`, match."""
        keep = np.ones(len(chunk if rows is None else rows), bool)
        if self.max_q is not None:
            keep &= np.asarray(chunk.read(["qvalue"], rows)[0]) <= self.max_q
        if self.min_nhsic is not None:
            keep &= np.asarray(chunk.read(["nhsic"], rows)[0]) >= np.float64(self.min_nhsic)
        first, second = self.first, self.second
        if first is not None or second is not None or self.labels:
            x, y = chunk.read(["x", "y"], rows).columns
            keep &= _among(x, first) & _among(y, second) | _among(x, second) & _among(y, first)
            if self.labels:
                keep &= ~self.labels.are_shared(x, y)
        return keep


@dataclass(frozen=True)
class Ranking:
    """A score for each row, never above all of `ceilings`. Rows that score NaN are not ranked.

    Given only the first few of `columns`, `score` returns an upper bound. Each column is thus read
    only for the rows that are still in the running.
    """

    columns: tuple[str, ...]
    score: Callable[..., np.ndarray]
    ceilings: tuple[str, ...] = ("nhsic",)

    def of(self, rows: pa.RecordBatch | pd.DataFrame) -> np.ndarray:
        return self.score(*(np.asarray(rows[name]) for name in self.columns))

    def admits(self, rows: pa.RecordBatch | pd.DataFrame) -> np.ndarray:
        return ~np.isnan(self.of(rows))


STRONGEST = Ranking(("nhsic",), np.asarray)
DETERMINING = Ranking(("r2_y", "nhsic", "pvalue"), determination, ("r2_y", "nhsic"))
_PLACE = np.dtype([("loss", "f8"), ("chunk", "i8"), ("row", "i8")])  # Sorts best first.


def scan(
    folder: FinishedFolder, where: Filter, columns: Sequence[str] | None = None
) -> pa.RecordBatchReader:
    """The matching rows, in the order of the files."""
    schema = schema_of(folder, columns)
    batches = in_threads(partial(matching_rows, where, schema), chunks_of(folder, where))
    return pa.RecordBatchReader.from_batches(schema, filter(None, batches))


def matching_rows(where: Filter, schema: pa.Schema, chunk: Chunk) -> pa.RecordBatch:
    rows = np.flatnonzero(keep := where.matches(chunk))
    if not rows.size:
        return pa.RecordBatch.from_pylist([], schema)
    return chunk.read(schema.names, None if keep.all() else rows).cast(schema)


def best(
    folder: FinishedFolder,
    n: int,
    where: Filter,
    ranking: Ranking,
    columns: Sequence[str] | None = None,
) -> pa.Table:
    """The n matching rows that score highest, best first; ties go in the order of the files."""
    schema, chunks = schema_of(folder, columns), list(chunks_of(folder, where))
    ceilings = np.array([max(chunk.extremes(c)[1] for c in ranking.ceilings) for chunk in chunks])
    leaders, cut = np.empty(0, _PLACE), -np.inf

    def challenge(number: int) -> np.ndarray:
        rows, scores = _contenders(chunks[number], where, ranking, cut, n)
        return np.rec.fromarrays([-scores, np.full(len(rows), number), rows], dtype=_PLACE)

    def fetch(number: int) -> pa.RecordBatch:
        rows = leaders["row"][leaders["chunk"] == number]
        return chunks[number].read(schema.names, rows).cast(schema)

    hopeful = takewhile(lambda number: ceilings[number] >= cut, np.argsort(-ceilings))
    for places in in_threads(challenge, hopeful):
        places = np.concatenate([leaders, places])
        leaders = places[np.lexsort([places[key] for key in ("row", "chunk", "loss")])[:n]]
        cut = -leaders["loss"][-1] if len(leaders) == n else -np.inf
    winners = pa.Table.from_batches(in_threads(fetch, np.unique(leaders["chunk"])), schema)
    return winners.take(np.argsort(np.argsort(leaders["chunk"], kind="stable")))


def chunks_of(folder: FinishedFolder, where: Filter) -> Iterator[Chunk]:
    n_rows = 0
    for part, metadata in zip(folder.parts, folder.footers(), strict=True):
        n_rows += metadata.num_rows
        chunks = (Chunk(folder, part, metadata, k) for k in range(metadata.num_row_groups))
        yield from (chunk for chunk in chunks if len(chunk) and where.may_match(chunk))
    if n_rows != (written := folder.manifest.n_rows):
        raise InputError(
            f"The screen in {folder.path} wrote {written:,} rows, but its files hold"
            f" {n_rows:,}. Copy it again, or rerun it with --overwrite."
        )


def schema_of(folder: FinishedFolder, columns: Sequence[str] | None) -> pa.Schema:
    with folder.open(folder.parts[0]) as file:
        types = {
            c.name: pa.string() if c.name in TEXT_COLUMNS else c.type for c in pq.read_schema(file)
        }
    wanted = types if columns is None else columns
    if unknown := [name for name in wanted if name not in types]:
        raise InputError(f"Pairs have no column {unknown[0]!r}. They have: {', '.join(types)}.")
    return pa.schema({name: types[name] for name in wanted})


def _contenders(
    chunk: Chunk, where: Filter, ranking: Ranking, cut: float, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and scores of a chunk's n best matches that reach `cut`."""
    rows: np.ndarray | None = None
    known: list[np.ndarray] = []
    for name in ranking.columns:
        known.append(np.asarray(chunk.read([name], rows)[0]))
        alive = np.flatnonzero(ranking.score(*known) >= cut)
        rows, known = alive if rows is None else rows[alive], [column[alive] for column in known]
        if not rows.size:
            return rows, np.empty(0)
    assert rows is not None
    keep = where.matches(chunk, rows)
    rows, scores = rows[keep], ranking.score(*known)[keep]
    if len(rows) > n:
        keep = scores >= np.partition(scores, -n)[-n]
        rows, scores = rows[keep], scores[keep]
    return rows, scores


def _among(names: pa.DictionaryArray, wanted: Mapping[str, int] | None) -> np.ndarray:
    if wanted is None:
        return np.ones(len(names), bool)
    listed = pc.is_in(names.dictionary, pa.array(list(wanted), pa.string()))
    return np.asarray(listed).take(names.indices.to_numpy())


def in_threads(function: Callable[..., T], items: Iterable[object]) -> Iterator[T]:
    """`map`, with no more than THREADS results in hand at a time."""
    items = iter(items)
    with ThreadPoolExecutor(THREADS) as pool:
        pending = [pool.submit(function, item) for item in islice(items, THREADS)]
        while pending:
            done = pending.pop(0).result()
            pending += [pool.submit(function, item) for item in islice(items, 1)]
            yield done
