"""PLINK's genotypes: .bed as counts of the first allele, and .pgen of each alternate allele."""

import csv
import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError, require
from hsicscreen.files import Location
from hsicscreen.tables.formats.delimited import open_bytes
from hsicscreen.tables.formats.frames import frame_columns
from hsicscreen.tables.formats.genotypes import VARIANT_FIELDS, genotype_table
from hsicscreen.tables.identifiers import as_ids
from hsicscreen.tables.numerals import matches
from hsicscreen.tables.pedigrees import pedigree_ids
from hsicscreen.tables.table import Identifiers, RawBatch, Request, Source, Table

#: What tells genotypes from the BED of genome browsers, which is text.
_MAGIC = b"\x6c\x1b"
#: The files that may list the variants, and those that may list the samples, in order of choice.
_COMPANIONS = {
    ".bed": ((".bim",), (".fam",)),
    ".pgen": ((".pvar", ".pvar.zst", ".bim"), (".psam", ".fam")),
}
#: The columns that hold the `VARIANT_FIELDS`.
_VARIANT_COLUMNS = ["ID", "CHROM", "POS", "ALT", "REF"]
#: The columns of files with no header. A .bim may lack CM, and a .fam its phenotype.
_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_FAM = ["FID", "IID", "PAT", "MAT", "SEX"]
#: Any other code is unknown.
_SEXES = {"1": "1", "M": "1", "m": "1", "2": "2", "F": "2", "f": "2"}
#: What stands for a gap among pgenlib's dosages, and among the phenotypes of a .psam.
_NO_DOSAGE, _NO_PHENOTYPE = -9, ("-9", "NONE")


def is_bed(path: Location) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def find_genotypes(path: Location) -> Location | None:
    """The .bed or .pgen that a prefix or a companion stands for."""
    for suffix, (variants, samples) in _COMPANIONS.items():
        own = next(filter(path.name.endswith, (*variants, *samples)), "")
        main = path.parent / (path.name.removesuffix(own) + suffix)
        if (own or not path.exists()) and main.is_file() and is_bed(main):
            return main
    return None


def companions(main: Location) -> list[Location]:
    found = []
    for suffixes in _COMPANIONS[main.suffix.lower()]:
        paths = [main.with_name(main.stem + suffix) for suffix in suffixes]
        if not (present := [path for path in paths if path.is_file()]):
            raise InputError(
                f"{main} is read as PLINK genotypes, and needs {paths[0].name} beside it."
            )
        found.append(present[0])
    return found


def read_bed(path: Path, request: Request) -> Table:
    variants, samples = _lists(path)
    bed = require("bed_reader", "plink").open_bed(
        path, iid_count=len(samples), sid_count=len(variants), num_threads=1
    )

    def source(positions: np.ndarray) -> RawBatch:
        return RawBatch(bed.read(np.s_[:, positions], dtype="float32").T)

    return _table(variants, samples, source, request)


def read_pgen(path: Path, request: Request) -> Table:
    variants, samples = _lists(path)
    n_alternates = np.ones(len(variants), np.int64)
    if (has_several := matches(pa.array(variants["effect_allele"].to_numpy(object)), ",")).any():
        alternates = variants["effect_allele"][has_several].str.split(",")
        n_alternates[has_several] = alternates.str.len()
        variants = variants.take(np.repeat(np.arange(len(variants)), n_alternates))
        variants.loc[alternates.index, "effect_allele"] = alternates.explode().to_numpy()
    source = _Dosages(path, len(samples), n_alternates)
    return _table(variants.reset_index(drop=True), samples, source, request)


