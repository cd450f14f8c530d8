"""The stage that gives chromosomes designs of their own: kinship without them, and sex on X."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hsicscreen.run.job import DESIGN, VALUES_READ, Job
from hsicscreen.run.tasks import Runner, Task
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.kinship import Kinship, genotype_products
from hsicscreen.statistic.relations import with_kinship
from hsicscreen.store.scratch import Key, Scratch
from hsicscreen.tables.study import Readable

_KINSHIP, _RELATED = Key[Kinship]("kinship"), Key[None]("related")
#: Variants enter a product this many at a time.
VARIANTS_AT_ONCE = 512


def relate_samples(job: Job, run: Runner) -> None:
    relations, genome, scratch = job.relations, job.genome, job.scratch
    reader = partial(_dosages, job.values, job.n_samples)
    tasks = {}
    for number in job.pairs.all_designs:
        design, key = job.design, DESIGN.at(number)
        if number == genome.design_of_x and relations.sex is not None:
            design = design.with_covariate(relations.sex)
        call = partial(scratch.save, key, design)
        if relations.has_kinship:
            call = partial(_relate, scratch, key, design, partial(reader, genome.left_out(number)))
        tasks[number] = Task(_RELATED.at(number), 1, call, saves=key)
    run.expect(tasks.values())
    if relations.has_kinship:
        compute = partial(_kinship_of, job.n_samples, partial(reader, genome.markers))
        if relations.kinship is not None:
            compute = partial(Kinship.of, relations.kinship)
        list(run({0: Task(_KINSHIP, 0, compute, reports=False)}))
    list(run(tasks))


def _kinship_of(n: int, dosages: partial) -> Kinship:
    return Kinship.of(genotype_products(dosages(), n))


def _relate(scratch: Scratch, key: Key[Design], design: Design, left_out: partial) -> None:
    kinship = scratch.load(_KINSHIP, mapped=True).without(left_out())
    scratch.save(key, with_kinship(design, kinship))


def _dosages(values: Readable, n: int, variants: np.ndarray) -> Iterator[np.ndarray]:
    """The values of some variants, which are given in rising order, in batches."""
    for first in range(0, len(variants), VARIANTS_AT_ONCE):
        some = variants[first : first + VARIANTS_AT_ONCE]
        runs = np.split(some, np.flatnonzero(np.diff(some // max(1, VALUES_READ // n))) + 1)
        yield np.vstack([values.read(run[0], run[-1] + 1)[run - run[0]] for run in runs])
