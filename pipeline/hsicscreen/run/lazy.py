"""Tables that are yet to be computed: Dask's collections and Polars's lazy frames.

Each is computed once, into a temporary folder. Its fingerprint, the screen and the plots then all
read the same values, even if the computation would not give them again.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError, RunError
from hsicscreen.files.temporary import TemporaryFolder
from hsicscreen.settings import Settings
from hsicscreen.store.atomic import is_disk_full
from hsicscreen.tables.formats import singlecell
from hsicscreen.tables.formats.chunks import Chunks, save_chunk
from hsicscreen.tables.formats.frames import check_matrix, package_of
from hsicscreen.tables.formats.partitions import Partitions, save_partition
from hsicscreen.tables.table import BLOCK_VALUES

if TYPE_CHECKING:
    from distributed import Client

#: Polars spends time on each column of a batch, however few rows that has.
_LEAST_ROWS = 256


def computed(
    tables: Mapping[str, Any], settings: Settings, client: "Client | None" = None
) -> dict[str, Any]:
    """The tables by role, with the lazy ones on disk."""
    found, layers = dict(tables), {role: settings.for_table(role).layer for role in tables}
    for role, table in tables.items():
        if (package_of(table), type(table).__name__) == ("polars", "LazyFrame"):
            with _computing(role):
                found[role] = _streamed(table)
    if collections := _collections(tables, layers):
        from hsicscreen.run.cluster.clients import computing_client

        with computing_client(settings, client) as client, _computing("` and `".join(collections)):
            found |= _saved(collections, client)
    for role in (role for role in collections if singlecell.is_anndata(tables[role])):
        found[role] = singlecell.Cells.of(tables[role], found[role], layers[role])
    return found


def _collections(tables: Mapping[str, Any], layers: Mapping[str, str | None]) -> dict[str, Any]:
    matrices = {
        role: singlecell.layers_of(table).get(layers[role] or "X")
        if singlecell.is_anndata(table)
        else table
        for role, table in tables.items()
    }
    return {
        role: matrix
        for role, matrix in matrices.items()
        if hasattr(type(matrix), "to_delayed") and getattr(matrix, "ndim", 0) > 0
    }


@contextmanager
def _computing(role: str) -> Iterator[None]:
    """The user's own code runs here, and may raise anything."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError | RunError) or is_disk_full(error):
            raise
        kind = RunError if package_of(error) == "distributed" else InputError
        raise kind(f"Computing `{role}` failed. {type(error).__name__}: {error}") from error


def _streamed(frame: Any) -> Partitions:
    folder, columns = TemporaryFolder(), pd.Index(frame.collect_schema().names())
    rows, parts = max(_LEAST_ROWS, BLOCK_VALUES // max(1, len(columns))), []
    for k, batch in enumerate(frame.collect_batches(chunk_size=rows)):
        # NumPy's types would cost long integers their digits, where there are gaps.
        part = batch.to_pandas(use_pyarrow_extension_array=True)
        parts.append(save_partition(folder.path / str(k), part, columns))
    return Partitions(folder, columns, [part for part in parts if part.n_rows])


def _saved(collections: dict[str, Any], client: "Client | None") -> dict[str, Any]:
    """One graph computes them all, so that what they share is computed once."""
    import dask

    folder, tasks, builders = TemporaryFolder(), {}, {}
    keep = dask.delayed(_keep, name="Reading")
    for role, collection in collections.items():
        # Optimised one by one, collections would fuse what they share into tasks of their own.
        pieces, save, builders[role] = _pieces(collection, role, len(collections) == 1)
        save = dask.delayed(save, traverse=False)
        stems = (str(folder.path / f"{role}-{k}") for k in range(len(pieces)))
        tasks[role] = list(map(partial(keep, save), stems, pieces))
    everything = [task for some in tasks.values() for task in some]
    done = iter(_run(everything, folder.path, client))
    return {role: builders[role](folder, [next(done) for _ in tasks[role]]) for role in tasks}


def _pieces(collection: Any, role: str, is_alone: bool) -> tuple[list, Callable, Callable]:
    """A collection's delayed pieces, what saves one, and what makes a table of those."""
    if not hasattr(type(collection), "numblocks"):
        columns = collection.columns if collection.ndim > 1 else _one_column(collection.name)
        pieces = collection.to_delayed(optimize_graph=is_alone)
    elif collection.ndim == 1:
        columns, pieces = _one_column(None), list(collection.to_delayed(optimize_graph=is_alone))
    else:
        check_matrix(collection, f"`{role}`")
        if collection.dtype.kind not in "biuf":
            raise InputError(f"`{role}` is not of numbers. Make it a Dask DataFrame.")
        width = collection.numblocks[1]

        def chunks(folder: TemporaryFolder, saved: list) -> Chunks:
            return Chunks(folder, [saved[k : k + width] for k in range(0, len(saved), width)])

        return list(np.ravel(collection.to_delayed(optimize_graph=is_alone))), save_chunk, chunks

    def partitions(folder: TemporaryFolder, saved: list) -> Partitions:
        return Partitions(folder, columns, [part for part in saved if part.n_rows], collection.ndim)

    return pieces, partial(save_partition, columns=columns), partitions


def _one_column(name: Any) -> pd.Index:
    return pd.Index(["y" if name is None else name])


def _keep(save: Callable[[Path, Any], Any], stem: str, piece: Any) -> tuple[Any, dict[str, bytes]]:
    """Save a piece. A worker that cannot see the driver's folder hands back the files."""
    if Path(stem).parent.is_dir():
        return save(Path(stem), piece), {}
    with TemporaryDirectory() as folder:
        saved = save(Path(folder, Path(stem).name), piece)
        return saved, {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def _run(tasks: list[Any], folder: Path, client: "Client | None") -> list[Any]:
    """The driver takes the files of one piece at a time. The others wait on their workers."""
    import dask

    def received(saved: Any, files: dict[str, bytes]) -> Any:
        for name, contents in files.items():
            (folder / Path(name).name).write_bytes(contents)
        return saved

    if client is None:
        return [received(*result) for result in dask.compute(*tasks)]
    from distributed import as_completed

    futures, found = client.compute(tasks), {}
    keys = [future.key for future in futures]
    try:
        for future in as_completed(futures, loop=client.loop):
            found[future.key] = received(*future.result())
            future.release()
    except BaseException:
        client.cancel(futures)
        raise
    return [found[key] for key in keys]
