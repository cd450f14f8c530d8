"""The columns of `pairs/`, declared once."""

import numpy as np
import pyarrow as pa

#: How a p-value was found. A method's code is its position here.
METHODS = ("pool", "tail", "extrapolated", "floor", "permutation", "bootstrap", "untested", "bound")

#: Labelled matrices are written when neither side has more variables than this.
MATRIX_LIMIT = 2000
MATRIX_COLUMNS = ("nhsic", "qvalue")
#: What a lead or a peak takes from its variant's row in `variables.parquet`.
OF_VARIANT = ["chromosome", "base", "effect_allele", "other_allele", "frequency"]
#: What each column that has a direction is called once x and y change places.
MIRRORED = {"r2_y": "r2_x", "r2_x": "r2_y"}


def determination(
    r2_y: np.ndarray, nhsic: np.ndarray | float = 1.0, pvalue: np.ndarray | float = 0.0
) -> np.ndarray:
    """What ranks a target's features: `r2_y`, or without it `nhsic`. Zeros go by their p-values."""
    return np.where(r2_y == 0, -pvalue, np.where(np.isnan(r2_y), nhsic, r2_y))


def pairs_schema(*, exact: bool, bounded_kernel: bool, multiscale: bool, r2: bool) -> pa.Schema:
    """The schema as readers see it. `hsic` of an unbounded kernel can overflow float32."""
    real = pa.float64() if exact else pa.float32()
    return pa.schema(
        [
            ("x", pa.string()),
            ("y", pa.string()),
            ("n", pa.int32()),
            ("hsic", real if bounded_kernel else pa.float64()),
            ("nhsic", real),
            ("z", real),
            ("pvalue", pa.float64()),
            ("qvalue", pa.float64()),
            ("pearson", real),
            ("spearman", real),
            ("method", pa.string()),
            *([("scale", pa.string())] if multiscale else []),
            *([("r2_y", real), ("r2_x", real)] if r2 else []),
        ]
    )
