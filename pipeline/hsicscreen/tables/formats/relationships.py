"""The relationship matrices of PLINK, GCTA and GEMMA, which hold no IDs themselves."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError
from hsicscreen.files import Location
from hsicscreen.tables.formats.delimited import open_bytes
from hsicscreen.tables.formats.frames import unnamed
from hsicscreen.tables.identifiers import as_ids
from hsicscreen.tables.pedigrees import pedigree_ids
from hsicscreen.tables.table import Identifiers, RawBatch, Request, Table

_WITH_IDS = re.compile(r"(.*\.(rel|grm))(\.bin|\.gz|\.zst)?")
_GEMMA = re.compile(r".*\.[cs]XX\.txt(\.gz)?")


def is_relationship(path: Location) -> bool:
    return bool(_WITH_IDS.fullmatch(path.name) or _GEMMA.fullmatch(path.name))


def companions(path: Location) -> list[Location]:
    if not (found := _WITH_IDS.fullmatch(path.name)):
        return []
    if not (ids := path.with_name(f"{found[1]}.id")).is_file():
        raise InputError(f"{path} is read as a matrix of kinship, and needs {ids.name} beside it.")
    return [ids]


def n_fields(path: Location) -> int:
    """Those of a text file's first line."""
    with open_bytes(path) as file:
        line = file.readline().strip()
    return max(line.count(b"\t"), line.count(b","), line.count(b";"), len(line.split()) - 1) + 1


def read_relationship(path: Path, request: Request) -> Table:
    """No value is read until one is asked for."""
    identifiers = next(map(_read_ids, companions(path)), Identifiers())
    n = n_fields(path) if identifiers.ids is None else len(identifiers.ids)
    read: Callable[[Path, int], np.ndarray] = _read_text
    if path.suffix == ".bin":
        read = _read_binary
    elif ".grm" in path.suffixes[-2:]:
        read = _read_list
    matrix = cache(partial(read, path, n))
    table = unnamed((n, n), lambda positions: RawBatch(matrix()[positions]), request)
    return replace(table, identifiers=identifiers)


def _read_ids(path: Location) -> Identifiers:
    """FID and IID, or what PLINK 2's header names."""
    with open_bytes(path) as file:
        fields = pd.read_csv(file, sep=r"\s+", header=None, dtype=object, na_filter=False)
    first = fields.iat[0, 0]
    if first in ("#FID", "#IID", "FID"):
        fields = fields[1:]
    columns = [as_ids(pa.array(fields[k].to_numpy(object))) for k in fields.columns[:2]]
    if first == "#IID" or len(columns) == 1:
        return Identifiers(columns[0])
    return Identifiers(pedigree_ids(*columns), pedigree=(columns[0], columns[1]))


def _read_text(path: Path, n: int) -> np.ndarray:
    matrix, row = np.zeros((n, n)), -1
    with open_bytes(path) as file:
        for row, line in enumerate(filter(bytes.strip, file)):
            values = np.loadtxt([line], ndmin=1, encoding="utf-8-sig")
            if row >= n or len(values) not in (n, row + 1):
                raise _misfit(path, n)
            matrix[row, : len(values)] = values
    if row + 1 != n:
        raise _misfit(path, n)
    return _mirrored(matrix)


def _read_binary(path: Path, n: int) -> np.ndarray:
    """A square or a lower triangle, in single or double precision."""
    for count in (n * n, n * (n + 1) // 2):
        for dtype in map(np.dtype, ("<f4", "<f8")):
            if path.stat().st_size == count * dtype.itemsize:
                matrix = np.zeros((n, n), dtype)
                matrix[np.tri(n, dtype=bool) | (count == n * n)] = np.fromfile(path, dtype)
                return _mirrored(matrix)
    raise _misfit(path, n)


def _read_list(path: Path, n: int) -> np.ndarray:
    """GCTA's text: a line for each pair of the lower triangle, with its value fourth."""
    with open_bytes(path) as file:
        values = np.loadtxt(file, usecols=3, ndmin=1)
    if len(values) != n * (n + 1) // 2:
        raise _misfit(path, n)
    matrix = np.zeros((n, n))
    matrix[np.tri(n, dtype=bool)] = values
    return _mirrored(matrix)


def _mirrored(matrix: np.ndarray) -> np.ndarray:
    """Fill the upper triangle, if it is empty."""
    if not any(row[k + 1 :].any() for k, row in enumerate(matrix)):
        for k, row in enumerate(matrix):
            matrix[:k, k] = row[:k]
    return matrix


def _misfit(path: Path, n: int) -> InputError:
    return InputError(f"{path.name} holds neither a square nor a triangle for {n:,} samples.")
