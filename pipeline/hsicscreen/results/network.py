"""Pairs as the edges of a graph."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError, require
from hsicscreen.results.matrices import positions

if TYPE_CHECKING:
    import networkx

#: networkx takes about 8 kB to hold and write an edge with our attributes.
MAX_GRAPH_EDGES = 100_000
#: The columns of variables.parquet that say how a variable was read and tested, not what it is.
_OF_THE_RUN = (
    "source",
    "position",
    "n_uncommon",
    "bandwidth",
    "rank",
    "left_out",
    "category_0",
    "category_1",
)


def node_table(edges: Iterable[pa.RecordBatch], kept: pd.DataFrame) -> pd.DataFrame:
    """The variables that have an edge, with their count of edges and the sum of their `nhsic`."""
    degree, strength = np.zeros(len(kept), np.int64), np.zeros(len(kept))
    for batch in edges:
        for side in "xy":
            ends = positions(batch[side], kept["name"])
            degree += np.bincount(ends, minlength=len(kept))
            strength += np.bincount(ends, np.asarray(batch["nhsic"]), len(kept))
    nodes = kept[["name", "kind", "n"]].assign(degree=degree, strength=strength)
    nodes = nodes.join(kept.drop(columns=[*nodes.columns, *_OF_THE_RUN], errors="ignore"))
    return nodes[degree > 0].reset_index(drop=True)


def graph(edges: Iterable[pa.RecordBatch], kept: pd.DataFrame) -> "networkx.Graph":
    """A networkx graph whose `weight` is `nhsic`. Null attributes are left off."""
    network = require("networkx", "network").Graph()
    batches, count = [], 0
    for batch in edges:
        batches.append(batch)
        if (count := count + len(batch)) > MAX_GRAPH_EDGES:
            raise InputError(
                f"That graph has over {MAX_GRAPH_EDGES:,} edges. Keep the strongest with -n or"
                " --min-nhsic, or export the edges as a table, which has no limit."
            )
    nodes = node_table(batches, kept).set_index("name").to_dict("index")
    network.add_nodes_from((name, _known(row)) for name, row in nodes.items())
    for batch in batches:
        for row in batch.to_pylist():
            x, y = row.pop("x"), row.pop("y")
            if "r2_y" in row:  # An edge has no direction of its own.
                row["r2_y_from"] = x
            network.add_edge(x, y, weight=row["nhsic"], **_known(row))
    return network


def _known(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if pd.notna(value)}
