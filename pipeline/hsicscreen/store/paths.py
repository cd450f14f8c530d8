"""The paths that users give."""

import re
from os import PathLike
from pathlib import Path

from hsicscreen.errors import InputError

#: `Path` folds the // of a URL, a single letter is a drive, and fsspec chains schemes with ::.
_URL = re.compile(r"(?:\w+::)*([a-z][a-z0-9+.-]+):[/\\]", re.IGNORECASE)


def local_path(given: str | PathLike[str]) -> Path:
    """A path with ~ expanded. A URL is refused by its scheme, as the rest may hold a password."""
    if url := _URL.match(str(given)):
        raise InputError(
            f"{url[1]}:// is a URL, and only local paths can be used. Work in a local folder, and"
            " copy the files from or to there."
        )
    return Path(given).expanduser()
