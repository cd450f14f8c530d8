"""The bytes that one task of each stage takes at its peak, term by term.

The bytes for each value, pair and row were measured. Mapped blocks count, as in a batch queue.
"""

import ctypes
import math
from contextlib import suppress

import pyarrow as pa

from hsicscreen.run.budget import widest_shard
from hsicscreen.run.calibrating import OPEN_BLOCKS
from hsicscreen.run.factoring import VALUES_READ
from hsicscreen.run.job import FACTORED, Job
from hsicscreen.run.tiling import PART_ROWS

Terms = dict[str, float]

#: Panels of a product, histograms and the like.
_WORKSPACE = 60 * 10**6
#: For each pair of a tile: to test it, for each further scale, with gaps, to pool and to keep it.
_TEST, _FURTHER_SCALE, _GAPS, _POOL, _KEEP = 36, 24, 70, 30, 80
#: For each value of a tile's side, and each feature of a sample in a shard and in a tail.
_TILE_VALUE, _SHARD_FEATURE, _TAIL_FEATURE = 10, 16, 40
#: For each row on its way into Parquet, and into a matrix.
_PART_ROW, _MATRIX_ROW = 75, 50
#: In the driver, for each variable, tile, strongest partner, and such partner that is merged.
_VARIABLE, _TILE, _PARTNER, _MERGED_PARTNER = 500, 1000, 8, 120
#: For each byte of input, up to what the readers' batches hold.
_READ_BYTE, _MOST_READ = 12, 330 * 10**6


def reading(input_bytes: float) -> Terms:
    return {"workspace": _WORKSPACE, "a batch of input": min(_READ_BYTE * input_bytes, _MOST_READ)}


def driver(job: Job) -> Terms:
    """What the driver holds beside the tasks."""
    pairs, top_k = job.pairs, job.settings.top_k or 0
    top_k *= top_k < pairs.fewest_partners
    return {
        "variables": _VARIABLE * pairs.n_variables,
        "tiles": _TILE * pairs.n_tiles,
        "--top-k": top_k * (_PARTNER * pairs.n_variables + _MERGED_PARTNER * sum(pairs.widest)),
    }


def factoring(job: Job, _kept_share: float) -> Terms:
    values = min(max(job.pairs.widest) * job.n_samples, max(VALUES_READ, job.n_samples))
    return {
        "workspace": _WORKSPACE,
        "values": 8 * values,
        "a block, and its copy": 2 * block_bytes(job),
        "one variable's features": job.footprint.working_bytes,
    }


def permuting(job: Job, _kept_share: float) -> Terms:
    side, scales = widest_shard(job.n_samples), len(job.recipe.kernels)
    return {
        "workspace": _WORKSPACE,
        "blocks": 1.5 * block_bytes(job),
        "shuffled samples": 2 * side * job.n_samples * 4 * (1 + 2 * scales),
        "a pair's features": _SHARD_FEATURE * _features(job),
        "scores": side**2 * (_pair_bytes(job) + _POOL),
    }


def following_tails(job: Job, _kept_share: float) -> Terms:
    return {
        "workspace": _WORKSPACE,
        "variables of open blocks": min(OPEN_BLOCKS, job.pairs.n_variables)
        * job.footprint.most_bytes,
        "a pair's features": _TAIL_FEATURE * _features(job),
    }


def testing(job: Job, kept_share: float) -> Terms:
    pairs = math.prod(job.pairs.widest)
    # Estimating one pair in 40 already takes whole-tile arrays.
    keeping = _KEEP * job.recipe.dtype().itemsize / 4 * min(1.0, 10 * kept_share)
    return {
        "workspace": _WORKSPACE,
        "blocks": (2.5 if kept_share > 0.01 else 1.5) * block_bytes(job),
        "samples": _TILE_VALUE * max(job.pairs.widest) * job.n_samples,
        "scores": pairs * _pair_bytes(job),
        "estimates": pairs * keeping,
    }


def writing_pairs(job: Job, kept_share: float) -> Terms:
    rows = min(job.pairs.n_pairs, max(PART_ROWS, kept_share * math.prod(job.pairs.widest)))
    return {"workspace": _WORKSPACE, "rows": _PART_ROW * rows}


def writing_matrices(job: Job, _kept_share: float) -> Terms:
    return {"workspace": _WORKSPACE, "rows": _MATRIX_ROW * job.pairs.n_pairs}


def make_room(task_bytes: int) -> None:
    """Allocators hold on to what a stage has freed, in pieces that a large task cannot use."""
    if task_bytes < 2 * _WORKSPACE:
        return
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, TypeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def block_bytes(job: Job) -> float:
    """Of the largest block: foreseen, until it is known."""
    if job.scratch.has(FACTORED):
        return job.scratch.load(FACTORED).block_bytes
    return (max(job.pairs.widest) - 1) * job.footprint.mean_bytes + job.footprint.most_bytes


def _features(job: Job) -> int:
    return job.n_samples * job.footprint.test_rank * len(job.recipe.kernels)


def _pair_bytes(job: Job) -> int:
    gaps = _GAPS if job.recipe.least_observed < 1 else 0
    return _TEST + _FURTHER_SCALE * (len(job.recipe.kernels) - 1) + gaps
