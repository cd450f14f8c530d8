"""A quick pass over a VCF, for the faults that htslib reads past."""

import gzip
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from hsicscreen.errors import InputError
from hsicscreen.tables.formats.delimited import head_of
from hsicscreen.tables.names import counted

#: The empty block that ends every bgzip file. All blocks start alike: as gzip, with a field BC.
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BUFFER_BYTES = 2**20
_CONTIG = re.compile(rb"^##contig=<ID=([^,>]*)")


class Outline(NamedTuple):
    #: None for BCF, which has no lines to count.
    n_records: int | None
    #: cyvcf2 overlooks any fault in the first record of such a contig, and then crashes.
    undeclared_contigs: list[str]


def outline(path: Path, title: str) -> Outline:
    with path.open("rb") as file:
        start = file.read(len(_BGZIP_END))
        file.seek(max(0, path.stat().st_size - len(_BGZIP_END)))
        is_bgzip = start[:4] == _BGZIP_END[:4] and start[12:14] == _BGZIP_END[12:14]
        if is_bgzip and file.read() != _BGZIP_END:
            raise InputError(f"{title} is cut short: its end is missing. Copy or write it again.")
    if head_of(path).startswith(b"BCF"):
        return Outline(None, [])
    opener: Any = gzip.open if start[:2] == _BGZIP_END[:2] else io.FileIO
    with io.BufferedReader(opener(path), _BUFFER_BYTES) as lines:
        return _of_lines(enumerate(lines, 1), title)


def _of_lines(lines: Iterable[tuple[int, bytes]], title: str) -> Outline:
    declared, used = set[bytes](), set[bytes]()
    for header, line in lines:  # noqa: B007
        declared.update(_CONTIG.findall(line))
        if line.strip() and not line.startswith(b"##"):
            break
    n_tabs, n_records = line.rstrip().count(b"\t"), 0
    for number, line in lines:
        if not (filled := line.rstrip()):
            continue
        if (found := filled.count(b"\t")) != n_tabs:
            raise InputError(
                f"{title} has {counted(found + 1, 'column')} on line {number:,}, where its header"
                f" has {n_tabs + 1:,}. It is damaged or cut short."
            )
        if number != header + (n_records := n_records + 1):
            raise InputError(f"{title} is blank on line {header + n_records:,}. Delete that line.")
        used.add(filled[: filled.find(b"\t")])
    before, last = [b"", *line.rsplit(b"\t", 2)][-2:]
    if n_records and not last.endswith(b"\n") and len(last) < len(before):
        raise InputError(f"{title} seems to be cut short. If it is whole, end its last line.")
    return Outline(n_records, [contig.decode() for contig in used - declared])
