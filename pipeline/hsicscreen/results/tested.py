"""Variables as a screen saw them: adjusted, within and between subjects, and over time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from hsicscreen.statistic.adjustment import tested_values
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.scaling import scaled, unscaled
from hsicscreen.tables.rereading import Reread


@dataclass(frozen=True)
class TestedValues:
    """Some variables among the samples of a screen."""

    read: Reread
    #: Those from which the screen's design learned what the covariates do.
    examples: list[str]
    variants_on_x: list[str]

    def adjusted(self, names: list[str]) -> pd.DataFrame:
        """Without strata, covariates, trends and seasons. Categories stay as they are.

        If any is a variant on X, all lose sex too, as both variables of such a pair do.
        """
        design, sex = self._design, self.read.design.sex
        if sex is not None and not {*names}.isdisjoint(self.variants_on_x):
            design = design.with_covariate(sex)
        return pd.concat([_adjusted(self.read.values[name], design) for name in names], axis=1)

    def within(self, pair: pd.DataFrame) -> pd.DataFrame:
        """Each number less the mean of its subject."""
        centred = pair.copy()
        for k in _numeric(pair):
            centred.isetitem(k, pair.iloc[:, k] - self._by_subject(pair, k).transform("mean"))
        return centred

    def between(self, pair: pd.DataFrame) -> pd.DataFrame:
        """A row for each subject: its means, and its commonest categories."""
        groups = (self._by_subject(pair, k) for k in range(pair.shape[1]))
        means = [g.mean() if is_numeric_dtype(g.obj) else _commonest(g.obj, g.keys) for g in groups]
        return pd.concat(means, axis=1)

    def is_steady(self, values: pd.Series) -> bool:
        """Whether a variable is constant within every subject."""
        return bool((values.groupby(self.read.design.subject).nunique() <= 1).all())

    def r2(self, names: list[str], x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """`r2_y` and `r2_x` of some pairs, given as places in `names`."""
        from hsicscreen.statistic.direction import r2_of
        from hsicscreen.statistic.features import make_block
        from hsicscreen.statistic.kernels import Kernel
        from hsicscreen.statistic.recipe import Recipe

        columns, design = [self.read.values[name] for name in names], self._design
        categorical = [not is_numeric_dtype(column) for column in columns]
        # r2 reads none of a block's features, and these are the cheapest.
        recipe = Recipe(Kernel("linear", ranks=True))
        block = make_block(map(_codes, columns), categorical, recipe, design)
        return r2_of(block, block, x, y, design, exact=False)

    def _by_subject(self, pair: pd.DataFrame, k: int) -> pd.api.typing.SeriesGroupBy:
        return pair.iloc[:, k].groupby(self.read.design.subject)

    @cached_property
    def _design(self) -> Design:
        given, values = self.read.design, self.read.values
        examples = [_codes(values[name]) for name in self.examples]
        return given.relations().design(
            len(values),
            given.strata,
            given.covariates,
            given.covariate_is_categorical,
            np.array(examples) if examples else None,
        )


def _adjusted(values: pd.Series, design: Design) -> pd.Series:
    if not is_numeric_dtype(values):
        return values
    small, power = scaled(values.to_numpy(float))
    return pd.Series(unscaled(tested_values(small, design), power), name=values.name)


def _numeric(frame: pd.DataFrame) -> list[int]:
    return [k for k, dtype in enumerate(frame.dtypes) if is_numeric_dtype(dtype)]


def _commonest(values: pd.Series, subject: np.ndarray) -> pd.Series:
    counts = values.groupby([subject, values], observed=True).size().sort_values(kind="stable")
    pairs = counts.index.to_frame(index=False, name=["subject", "label"])
    last = pairs.drop_duplicates("subject", keep="last").set_index("subject").sort_index()
    return last["label"].rename(values.name)


def _codes(values: pd.Series) -> np.ndarray:
    """As the screen stores them."""
    if is_numeric_dtype(values):
        return values.to_numpy(float)
    return np.where(values.isna(), np.nan, pd.factorize(values)[0])
