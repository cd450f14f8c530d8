"""What is known about variables besides their values: places, alleles, labels and more."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.tables.annotation_columns import ALLELES, as_text, frame_of, understood
from hsicscreen.tables.chromosomes import common_names
from hsicscreen.tables.identifiers import as_ids, names_ids
from hsicscreen.tables.names import listed
from hsicscreen.tables.table import Table

#: The names of the variables are looked for this far into --annotations.
_SEARCHED_COLUMNS = 20
#: A wider table is most likely one of values, passed by mistake.
_MOST_COLUMNS = 200
#: Ensembl's IDs end with a version in some files, and not in others.
_VERSIONED = r"^(ENS[A-Z]*\d+)\.\d+$"
#: The columns of a genome browser's BED, which has no header.
_BED_COLUMNS = ("chromosome", "start", "end", "id", "score", "strand")


def with_annotations(tables: Sequence[Table], given: Table | None) -> tuple[list[Table], list[str]]:
    """The tables with all their annotations, and a line on how --annotations was read.

    Each chromosome has one name throughout.
    """
    own = [table.annotations for table in tables]
    if given is None:
        frames = _with_common_chromosomes(own)
        return [replace(t, annotations=f) for t, f in zip(tables, frames, strict=True)], []
    names = [as_keys(table.names) for table in tables]
    key, keys, described = _read(given, pa.concat_arrays(names))
    described, *own = _with_common_chromosomes([described, *own])
    done, counts = [], []
    for table, frame, each in zip(tables, own, names, strict=True):
        rows = pc.index_in(each, keys).fill_null(-1).to_numpy()
        if count := (rows[table.positions] >= 0).sum():
            counts.append(f"{count:,} of the {len(table.positions):,} variables of {table.title}")
            # A file of genotypes knows best which allele it counts.
            added = described.drop(columns=ALLELES * table.holds_genotypes, errors="ignore")
            frame = _overlaid(frame, added.reindex(rows).reset_index(drop=True))
        done.append(replace(table, annotations=frame))
    has = {"labels": "label" in described, "places": "base" in described}
    found = ", ".join(name if is_there else f"no {name}" for name, is_there in has.items())
    return done, [f"{given.title}: annotates {' and '.join(counts)}, by {key!r}; {found}"]


def whole_frame(table: Table) -> pd.DataFrame:
    """All its columns, with the one that was taken for IDs."""
    found = table.identifiers
    is_ids = (table.names == found.column) & found.are_real
    frame = frame_of(table, np.union1d(table.positions, np.flatnonzero(is_ids)))
    if found.ids is not None and not is_ids.any():
        frame.insert(0, found.column or "", found.ids.to_pandas(), allow_duplicates=True)
    return frame


def _read(given: Table, names: pa.Array) -> tuple[str, pa.Array, pd.DataFrame]:
    """The column that names most variables, those names, and a row of annotations for each."""
    if len(given.positions) > _MOST_COLUMNS:
        raise InputError(
            f"{given.title} has {len(given.positions):,} columns, and --annotations takes at most"
            f" {_MOST_COLUMNS}. It has a row for each variable."
        )
    frame, is_bed = whole_frame(given), ".bed" in given.title.lower()
    if is_bed and not given.has_header:
        frame.columns = [*_BED_COLUMNS, *frame.columns[len(_BED_COLUMNS) :]][: frame.shape[1]]

    options = [as_keys(as_text(c)) for _, c in frame.iloc[:, :_SEARCHED_COLUMNS].items()]
    counts = [pc.is_in(each.unique(), names, skip_nulls=True).true_count for each in options]
    if not max(counts):
        raise InputError(
            f"No column of {given.title} (--annotations) names a variable. Its first has"
            f" {listed(options[0])}, and the variables are {listed(names)}."
        )
    best = int(np.argmax(counts))
    header = frame.columns[best]
    if (
        given.has_header
        and not names_ids(header or "id")
        and _is_unlisted(header, names, options[best])
    ):
        raise InputError(
            f"{given.title} seems to have no header: it starts with the variable {header!r}. Add"
            " one, or pass --annotations-layout header=no."
        )
    rest = frame.iloc[:, np.arange(frame.shape[1]) != best]
    described = understood(rest, first_base=0 if is_bed else 1)
    # Beside the names, a lone column of text can only be their labels.
    if rest.shape[1] == 1 == described.shape[1] and described.dtypes.iloc[0] == np.dtype(object):
        described = described if "chromosome" in described else described.assign(label=described)
    keys = pd.Series(options[best].to_numpy(zero_copy_only=False), dtype=object)
    is_used = np.asarray(pc.is_in(options[best], names, skip_nulls=True))
    keys, described = keys[is_used], described[is_used]
    if keys.duplicated().any():
        different = keys[~described.assign(**{"": keys}).duplicated()]
        if len(repeats := different[different.duplicated()].unique()):
            raise InputError(
                f"{given.title} has rows that disagree about {listed(repeats)}. Keep one for each."
            )
    return header, pa.array(keys, pa.string()), described.reset_index(drop=True)


def _is_unlisted(name: str, names: pa.Array, keys: pa.Array) -> bool:
    key = as_keys(np.array([name], object))
    return pc.is_in(key, names).true_count > pc.is_in(key, keys).true_count


def as_keys(names: np.ndarray | pd.Series) -> pa.Array:
    return pc.replace_substring_regex(as_ids(pa.array(names, pa.string())), _VERSIONED, r"\1")


def _with_common_chromosomes(frames: list) -> list:
    """Each frame, or None, with one name for each chromosome."""
    placed = {k: f for k, f in enumerate(frames) if f is not None and "chromosome" in f}
    names = common_names([frame["chromosome"].dropna().unique() for frame in placed.values()])
    return [
        frame.assign(chromosome=frame["chromosome"].map(names)) if k in placed else frame
        for k, frame in enumerate(frames)
    ]


def _overlaid(own: pd.DataFrame | None, added: pd.DataFrame) -> pd.DataFrame:
    """What the user adds wins, where it has no gap."""
    if own is None:
        return added
    own, added = _alike([own, added])
    kept = {
        name: added[name].where(added[name].notna(), own[name]) for name in own if name in added
    }
    return own.assign(**{**dict(added.items()), **kept})


def _alike(frames: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """The frames, with text in any column whose type differs among them."""
    types: dict[str, set[str]] = {}
    for frame in frames:
        for name, dtype in frame.dtypes.items():
            types.setdefault(name, set()).add(dtype.kind)
    mixed = [name for name, kinds in types.items() if len(kinds) > 1 and kinds != {"i", "f"}]
    wider = {name: "Float64" for name, kinds in types.items() if kinds == {"i", "f"}}
    return [
        frame.assign(
            **{name: as_text(frame[name]) for name in mixed if name in frame},
            **{name: frame[name].astype(wider[name]) for name in wider if name in frame},
        )
        for frame in frames
    ]


def flags_of(table: Table) -> pd.DataFrame:
    """The annotations that are true or false, such as highly_variable. A name comes first."""
    if table.annotations is None:
        return pd.DataFrame(index=pd.RangeIndex(len(table.names)))
    flags = table.annotations.select_dtypes("boolean")
    return flags.loc[:, ~flags.columns.isin(table.names)].fillna(False) if flags.size else flags


def annotated(listing: pd.DataFrame, table: Table, means: np.ndarray) -> pd.DataFrame:
    """Add its annotations to a listing of some of a table's variables."""
    columns = dict(listing.items())
    if table.annotations is not None:
        columns |= table.annotations.take(listing["position"]).reset_index(drop=True).items()
    if table.holds_genotypes:
        columns |= {"frequency": means / 2, "is_variant": True}
    return pd.DataFrame(columns, copy=False)


def joined(listings: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The listings of all sides, with gaps where only another side has a column."""
    variables = pd.concat(_alike(listings), ignore_index=True)
    if "is_variant" in variables:
        variables["is_variant"] = variables["is_variant"].eq(True)
    return variables
