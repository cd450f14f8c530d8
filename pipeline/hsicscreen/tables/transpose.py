"""Tables that hold their variables in rows."""

import shlex
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.tables.annotation_columns import frame_of, understood
from hsicscreen.tables.identifiers import as_ids, identify, n_distinct, names_ids, whole_numbers
from hsicscreen.tables.likeness import FEW, columns_per_sample
from hsicscreen.tables.names import as_names, check_names, counted, listed, matching, shape_of
from hsicscreen.tables.numerals import matches
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.sample_columns import judge
from hsicscreen.tables.spools import Spool
from hsicscreen.tables.table import Identifiers, Request, Table

#: The names of the variables are looked for in this many annotation columns.
_SEARCHED_COLUMNS = 20
#: Advice spells out this many columns, and this many series of them.
_ADVISED_COLUMNS, _ADVISED_SERIES = 30, 6
TO_DOSAGES = (
    "Give each genotype one number: `plink2 --gen FILE ref-last --sample SAMPLES --export A` does"
    " so for Oxford's and IMPUTE2's files, and `--import-dosage FILE` for most others."
)


def transpose(table: Table, request: Request) -> Table:
    """Take the columns of a table for samples, and its rows for variables."""
    table = table.with_blanks_named()
    settings, columns = request.settings, table.positions
    _check_columns(table, request)
    unskipped = columns[~matching(table.names[columns], settings.skip_columns)]
    picked = columns[matching(table.names[columns], settings.keep_samples)]
    leading = np.arange(table.n_leading or 0)
    offered = np.intersect1d(unskipped, np.r_[leading, picked]) if len(picked) else unskipped
    if size := columns_per_sample(table, offered):
        raise InputError(
            f"{table.title} seems to hold genotype probabilities, in {size} columns for each"
            f" sample. {TO_DOSAGES}"
        )
    # A sheet's rows are unlike each other, and its IDs will tell which columns are samples.
    are_picked = len(picked) > 0 or request.role == "samples"
    samples, doubtful = judge(table, offered, are_picked=are_picked)
    label, names = _variable_names(table, np.setdiff1d(unskipped, samples), request)
    if doubtful := [name for name in doubtful if name != label]:
        raise _in_doubt(table, doubtful, request)
    described = [
        column for column in np.setdiff1d(offered, samples) if table.names[column] != label
    ]
    annotations = table.names[described].tolist()

    ids = table.names[samples]
    n_unwanted = len(np.setdiff1d(columns[table.names[columns] != label], offered))
    note = f"{table.title}: {listed(annotations)} describe the variables, and are not samples."
    turned = Table(
        request.title,
        names,
        np.arange(len(names)),
        len(samples),
        _turned(table, samples, request),
        Identifiers(as_ids(pa.array(ids, pa.string())) if table.has_header else None, label),
        locate=lambda sample: f"column {ids[sample]!r}",
        annotations=understood(frame_of(table, described)) if described else None,
        notes=(*table.notes, note) if annotations else table.notes,
    )
    if not table.has_header and label is not None:
        # The IDs may then be one of the rows.
        turned = identify(turned, partial(_as_labels, turned), settings, None)
    ids_in = "the header" if table.has_header else repr(turned.identifiers.column)
    span = f" (columns {samples[0] + 1:,} to {samples[-1] + 1:,})" if len(samples) else ""
    parts = [
        f"{len(samples):,} samples{span}, "
        + ("no IDs" if turned.identifiers.ids is None else f"IDs in {ids_in}"),
        f"{counted(len(turned.positions), 'variable')} in rows, "
        + {None: "numbered", "": "with row names"}.get(label, f"named by {label!r}"),
        f"annotations {listed(annotations)}" if annotations else "no annotations",
    ]
    if n_unwanted:  # These go unnamed, as they may be samples.
        parts.append(f"{counted(n_unwanted, 'column')} left out as asked")
    return replace(turned, read_as="; ".join(parts))


