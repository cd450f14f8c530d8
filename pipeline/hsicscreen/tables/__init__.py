"""Files and frames to named, typed, aligned variables."""

from hsicscreen.tables.fingerprints import fingerprint
from hsicscreen.tables.ingestion import ingest
from hsicscreen.tables.rereading import reread
from hsicscreen.tables.study import Study

__all__ = ["Study", "fingerprint", "ingest", "reread"]
