"""Delimited text to rows of cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.files import Location, readable
from hsicscreen.tables.formats.grid import read_grid
from hsicscreen.tables.formats.rows import Rows
from hsicscreen.tables.table import Request, Table, check_size

#: In order of preference where two fit equally well: commas and spaces also occur within cells.
_SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "spaces": " "}
#: Characters handled at once, and the least lines, however long, that show a table's layout.
_BATCH_CHARACTERS = 4_000_000
_BATCH_LINES = 8
#: Enough to pass the comments that open an ARFF file.
_HEAD_BYTES = 2**16
#: BCF and R's files are compressed without saying so in their names.
_GZIP = b"\x1f\x8b"
#: Lines that decide the separator.
_SNIFFED_LINES = 100
#: What is left if text is not UTF-8: Unicode with a mark, and the code pages of Windows.
_CODE_PAGES = (874, 932, 949, *range(1250, 1258))
_ENCODINGS = ("utf-16", "utf-32", "gb18030", "big5", *(f"cp{page}" for page in _CODE_PAGES))
#: Digits and plain words say nothing about an encoding, and would drown the few words that do.
_TELLING = re.compile(rb"\A(?:\xff\xfe|\xfe\xff).*|[A-z]{0,20}(?:[\x80-\xff][@-~]*)+", re.DOTALL)
#: On a word or two, chardet's wrong guesses stay below this confidence.
_SURE = 0.12
#: Lone characters of cp1252 that are far commoner than what other code pages have in their places.
_WESTERN = re.compile(r"([éàáíóúñçäöüßÉÄÖÜµ°±²\xa0€…–—“”’]?([\0-\x7f]|$))*")  # noqa: RUF001
#: GEO's and QIIME 2's lines about a table, which can have a cell for each of its columns.
_METADATA = re.compile(
    r'(?<![^\t,;"])([!^](series|sample|dataset|database|subset|platform)[_ ]|#q2:)', re.IGNORECASE
)

_QUOTED = re.compile(r'"[^"]*"')
_COMMA_BESIDE_A_WORD = re.compile(r",(?!\d)|(?<!\d),")
_SPACES_BETWEEN_CELLS = re.compile(r"(?<![,;|\s]) +(?![,;|\s])")


def read_text(path: Path, request: Request) -> Table:
    given = request.settings.encoding
    encoding = given if request.is_told("encoding") else None
    try:
        try:
            return _read(path, encoding or "utf-8", request)
        except UnicodeDecodeError as error:
            if encoding:
                raise
            encoding = given or _guess_encoding(error.object, request)
        table = _read(path, encoding, request)
    except UnicodeError:
        raise InputError(
            f"{request.title} is not {encoding} text throughout. Save it as UTF-8"
            + request.remedy("--encoding NAME")
        ) from None
    if given or encoding.lower().startswith("utf"):
        return table
    note = f"{request.title} is not UTF-8, and was read as {encoding}. If names look wrong, pass"
    return replace(table, notes=(*table.notes, f"{note} {request.option('--encoding NAME')}."))


def _guess_encoding(content: bytes, request: Request) -> str:
    """A few words leave chardet unsure, and then only the commonest code page is believed."""
    import chardet

    words = b" ".join(_TELLING.findall(content))
    found = chardet.detect(words, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "cp1252"
    reading, western = (words.decode(each, "replace") for each in (encoding, "cp1252"))
    if found["confidence"] > _SURE:
        return encoding
    # Given three bytes or fewer, chardet says cp1252 whatever they are.
    if _WESTERN.fullmatch(western) or (reading == western and len(words) > 3):
        return "cp1252"
    raise InputError(
        f"{request.title} is not UTF-8, and its encoding is unclear: as {encoding} it has"
        f" {reading[:40]!r}. Save it as UTF-8{request.remedy('--encoding NAME')} The usual one in"
        " western Europe and the Americas is cp1252."
    )


def _read(path: Path, encoding: str, request: Request) -> Table:
    with io.TextIOWrapper(open_bytes(path), encoding) as file:
        head = _next_lines(file, 1, request)
        separator = _separator(head, request)
        return read_grid(_batches(head, file, separator, request), request, separator, None)


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise InputError(f"The zip archive holds {len(names)} files. Unpack it, and name one.")
        return archive.open(names[0])


def open_bytes(path: Location) -> Any:
    openers: dict[str, Any] = {
        ".gz": gzip.open,
        ".bgz": gzip.open,
        ".bz2": bz2.open,
        ".xz": lzma.open,
        ".zip": _open_zip,
        ".zst": lambda path: io.BufferedReader(pa.input_stream(path, compression="zstd")),
    }
    with readable(path) as here:
        return openers.get(path.suffix.lower(), lambda path: path.open("rb"))(here)


def head_of(path: Location) -> bytes:
    """The first bytes of a file, unpacked."""
    with open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(_GZIP):
        return zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)
    return head


def _next_lines(file: IO[str], first: int, request: Request) -> list[str]:
    """A batch of lines. Those that are no part of the table are blank, so that none can mislead."""
    lines: list[str] = []
    more = [_first_line(file, request)] if first == 1 else file.readlines(_BATCH_CHARACTERS)
    while more:
        start = first + len(lines)
        for span in request.settings.skipped_lines:
            skipped = slice(max(span.start - start, 0), max(span.stop - start, 0))
            more[skipped] = [""] * len(more[skipped])
        lines += [
            "" if ("!" in line or "^" in line or "#q" in line) and _METADATA.search(line) else line
            for line in more
        ]
        is_enough = len(lines) - lines.count("") >= _BATCH_LINES
        more = [] if is_enough else file.readlines(_BATCH_CHARACTERS)
    return lines


def _first_line(file: IO[str], request: Request) -> str:
    """Read in parts, to refuse what is no text or too wide before it fills the memory."""
    parts: list[str] = []
    counts: Counter[str] = Counter()
    for part in iter(lambda: file.readline(_BATCH_CHARACTERS), ""):
        if "\0" in part:
            raise InputError(
                f"{request.title} is neither text nor in a known format. If it is UTF-16, pass"
                f" {request.option('--encoding utf-16-le')}."
            )
        counts.update({mark: part.count(mark) for mark in _SEPARATORS.values()})
        check_size(request.title, 0, max(counts.values()))
        parts.append(part)
        if part.endswith("\n"):
            break
    return "".join(parts).removeprefix("\N{BYTE ORDER MARK}")


def _separator(head: list[str], request: Request) -> str:
    """The separator that splits the most lines into the same number of cells."""
    if request.settings.separator != "auto":
        return _SEPARATORS[request.settings.separator]
    lines = list(islice(filter(str.strip, head), 100 * _SNIFFED_LINES))
    lines = [line for line in lines if not line.startswith("#")] or lines
    lines = _QUOTED.sub("x", "".join(lines[:_SNIFFED_LINES])).splitlines()

    def agreement(separator: str) -> int:
        counts = [line.count(separator) for line in lines]
        if separator == " " and sum(map(bool, counts)) > len(lines) / 2:
            counts = [len(_SPACES_BETWEEN_CELLS.findall(line.strip())) for line in lines]
        if sum(map(bool, counts)) <= len(lines) / 2:
            return 0
        usual = Counter(filter(None, counts)).most_common(1)[0][0]
        # R's header is one cell short.
        return counts.count(usual) + (counts[0] == usual - 1 > 0)

    scores = {separator: agreement(separator) for separator in _SEPARATORS.values()}
    best, safest = max(scores, key=scores.__getitem__), max("\t;", key=scores.__getitem__)
    # Beside tabs or semicolons, spaces are within cells, and so is a comma between digits.
    is_within_cells = best == " " or (best == "," and not _COMMA_BESIDE_A_WORD.search(lines[-1]))
    return safest if scores[safest] and is_within_cells else best


def _batches(lines: list[str], file: IO[str], separator: str, request: Request) -> Iterator[Rows]:
    first = 1
    while lines:
        if any('"' in line for line in lines):
            rows, first = _split_quoted(lines, file, separator, first, request)
        else:
            rows = Rows.trimmed(split_lines(lines, separator), first + np.arange(len(lines)))
            first += len(lines)
        yield rows
        lines = _next_lines(file, first, request)


def split_lines(lines: list[str], separator: str) -> pa.ListArray:
    text = pa.array(lines, pa.string())
    if separator == " ":
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
    return pc.split_pattern(text, separator)


def _split_quoted(
    lines: list[str], rest: IO[str], separator: str, first: int, request: Request
) -> tuple[Rows, int]:
    """The rows, read on until the last quote closes, and the number of the next line."""
    if separator == " ":
        lines = [line.strip().replace("\t", " ") for line in lines]
    # Text or blanks after a closing quote do no harm unless a quote may have been left open.
    may_be_open = any(line.count('"') % 2 for line in lines)
    # What follows the last quote of a line, as numbers follow R's row names, needs no parser.
    ends = [len(line) if may_be_open or "  " in line else line.rfind('"') + 1 for line in lines]
    text = chain((line[:end] for line, end in zip(lines, ends, strict=True)), rest)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=may_be_open)
    rows, starts = [], []
    while (k := reader.line_num) < len(lines):
        starts.append(first + k)
        try:
            # Arrow takes one string for a row much faster than one for each cell.
            rows.append("\0".join(next(reader)) + lines[k][ends[k] :].replace(separator, "\0"))
            if not may_be_open and reader.line_num > len(rows):
                raise csv.Error("it runs into the next line")
        except csv.Error as error:
            raise InputError(
                f"{request.title} has a misplaced or unclosed quote on line {starts[-1]:,}"
                f" ({error}). Correct it{request.remedy(request.skipping(starts[-1]))}"
            ) from None
    return Rows.trimmed(split_lines(rows, "\0"), np.array(starts)), first + reader.line_num
