"""Write the result files: parts of `pairs/`, and the labelled matrices made from them."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hsicscreen.files import Location, readable
from hsicscreen.store.atomic import atomic

#: Few distinct values. The other columns compress best with their bytes split into streams.
_DICTIONARY = ("x", "y", "n", "pvalue", "qvalue", "method", "scale")
#: Below zero, zstd leaves out its entropy coder, which gains little on the digits of estimates.
_LEVEL = -1
#: The column of a matrix that holds its row labels.
_LABELS = "variable"


def labels(codes: np.ndarray, names: Sequence[str] | pa.Array) -> pa.DictionaryArray:
    """A text column that is never spelled out in memory."""
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()), safe=False)


def write_part(
    path: Location,
    columns: Mapping[str, np.ndarray | pa.Array],
    schema: pa.Schema,
    metadata: Mapping[str, object],
) -> None:
    """Write one part. NaN becomes null, and readers see plain strings for the labels."""
    table = pa.table(
        {
            field.name: column
            if isinstance(column := columns[field.name], pa.Array)
            else pa.array(column, field.type, from_pandas=np.isnan(column).any())
            for field in schema
        }
    )
    with (
        atomic(path) as temporary,
        pq.ParquetWriter(
            temporary,
            table.schema,
            compression="zstd",
            compression_level=_LEVEL,
            use_dictionary=[name for name in schema.names if name in _DICTIONARY],
            use_byte_stream_split=[name for name in schema.names if name not in _DICTIONARY],
            write_statistics=[field.name for field in schema if field.type != pa.string()],
            write_batch_size=2**14,
            store_schema=False,
        ) as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata(
            {k: v if isinstance(v, str) else json.dumps(v) for k, v in metadata.items()}
        )


def write_matrix(
    pairs: Location, path: Location, column: str, rows: Sequence[str], columns: Sequence[str] | None
) -> None:
    """Spread a column of `pairs/` into a matrix, which is symmetric if there are no `columns`."""
    table = pa.concat_tables(_read_part(part, column) for part in pairs.glob("part-*.parquet"))
    names = pa.array(rows, pa.string()), pa.array(columns or rows, pa.string())
    x, y = (
        np.concatenate(
            [np.empty(0, np.int32)]
            + [pc.index_in(c.dictionary, known).take(c.indices) for c in table[side].chunks]
        )
        for side, known in zip("xy", names, strict=True)
    )
    values = table[column].to_numpy()
    matrix = np.full([len(known) for known in names], np.nan, values.dtype, order="F")
    matrix[x, y] = values
    if columns is None:
        matrix[y, x] = values
        np.fill_diagonal(matrix, 1 if column == "nhsic" else np.nan)
    write_table(path, labelled_matrix(matrix, rows, columns or rows))


def _read_part(part: Location, column: str) -> pa.Table:
    with readable(part) as copy, pq.ParquetFile(copy, read_dictionary=["x", "y"]) as file:
        return file.read(["x", "y", column])


def labelled_matrix(matrix: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> pa.Table:
    """A matrix with its row labels as a last column, which pandas takes for the index."""
    label = _LABELS
    while label in columns:
        label += "_"
    # pandas takes a second to convert 2,000 columns, so it gives only the index and its metadata.
    index = pa.Table.from_pandas(pd.DataFrame({label: rows}).set_index(label))
    metadata = index.schema.pandas_metadata
    metadata["columns"][0]["name"] = _LABELS
    arrays = [pa.array(column, from_pandas=True) for column in matrix.T]
    return pa.table(
        [*arrays, index[0]], [*columns, label], metadata={"pandas": json.dumps(metadata)}
    )


def write_table(path: Location, table: pa.Table) -> None:
    with atomic(path) as temporary:
        pq.write_table(table, temporary, use_dictionary=False, write_statistics=False)


def write_frame(path: Location, frame: pd.DataFrame) -> None:
    write_table(path, pa.Table.from_pandas(frame, preserve_index=False, nthreads=1))
