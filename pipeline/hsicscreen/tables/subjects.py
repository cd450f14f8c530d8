"""Where the tables show that several samples come from one subject."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.settings import Settings
from hsicscreen.tables.descriptors import UNNAMED_INDEX, Descriptor, Sources, keys_of, named_like
from hsicscreen.tables.identifiers import is_mostly_distinct, n_distinct
from hsicscreen.tables.numerals import matches
from hsicscreen.tables.pedigrees import comparable_ids
from hsicscreen.tables.table import Table
from hsicscreen.tables.times import COUNTS_TIME, is_clock
from hsicscreen.tables.variables import View

_ID = r"[ _.-]?(id|identifier|no|nr|num|number|code|name|key)"
_WHO = r"subject|subj|patient|participant|donor|individual|indiv|mouse"
#: These name something else unless they are said to be IDs.
_WHAT = r"person|animal|volunteer|respondent|student|child|user|customer|pat|pt"
_SUBJECT = rf"(?i:#?({_WHO}|u?subjid|(.*[ _.-])?({_WHO}|{_WHAT}){_ID}))"
#: Cells or reads of one specimen. Subjects, who may give several, come first.
_SPECIMEN = rf"(?i:#?(sample({_ID})?|orig[._]ident))"
_VISIT = re.compile(rf"(?i)(visit|wave|session|trial|round|rep|replicate)({_ID})?")
#: Barcodes collide when libraries are pooled, between cells that have nothing in common.
_BARCODE = r"^[ACGT]{12}"
#: So few plain words, such as yes and no, or three species, are categories under any name.
_FEW_WORDS = 4
_WORD = r"^(\pL\p{Ll}[\p{Ll} _-]*|[YN01]|YES|NO|TRUE|FALSE)$"


def rows_by_subject(long: Table, short: Table, settings: Settings) -> np.ndarray | None:
    """For each row of `long`, that of its subject in `short`, or -1; None if they are not so."""
    own, other = long.identifiers, short.identifiers
    if long.holds_genotypes:
        return None
    if own.are_real and other.are_real:
        ids, others = comparable_ids(own, other)
        if pc.is_in(ids, others, skip_nulls=True).true_count:
            # A few repeats among IDs are likelier to be slips.
            is_meant = settings.subject or re.fullmatch(_SUBJECT, own.column or "")
            return _places(ids, others) if is_meant or not is_mostly_distinct(ids) else None
    names = [re.escape(name) for name in (settings.subject, other.column) if name]
    pattern = "|".join([*names, _SUBJECT, _SPECIMEN])
    namesakes = {column.name: column for column in named_like(pattern, _whole(short, settings))}
    for column in named_like(pattern, _whole(long, settings)):
        others = namesakes[column.name].text if column.name in namesakes else None
        if others is None and other.are_real:
            others = other.ids
        if others is None or (places := _places(column.text, others)) is None:
            continue
        # Numbers would match in part by chance.
        if len(np.unique(places[places >= 0])) > min(n_distinct(column.text), len(others)) / 2:
            return places
    return None


def _whole(table: Table, settings: Settings) -> list[View]:
    view = View(table, np.arange(table.n_samples), settings)
    return [view, *view.own_sheets(), keys_of(view)]


def _places(ids: pa.Array, others: pa.Array) -> np.ndarray | None:
    """Where IDs that repeat stand among others that do not."""
    repeats = [n_distinct(each) < len(each) - each.null_count for each in (ids, others)]
    if repeats != [True, False]:
        return None
    return np.asarray(pc.index_in(ids, others, skip_nulls=True).fill_null(-1))


def find_subjects(sources: Sources) -> list[Descriptor]:
    """The columns whose labels together mark subjects, if any do."""
    if named := list(filter(_marks_subjects, named_like(_SUBJECT, sources.views))):
        # If some are nested in others, only the outermost are independent.
        return [min(named, key=lambda column: len(column.coded.labels[0]))]
    for levels in sorted(sources.levels, key=_are_unnamed):
        if outer := _outer_levels(levels):
            return outer
    specimens = named_like(_SPECIMEN, [*sources.sheets, *sources.screened, *sources.own_sheets])
    return list(filter(_marks_subjects, specimens))[:1]


def _are_unnamed(levels: Sequence[Descriptor]) -> bool:
    return all(level.name == UNNAMED_INDEX for level in levels)


def _outer_levels(levels: Sequence[Descriptor]) -> list[Descriptor]:
    """IDs that repeat, or the levels of an index that do not count time or visits."""
    clocks = [level for level in levels if is_clock(level)]
    outer = [
        level
        for level in levels
        if level not in clocks
        and not (re.fullmatch(COUNTS_TIME, level.name) or _VISIT.fullmatch(level.name))
        and not level.is_spoken_for
    ]
    if outer and clocks and clocks[0].repeats:  # A panel, whatever its series are called.
        return [level for level in outer if level.repeats and len(level.coded.labels[0]) > 1]
    return list(filter(_marks_subjects, outer[:1]))


def _marks_subjects(column: Descriptor) -> bool:
    if column.is_spoken_for or not column.repeats:
        return False
    labels = pa.array(column.coded.labels[0], pa.string())
    if len(labels) < 2 or np.mean(pd.isna(column.coded.values[0])) > 0.5:
        return False
    if matches(labels, rf"^-?\d*[.,]\d*[1-9]$|{_BARCODE}").mean() > 0.5:
        return False
    is_called_id = re.fullmatch(rf"(?i).*{_ID}", column.name)
    return bool(is_called_id) or len(labels) > _FEW_WORDS or not matches(labels, _WORD).all()
