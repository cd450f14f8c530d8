"""What gaps do to a pair's null: its mean on the overlap, and whether that is a fair sample.

On a fair sample of both variables, their own moments describe the pair well, and shuffles make
overlaps like it. A test that is ordered only for the sick gives no such sample.
"""

from typing import NamedTuple

import numpy as np

from hsicscreen.nulls.classes import PARTIAL, QUIET, WHOLE
from hsicscreen.statistic.bands import Strip
from hsicscreen.statistic.blocks import Block
from hsicscreen.statistic.compiled import bare, inlined
from hsicscreen.statistic.energies import overlap_energies
from hsicscreen.statistic.moments import lumpiness

_F = np.float32
#: An overlap is partial if it is under this share of the samples. It is then irregular if it is
#: also under this many.
_PARTIAL_SHARE, _FEW_SAMPLES = 0.8, 60
#: It is irregular too if a variable's spread on it is off by this many standard errors, but in any
#: case between these shares.
_STANDARD_ERRORS, _HARMLESS, _HARMFUL = _F(4), _F(0.08), _F(0.3)
#: Or if centring on it takes this share of a variable, and this many times what chance takes.
_HARMLESS_SHIFT, _CHANCE_SHIFTS = _F(0.005), _F(6)
#: A variable that keeps less of its energy than this on an overlap is constant there.
_CONSTANT = _F(1e-5)


class Overlaps(NamedTuple):
    """Arrays over a strip's pairs."""

    #: At each depth, tr A and tr B on the overlap, or 0 where that variable is constant on it.
    trace_x: np.ndarray
    trace_y: np.ndarray
    #: WHOLE, PARTIAL or, if irregular, QUIET.
    kind: np.ndarray


class Gaps:
    """The overlaps of a tile's pairs."""

    def __init__(self, left: Block, right: Block) -> None:
        self._n_samples = left.features.rows.shape[1]
        self._energies = overlap_energies(left, right)
        self._usual = _usual(left), _usual(right)

    def overlaps(self, strip: Strip) -> Overlaps:
        traces = np.empty((2, *strip.shift_x.shape), np.float32)
        n, kind = np.ascontiguousarray(strip.n), np.empty(strip.n.shape, np.int16)
        shifts, corner = (strip.shift_x, strip.shift_y), (strip.across.start, strip.down.start)
        _judge(self._energies, shifts, self._usual, n, *corner, self._n_samples, traces, kind)
        return Overlaps(traces[0], traces[1], kind)


def _usual(block: Block) -> np.ndarray:
    """(depths, 3, variables): 1 over the observed samples, the trace for each, and lumpiness."""
    observed = block.marginals.observed
    lumps = lumpiness(block.summary, block.features.rows.shape[1]).T
    parts = np.broadcast_arrays(1 / observed, block.trace.T / (observed - 1), lumps)
    return np.stack(parts, axis=1).astype(np.float32, order="C")


@bare
def _judge(
    energies: np.ndarray,
    shifts: tuple[np.ndarray, np.ndarray],
    usual: tuple[np.ndarray, np.ndarray],
    n: np.ndarray,
    first_x: int,
    first_y: int,
    n_samples: int,
    traces: np.ndarray,
    kind: np.ndarray,
) -> None:
    """Fill the last two. Only the shallowest and the deepest features are judged."""
    down, deepest = slice(first_y, first_y + n.shape[1]), traces.shape[1] - 1
    for x in range(len(n)):
        shared, found, row = n[x], kind[x], first_x + x
        for y in range(len(found)):
            is_partial = shared[y] < _F(_PARTIAL_SHARE * n_samples)
            found[y] = (QUIET if shared[y] < _FEW_SAMPLES else PARTIAL) if is_partial else WHOLE
        for depth in range(deepest + 1):
            for side in range(2):
                energy, shift = energies[side, depth, row][down], shifts[side][depth, x]
                trace = traces[side, depth, x]
                for y in range(len(found)):
                    kept = energy[y] - shift[y]
                    trace[y] = kept if kept > _CONSTANT * energy[y] else _F(0)
                if 0 < depth < deepest:
                    continue
                own = usual[side][depth]
                if side:
                    a, b, c = own[0][down], own[1][down], own[2][down]
                    for y in range(len(found)):
                        unfair = _unfair(shared[y], energy[y], shift[y], a[y], b[y], c[y])
                        found[y] = QUIET if unfair else found[y]
                else:
                    of_x = own[0, row], own[1, row], own[2, row]
                    for y in range(len(found)):
                        unfair = _unfair(shared[y], energy[y], shift[y], *of_x)
                        found[y] = QUIET if unfair else found[y]


@inlined
def _unfair(n: _F, energy: _F, shift: _F, per_observed: _F, usual: _F, lumps: _F) -> np.bool_:
    """Whether a variable's spread or mean on n shared samples is off by more than chance."""
    n = max(n, _F(2))
    chance, expected = max(_F(1) / n - per_observed, _F(0)), (n - _F(1)) * usual
    allowed = min(max(_STANDARD_ERRORS * np.sqrt(lumps * chance), _HARMLESS), _HARMFUL)
    is_shifted = shift > (_HARMLESS_SHIFT + _CHANCE_SHIFTS * chance) * energy
    return is_shifted | (abs(energy - shift - expected) > allowed * expected)
