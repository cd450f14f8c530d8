"""The phenotype BED of QTLtools and tensorQTL: a place and a name, and then the samples."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError
from hsicscreen.tables.annotation_columns import as_text, frame_of, understood
from hsicscreen.tables.formats.delimited import head_of
from hsicscreen.tables.identifiers import names_ids
from hsicscreen.tables.sample_columns import USUAL_NAMES
from hsicscreen.tables.table import Request, Table
from hsicscreen.tables.transpose import transpose

_HEADER = re.compile(r"(?im)^(\W*)chr\w*\W+\w*start\w*\W+\w*(end|stop)")
#: Titles and comments above the header end within this many lines.
_SEARCHED_LINES = 50
#: QTLtools has six columns before the samples, and tensorQTL four. Some add a few of their own.
_MOST_LEADING = 10
#: QTLtools' names for the phenotype, its group and its strand.
_QTLTOOLS_NAMES = ("pid", "gid", "strand", "strd")


def is_phenotype_bed(given: Any) -> bool:
    """Whether a header starts with chr, start and end, behind a # or in a file named .bed."""
    if isinstance(given, pd.DataFrame):
        top, is_named = "\t".join(map(str, given.columns[:3])), False
    elif isinstance(given, Path) and given.is_file():
        if given.name.lower().endswith(".bed.parquet"):
            return True
        lines = head_of(given).replace(b"\0", b"").splitlines()[:_SEARCHED_LINES]
        top = b"\n".join(lines).decode("ascii", "ignore")
        is_named = ".bed" in map(str.lower, given.suffixes[-2:])
    else:
        return False
    header = _HEADER.search(top)
    return header is not None and (is_named or "#" in header[1])


def turn(table: Table, request: Request) -> Table:
    """Take the rows for variables, each with its place."""
    if len(table.names) < 4 or not table.n_samples or not _HEADER.match(" ".join(table.names[:3])):
        raise InputError(
            f"{table.title} is read as a phenotype BED. That has one header, of chr, start, end, a"
            " name and the samples, and then a row for each variable."
        )
    starts, ends = bounds = table.read(np.array([1, 2])).numbers
    for row in np.flatnonzero(~(bounds % 1 == 0).all(axis=0) | (ends < starts)).tolist():
        raise InputError(
            f"{table.title} is read as a phenotype BED, but has no whole start and end, in that"
            f" order, on {table.locate(row)}."
        )
    n_leading = _count_leading(table)
    columns = frame_of(table, range(n_leading))
    columns.columns = ["chromosome", "base", "end", *columns.columns[3:]]
    if table.identifiers.column == request.settings.id_column is not None:
        label, names = table.identifiers.column, table.identifiers.ids
    elif n_leading > 3:
        label, names = table.names[3], pa.array(as_text(columns.iloc[:, 3]), pa.string())
    else:
        chromosome, start, end = (as_text(column) for _, column in columns.items())
        label, names = table.names[0], pa.array(chromosome + ":" + start + "-" + end, pa.string())
    named = replace(table, identifiers=replace(table.identifiers, ids=names, column=label))
    settings = request.settings.model_copy(update={"id_column": label})
    turned = transpose(replace(named, n_leading=n_leading), replace(request, settings=settings))
    is_name = (columns.columns == label) & (np.arange(n_leading) >= 3)
    annotations = understood(columns.loc[:, ~is_name], first_base=0)
    return replace(turned, annotations=annotations, notes=table.notes)


def _count_leading(table: Table) -> int:
    """The samples follow the last column that holds text, or has the name of an annotation."""
    columns = np.arange(3, min(len(table.names) - 1, _MOST_LEADING))
    if not len(columns):
        return 3
    block = table.read(columns)
    is_leading = [
        name.lower() in _QTLTOOLS_NAMES
        or USUAL_NAMES.fullmatch(name)
        or (k == 0 and (names_ids(name) and not re.search(r"\d", name)))
        or (k in block.words and block.words[k].null_count < table.n_samples / 2)
        for k, name in enumerate(table.names[columns])
    ]
    return max([2, *columns[np.array(is_leading, bool)]]) + 1
