"""The labels of variables, such as the gene of a probe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Labels:
    """The variables that have a label, and those labels. It is false if there are none."""

    names: pa.Array
    labels: pa.Array

    @classmethod
    def of(cls, variables: pd.DataFrame) -> Self:
        known = variables.reindex(columns=["name", "label"]).dropna().to_numpy(object)
        return cls(*(pa.array(column, pa.string()) for column in known.T))

    def __bool__(self) -> bool:
        return len(self.names) > 0

    def find(self, names: pa.Array | Iterable[str]) -> pa.Array:
        """The label of each name, or null."""
        given = names if isinstance(names, pa.Array) else pa.array(list(names), pa.string())
        return self.labels.take(pc.index_in(given, self.names))

    def beside(self, frame: pd.DataFrame, **columns: str) -> pd.DataFrame:
        """Follow some columns of names with their labels, in the new `columns`."""
        if not self:
            return frame
        frame, after = frame.copy(), max(map(frame.columns.get_loc, columns.values()))
        for place, (new, of_names) in enumerate(columns.items(), after + 1):
            frame.insert(place, new, self.find(frame[of_names]).to_numpy(zero_copy_only=False))
        return frame

    def are_shared(self, x: pa.DictionaryArray, y: pa.DictionaryArray) -> np.ndarray:
        """Which pairs have one label for both of their variables."""
        labels = pa.concat_arrays([self.find(x.dictionary), self.find(y.dictionary)])
        codes = labels.dictionary_encode().indices.fill_null(-1).to_numpy()
        of_x, of_y = codes[x.indices], codes[len(x.dictionary) :][y.indices]
        return (of_x == of_y) & (of_x >= 0)

    def shown(self, names: Iterable[str]) -> dict[str, str]:
        """What a plot calls each variable: its label, and its name too if that is shared."""
        names = list(dict.fromkeys(names))
        labels = self.find(names)
        alike = self.labels.filter(pc.is_in(self.labels, labels)).to_pylist()
        counts = pd.Series([*alike, *names]).value_counts()
        return {
            name: name if label in (None, name) else label + f" ({name})" * int(counts[label] > 1)
            for name, label in zip(names, labels.to_pylist(), strict=True)
        }
