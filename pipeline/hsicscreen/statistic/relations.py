"""How the samples of a screen are related, and the design that this calls for.

Each variable's features are made those of exchangeable *units*, which the test then shuffles as it
does independent samples. In a series or among relatives, the units are the samples once whitened.
With subjects they are the samples within each subject, followed by the subjects themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.statistic.blocks import Marginals
from hsicscreen.statistic.design import Design, draw_up, make_design
from hsicscreen.statistic.kinship import Kinship
from hsicscreen.statistic.schedules import without_copies
from hsicscreen.statistic.series import Series
from hsicscreen.statistic.strata import Strata
from hsicscreen.statistic.trends import steadied

#: Subjects are seen at different times if their mean times have this share of the spread of all.
_STAGGERED = 0.3
#: A covariate varies within subjects if this share of its variance lies there. Subjects are large
#: from this many samples, on average.
_VARYING, _LARGE_SUBJECT = 0.2, 5
#: A variable is common to the series if they differ under this share as often as by chance.
_COMMON = 0.1
#: Variables that meet a kinship matrix at once, so that reading it costs little.
KINSHIP_BATCH = 128
_NO_SAMPLES = Design(np.empty(0, np.intp), Strata.of_sizes([]))


@dataclass(frozen=True)
class Subjects:
    """Arrays over the samples, and the design of the subjects."""

    #: Each sample's subject, as its place in the order of `between`.
    subject: np.ndarray
    #: What is taken off the samples before their means. Its order picks as that of `within` does.
    before: Design
    between: Design


@dataclass(frozen=True)
class RelatedDesign(Design):
    """Its own strata and covariates serve the estimates, and the rest serves the test."""

    #: Of the samples in input order.
    series: Series | None = None
    #: Its order picks from this design's, and leaves out the subjects that have one sample.
    within: Design = _NO_SAMPLES
    #: Of the samples of `within`, in its order.
    whitening: Series | Kinship | None = None
    subjects: Subjects | None = None

    @property
    def units(self) -> Strata:
        if self.subjects is None:
            return self.within.strata
        return Strata.of_sizes([*self.within.strata.sizes, *self.subjects.between.strata.sizes])

    @property
    def batch_values(self) -> int:
        is_kinship = isinstance(self.whitening, Kinship)
        return KINSHIP_BATCH * self.n if is_kinship else super().batch_values

    @property
    def notes(self) -> tuple[str, ...]:
        if self.subjects is None or not self.subjects.between.is_exhausted:
            return ()
        what = "their different times" if self.basis is None else "these covariates"
        return (
            f"{self.subjects.between.n:,} subjects are too few to allow for {what}, so nothing is"
            " tested between subjects." + " Use fewer covariates." * (self.basis is not None),
        )

    def are_common(self, raw: Marginals) -> np.ndarray:
        """Which variables are the same in all the series at each time, as the price of oil is."""
        if self.series is None or not len(self.series.wave):
            return np.zeros(len(raw.ties), bool)
        by_wave = np.argsort(self.series.wave, kind="stable")
        samples = self.series.order[by_wave]
        rows = raw.ties[:, samples if self.order is None else self.order.argsort()[samples]]
        one, other = rows[:, 1:], rows[:, :-1]
        compared = (one != 0) & (other != 0) & (np.diff(self.series.wave[by_wave]) == 0)
        n, n_different = compared.sum(axis=1), (compared & (one != other)).sum(axis=1)
        return (3 * n >= raw.observed) & (n_different < _COMMON * n * raw.n_uncommon / raw.observed)

    def observations(self, values: np.ndarray) -> np.ndarray:
        return values if self.series is None else without_copies(values, self.series)

    def arranged(self, values: np.ndarray, categorical: np.ndarray) -> np.ndarray:
        if self.series is not None:
            values = steadied(values, categorical, self.series)
        return super().arranged(values, categorical)

    def with_covariate(self, values: np.ndarray) -> Design:
        """The designs that serve the test take it too."""
        own, subjects = values if self.order is None else values[self.order], self.subjects
        within = self.within.with_covariate(own) if self.within.n else self.within
        if subjects is not None:
            means = _means(own, subjects.subject)[np.argsort(subjects.between.order)]  # type: ignore[arg-type]
            subjects = replace(subjects, between=subjects.between.with_covariate(means))
        tested = replace(self, within=within, subjects=subjects)
        return Design.with_covariate(tested, values)


class _Confounders(NamedTuple):
    """What `make_design` takes, for some samples or for subjects."""

    strata: np.ndarray
    covariates: np.ndarray | None
    categorical: Sequence[bool]
    examples: np.ndarray | None

    def among(self, samples: np.ndarray) -> "_Confounders":
        covariates = None if self.covariates is None else self.covariates[samples]
        examples = None if self.examples is None else self.examples[:, samples]
        return _Confounders(self.strata[samples], covariates, self.categorical, examples)


@dataclass(frozen=True)
class Relations:
    """Arrays over the samples, with no gaps. Kinship goes with neither time nor subjects."""

    #: In any unit and order. No two samples of one `series` have the same.
    time: np.ndarray | None = None
    #: Codes from 0 of the series that run side by side: the subjects, or strata that share times.
    series: np.ndarray | None = None
    #: Codes from 0.
    subject: np.ndarray | None = None
    #: A symmetric matrix that the user gave, in any unit.
    kinship: np.ndarray | None = None
    #: Whether kinship is to be computed from the variants, a chromosome left out at a time.
    kinship_from_genotypes: bool = False
    #: For the variants on X: 1 for a male, 0 for a female, and 0.5 where it is not known.
    sex: np.ndarray | None = None
    #: See `widest_spacing`.
    spacing: int = 1

    @property
    def has_kinship(self) -> bool:
        return self.kinship is not None or self.kinship_from_genotypes

    @property
    def are_any(self) -> bool:
        return self.has_kinship or self.time is not None or self.subject is not None

    def design(
        self,
        n: int,
        strata: np.ndarray | None = None,
        covariates: np.ndarray | None = None,
        categorical: Sequence[bool] = (),
        examples: np.ndarray | None = None,
    ) -> Design:
        """`make_design`, with time and subjects. `with_kinship` adds the rest."""
        series = self.in_time(np.arange(n))
        design = make_design(n, strata, covariates, categorical, examples, series)
        if self.time is None and self.subject is None:
            return design
        strata = np.zeros(n, int) if strata is None else strata
        confounders = _Confounders(strata, covariates, categorical, examples)
        samples, subjects = np.arange(n) if design.order is None else design.order, None
        repeated = np.arange(n)
        if self.subject is not None:
            subjects = self._subjects(confounders.among(samples), samples)
            confounders = confounders._replace(strata=_crossed([self.subject, strata]))
            repeated = np.flatnonzero(np.bincount(self.subject)[self.subject[samples]] > 1)

        within = _NO_SAMPLES
        if len(repeated):
            some = samples[repeated]
            within = draw_up(*confounders.among(some), self.in_time(some), self.spacing)
            within = replace(within, order=repeated[within.order])
        whitening = self.in_time(samples[within.order])
        return RelatedDesign(
            **_fields(design), series=series, within=within, whitening=whitening, subjects=subjects
        )

    def stand_in(self, n: int) -> "Relations":
        """Relations of the same kind among n samples, for a trial."""
        subject = None if self.subject is None else np.arange(n) // 4
        time = None if self.time is None else np.arange(n, dtype=float)
        return Relations(time, subject, subject, np.eye(n) if self.has_kinship else None)

    def in_time(self, samples: np.ndarray) -> Series | None:
        if self.time is None or not len(samples):
            return None
        series = np.zeros(len(samples), int) if self.series is None else self.series[samples]
        return Series.of(self.time[samples].astype(float), series)

    def _subjects(self, confounders: _Confounders, samples: np.ndarray) -> Subjects:
        """Between subjects, a numeric covariate counts by its mean, and so may the time."""
        assert self.subject is not None
        _, first, subject = np.unique(self.subject[samples], return_index=True, return_inverse=True)
        n, strata = len(subject), confounders.strata
        values = np.empty((n, 0)) if confounders.covariates is None else confounders.covariates
        means = np.array([_means(column, subject) for column in values.T]).reshape(-1, len(first)).T
        kinds, is_steady = (
            np.array(confounders.categorical, bool),
            (values[first][subject] == values).all(0),
        )
        means[:, is_steady] = values[first][:, is_steady]

        # Curves along what barely changes in a large subject would take the subjects' means too.
        varies = np.where(
            kinds, ~is_steady, (values - means[subject]).var(0) > _VARYING * values.var(0)
        )
        varies |= n < _LARGE_SUBJECT * len(first)
        has_own_stratum = np.array_equal(strata[first][subject], strata)
        before = draw_up(
            strata, values[:, varies] if varies.any() else None, kinds[varies].tolist(), None, None
        )

        covariates, kinds = means[:, is_steady | ~kinds], kinds[is_steady | ~kinds]
        if self.time is not None:
            time = self.time[samples] - self.time.min()
            if _means(time, subject).std() > _STAGGERED * time.std():
                covariates, kinds = (
                    np.c_[covariates, _means(time, subject)],
                    np.append(kinds, False),
                )
        between = draw_up(
            strata[first] * has_own_stratum,
            covariates if len(kinds) else None,
            kinds.tolist(),
            None,
            None,
        )
        return Subjects(np.argsort(between.order)[subject], before, between)  # type: ignore[arg-type]


def with_kinship(design: Design, kinship: Kinship) -> RelatedDesign:
    """The design of relatives, given the kinship of the samples in input order."""
    within, whitening = replace(design, order=None), kinship.ordered(design.order)
    return RelatedDesign(**_fields(design), within=within, whitening=whitening)


def _fields(design: Design) -> dict[str, Any]:
    return {field.name: getattr(design, field.name) for field in fields(design)}


def _means(values: np.ndarray, subject: np.ndarray) -> np.ndarray:
    return np.bincount(subject, values / np.bincount(subject)[subject])


def _crossed(columns: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
