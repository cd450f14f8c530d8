"""The bytes that one task of each stage takes at its peak, term by term.

The bytes for each value, pair and row were measured. Mapped blocks count, as in a batch queue.
"""

import ctypes
import math
from contextlib import suppress

import numpy as np
import pyarrow as pa

from hsicscreen.nulls.leads import DECOYS
from hsicscreen.nulls.resampling import BATCH_VALUES, LAST_BATCH
from hsicscreen.run.budget import Budget, widest_shard
from hsicscreen.run.calibrating import OPEN_BLOCKS
from hsicscreen.run.job import DESCRIBED, FACTOR_BYTES, VALUES_READ, Job
from hsicscreen.run.pairset import LANE_BLOCKS
from hsicscreen.run.publishing import PART_ROWS
from hsicscreen.run.relating import VARIANTS_AT_ONCE
from hsicscreen.statistic.bands import KEPT_SAMPLES, STRIP_FEATURES
from hsicscreen.statistic.footprint import Bytes
from hsicscreen.statistic.integers import MOST_SAMPLES
from hsicscreen.statistic.relations import KINSHIP_BATCH
from hsicscreen.statistic.responses import MOST_COLUMNS

Terms = dict[str, float]

#: Panels of a product, histograms and the like.
_WORKSPACE = 60 * 10**6
#: For each pair of a tile: to test it, with gaps, to pool and to keep it.
_TEST, _GAPS, _POOL, _KEEP = 26, 50, 30, 80
#: For r2: each pair that is kept, each value of its variables, and each sample of one pair.
_R2_PAIR, _R2_VALUE, _R2_SAMPLE = 60, 8, 150
#: And with strata or covariates, for each view.
_ADJUSTED = 4
#: For each value of a tile's side, and of a shard's; for each feature of a pair, and in a tail.
_TILE_VALUE, _SHUFFLED_VALUE, _PAIR_FEATURE, _TAIL_FEATURE = 14, 12, 16, 24
#: For each sample of a feature: in a strip, and in a copy that a pair's own null draws.
_STRIP_FEATURE, _PERMUTED_FEATURE, _BOOTSTRAPPED_FEATURE = 4, 7, 20
#: For each entry of a kinship matrix, value on its way into one, and feature that it whitens.
_KINSHIP_ENTRY, _KINSHIP_VALUE, _WHITENED_FEATURE = 28, 24, 40
#: For each row on its way into Parquet, and into a matrix.
_PART_ROW, _MATRIX_ROW = 75, 50
#: In the driver, for each variable and tile, and each draw of a trait's best pair.
_VARIABLE, _TILE, _DRAW = 500, 300, 12
#: For each of the strongest partners of a lane's variables.
_PARTNER = 60
#: For each byte of input, up to what the readers' batches hold.
_READ_BYTE, _MOST_READ = 12, 330 * 10**6


def reading(input_bytes: float) -> Terms:
    return {"workspace": _WORKSPACE, "a batch of input": min(_READ_BYTE * input_bytes, _MOST_READ)}


def driver(job: Job) -> Terms:
    """What the driver holds beside the tasks."""
    return {
        "variables": _VARIABLE * job.pairs.n_variables,
        "tiles": _TILE * job.pairs.n_tiles,
        "the traits' draws": job.has_leads * _DRAW * DECOYS * job.pairs.shape[1],
    }


def relating(job: Job, _kept_share: float) -> Terms:
    n = job.n_samples * job.relations.has_kinship
    return {
        "workspace": _WORKSPACE,
        "variants": _KINSHIP_VALUE * (VARIANTS_AT_ONCE * n + VALUES_READ * (n > 0)),
        "kinship": _KINSHIP_ENTRY * n**2,
    }


def making_features(job: Job, _kept_share: float) -> Terms:
    values = min(max(job.pairs.widest) * job.n_samples, max(VALUES_READ, job.n_samples))
    whitened = min(KINSHIP_BATCH, max(job.pairs.widest)) * _features(job)
    return {
        "workspace": _WORKSPACE,
        "values": 8 * values,
        "a block, and its copy": 2 * block_bytes(job),
        "one variable's features": job.footprint.features.working,
        "kinship": job.relations.has_kinship
        * (4 * job.n_samples**2 + _WHITENED_FEATURE * whitened),
    }


def factoring(job: Job, _kept_share: float) -> Terms:
    return {
        "workspace": _WORKSPACE,
        "a block": block_bytes(job),
        "its factors, and their copy": 2 * factor_bytes(job),
        "one variable's factors": job.footprint.factors.working,
    }


def permuting(job: Job, _kept_share: float) -> Terms:
    side = _widest_shard(job)
    return {
        "workspace": _WORKSPACE,
        "blocks": 1.5 * block_bytes(job),
        "shuffled samples": 2 * side * job.n_samples * _SHUFFLED_VALUE,
        "gathered features": _gathered(job, side),
        "a pair's features": _PAIR_FEATURE * _features(job),
        "scores": side**2 * (_pair_bytes(job) + _POOL),
    }


