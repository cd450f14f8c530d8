"""What --sets lists: a GMT file, or two columns of sets and their members."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.files import is_path
from hsicscreen.tables.annotation_columns import as_text
from hsicscreen.tables.annotations import whole_frame
from hsicscreen.tables.formats import is_text, open_table, resolve_table
from hsicscreen.tables.formats.delimited import head_of, open_bytes
from hsicscreen.tables.names import as_names, listed
from hsicscreen.tables.sets.naming import Listed, places_of
from hsicscreen.tables.table import Request, Table, unreadable

#: A GMT file's sets differ in size, or one has more members than any table of pairs has columns.
_MOST_COLUMNS = 20


def read_sets(given: Any, request: Request, tables: Sequence[Table]) -> Listed:
    with unreadable(request.title):
        is_gmt = is_path(given) and _is_gmt(path := resolve_table(given))
        pairs = _gmt(path, request) if is_gmt else _two_columns(given, request)

    def are_known(names: np.ndarray) -> np.ndarray:
        found = np.concatenate([places_of(names, table)["entry"] for table in tables])
        return np.isin(np.arange(len(names)), found)

    if not is_gmt and not isinstance(given, list):  # Either column may hold the members.
        counts = [are_known(pd.unique(column)).sum() for column in pairs]
        pairs = pairs[::-1] if counts[0] > counts[1] else pairs
        if (pairs[0] == pairs[0, 0]).sum() == 1 and not are_known(pairs[1, :1]).any():
            pairs = pairs[:, 1:]  # A header.
    if not are_known(members := pd.unique(pairs[1])).any():
        raise InputError(
            f"No member in {request.title} (--sets) is the name or the label of a variable. It has"
            f" {listed(members) or 'none'}, and the variables are"
            f" {listed(tables[0].names[tables[0].positions])}. To match gene symbols, give the"
            " variables labels with --annotations."
        )
    return Listed(request.title, *pairs)


def _is_gmt(path: Any) -> bool:
    """Enrichr's end in .txt."""
    if ".gmt" in path.name.lower() or not is_text(path):
        return ".gmt" in path.name.lower()
    lines = head_of(path).splitlines()
    lines = lines[:-1] if lines[2:] else lines  # The last may be cut short.
    tabs = {line.count(b"\t") for line in lines if line.strip()}
    return max(tabs, default=0) > (2 if len(tabs) > 1 else _MOST_COLUMNS)


def _gmt(path: Any, request: Request) -> np.ndarray:
    """(2, entries): each line has a set's name, a description, and its members."""
    with open_bytes(path) as file:
        contents = file.read()
    is_wide = contents.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = contents.decode("utf-16" if is_wide else request.settings.encoding or "utf-8", "replace")
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
        if not (name or any(rest)) or (name.startswith("#") and not rest):
            continue
        if not (name and rest):
            raise InputError(
                f"Line {number:,} of {request.title} is not GMT, which has a set's name, a"
                " description and its members, with tabs between them."
            )
        members = sorted({*rest[1:]} - {""}) or [""]
        if sets.setdefault(name, members) != members:
            raise InputError(f"{request.title} has two different sets named {name!r}. Rename one.")
    names = as_names(sets).repeat([len(members) for members in sets.values()])
    return np.array([names, as_names(each for members in sets.values() for each in members)])


def _two_columns(given: Any, request: Request) -> np.ndarray:
    if isinstance(given, list) and all(isinstance(e, tuple) and len(e) == 2 for e in given):
        return np.array([as_names(entry[k] for entry in given) for k in range(2)])
    bare = request.settings.model_copy(update={"header": "no", "id_column": None})
    frame = whole_frame(table := open_table(given, replace(request, settings=bare)))
    frame = frame.dropna(axis=1, how="all")
    if frame.shape[1] > 2 and table.identifiers.ids is not None:  # Row names, as R writes them.
        frame = frame.iloc[:, 1:] if frame.columns[0] == "" else frame
    if frame.shape[1] != 2:
        raise InputError(
            f"--sets takes a GMT file, or two columns: a set and a member in each row."
            f" {request.title} has {frame.shape[1]:,}."
        )
    rows = pd.concat([as_text(column) for _, column in frame.items()], axis=1).dropna()
    if rows.empty:
        raise InputError(f"{request.title} (--sets) has no row with both a set and a member.")
    return np.array([as_names(column) for _, column in rows.items()])
