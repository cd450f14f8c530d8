"""The disk that a screen takes. The bytes for each row were measured."""

import math

from pydantic import ByteSize

from hsicscreen.errors import InputError
from hsicscreen.run.job import Job
from hsicscreen.run.swaths import ROWS
from hsicscreen.run.tiling import OUTCOME, TESTED

#: A row in scratch and in Parquet, without and with --exact.
_SCRATCH_ROW, _PARQUET_ROW = (33, 53), (21, 42)
#: A swath's counts of p-values, and a pair and a column in both labelled matrices.
_SWATH_COUNTS, _MATRIX_ROW, _MATRIX_COLUMN = 70_000, 9, 900
#: A large screen has about this many swaths, or else this many tiles in each.
_SWATHS, _SWATH_TILES = 3000, 20


def rows_bytes(job: Job, kept_share: float) -> int:
    """Rows leave scratch as they enter Parquet, so this is also their peak."""
    pairs, rows = job.pairs, kept_share * job.pairs.n_pairs
    if top_k := job.settings.top_k:  # Tiles keep contenders, more of them early on.
        rows = min(rows, top_k * pairs.n_variables * (2 + 2 * math.log(len(pairs.blocks))))
    swaths = max(min(pairs.n_tiles, _SWATHS), pairs.n_tiles / _SWATH_TILES)
    return int(rows * _SCRATCH_ROW[job.settings.exact] + _SWATH_COUNTS * swaths)


def parquet_bytes(job: Job, n_rows: float) -> int:
    return int(n_rows * _PARQUET_ROW[job.settings.exact])


def matrix_bytes(job: Job, n_rows: float) -> int:
    copies = 1 if job.pairs.left_blocks else 2
    return int(copies * n_rows * _MATRIX_ROW + job.pairs.n_variables * _MATRIX_COLUMN)


def refuse_too_little(job: Job, kept_share: float) -> None:
    """Refuse to start on rows that will not fit. What an earlier attempt wrote counts as room."""
    needed, free = rows_bytes(job, kept_share), job.scratch.free_bytes()
    if needed <= free or job.scratch.has(OUTCOME):
        return
    if needed > free + job.scratch.used_bytes(ROWS, TESTED):
        raise InputError(
            f"The rows need about {readable(needed)} of disk, and {readable(free)} is free."
            " Keep fewer with --max-q or --top-k, or write to a larger disk."
        )


def readable(size: float) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
