"""The refusal of a series that nothing names as one.

In a series, samples two steps apart differ more than neighbours do: the ratio of the two variances
is 1 + ρ for an autoregression, and 2 for a random walk. In a table that is only sorted it is 1,
however alike the neighbours are.
"""

import re
import shlex
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.tables.kinds import WHENS
from hsicscreen.tables.study import Study
from hsicscreen.tables.times import COUNTS_TIME, repeat

#: Wine has 1.17, tables that were sorted piecemeal up to 1.34, and an autoregression of 0.5 1.48.
_PLAINLY_SERIAL = 1.35
#: The median ratio must also lie this many deviations above those of shuffled rows.
_DEVIATIONS, _SHUFFLES = 4.0, 50
#: What is looked at: variables, and stretches of so many rows.
_SURVEYED, _STRETCHES, _STRETCH = 48, 20, 100
#: A variable that changes less often than this, as the dummy of a sorted class does, shows nothing.
_LEAST_CHANGES = 8
#: Ranks that correlate with the row number beyond this are mostly a trend. In fewer rows
#: than this, what a line leaves of a sorted variable looks like a series too.
_STEEP, _LEAST_FOR_LINE = 0.9, 50
#: Calm steps follow each other in a series about as often as chance has it, and seldom among pairs.
_LEAST_CALM = 0.7
#: The column that tells the series of a panel apart is sought among so many, on so many rows.
_LEADING, _PANEL_ROWS = 10, 2000


def refuse_serial(study: Study, dates: Mapping[str, np.ndarray]) -> None:
    """Stop if most variables are plainly serial in row order, or in that of some `dates`."""
    kept = study.variables[study.variables["left_out"].isna()]
    # Neighbours in a file of genotypes are relatives at most, and one such side makes a test hold.
    if study.sampling.time or study.sampling.kinship or np.any(kept.get("is_variant", False)):
        return
    # Dates and their like follow the rows of many a table that is only sorted.
    judged = np.flatnonzero(~kept["kind"].isin(WHENS) & pd.isna(kept.get("gaps_of")))
    if not len(judged):
        return
    surveyed = judged[np.unique(np.linspace(0, len(judged) - 1, _SURVEYED).round().astype(int))]
    for order, series, way, advice in _arrangements(study, dates, kept["name"].tolist()):
        places = _stretches(len(order))
        rows = order[places]
        follows = (np.diff(places) == 1) & (np.diff(series[rows]) == 0)
        values = np.array([study.values.read(k, k + 1)[0, rows] for k in surveyed])
        if is_serial(values, follows):
            raise InputError(
                f"Most variables change gradually {way}, as in a time series. Unrelated series look"
                f" dependent if their samples are taken as independent. Pass {advice}. If the order"
                " means nothing, pass --independent-samples."
            )


