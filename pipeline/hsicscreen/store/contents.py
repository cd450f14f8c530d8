"""The names of what lies in an output folder."""

import re

MANIFEST, LOG, PAIRS = "manifest.json", "hsicscreen.log", "pairs"
SCRATCH, STAGED = ".hsicscreen.scratch", "staged"
#: Holds a whole screen while its files take the place of the folder's, one at a time.
INCOMING = ".hsicscreen.incoming"

#: A screen's files, in the order in which they arrive: once `pairs/` is there, all results are.
FILES = (
    LOG,
    "report.html",
    "variables.parquet",
    "pvalue_counts.parquet",
    "leads.parquet",
    "matrix",
    PAIRS,
)

_PART = re.compile(r"(part-\d+)(?:-[0-9a-f]{12})?\.parquet$")


def marked(name: str, screen: str | None) -> str:
    """The name of a part with the mark of this screen's ID, or with none. Others have no mark.

    In a store, no two screens share the name of a part, so no late request can mix their rows.
    """
    return _PART.sub(rf"\1-{screen[:12]}.parquet" if screen else r"\1.parquet", name)
