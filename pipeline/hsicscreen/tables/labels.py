"""The labels of categories and strata, which are compared as they were written."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.tables.numerals import spelled

#: How a long float is written, by Python or by a spreadsheet.
_SHORTENED = re.compile(r"-?\d([.,]\d+)?[eE]\+(1[6-9]|[2-9]\d)")


def encode(numbers: np.ndarray, text: pa.Array) -> tuple[np.ndarray, tuple[str, ...]]:
    """Codes in order of first appearance, so that no result depends on what labels are called.

    Examples
    --------
    >>> encode(np.array([2, 1, np.nan, 1, 2]), pa.array([None, "01", None, None, "2"]))
    (array([ 0.,  1., nan,  2.,  0.]), ('2', '01', '1'))
    """
    is_bare = np.asarray(text.is_null()) & ~np.isnan(numbers)
    levels, of_numbers = np.unique(numbers[is_bare] + 0.0, return_inverse=True)  # -0.0 is 0.
    coded = text.dictionary_encode()
    words = [unicodedata.normalize("NFC", word) for word in coded.dictionary.to_pylist()]
    places = np.array(coded.indices.fill_null(-1))
    places[is_bare] = len(words) + of_numbers
    spellings = np.array([*words, *map(spelled, levels.tolist()), None], object)
    codes, labels = pd.factorize(spellings[places])
    return np.where(codes < 0, np.nan, codes), tuple(labels)


def rounded(labels: Sequence[str]) -> str | None:
    """A label that was stored as a float with more digits than a float keeps."""
    return next(filter(_SHORTENED.fullmatch, labels), None)


def decode(codes: np.ndarray, labels: Sequence[str]) -> pd.Categorical:
    """Categories in the order that a reader expects: numbers by size, then words."""
    listing = pd.DataFrame({"number": pd.to_numeric(labels, errors="coerce"), "label": labels})
    categories = pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), labels)
    return categories.reorder_categories(listing.sort_values(["number", "label"]).label.tolist())
