"""Names of variables: keeping them apart, finding them and listing them."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError

#: Names shown in a message.
_SHOWN = 5
#: Suggesting a spelling is slow, and seldom right, among more names than this.
_MAX_SUGGESTED_FROM = 50_000
_DIGITS = re.compile(r"\d+")


def as_names(labels: Iterable[object]) -> np.ndarray:
    """Labels as text, without the differences that a user cannot see."""
    names = [unicodedata.normalize("NFC", str(label)).strip() for label in labels]
    return np.array(names, dtype=object)


def shape_of(name: str) -> str:
    """The pattern of a name in a numbered series.

    Examples
    --------
    >>> shape_of("day3_rep12")
    'day*_rep*'
    """
    return _DIGITS.sub("*", name)


def distinct(names: np.ndarray) -> np.ndarray:
    """Number the later copies of a name.

    Examples
    --------
    >>> distinct(as_names(["x", "y", "x", "x#2"])).tolist()
    ['x', 'y', 'x#3', 'x#2']
    """
    repeats = np.flatnonzero(pd.Index(names, dtype=object).duplicated())
    names, taken = names.copy(), set(names if len(repeats) else ())
    last: dict[str, int] = {}
    for position in repeats:
        name = names[position]
        copy = last.get(name, 1) + 1
        while f"{name}#{copy}" in taken:
            copy += 1
        names[position], last[name] = f"{name}#{copy}", copy
    return names


def find(names: np.ndarray, patterns: Sequence[str]) -> dict[str, list[int]]:
    """Where each name or pattern matches, if it does. A real name is never read as a pattern."""
    if not patterns:
        return {}
    places: dict[str, list[int]] = {}
    wanted, found = as_names(patterns), {}
    for position in np.flatnonzero(pd.Index(names, dtype=object).isin(wanted)).tolist():
        places.setdefault(names[position], []).append(position)
    for given, pattern in zip(patterns, wanted, strict=True):
        if pattern in places:
            found[given] = places[pattern]
        elif {"*", "?", "["} & set(pattern):
            match = re.compile(fnmatch.translate(pattern)).match
            if hits := [position for position, name in enumerate(names) if match(name)]:
                found[given] = hits
    return found


def matching(names: np.ndarray, patterns: Sequence[str]) -> np.ndarray:
    mask = np.zeros(len(names), bool)
    for hits in find(names, patterns).values():
        mask[hits] = True
    return mask


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[object] | np.ndarray) -> str:
    """The first few of some names, for a message."""
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(repr(str(name)) for name in names[:_SHOWN]) + more


def suggestion(name: str, names: np.ndarray) -> str:
    """A sentence to follow one that says that `name` was not found."""
    folded = {each.casefold(): each for each in names[:_MAX_SUGGESTED_FROM]}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.7):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"The names are {listed(names)}."


def refuse_labels(
    names: np.ndarray, labels: np.ndarray, patterns: Sequence[str], option: str
) -> None:
    """Results show labels, so a user may well give one where a name is wanted."""
    for pattern, places in find(labels, patterns).items():
        raise InputError(
            f"{pattern!r} matches the label of {listed(names[places])}, and {option} takes names."
        )


def check_names(
    names: np.ndarray, patterns: Sequence[str], option: str, fault: str, *, each: bool
) -> list[str]:
    """Refuse an option unless `each` of its patterns matches, or else some, and warn of the rest.

    A list of genes may well name some that a table lacks. `fault` opens the sentence.
    """
    found = find(names, patterns)
    absent = [pattern for pattern in patterns if pattern not in found]
    if absent and (each or not found):
        raise InputError(f"{fault} {absent[0]!r} (--{option}). {suggestion(absent[0], names)}")
    return [f"{fault} {listed(absent)} (--{option})."] if absent else []
