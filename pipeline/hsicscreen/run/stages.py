"""The stages that follow reading, in order. `run` and `plan` both go through this list."""

from collections.abc import Callable
from dataclasses import dataclass

from hsicscreen.errors import InputError
from hsicscreen.run import calibrating, factoring, leading, memory, publishing, relating, tiling
from hsicscreen.run.cluster import Capacity
from hsicscreen.run.disk import readable
from hsicscreen.run.job import CALIBRATION, Job
from hsicscreen.run.tasks import Runner
from hsicscreen.statistic.adjustment import SHORT
from hsicscreen.store.schema import MATRIX_LIMIT

#: An annex takes over a second to start, and pays once the features of so many variables wait.
_MANY_VARIABLES = 20_000
#: A variable takes this many times as long among related samples.
_RELATED_SHARE = 4
#: Variables with fewer levels than this, such as genotypes, hold the GIL for this share as long.
_FEW_LEVELS, _BATCHED_SHARE = 4, 0.05
#: Unadjusted variables take less time with fewer samples than this, down to this share.
_USUAL_SAMPLES, _LEAST_SHARE = 1000, 0.25
#: Other stages hold the GIL for a tenth of their time, which this many threads hardly feel.
_FEW_THREADS = 4
#: Nominal seconds of tiles, of which that tenth is a second.
_LONG_SECONDS = 20


@dataclass(frozen=True)
class Stage:
    title: str
    #: Hands tasks to the runner, and saves in scratch what later stages need of their results.
    run: Callable[[Job, Runner], None]
    #: A task's peak, given the share of pairs that tiles keep.
    memory: Callable[[Job, float], memory.Terms]
    #: What its time grows with, from a trial to the whole job. None if the budget sets it: a trial
    #: then has the tasks of the whole job, and runs a few of them.
    size: Callable[[Job], float] | None
    #: Whether it goes variable by variable, which for short ones holds the GIL throughout.
    is_by_variable: bool = False

    def is_apart(self, job: Job, threads: int) -> bool:
        """Whether a worker with so many threads gains more from annexes than they take to start."""
        if self.is_by_variable and job.n_samples <= SHORT:
            return _variables_in_turn(job) >= _MANY_VARIABLES or _is_long(job)
        return threads > _FEW_THREADS and _is_long(job)


def stages_of(job: Job) -> list[Stage]:
    null = [
        Stage("Permuting", calibrating.draw_pool, memory.permuting, None),
        Stage("Scoring the pilot", calibrating.score_pilot, _pilot_memory, _pilot_pairs),
        Stage("Following tails", calibrating.follow_tails, memory.following_tails, None),
    ]
    matrices = Stage(
        "Writing matrices", publishing.write_matrices, memory.writing_matrices, _variables
    )
    related = Stage("Relating samples", relating.relate_samples, memory.relating, _designs)
    leads = [
        Stage("Shuffling traits", leading.make_decoys, memory.making_features, lambda _: 1),
        Stage("Finding leads", leading.find_leads, memory.finding_leads, _left_variables),
    ]
    return [
        *([related] if job.relates else []),
        Stage("Making features", factoring.make_blocks, memory.making_features, _variables, True),
        *(null if job.is_pooled or job.has_leads else []),
        Stage("Factoring", factoring.factor_blocks, memory.factoring, _variables, True),
        Stage("Testing pairs", tiling.screen_tiles, memory.testing, _products),
        *(leads if job.has_leads else []),
        Stage("Recovering rows", publishing.recover_rows, memory.testing, lambda _: 1),
        Stage("Writing pairs", publishing.write_pairs, memory.writing_pairs, _rows),
        *([matrices] if has_matrices(job) else []),
    ]


def has_matrices(job: Job) -> bool:
    return max(job.pairs.shape) <= MATRIX_LIMIT


def kept_share(job: Job, unknown: float) -> float:
    """The share of pairs that tiles estimate, or `unknown` while that waits for the pilot."""
    waits = job.is_pooled and job.settings.max_q and not job.settings.top_k
    return unknown if waits and not job.scratch.has(CALIBRATION) else tiling.first_cut(job)[1]


def dearest_stage(job: Job) -> tuple[str, memory.Terms]:
    """The title and the memory of the stage whose tasks may need the most."""
    share = kept_share(job, unknown=1)
    needs = ((stage.title, stage.memory(job, share)) for stage in stages_of(job))
    return max(needs, key=lambda need: sum(need[1].values()))


def task_bytes(capacity: Capacity, title: str, task: memory.Terms, driver: memory.Terms) -> int:
    """A task's peak with its share of the driver's. Refuses the job if not even one task fits."""
    each, shared = sum(task.values()), sum(driver.values())
    try:
        total = int(each + shared / capacity.tasks_at_once(int(each + shared)))
        capacity.tasks_per_worker(total)
    except InputError as error:
        name, size = max((task | driver).items(), key=lambda term: term[1])
        raise InputError(f"{error} {title} takes the most for {name}: {readable(size)}.") from None
    return total


def _variables_in_turn(job: Job) -> float:
    """Those that threads prepare one after the other, with quick ones counted as a share."""
    share = _RELATED_SHARE if job.relations.are_any else 1.0
    if job.recipe.multiscale and not job.relates and job.footprint.mean_test_rank < _FEW_LEVELS:
        share = _BATCHED_SHARE
    elif job.recipe.multiscale and not job.recipe.adjusts:
        share = max(job.n_samples / _USUAL_SAMPLES, _LEAST_SHARE)
    return share * job.pairs.n_variables


def _is_long(job: Job) -> bool:
    return tiling.pair_seconds(job, kept_share(job, unknown=0)) * job.pairs.n_pairs >= _LONG_SECONDS


def _variables(job: Job) -> float:
    return job.pairs.n_variables


def _designs(job: Job) -> float:
    return len(job.pairs.all_designs)


def _left_variables(job: Job) -> float:
    return job.pairs.shape[0]


def _products(job: Job) -> float:
    """Tiles on the diagonal also multiply a part of the half that they do not need."""
    pairs = job.pairs
    return pairs.n_pairs * (1 if pairs.left_blocks else 1 + 0.5 / len(pairs.blocks))


def _pilot_pairs(job: Job) -> float:
    return max(1, min(job.budget().pilot_pairs, job.pairs.n_pairs))


def _pilot_memory(job: Job, _kept_share: float) -> memory.Terms:
    return memory.testing(job, 0)


def _rows(job: Job) -> float:
    """A part costs as much as 10,000 rows, however few it has."""
    return 10_000 + publishing.expected_rows(job)