def is_serial(values: np.ndarray, follows: np.ndarray) -> bool:
    """Judge (variables, rows), where `follows` says which rows continue the one before."""
    steps = _steps(values / 2, follows)  # No difference of halves overflows.
    # The key of a sort is as smooth as any series.
    is_judged = ((steps > 0).any(axis=1) & (steps < 0).any(axis=1)) & (
        (np.abs(steps) > 0).sum(axis=1) >= _LEAST_CHANGES
    )
    ranks = _ranks(values[is_judged])
    steps = _steps(ranks, follows)
    ratios = _ratios(steps)
    # A test holds if either variable of its pair is exchangeable.
    if (ratios > _PLAINLY_SERIAL).sum() < 2 or np.median(ratios) <= _PLAINLY_SERIAL:
        return False
    rng = np.random.default_rng(0)
    shuffled = (_steps(rng.permutation(ranks, axis=1), follows) for _ in range(_SHUFFLES))
    chance = np.std([np.median(_ratios(each)) for each in shuffled])
    if np.median(ratios) < 1 + _DEVIATIONS * chance:
        return False
    # Between small groups of like samples all variables jump at once. A series moves in between.
    squares = np.nan_to_num(steps**2)
    others = squares.sum(axis=0) - squares
    is_calm = others <= others.sum(axis=1, keepdims=True) / follows.sum()
    calm = np.where(is_calm, steps, np.nan)
    share = np.isfinite(calm).sum(axis=1) / np.isfinite(steps).sum(axis=1)
    has_calm = _n_doubles(calm) >= _LEAST_CALM * share**2 * _n_doubles(steps)
    return bool(np.median(np.where(has_calm, _ratios(calm), 1)) > _PLAINLY_SERIAL)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Those of a steep trend only count the rows, so such a variable has its line taken off."""
    table = pd.DataFrame(values.T)
    rows = pd.DataFrame(np.arange(len(table))[:, None] + 0 * values.T)
    is_steep = _correlations(table.rank(), rows).abs() > _STEEP
    for name in table.columns[is_steep & (len(table) >= _LEAST_FOR_LINE)]:
        known = table[name].notna()
        scaled = table[name] / table[name].abs().max()
        table[name] = scaled - rows[name] * np.polyfit(rows[name][known], scaled[known], 1)[0]
    return table.rank(pct=True).to_numpy().T


def _correlations(x: pd.DataFrame, y: pd.DataFrame) -> pd.Series:
    x, y = x - x.mean(), y - y.mean()
    return (x * y).sum() / np.sqrt((x**2).sum() * (y**2).sum())


def _n_doubles(steps: np.ndarray) -> np.ndarray:
    return (~np.isnan(steps[:, 1:] + steps[:, :-1])).sum(axis=1)


def _steps(ranks: np.ndarray, follows: np.ndarray) -> np.ndarray:
    return np.where(follows, np.diff(ranks, axis=1), np.nan)


def _ratios(steps: np.ndarray) -> np.ndarray:
    """The variance of two steps over that of one, for each variable; 1 where it is not known."""
    is_known = ~np.isnan(steps[:, 1:] + steps[:, :-1])
    count = _n_doubles(steps)

    def squares(part: np.ndarray) -> np.ndarray:
        part = np.where(is_known, part, 0)
        return (part**2).sum(axis=1) - part.sum(axis=1) ** 2 / np.maximum(count, 1)

    single = (squares(steps[:, 1:]) + squares(steps[:, :-1])) / 2
    is_enough = (count >= _LEAST_CHANGES) & (single > np.finfo(np.float32).eps ** 2)
    return np.divide(
        squares(steps[:, 1:] + steps[:, :-1]), single, np.ones(len(steps)), where=is_enough
    )


def _stretches(n: int) -> np.ndarray:
    if n <= _STRETCHES * _STRETCH:
        return np.arange(n)
    starts = np.linspace(0, n - _STRETCH, _STRETCHES).astype(int)
    return (starts[:, None] + np.arange(_STRETCH)).ravel()


def _arrangements(
    study: Study, dates: Mapping[str, np.ndarray], names: list[str]
) -> Iterator[tuple[np.ndarray, np.ndarray, str, str]]:
    """Orders that may be that of time: each with its series, a phrase, and the options for it."""
    subject, whole = study.relations.subject, np.zeros(study.n_samples, int)
    groups = subject if subject is not None else whole if study.strata is None else study.strata
    otherwise = "or --time rows if the rows are in the order of time"
    for name, times in dates.items():
        advice, series = f"--time {shlex.quote(name)}", groups
        if repeat(times, series) and subject is None and (key := _panel_key(study, times, names)):
            advice, series = f"{advice} --subject {shlex.quote(key[0])}", key[1]
        if not repeat(times, series):
            way = f"in the order of {name!r}"
            yield np.lexsort((times, series)), series, way, f"{advice}, {otherwise}"
    way = "from row to row" + ("" if subject is None else f" of a {study.sampling.subject!r}")
    advice = f"--time NAME if a column holds the time, {otherwise}"
    advice += "; and --subject NAME if they come in groups or several series" * (subject is None)
    for series in [groups, whole] if subject is None and groups is not whole else [groups]:
        yield np.argsort(series, kind="stable"), series, way, advice


def _panel_key(study: Study, times: np.ndarray, names: list[str]) -> tuple[str, np.ndarray] | None:
    """A variable with about as many levels as a time has rows, and no level twice at one time."""
    most = 2 * pd.Series(times).value_counts().max()
    for name, values in zip(names, study.values.read(0, min(_LEADING, len(names))), strict=False):
        if len(pd.unique(values[:_PANEL_ROWS])) <= most and not re.fullmatch(COUNTS_TIME, name):
            series = pd.factorize(values)[0]
            if series.max() < most and not repeat(times, series):
                return name, series
    return None
