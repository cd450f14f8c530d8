"""Files on this machine or in a store, behind one kind of path."""

from hsicscreen.files.given import (
    Location,
    PathOrUrl,
    gathered,
    is_path,
    location,
    location_beside,
    locations,
    modified,
    readable,
    size_of,
    writable,
)
from hsicscreen.files.urls import Url

__all__ = [
    "Location",
    "PathOrUrl",
    "Url",
    "gathered",
    "is_path",
    "location",
    "location_beside",
    "locations",
    "modified",
    "readable",
    "size_of",
    "writable",
]
