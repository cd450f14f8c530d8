"""The tables of a screen: opened, and matched sample by sample."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.files import is_path, location
from hsicscreen.settings import Settings
from hsicscreen.settings.reading import TABLE_SETTINGS
from hsicscreen.tables.alignment import align
from hsicscreen.tables.annotations import flags_of, with_annotations
from hsicscreen.tables.conditions import meeting, without_unwanted_repeats
from hsicscreen.tables.descriptors import Sources, keys_of
from hsicscreen.tables.design import DesignColumns, read_design
from hsicscreen.tables.formats import open_table
from hsicscreen.tables.indicators import indicator_names, indicators_of
from hsicscreen.tables.kinship import check_related_size, open_kinship, read_matrix
from hsicscreen.tables.names import check_names, counted, distinct, find, listed
from hsicscreen.tables.pedigrees import with_pedigrees
from hsicscreen.tables.sets.listing import read_sets
from hsicscreen.tables.sets.naming import (
    names_of,
)
from hsicscreen.tables.sheets import upright_sheet
from hsicscreen.tables.sides import Roster, sides_of, with_absent_sets
from hsicscreen.tables.table import Request, Table
from hsicscreen.tables.variables import View, refuse_labels_of


@dataclass(frozen=True)
class MatchedTables:
    #: One for all pairs; two if each of the first is tested against each of the second.
    sides: list[Roster]
    #: Under --missingness, those that may join each side. Most have no gaps to show.
    indicators: list[Roster]
    sources: Sources
    design: DesignColumns
    read_as: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    kinship: View | None

    def kinship_matrix(self) -> np.ndarray | None:
        if self.kinship is None:
            return None
        return read_matrix(replace(self.kinship, rows=self.kinship.rows[self.design.is_kept]))


def open_inputs(given: Any, settings: Settings, scratch: Path) -> MatchedTables:
    by_role = _open_tables(given, settings, scratch)
    annotations = by_role.pop("annotations", None)
    tables, annotated_as = with_annotations([*by_role.values()], annotations)
    _check_id_column(tables, settings.id_column)
    for role, table in zip(by_role, tables, strict=True):
        _check_id_column([table], settings.layout_of(role).get("id_column"))
    meets = meeting(dict(zip(by_role, tables, strict=True)), settings)
    tables = list(map(without_unwanted_repeats, tables, meets))
    alignment = align(
        tables, [settings.for_table(role).keep_samples for role in by_role], meets, settings
    )
    views = [View(t, rows, settings) for t, rows in zip(tables, alignment.rows, strict=True)]
    n_screened = 1 if settings.against is None else 2
    kinship = views.pop() if "kinship" in by_role else None
    screened, sheets = views[:n_screened], views[n_screened:]
    own_sheets = [sheet for view in views for sheet in view.own_sheets()]
    sources = Sources(sheets, screened, own_sheets, list(map(keys_of, views)))
    listed_sets = None
    if settings.sets is not None:
        asked = _request(settings.sets, "sets", "columns", settings, scratch)
        listed_sets = read_sets(settings.sets, asked, [view.table for view in sources.views])
    sides, indicators = sides_of(screened, [*sheets, *own_sheets], listed_sets, settings)
    sides, sets_read_as = with_absent_sets(sides, listed_sets)
    set_names = names_of([each for side in sides for each in side.sets])
    warnings = (*alignment.warnings, *_check_options(sources.views, set_names, settings))
    genotypes = [side.view for side in sides if side.view.table.holds_genotypes]
    if settings.computes_kinship and not genotypes:
        raise InputError("--kinship genotypes needs a table of genotypes, such as PLINK's.")
    if len(sides) == 2 and len(genotypes) == 1:
        sources = replace(sources, scanned=genotypes[0])
    design = read_design(sources, settings)
    if design.sampling.kinship:
        check_related_size((genotypes or views)[0].table.title, design.is_kept.sum())
    found = f"what the tables show: {design.sampling.description}"
    if design.sampling.detected and (conflict := settings.conflict_with(found)):
        raise InputError(f"Bad settings: {conflict}, or pass --independent-samples.")

    notes = (*(note for table in tables for note in table.notes), *alignment.notes, *design.notes)
    if (n_kept := design.is_kept.sum()) < settings.min_samples:
        raise InputError(
            f"Too few samples: {tables[0].title} gives {n_kept:,}, and a test needs"
            f" {settings.min_samples} (--min-samples). {' '.join(notes)}".strip()
        )

    def kept(view: View) -> View:
        return replace(view, rows=view.rows[design.is_kept])

    sides = [replace(side, view=kept(side.view)) for side in sides]
    indicators = [replace(each, view=indicators_of(kept(each.view))) for each in indicators]
    read_as = (*map(_read_as, tables), *annotated_as, *sets_read_as)
    return MatchedTables(sides, indicators, sources, design, read_as, notes, warnings, kinship)


def _request(
    table: Any, role: str, variables_in: str, settings: Settings, scratch: Path
) -> Request:
    title = (location(table).name or str(table)) if is_path(table) else f"`{role}`"
    return Request(title, settings.for_table(role), scratch, role, variables_in)


def _open_tables(given: Any, settings: Settings, scratch: Path) -> dict[str, Table]:
    request = partial(_request, settings=settings, scratch=scratch)

    def opened(table: Any, role: str, variables_in: str) -> Table:
        return open_table(table, request(table, role, variables_in))

    for role in TABLE_SETTINGS:
        if settings.layout_of(role) and getattr(settings, role) is None:
            raise InputError(f"--{role}-layout describes --{role}, which is not given.")
    tables = {"table": opened(given, "table", settings.variables_in)}
    if settings.against is not None:
        orientation = settings.against_variables_in or settings.variables_in
        tables["against"] = opened(settings.against, "against", orientation)
    if settings.samples is not None:
        open_sheet = partial(opened, settings.samples, "samples")
        tables["samples"] = upright_sheet(open_sheet, list(tables.values()), settings)
    tables = dict(zip(tables, with_pedigrees(list(tables.values()), settings), strict=True))
    if "kinship" in settings.tables:
        asked = request(settings.kinship, "kinship", "columns")
        tables["kinship"] = open_kinship(settings.kinship, asked, list(tables.values()))
    if settings.annotations is not None:
        tables["annotations"] = opened(settings.annotations, "annotations", "columns")
    return tables


def _read_as(table: Table) -> str:
    """What was taken for samples, IDs and annotations. The report repeats it: it shows no ID."""
    if table.read_as:
        return f"{table.title}: {table.read_as}"
    found, n = table.identifiers, table.n_samples
    if found.ids is None:
        ids = "no IDs"
    elif found.ids is found.numbering:
        ids = "row numbers for IDs"
    elif found.column is None:
        ids = "its own IDs"
    else:
        ids = f"IDs in {found.column!r}" if found.column else "row names for IDs"
    line = f"{table.title}: {n:,} samples ({table.locate(0)} to {table.locate(n - 1)}), {ids}"
    line += f"; {counted(len(table.positions), 'variable')}"
    line += "" if table.has_header else ", no header"
    line += f"; as sets, {listed([*table.embeddings])}" * bool(table.embeddings)
    if (sheet := table.own_sheet) and len(sheet.positions):
        line += f"; sample columns {listed(sheet.names[sheet.positions])}"
    return line


def _check_id_column(tables: list[Table], name: str | None) -> None:
    if name is not None and all(table.identifiers.column != name for table in tables):
        names = np.concatenate([table.names for table in tables])
        check_names(names, [name], "id-column", "No table has the column", each=True)
        raise InputError(f"{name!r} cannot serve as IDs: it holds fractions, or is a pattern.")


def _check_options(views: list[View], set_names: np.ndarray, settings: Settings) -> list[str]:
    warnings = []
    for option in ("include", "exclude", "categorical", "numeric"):
        if patterns := getattr(settings, option):
            names = np.concatenate([view.names for view in views])
            flags = (flags_of(v.table).columns for v in views if option in ("include", "exclude"))
            names = pd.unique(np.concatenate([names, distinct(names), set_names, *flags]))
            if settings.missingness and option in ("include", "exclude"):
                names = np.r_[names, indicator_names(names, names)]
            if not find(names, patterns):
                refuse_labels_of(views, patterns, option)
            warnings += check_names(names, patterns, option, "No variable matches", each=False)
    return warnings
