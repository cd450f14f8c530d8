"""Which way up a sample sheet lies. Matrix eQTL, QTLtools and tensorQTL put samples in columns."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.names import find
from hsicscreen.tables.table import Table


def upright_sheet(
    open_sheet: Callable[[str], Table], tables: Sequence[Table], settings: Settings
) -> Table:
    """Open a sheet with its variables in "columns" or in "rows", as the tables' IDs show."""
    known = [table.identifiers.ids for table in tables if table.identifiers.are_real]

    def n_known(ids: pa.Array | None) -> int:
        counts = (pc.is_in(ids, each, skip_nulls=True).true_count for each in known)
        return 0 if ids is None else max(counts, default=0)

    try:
        sheet = open_sheet("columns")
    except InputError:
        # On its side, a categorical variable looks like a second header.
        with suppress(InputError):
            if n_known((sheet := open_sheet("rows")).identifiers.ids) > 1:
                return sheet
        raise
    across = n_known(pa.array(sheet.names, pa.string())) if sheet.has_header else 0
    down = n_known(sheet.identifiers.ids)
    is_turned = across > down if max(across, down) > 1 else _names_its_rows(sheet, settings)
    return open_sheet("rows") if is_turned else sheet


def _names_its_rows(sheet: Table, settings: Settings) -> bool:
    """Whether the names that are wanted from a sheet label its rows."""
    wanted = [*settings.design_names, *settings.where]
    if sheet.identifiers.ids is None or find(sheet.names, wanted):
        return False
    return bool(find(sheet.identifiers.ids.drop_null().to_numpy(zero_copy_only=False), wanted))
