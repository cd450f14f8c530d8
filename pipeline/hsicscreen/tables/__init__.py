"""Files and frames to named, typed, aligned variables."""

from hsicscreen.tables.fingerprints import fingerprint
from hsicscreen.tables.ingestion import ingest
from hsicscreen.tables.rereading import read_variables, reread
from hsicscreen.tables.study import Study

__all__ = ["Study", "fingerprint", "ingest", "read_variables", "reread"]
