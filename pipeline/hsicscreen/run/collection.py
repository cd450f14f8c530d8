"""A screen's rows as a Dask DataFrame."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.dataframe
import pandas as pd
import pyarrow as pa

from hsicscreen.files import Location
from hsicscreen.results.scan import Chunk, Filter, chunks_of, matching_rows, scan, schema_of
from hsicscreen.run.cluster.connection import default_client
from hsicscreen.store.finished import FinishedFolder


@dataclass(frozen=True)
class _ChunkReader:
    """Reads the matching rows of a chunk, which is a partition."""

    where: Filter
    schema: pa.Schema
    token: str
    #: Only held, so that a temporary screen lasts. It is left out of a pickle with all its files.
    screen: FinishedFolder | None = None

    def __call__(self, chunk: Chunk, columns: list[str] | None = None) -> pd.DataFrame:
        """Dask passes the columns that a query needs, which may be none."""
        names = self.schema.names if columns is None else columns
        schema = pa.schema(map(self.schema.field, names or self.schema.names[-1:]))
        return matching_rows(self.where, schema, chunk).to_pandas()[names]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.where, self.schema, self.token)


def to_dask(
    screen: FinishedFolder, where: Filter, columns: Sequence[str] | None
) -> dask.dataframe.DataFrame:
    schema = schema_of(screen, columns)
    by_path = FinishedFolder(screen.path)
    chunks = [replace(chunk, folder=by_path) for chunk in chunks_of(screen, where)]
    if not chunks or (screen.is_temporary and not _is_seen(screen.path)):
        return dask.dataframe.from_pandas(scan(screen, where, columns).read_pandas(), sort=False)
    reader = _ChunkReader(where, schema, uuid.uuid4().hex, screen)
    meta = schema.empty_table().to_pandas()
    return dask.dataframe.from_map(reader, chunks, meta=meta, label="pairs")


def _is_seen(folder: Location) -> bool:
    """Workers that cannot see a temporary folder have to be sent its rows."""
    client = default_client()
    return client is None or all(client.run(os.path.isdir, str(folder)).values())
