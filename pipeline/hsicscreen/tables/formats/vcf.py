"""VCF and BCF, as dosages of each alternate allele."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError, require
from hsicscreen.files import Location
from hsicscreen.tables.formats.delimited import head_of, open_bytes
from hsicscreen.tables.formats.genotypes import VARIANT_FIELDS, genotype_table
from hsicscreen.tables.formats.vcf_lines import outline
from hsicscreen.tables.identifiers import as_ids
from hsicscreen.tables.spools import RowSpool
from hsicscreen.tables.table import Identifiers, Request, Table, check_size, variables_per_batch

_MAGIC = re.compile(rb"##fileformat=VCF|BCF\x02")
#: htslib unpacks gzip and bgzip, but not these.
_PACKED = (".bz2", ".xz", ".zst", ".zip")
#: Levels of htslib's log. It warns of each field that a header omits, which does no harm.
_ERRORS, _WARNINGS = 1, 3
#: cyvcf2's codes for an allele that was not called, and for one that a shorter call lacks.
_UNCALLED, _ABSENT = -1, -2
#: Dosages that were summed from rounded probabilities stray this far beyond 0 and 2.
_ROUNDING = 0.02
#: htslib reads a field that the header omits as text.
_DOSAGE_FIELD = {"ID": "DS", "Number": "A", "Type": "Float", "Description": "Dosage"}


class _Allele(NamedTuple):
    """One alternate allele of a site. It starts with the `VARIANT_FIELDS`."""

    name: str
    chromosome: str
    base: int
    effect_allele: str
    other_allele: str
    #: Its number in the calls, and the largest that the site allows.
    code: int
    last_code: int
    #: (samples, ploidy + 1): the alleles of each call, and whether it is phased.
    calls: np.ndarray | None
    dosages: np.ndarray | None

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.base}"


def is_vcf(path: Location) -> bool:
    return bool(_MAGIC.match(head_of(path)))


def read_vcf(path: Path, request: Request) -> Table:
    path = _unpacked(path, request.scratch)
    spool, parts, n_variants = RowSpool(request.scratch), [], 0
    n_records, contigs = outline(path, request.title)
    with _opened(path, contigs, request.title) as file:
        samples, alleles = file.samples, _alleles(islice(file, n_records), request.title)
        if not samples:
            raise InputError(f"{request.title} lists sites only: it has no samples or genotypes.")
        while batch := list(islice(alleles, variables_per_batch(len(samples)))):
            check_size(request.title, len(samples), n_variants := n_variants + len(batch))
            fields = pd.DataFrame(batch, dtype=object)
            spool.append(_values(fields, len(samples), request.title))
            parts.append(fields[list(VARIANT_FIELDS)].astype({"base": np.int64}))
    if not parts:
        raise InputError(f"{request.title} has no variants.")
    ids = Identifiers(as_ids(pa.array(samples, pa.string())))
    return genotype_table(pd.concat(parts, ignore_index=True), spool, ids, len(samples), request)


def _unpacked(path: Path, scratch: Path) -> Path:
    if path.suffix.lower() not in _PACKED:
        return path
    plain = Path(mkdtemp(dir=scratch)) / "unpacked.vcf"
    with open_bytes(path) as packed, plain.open("wb") as file:
        shutil.copyfileobj(packed, file)
    return plain


@contextmanager
def _opened(path: Path, contigs: list[str], title: str) -> Iterator[Any]:
    cyvcf2 = require("cyvcf2", "vcf").cyvcf2
    with ExitStack() as stack:
        cyvcf2.set_htslib_log_level(_ERRORS)
        stack.callback(cyvcf2.set_htslib_log_level, _WARNINGS)
        try:
            file = stack.enter_context(closing(cyvcf2.VCF(str(path.absolute()))))
            file.add_format_to_header(_DOSAGE_FIELD)
            for contig in contigs:
                file.add_to_header(f"##contig=<ID={contig}>")
        except Exception as error:  # cyvcf2 raises nothing narrower.
            raise InputError(
                f"Cannot read the header of {title}. It must end with a #CHROM line, which has"
                " tabs between its names and repeats no sample."
            ) from error
        yield file


def _alleles(records: Iterator[Any], title: str) -> Iterator[_Allele]:
    allele, spellings = None, dict[str, str]()
    try:
        for record in records:
            chromosome = spellings.setdefault(record.CHROM, record.CHROM)  # One copy in memory.
            fields, alternates = record.FORMAT, record.ALT or ["."]
            site = record.ID or ".", chromosome, record.POS
            calls = record.genotype.array() if "GT" in fields else None
            dosages = _dosages(record.format("DS")) if "DS" in fields else None
            if dosages is not None and dosages.shape[1] != len(alternates):
                dosages = None
            if calls is None and dosages is None:
                raise InputError(
                    f"{title} has neither calls (GT) nor a dosage (DS) of each alternate allele"
                    f" at {chromosome}:{record.POS}."
                )
            for code, alternate in enumerate(alternates, 1):
                own = None if dosages is None else dosages[:, code - 1]
                yield (
                    allele := _Allele(
                        *site, alternate, record.REF, code, len(alternates), calls, own
                    )
                )
    except (InputError, MemoryError):
        raise
    except Exception as error:  # cyvcf2 raises nothing narrower.
        place = f"after the variant at {allele}" if allele else "at its first variant"
        raise InputError(f"{title} is damaged or cut short {place}.") from error


def _dosages(field: np.ndarray) -> np.ndarray:
    """(samples, alternate alleles), even if the header declares whole numbers or text."""
    if field.dtype.kind == "f":
        return field
    if field.dtype.kind == "i":  # Its gaps are the two least numbers.
        return np.where(field <= np.iinfo(field.dtype).min + 1, np.nan, field)
    cells = pd.Series(field.astype(str)).str.split(",", expand=True)
    return cells.mask(cells.isin([".", ""])).to_numpy(np.float32, na_value=np.nan)


def _values(alleles: pd.DataFrame, n_samples: int, title: str) -> np.ndarray:
    """(alleles, samples): the dosage, or else the call. Any ploidy runs from 0 to 2."""
    shares = np.full((len(alleles), n_samples), np.nan, np.float32)
    ploidies = np.full(shares.shape, 2, np.int8)
    called = alleles[alleles["calls"].notna()]
    for _, alike in called.groupby(called["calls"].map(np.size)):
        # (ploidy, alleles, samples)
        calls = np.stack(alike["calls"].tolist()).transpose(2, 0, 1)[:-1].copy()
        is_unlisted = calls.max(axis=(0, 2)) > alike["last_code"]
        _refuse(alike[is_unlisted], "a call of an allele that ALT does not list", title)
        ploidy = (calls != _ABSENT).sum(axis=0, dtype=np.int8).clip(1)
        counts = (calls == alike["code"].to_numpy(np.int16)[:, None]).sum(axis=0, dtype=np.int8)
        share = np.divide(counts, ploidy, dtype=np.float32)
        share[(calls == _UNCALLED).any(axis=0) | (calls[0] == _ABSENT)] = np.nan
        shares[alike.index], ploidies[alike.index] = share, ploidy
    if len(dosed := alleles[alleles["dosages"].notna()]):
        share = np.stack(dosed["dosages"].tolist()) / ploidies[dosed.index]
        is_beyond = (np.abs(share - 0.5) > 0.5 + _ROUNDING / 2).any(axis=1)
        _refuse(dosed[is_beyond], "a dosage below 0, or above the ploidy of its call", title)
        shares[dosed.index] = np.where(np.isnan(share), shares[dosed.index], share.clip(0, 1))
    return 2 * shares


def _refuse(alleles: pd.DataFrame, fault: str, title: str) -> None:
    for allele in alleles.itertuples():
        raise InputError(f"{title} has {fault} at {allele.chromosome}:{allele.base}.")
