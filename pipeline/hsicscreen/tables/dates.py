"""Dates and times of day, as text."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?"
WHEN = re.compile(rf"({_DAY})([ T].*)?|{_TIME}")
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"


def to_seconds(text: pa.Array) -> np.ndarray | None:
    """Seconds since 1970 in UTC, or since midnight; None unless the dates have just one reading.

    Examples
    --------
    >>> to_seconds(pa.array(["13/01/1970", "02/01/1970", "soon"])) / 86400
    array([12.,  1., nan])
    >>> to_seconds(pa.array(["03/01/1970", "02/01/1970"])) is None
    True
    """
    codes, words = pd.factorize(text.to_numpy(zero_copy_only=False))
    dates = pd.Series([word if WHEN.fullmatch(word) else None for word in words], dtype=object)
    dates = dates.str.replace(rf"^({_TIME})$", r"1970-01-01 \1", regex=True)
    readings: list[pd.Series] = []
    for order in (r"\3-\2-\1", r"\3-\1-\2"):
        with suppress(ValueError):
            iso = dates.str.replace(_YEAR_LAST, order, regex=True)
            readings.append(pd.to_datetime(iso, format="ISO8601", utc=True))
    if not readings or not readings[0].equals(readings[-1]):
        return None
    seconds = (readings[0] - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds()
    return np.r_[seconds, np.nan][codes]
