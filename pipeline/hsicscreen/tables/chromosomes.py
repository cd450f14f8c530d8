"""One name for each chromosome, however the tables spell it."""

import re
from collections.abc import Iterable, Sequence

#: PLINK's numbers for what follows the human autosomes.
_CODES = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
#: XY is the part of X that Y shares. Its positions are those of X.
_NAMES = {"X": "X", "Y": "Y", "XY": "XY", "PAR1": "XY", "PAR2": "XY", "M": "MT", "MT": "MT"}
_UNPLACED = ("", "0", ".", "-9")
_PREFIX = re.compile(r"(?i:chr(om(osome)?)?)_?(?=.)")


def common_names(tables: Sequence[Iterable[str]]) -> dict[str, str | None]:
    """The name for each spelling that some tables use, or None if it stands for no place.

    Examples
    --------
    >>> common_names([["chr1", "chrX"], ["01", "23", "0"]])
    {'chr1': '1', 'chrX': 'X', '01': '1', '23': 'X', '0': None}

    Cattle have an autosome 23:

    >>> common_names([["23", "X"]])
    {'23': '23', 'X': 'X'}
    """
    each = [{spelling: plain_name(spelling) for spelling in table} for table in tables]
    codes = {} if any(_has_more_autosomes({*names.values()}) for names in each) else _CODES
    return {
        spelling: None if name in _UNPLACED else codes.get(name, name)
        for names in each
        for spelling, name in names.items()
    }


def plain_name(spelling: str) -> str:
    """A chromosome without its prefix."""
    name = spelling.strip()
    name = name[prefix.end() :] if (prefix := _PREFIX.match(name)) else name
    return str(int(name)) if name.isdecimal() else _NAMES.get(name.upper(), name)


def _has_more_autosomes(names: set[str]) -> bool:
    """Whether a table counts on past PLINK's codes, or has them beside what they stand for."""
    is_beyond = any(name.isdecimal() and int(name) > max(map(int, _CODES)) for name in names)
    return is_beyond or bool(names & {*_CODES} and names & {*_CODES.values()})
