"""Values as JSON and arrays of numbers. Unlike a pickle, they name no function to call.

A value is made of plain data, arrays, frames, the records that are listed here, and
the files and folders that lie directly in the `root` of its scratch.
"""

import re
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.files import Location, Url

#: Others may write a file, so it can name only records that hold data, and none that would open
#: a path or a URL. Those of the numerics know neither.
_NUMERICS = ("hsicscreen.statistic.", "hsicscreen.nulls.")
_RECORDS = {
    "hsicscreen.run.genome": ["Genome"],
    "hsicscreen.run.job": ["Described"],
    "hsicscreen.run.leading": ["Contenders"],
    "hsicscreen.run.reading": ["Ingested"],
    "hsicscreen.run.strongest": ["Strongest"],
    "hsicscreen.run.swaths": ["Bundle", "Tested"],
    "hsicscreen.run.tiling": ["Outcome", "Standing"],
    "hsicscreen.settings.sampling": ["Sampling"],
    "hsicscreen.store.scratch": ["Key"],
    "hsicscreen.tables.pieces": ["StoredValues"],
    "hsicscreen.tables.sets.stored": ["StoredSets"],
    "hsicscreen.tables.study": ["Study"],
}
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Describe a value in JSON's types. Its arrays go into `arrays`, each once."""
    if isinstance(value, np.ndarray):
        if not any(value is array for array in arrays):
            arrays.append(value)
        return ["array", next(k for k, array in enumerate(arrays) if array is value)]
    if isinstance(value, np.generic):
        return ["scalar", encode(np.asarray(value), arrays)]
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Path | Url):
        return ["path", value.name]
    if isinstance(value, pd.DataFrame):
        return ["frame", encode(pa.Table.from_pandas(value, nthreads=1), arrays)]
    if isinstance(value, pa.Table):
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), value.schema) as writer:
            writer.write_table(value)
        return ["table", encode(np.frombuffer(sink.getvalue(), np.uint8), arrays)]
    if is_dataclass(value):
        parts = [getattr(value, field.name) for field in fields(value)]
    else:
        parts = list(value.items() if isinstance(value, dict) else value)
    kind = f"{type(value).__module__}:{type(value).__name__}"
    _container(kind)  # Fail at once on what could not be read back.
    return [kind, *(encode(part, arrays) for part in parts)]


def decode(description: Any, arrays: list[np.ndarray], root: Location) -> Any:
    """The value that `encode` described."""
    if not isinstance(description, list):
        return description
    kind, *parts = description[0], *(decode(part, arrays, root) for part in description[1:])
    match kind:
        case "array":
            return arrays[parts[0]]
        case "scalar":
            return parts[0][()]
        case "path":
            return inside(root, parts[0])
        case "frame":
            return parts[0].to_pandas(use_threads=False)
        case "table":
            table = pa.ipc.open_stream(pa.py_buffer(parts[0])).read_all()
            table.validate(full=True)
            return table
    container = _container(kind)
    return container(parts) if container in (list, tuple, dict) else container(*parts)


def inside(root: Location, name: str) -> Location:
    """The file of a name that was read from scratch, which must not lead out of it."""
    if not all(map(_PLAIN_NAME.fullmatch, name.split("/"))):
        raise ValueError(f"A scratch file cannot name {name!r}.")
    return root / name


def _container(kind: str) -> Any:
    module, _, name = kind.partition(":")
    found = getattr(sys.modules.get(module), name, None)
    if found in (list, tuple, dict):
        return found
    if isinstance(found, type) and (is_dataclass(found) or hasattr(found, "_fields")):
        home = found.__module__
        if home.startswith(_NUMERICS) or found.__name__ in _RECORDS.get(home, ()):
            return found
    raise TypeError(f"A scratch file cannot hold a {kind}.")
