"""Exact products of eight-bit matrices: on VNNI instructions, or else through float32 BLAS.

Both ways give the same bits, so a screen's rows do not depend on the processor.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from hsicscreen.statistic.compiled import compiled, inner

#: The largest magnitude of an entry, and the most samples whose products float32 sums exactly.
LARGEST, MOST_SAMPLES = 127, 1024


def _vector_shape() -> tuple[int, int]:
    """The 32-bit lanes of a VNNI register, and registers across a patch. Zeros without VNNI."""
    features = vars(numba.config)["CPU_FEATURES"]
    if features is None:
        features = get_host_cpu_features()
    return (16, 4) if "+avx512vnni" in features else (8, 2) if "+avxvnni" in features else (0, 0)


#: A patch of the product stays in registers: 24 of AVX-512's 32, or 12 of AVX2's 16.
_LANES, _VECTORS = _vector_shape()
_PATCH_ROWS, _PATCH_COLUMNS = 6, _LANES * _VECTORS
#: One instruction multiplies four samples at once, and wants one of its operands unsigned.
QUAD, _OFFSET = 4, 128


class Multiplier:
    """A matrix of (features, samples), made ready to be multiplied by many others."""

    def __init__(self, matrix: np.ndarray, integers: bool) -> None:
        """With `integers`, all those matrices are int8, on whole quads of samples."""
        self._is_packed = integers and bool(_LANES)
        if self._is_packed:
            self._matrix = _packed(matrix.view(np.uint32))
        else:
            self._matrix = matrix.astype(np.float32, copy=False)

    def times(self, left: np.ndarray, count: int) -> np.ndarray:
        """`left` times the transpose of the first `count` features. Spare columns may follow."""
        if not len(left):
            return np.empty((0, count), np.float32)
        if not self._is_packed:
            return left.astype(np.float32, copy=False) @ self._matrix[:count].T
        return _multiply(left, self._matrix[: -(-count // _PATCH_COLUMNS)])


@inner
def _aligned(size: int, dtype: type) -> np.ndarray:
    """An empty array of 32-bit items that starts on a cache line, so no vector straddles two."""
    room: np.ndarray = np.empty(size + 16, dtype)
    first = (16 - np.int64(room.ctypes.data) // 4 % 16) % 16
    return room[first : first + size]


@compiled
def _packed(quads: np.ndarray) -> np.ndarray:
    """Lay each panel's features side by side, four samples of each at a time, and add 128."""
    shape = -(-len(quads) // _PATCH_COLUMNS), quads.shape[1], _PATCH_COLUMNS
    panels = _aligned(shape[0] * shape[1] * shape[2], np.uint32).reshape(shape)
    for panel in range(len(panels)):
        some = quads[panel * _PATCH_COLUMNS : (panel + 1) * _PATCH_COLUMNS]
        for k in range(shape[1]):
            for column in range(len(some)):
                panels[panel, k, column] = some[column, k] ^ np.uint32(0x80808080)
    return panels


@compiled
def _multiply(left: np.ndarray, panels: np.ndarray) -> np.ndarray:
    shape = -(-len(left) // _PATCH_ROWS) * _PATCH_ROWS, len(panels) * _PATCH_COLUMNS
    product = _aligned(shape[0] * shape[1], np.float32).reshape(shape)
    starts = np.empty(len(product), np.int32)  # They take off what the offset adds.
    for row in range(len(left)):
        total = np.int32(0)
        for i in range(left.shape[1]):
            total = np.int32(total + left[row, i])
        starts[row] = -_OFFSET * total
    for panel in range(len(panels)):
        for row in range(0, len(left), _PATCH_ROWS):
            _patch(left, starts, panels, product, row, panel)  # type: ignore[call-arg]
    return product[: len(left)]


@intrinsic
def _patch(_: Any, left: Any, starts: Any, panels: Any, product: Any, row: Any, panel: Any) -> Any:
    """Fill the patch of `product` that starts at `row` and lies under `panel`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds = signature.args[:4]
        arrays = [
            context.make_array(k)(context, builder, a)
            for k, a in zip(kinds, arguments, strict=False)
        ]
        row, panel = arguments[4:]
        word, number = ir.IntType(32), row.type
        vector = ir.VectorType(word, _LANES)
        dot = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector, [vector] * 3),
            f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}",
        )

        def address(array: int, kind: ir.Type, *at: Any) -> Any:
            pointer = cgutils.get_item_pointer(context, builder, kinds[array], arrays[array], at)
            return builder.bitcast(pointer, kind.as_pointer())

        def repeated(pointer: Any) -> Any:
            first = builder.insert_element(vector(None), builder.load(pointer, align=1), word(0))
            return builder.shuffle_vector(first, first, vector(None))

        rows = [builder.add(row, number(r)) for r in range(_PATCH_ROWS)]
        last = builder.sub(builder.extract_value(arrays[0].shape, 0), number(1))
        read = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in rows]
        columns = [number(v * _LANES) for v in range(_VECTORS)]
        sums = [
            [cgutils.alloca_once_value(builder, repeated(address(1, word, r))) for _ in columns]
            for r in rows
        ]
        with cgutils.for_range(builder, builder.extract_value(arrays[2].shape, 1)) as loop:
            right = [
                builder.load(address(2, vector, panel, loop.index, c), align=4) for c in columns
            ]
            for r, line in zip(read, sums, strict=True):
                quad = repeated(address(0, word, r, builder.mul(loop.index, number(QUAD))))
                for total, other in zip(line, right, strict=True):
                    builder.store(builder.call(dot, [builder.load(total), other, quad]), total)
        floats = ir.VectorType(ir.FloatType(), _LANES)
        for r, line in zip(rows, sums, strict=True):
            for total, c in zip(line, columns, strict=True):
                column = builder.add(builder.mul(panel, number(_PATCH_COLUMNS)), c)
                value = builder.sitofp(builder.load(total), floats)
                builder.store(value, address(3, floats, r, column), align=4)

    return numba.void(left, starts, panels, product, numba.intp, numba.intp), generate
