"""Tables that hold their variables in rows."""

import shlex
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.tables.annotations import Verdict, judge
from hsicscreen.tables.identifiers import as_ids, identify, names_ids
from hsicscreen.tables.likeness import FEW, columns_per_sample
from hsicscreen.tables.names import as_names, counted, find, listed, matching, shape_of, suggestion
from hsicscreen.tables.numerals import matches
from hsicscreen.tables.pieces import to_dense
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
    is_skipped = matching(table.names[columns], settings.skip_columns)
    is_kept = matching(table.names[columns], settings.keep_samples)
    is_picked = bool(is_kept.any())
    offered = columns[~is_skipped & (is_kept | (not is_picked))]
    if size := columns_per_sample(table, offered):
        raise InputError(
            f"{table.title} seems to hold genotype probabilities, in {size} columns for each"
            f" sample. {TO_DOSAGES}"
        )
    if table.n_leading is not None:
        verdict = Verdict(offered[offered >= table.n_leading])
    else:
        verdict = judge(table, offered, are_picked=is_picked)
    label, names = _variable_names(
        table, np.setdiff1d(columns[~is_skipped], verdict.samples), request
    )
    if doubtful := [name for name in table.names[verdict.doubtful] if name != label]:
        raise _in_doubt(table, doubtful, request)
    samples = verdict.samples
    annotations = [name for name in table.names[np.setdiff1d(offered, samples)] if name != label]

    spool = Spool(request.scratch, table.n_samples)
    for batch in table.batches(samples, dense=True):
        block, nothing = table.read(batch), pa.nulls(table.n_samples, pa.string())
        text = (block.words[k].text if k in block.words else nothing for k in range(len(batch)))
        words = pa.concat_arrays(text) if block.words else None
        spool.append(to_dense(block.numbers).astype(np.float64, copy=False), words)
    ids = table.names[samples]
    n_unwanted = len(np.setdiff1d(columns[table.names[columns] != label], offered))
    note = f"{table.title}: {listed(annotations)} describe the variables, and are not samples."
    turned = Table(
        title=table.title,
        names=names,
        positions=np.arange(len(names)),
        n_samples=len(samples),
        source=spool,
        identifiers=Identifiers(
            ids=as_ids(pa.array(ids, pa.string())) if table.has_header else None, column=label
        ),
        locate=lambda sample: f"column {ids[sample]!r}",
        notes=(*table.notes, note) if annotations else table.notes,
    )
    if not table.has_header and label is not None:
        # The IDs may then be one of the rows.
        turned = identify(turned, partial(_as_labels, turned), settings)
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


def _check_columns(table: Table, request: Request) -> None:
    settings = request.settings
    if request.is_told("skip_columns"):
        for name in set(settings.skip_columns) - set(find(table.names, settings.skip_columns)):
            hint = suggestion(name, table.names)
            raise InputError(f"{table.title} has no column {name!r} to skip. {hint}")
    has_ids = table.has_header or request.is_told("keep_samples")
    if has_ids and settings.keep_samples and not find(table.names, settings.keep_samples):
        hint = suggestion(name := settings.keep_samples[0], table.names[table.positions])
        raise InputError(f"{table.title} has no column {name!r} (--keep-samples). {hint}")


def _variable_names(
    table: Table, annotations: np.ndarray, request: Request
) -> tuple[str | None, np.ndarray]:
    """The column that names the variables, and the names, which unlike sample IDs may repeat."""
    label, text = table.identifiers.column, table.identifiers.ids
    # A column called id that stands further on may be only a program's own key.
    if text is None or (label in table.names[1:] and label != request.settings.id_column):
        options = [] if text is None else [(_fitness(str(label), text, False), label, text)]
        for column in annotations[:_SEARCHED_COLUMNS]:
            if (cells := _as_labels(table, column)) is not None:
                name = table.names[column]
                is_first = column == table.positions[0] and shape_of(name) == name
                options.append((_fitness(name, cells, is_first), name, cells))
        fitness, label, text = max(options, key=lambda option: option[0], default=(0, None, None))
        if not fitness or text is None:
            return None, as_names(range(table.n_samples))
    return label, as_names(name or "" for name in text.to_pylist())


def _as_labels(table: Table, column: int) -> pa.Array | None:
    """A column as text, unless it holds fractions."""
    if (typed := table.identifiers.spare.get(table.names[column])) is None:
        block = table.read(np.array([column]))
        numbers = pa.array(to_dense(block.numbers)[0], from_pandas=True).cast(pa.float64())
        typed = pc.if_else(pc.less(pc.abs(numbers), 2**53), numbers, None).cast(pa.int64(), False)
        if not block.words and not typed.cast(pa.float64()).equals(numbers):
            return None
        typed = typed.cast(pa.string())
        return pc.coalesce(block.words[0].text, typed) if block.words else typed
    return None if matches(typed, r"^-?\d*[.,]\d+$").mean() > 0.5 else typed


def _fitness(name: str, text: pa.Array, is_first: bool) -> int:
    """How well a column would name the variables, from 0 for not at all."""
    is_varied = pc.count_distinct(text).as_py() > len(text) / 2
    if matches(text, r"\pL").mean() > 0.5:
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
