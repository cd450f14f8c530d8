"""Input that arrives in its own order, kept on disk so that it can be read by variable."""

from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pyarrow as pa

from hsicscreen.tables.numerals import is_placeholder
from hsicscreen.tables.pieces import load_dense, load_sparse, save, to_sparse
from hsicscreen.tables.table import RawBatch


class Spool:
    """Dense numbers and words.

    A column whose only words are placeholders, such as -, comes back as numbers with gaps, unless
    `keeps_placeholders`: in a column that is a sample, they may be the categories of a row.
    """

    def __init__(
        self, scratch: Path, n_variables: int, *, keeps_placeholders: bool = False
    ) -> None:
        self._keeps_placeholders = keeps_placeholders
        self._directory = Path(mkdtemp(dir=scratch))
        self._has_words = np.zeros(n_variables, bool)
        self._edges = [0]
        #: A piece's words are stored as positions in its vocabulary.
        self._vocabularies: dict[int, pa.Array] = {}

    def append(self, numbers: np.ndarray, words: pa.Array | None = None) -> None:
        """Add a (samples, variables) matrix, and its words one sample after another."""
        piece, shape = len(self._edges) - 1, numbers.shape
        self._edges.append(self._edges[-1] + len(numbers))
        save(self._directory / str(piece), numbers.T)
        if words is not None:
            coded = words.dictionary_encode()
            self._vocabularies[piece] = coded.dictionary
            codes = coded.indices.to_numpy(zero_copy_only=False)
            save(self._directory / f"words-{piece}", codes.reshape(shape).T)
            is_telling = ~np.asarray(is_placeholder(coded.dictionary)) | self._keeps_placeholders
            is_word = pa.array(is_telling).take(coded.indices).fill_null(False)
            self._has_words |= np.asarray(is_word).reshape(shape).any(axis=0)

    def __call__(self, positions: np.ndarray) -> RawBatch:
        numbers = np.empty((len(positions), self._edges[-1]))
        rows = np.flatnonzero(self._has_words[positions])
        codes = np.full((len(rows), self._edges[-1]), np.nan)
        vocabulary: list[pa.Array] = []
        for piece in range(len(self._edges) - 1):
            samples = slice(*self._edges[piece : piece + 2])
            numbers[:, samples] = load_dense(self._directory / str(piece), positions)
            if len(rows) and piece in self._vocabularies:
                codes[:, samples] = load_dense(self._directory / f"words-{piece}", positions[rows])
                codes[:, samples] += sum(map(len, vocabulary))
                vocabulary.append(self._vocabularies[piece])
        if not len(rows):
            return RawBatch(numbers)
        indices = pa.array(codes.ravel(), from_pandas=True).cast(pa.int64())
        text, n = pa.concat_arrays(vocabulary).take(indices), self._edges[-1]
        return RawBatch(numbers, {row: text.slice(k * n, n) for k, row in enumerate(rows.tolist())})


class RowSpool:
    """Numbers that arrive variable by variable, from a file that can only be read in order."""

    def __init__(self, scratch: Path) -> None:
        self._directory = Path(mkdtemp(dir=scratch))
        self._edges = [0]

    def append(self, numbers: np.ndarray) -> None:
        """Add a (variables, samples) matrix."""
        save(self._directory / str(len(self._edges) - 1), numbers)
        self._edges.append(self._edges[-1] + len(numbers))

    def __call__(self, positions: np.ndarray) -> RawBatch:
        pieces = np.searchsorted(self._edges, positions, side="right") - 1
        parts = [
            load_dense(self._directory / str(k), positions[pieces == k] - self._edges[k])
            for k in np.unique(pieces)
        ]
        return RawBatch(parts[0] if len(parts) == 1 else np.concatenate(parts))


class SparseSpool:
    """A sparse matrix, as the sum of pieces that each have its whole shape."""

    def __init__(self, scratch: Path, n_variables: int, n_samples: int) -> None:
        self._directory = Path(mkdtemp(dir=scratch))
        self._shape = (n_variables, n_samples)
        self._n_pieces = 0
        self._is_boolean = False
        self.n_stored = 0

    @property
    def density(self) -> float:
        return self.n_stored / max(1, self._shape[0] * self._shape[1])

    def append(self, values: np.ndarray, variables: np.ndarray, samples: np.ndarray) -> None:
        piece = to_sparse((values, (variables, samples)), self._shape)
        save(self._directory / str(self._n_pieces), piece)
        self._n_pieces += 1
        self._is_boolean = values.dtype == bool
        self.n_stored += len(values)

    def __call__(self, positions: np.ndarray) -> RawBatch:
        span, n_samples = slice(positions[0], positions[-1] + 1), self._shape[1]
        parts = [(np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32))]
        for piece in range(self._n_pieces):
            part = load_sparse(self._directory / str(piece), span, n_samples)
            if len(positions) < part.shape[0]:
                part = part[positions - span.start]
            part = part.tocoo()
            parts.append((part.data, part.row, part.col))
        values, variables, samples = map(np.concatenate, zip(*parts, strict=True))
        matrix = to_sparse((values, (variables, samples)), (len(positions), n_samples))
        return RawBatch(matrix.astype(bool) if self._is_boolean else matrix)