class _Dosages:
    """A row for each alternate allele of each site of a .pgen."""

    def __init__(self, path: Path, n_samples: int, n_alternates: np.ndarray) -> None:
        self._n_samples, self._starts = n_samples, np.r_[0, np.cumsum(n_alternates)]
        offsets = (self._starts + np.arange(len(self._starts))).astype(np.uintp)
        with _damage_as_value_error():
            self._reader = require("pgenlib", "plink").PgenReader(
                os.fsencode(path),
                n_samples,
                len(n_alternates),
                allele_idx_offsets=offsets if n_alternates.max() > 1 else None,
            )
        # The reader has one set of buffers, and lets go of the GIL.
        self._lock = threading.Lock()

    def __call__(self, positions: np.ndarray) -> RawBatch:
        sites = np.searchsorted(self._starts, positions, side="right") - 1
        codes = positions - self._starts[sites] + 1
        dosages = np.empty((len(positions), self._n_samples), np.float32)
        for code in np.unique(codes):
            rows = np.flatnonzero(codes == code)
            part = np.empty_like(dosages[: len(rows)])
            with self._lock, _damage_as_value_error():
                self._reader.read_dosages_list(sites[rows].astype(np.uint32), part, code)
            dosages[rows] = part
        dosages[dosages == _NO_DOSAGE] = np.nan
        return RawBatch(dosages)


@contextmanager
def _damage_as_value_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        said = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise ValueError(
            f"it is damaged, or does not fit the files beside it ({said.strip()})"
        ) from error


def _table(
    variants: pd.DataFrame, samples: pd.DataFrame, source: Source, request: Request
) -> Table:
    families, individuals = (as_ids(pa.array(samples[k].to_numpy(object))) for k in ("FID", "IID"))
    ids = Identifiers(pedigree_ids(families, individuals), pedigree=(families, individuals))
    pedigree = {"family": samples["FID"], "father": samples["PAT"], "mother": samples["MAT"]}
    pedigree["sex"] = samples["SEX"].map(_SEXES)
    rest = samples.drop(columns=[*_FAM, "SID", *pedigree], errors="ignore")
    sheet = pd.DataFrame(pedigree, dtype="category").join(rest.mask(rest.isin(_NO_PHENOTYPE)))
    table = genotype_table(variants, source, ids, len(samples), request)
    return replace(table, own_sheet=frame_columns(sheet, request))


def _lists(main: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `VARIANT_FIELDS` of each site, and for each sample at least the columns of a .fam."""
    of_variants, of_samples = companions(main)
    n_above, names, width = _header(of_variants, ("CHROM",))
    names = names or [name for name in _BIM if name != "CM" or width >= len(_BIM)]
    variants = _fields(of_variants, n_above, names, _VARIANT_COLUMNS)
    variants = variants.set_axis(VARIANT_FIELDS, axis=1)
    variants["base"] = pd.to_numeric(variants["base"]).astype(np.int64)

    n_above, names, _ = _header(of_samples, ("FID", "IID"))
    names = names or _FAM
    samples = _fields(of_samples, n_above, names, list(dict.fromkeys(["IID", *names])))
    return variants, samples.assign(**{name: "0" for name in _FAM if name not in samples})


def _header(path: Location, firsts: tuple[str, ...]) -> tuple[int, list[str], int]:
    """How many lines stand above the data, the names among them, and the first row's width."""
    n_above, names = 0, list[str]()
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig") as file:
        for fields in map(str.split, file):
            is_names = bool(fields) and fields[0] in (f"#{first}" for first in firsts)
            if fields and not (is_names or fields[0].startswith("##")):
                return n_above, names, len(fields)
            n_above, names = n_above + 1, [fields[0][1:], *fields[1:]] if is_names else names
    raise InputError(f"{path} lists nothing.")


def _fields(path: Location, n_above: int, names: list[str], wanted: list[str]) -> pd.DataFrame:
    """Some columns of a list, which has any blanks between its fields, and no quotes."""
    if absent := [name for name in wanted if name not in names]:
        raise InputError(f"{path} has no column {absent[0]}.")
    columns = [names.index(name) for name in wanted]
    literally: dict[str, Any] = {"dtype": object, "na_filter": False, "quoting": csv.QUOTE_NONE}
    too_few = InputError(f"{path} has lines with too few fields for a PLINK {path.suffix} file.")
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig") as file:
        for _ in range(n_above):
            file.readline()
        try:
            fields = pd.read_csv(file, sep=r"\s+", header=None, usecols=columns, **literally)
        except UnicodeError:
            raise
        except ValueError:
            raise too_few from None
    if (fields[max(columns)] == "").any():
        raise too_few
    return fields[columns].set_axis(wanted, axis=1)