def following_tails(job: Job, _kept_share: float) -> Terms:
    open_blocks = min(OPEN_BLOCKS, job.pairs.n_variables)
    return {
        "workspace": _WORKSPACE,
        "variables of open blocks": open_blocks * job.footprint.features.most,
        "a pair's features": _TAIL_FEATURE * _features(job),
    }


def testing(job: Job, kept_share: float) -> Terms:
    pairs, widest = math.prod(job.pairs.widest), max(job.pairs.widest)
    # Estimating one pair in 40 already takes whole-tile arrays.
    keeping = _KEEP * job.recipe.dtype().itemsize / 4 * min(1.0, 10 * kept_share)
    factored = min(1.0, kept_share * widest + 2 / widest)
    on_the_spot = job.settings.max_q is not None and not job.scratch.has(FACTOR_BYTES)
    tile = {
        "workspace": _WORKSPACE,
        "blocks": 1.5 * block_bytes(job),
        "factors": 2.5 * factored * factor_bytes(job),
        "one pair's features or factors": max(
            _PAIR_FEATURE * _features(job),
            (on_the_spot or job.footprint.has_probes) * job.footprint.factors.working,
        ),
        "samples": _TILE_VALUE * widest * job.n_samples,
        "gathered features": _gathered(job, widest),
        "resampled features": _resampled(job),
        "scores": pairs * _pair_bytes(job),
        "estimates": min(pairs, job.pairs.n_pairs) * keeping,
        "r2": job.settings.has_r2 * _r2_bytes(job, kept_share, factored),
    }
    return max(tile, _merging(job), key=lambda terms: sum(terms.values()))


def _r2_bytes(job: Job, kept_share: float, variables_share: float) -> float:
    pairs = kept_share * min(math.prod(job.pairs.widest), job.pairs.n_pairs)
    variables = variables_share * sum(job.pairs.widest)
    classes = job.recipe.adjusts * MOST_COLUMNS * min(job.categorical.sum(), variables)
    return _R2_PAIR * pairs + job.n_samples * (_R2_VALUE * (variables + classes) + _R2_SAMPLE)


def _merging(job: Job) -> Terms:
    pairs, top_k = job.pairs, job.settings.top_k or 0
    variables = min(LANE_BLOCKS * max(pairs.widest), pairs.n_variables)
    partners = variables * top_k * (top_k < pairs.fewest_partners)
    return {"workspace": _WORKSPACE, "--top-k": _PARTNER * partners}


def finding_leads(job: Job, _kept_share: float) -> Terms:
    decoys = DECOYS * (job.footprint.features.most + job.pairs.widest[0] * _pair_bytes(job))
    return testing(job, 1 / job.pairs.widest[0]) | {"decoys": decoys}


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
    if job.scratch.has(DESCRIBED):
        return job.scratch.load(DESCRIBED).block_bytes
    return _foreseen(job, job.footprint.features)


def factor_bytes(job: Job) -> float:
    """Likewise, of that block's factors."""
    if job.scratch.has(FACTOR_BYTES):
        return job.scratch.load(FACTOR_BYTES)
    return _foreseen(job, job.footprint.factors)


def _foreseen(job: Job, each: Bytes) -> float:
    return (max(job.pairs.widest) - 1) * each.mean + each.most


def _features(job: Job) -> int:
    return job.n_samples * job.footprint.test_rank


def _widest_shard(job: Job) -> int:
    """0 if the job does without a pool. Until features are made, those that favour one count."""
    fewest = np.ones((1, len(job.recipe.views.reach)), int)
    foreseen = Budget(job.settings, job.n_samples, job.n_tests, job.recipe, fewest)
    budget = job.budget() if job.scratch.has(DESCRIBED) else foreseen
    return widest_shard(job.n_samples) if budget.draws else 0


def _gathered(job: Job, side: int) -> float:
    """One side's features if they are kept for a whole tile, and a strip's of the other."""
    n, features = job.n_samples, side * job.footprint.mean_test_rank
    if n > KEPT_SAMPLES:
        return _STRIP_FEATURE * min(features, STRIP_FEATURES) * MOST_SAMPLES
    kept = features * (1 if job.recipe.multiscale else 4)
    return n * (kept + _STRIP_FEATURE * min(features, STRIP_FEATURES))


def _resampled(job: Job) -> float:
    if job.is_pooled:
        return 0
    copies = min(job.settings.resamples, LAST_BATCH)
    each = _BOOTSTRAPPED_FEATURE if job.settings.null == "bootstrap" else _PERMUTED_FEATURE
    return each * min(copies * _features(job), max(BATCH_VALUES, _features(job)))


def _pair_bytes(job: Job) -> int:
    gaps = _GAPS if job.recipe.has_gaps else 0
    return _TEST + gaps + _ADJUSTED * job.recipe.adjusts * len(job.recipe.views.scale)