def _turned(table: Table, samples: np.ndarray, request: Request) -> Spool:
    spool, nothing = Spool(request.scratch, table.n_samples), pa.nulls(table.n_samples, pa.string())
    for batch in table.batches(samples, dense=True):
        block = table.read(batch)
        text = (block.words.get(k, nothing) for k in range(len(batch)))
        words = pa.concat_arrays(text) if block.words else None
        spool.append(to_dense(block.numbers).astype(np.float64, copy=False), words)
    return spool


def _check_columns(table: Table, request: Request) -> None:
    settings, fault = request.settings, f"{table.title} has no column"
    if request.is_told("skip_columns"):
        check_names(table.names, settings.skip_columns, "skip-columns", fault, each=True)
    if table.has_header or request.is_told("keep_samples"):
        check_names(table.names, settings.keep_samples, "keep-samples", fault, each=False)


def _variable_names(
    table: Table, annotations: np.ndarray, request: Request
) -> tuple[str | None, np.ndarray]:
    """The column that names the variables, and the names, which unlike sample IDs may repeat."""
    label, text = table.identifiers.column, table.identifiers.ids
    # A column called id that stands further on may be only a program's own key.
    if text is None or (label in table.names[1:] and label != request.settings.id_column):
        options = [] if text is None else [(_fitness(str(label), text, False), label, text)]
        for column in annotations[:_SEARCHED_COLUMNS]:
            if (labels := _as_labels(table, column)) is not None:
                name = table.names[column]
                is_first = column == table.positions[0] and shape_of(name) == name
                options.append((_fitness(name, labels, is_first), name, labels))
        fitness, label, text = max(options, key=lambda option: option[0], default=(0, None, None))
        if not fitness or text is None:
            return None, as_names(range(table.n_samples))
    return label, as_names(name or "" for name in text.to_pylist())


def _as_labels(table: Table, column: int) -> pa.Array | None:
    """A column as text, unless it holds fractions."""
    if (typed := table.identifiers.spare.get(table.names[column])) is not None:
        return None if matches(typed, r"^-?\d*[.,]\d+$").mean() > 0.5 else typed
    block = table.read(np.array([column]))
    numbers = to_dense(block.numbers)[0].astype(np.float64)
    if not block.words:
        return whole_numbers(numbers)
    written = whole_numbers(numbers) or pa.array(numbers, from_pandas=True).cast(pa.string())
    return pc.coalesce(block.words[0], written)


def _fitness(name: str, text: pa.Array, is_first: bool) -> int:
    """How well a column would name the variables, from 0 for not at all."""
    is_varied = n_distinct(text) > len(text) / 2
    if matches(text, r"\pL").sum() > len(text) / 2:
        return 3 if is_varied else 1
    return 2 if is_varied and (is_first or names_ids(name)) else 0


def _in_doubt(table: Table, doubtful: list[str], request: Request) -> InputError:
    shapes = Counter(map(shape_of, table.names[table.positions])).most_common(_ADVISED_SERIES)
    series = [shape for shape, count in shapes if count >= FEW and table.has_header]
    keep = request.option("--keep-samples NAMES")
    advice = f"Name the samples with {keep}, where '*' stands for all"
    if series:
        advice += f"; there are series such as {', '.join(map(repr, series))}"
    if len(doubtful) <= _ADVISED_COLUMNS:
        # A comma would end the name, and ? matches it.
        names = [*request.settings.skip_columns, *(name.replace(",", "?") for name in doubtful)]
        skip = request.option(f"--skip-columns {shlex.quote(','.join(names))}")
        if table.identifiers.ids is None:
            advice += f". If one names the variables, pass {request.option('--id-column NAME')}"
        advice += f". Or, if these all describe the variables, pass {skip}"
    return InputError(
        f"{table.title} has columns that may or may not be samples: {listed(doubtful)}. Their"
        f" values or their place set them apart from the rest. {advice}."
    )
