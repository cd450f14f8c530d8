"""Files for other programs: Cytoscape, Gephi, R and spreadsheets."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from hsicscreen.errors import InputError, require
from hsicscreen.files import PathOrUrl, location
from hsicscreen.results.network import node_table
from hsicscreen.results.queries import Queries
from hsicscreen.results.text import printable
from hsicscreen.store.atomic import atomic
from hsicscreen.store.pairs import labelled_matrix

DELIMITERS = {".csv": ",", ".tsv": "\t"}
TABLE_SUFFIXES = (*DELIMITERS, ".parquet")
TEXT = (pa.string(), pa.large_string())

#: A spreadsheet runs a cell that starts so as a formula, even a quoted one (OWASP ASVS 1.2.10).
#: Names that look escaped are escaped again, so that no two become one.
FORMULA = r"^('*[=+\-@\t\r\x00])"

NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

#: Cytoscape's names for the two ends of an edge.
ENDS = {"x": "source", "y": "target"}


class Exports:
    """`result.export`. Each method writes one file and returns its count of rows or edges.

    Tables are CSV, TSV or Parquet, as the path's suffix says. An existing file is replaced only
    with `overwrite=True`. `edges`, `nodes` and `graphml` select as `Result.to_networkx` does.
    """

    def __init__(self, result: Queries) -> None:
        self._result = result

    def edges(self, path: PathOrUrl, *, overwrite: bool = False, **selection: Any) -> int:
        """A row per pair, with `source` and `target` for Cytoscape. It streams."""
        with destination(self._result, path, TABLE_SUFFIXES, overwrite) as temporary:
            edges = self._result.stored.edges(**selection)
            schema = self._as_edges(pa.RecordBatch.from_pylist([], edges.schema)).schema
            return _write(map(self._as_edges, edges), schema, temporary, path)

    def _as_edges(self, pairs: pa.RecordBatch) -> pa.RecordBatch:
        if labels := self._result.stored.labels:
            for side, end in ENDS.items():
                pairs = pairs.append_column(f"{end}_label", labels.find(pairs[side]))
        return pairs.rename_columns([ENDS.get(name, name) for name in pairs.schema.names])

    def nodes(self, path: PathOrUrl, *, overwrite: bool = False, **selection: Any) -> int:
        """A row per variable that has an edge: name, kind, n, degree, strength and annotations."""
        with destination(self._result, path, TABLE_SUFFIXES, overwrite) as temporary:
            nodes = node_table(self._result.stored.edges(**selection), self._result.stored.kept)
            return _write_frame(nodes, temporary, path)

    def graphml(self, path: PathOrUrl, *, overwrite: bool = False, **selection: Any) -> int:
        """The graph of `Result.to_networkx`, for Cytoscape, Gephi or igraph."""
        networkx = require("networkx", "network")
        with destination(self._result, path, [".graphml"], overwrite) as temporary:
            graph = self._result.to_networkx(**selection)
            for _, known in graph.nodes.items():
                spelled = {printable(key): _xml_text(value) for key, value in known.items()}
                known.clear()
                known.update(spelled)
            networkx.write_graphml(networkx.relabel_nodes(graph, _xml_names(graph)), temporary)
            return graph.number_of_edges()

    def matrix(
        self,
        path: PathOrUrl,
        column: str = "nhsic",
        variables: Iterable[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> int:
        """`Result.matrix`, with the row labels as its first column."""
        with destination(self._result, path, TABLE_SUFFIXES, overwrite) as temporary:
            matrix = self._result.matrix(column, variables)
            table = labelled_matrix(matrix.to_numpy(), list(matrix.index), list(matrix))
            table = table.select([matrix.shape[1], *range(matrix.shape[1])])
            return _write(table.to_batches(), table.schema, temporary, path)

    def groups(self, path: PathOrUrl, *, overwrite: bool = False, **options: Any) -> int:
        """`Result.groups`."""
        with destination(self._result, path, TABLE_SUFFIXES, overwrite) as temporary:
            return _write_frame(self._result.groups(**options), temporary, path)

    def leads(self, path: PathOrUrl, *, max_q: float | None = None, overwrite: bool = False) -> int:
        """`Result.leads`: all of them, or those with a q-value of at most `max_q`."""
        with destination(self._result, path, TABLE_SUFFIXES, overwrite) as temporary:
            leads = self._result.leads()
            chosen = leads if max_q is None else leads[leads["qvalue"] <= max_q]
            return _write_frame(chosen, temporary, path)


@contextmanager
def destination(
    result: Queries, given: PathOrUrl, suffixes: Sequence[str], overwrite: bool
) -> Iterator[Path]:
    """Check a user's path before the work starts, and yield a file that then takes its place."""
    path = result.stored.location(given)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite.")
    try:
        with atomic(path) as temporary:
            temporary.touch()
            yield temporary
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _xml_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and NOT_XML.search(value) else value


def _xml_names(names: Collection[str]) -> dict[str, str]:
    """New names, which no other has, for those that XML cannot hold."""
    renamed, taken = {}, set(names)
    for name in filter(NOT_XML.search, names):
        spelled = printable(name)
        while spelled in taken:
            spelled += "_"
        renamed[name] = spelled
        taken.add(spelled)
    return renamed


def _write_frame(frame: pd.DataFrame, file: Path, path: PathOrUrl) -> int:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return _write(table.to_batches(), table.schema, file, path)


def _write(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: Path, path: PathOrUrl
) -> int:
    if delimiter := DELIMITERS.get(location(path).suffix.lower()):
        header = _as_text(pa.array(schema.names)).to_pylist()
        schema = pa.schema(zip(header, schema.types, strict=True))
        batches = (pa.record_batch(list(map(_as_text, b.columns)), schema=schema) for b in batches)
        writer = csv.CSVWriter(file, schema, write_options=csv.WriteOptions(delimiter=delimiter))
    else:
        text = [field.name for field in schema if field.type in TEXT]
        writer = pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=text)
    count = 0
    with writer:
        for batch in batches:
            writer.write(batch)
            count += len(batch)
    return count


def _as_text(column: pa.Array) -> pa.Array:
    if column.type not in TEXT:
        return column
    names = column.dictionary_encode()
    return pc.replace_substring_regex(names.dictionary, FORMULA, r"'\1").take(names.indices)
