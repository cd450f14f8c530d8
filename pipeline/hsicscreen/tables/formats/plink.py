"""PLINK 1 genotypes, as counts of the first allele."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hsicscreen.errors import InputError, require
from hsicscreen.tables.formats.frames import frame_columns
from hsicscreen.tables.formats.genotypes import VARIANT_FIELDS, genotype_table
from hsicscreen.tables.identifiers import as_ids
from hsicscreen.tables.pedigrees import pedigree_ids
from hsicscreen.tables.table import Identifiers, RawBatch, Request, Table

#: What tells genotypes from the BED of genome browsers, which is text.
_MAGIC = b"\x6c\x1b"
#: Any other code is unknown.
_SEXES = {"1": "1", "M": "1", "m": "1", "2": "2", "F": "2", "f": "2"}


def is_bed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def find_bed(path: Path) -> Path | None:
    """The .bed file that a prefix, a .bim or a .fam stands for."""
    if path.suffix in (".bim", ".fam"):
        path = path.with_suffix("")
    elif path.exists():
        return None
    bed = Path(f"{path}.bed")
    return bed if bed.is_file() and is_bed(bed) else None


def companions(bed: Path) -> list[Path]:
    paths = [bed.with_suffix(".bim"), bed.with_suffix(".fam")]
    for path in paths:
        if not path.is_file():
            raise InputError(f"{bed} is read as PLINK genotypes, and needs {path.name} beside it.")
    return paths


def read_bed(path: Path, request: Request) -> Table:
    bim, fam = map(_fields, companions(path))
    bed = require("bed_reader", "plink").open_bed(
        path, iid_count=len(fam), sid_count=len(bim), num_threads=1
    )
    # The column of centimorgans may be absent.
    variants = bim[[1, 0, *bim.columns[-3:]]].set_axis(VARIANT_FIELDS, axis=1)
    variants["base"] = pd.to_numeric(variants["base"]).astype(np.int64)
    families, individuals = (as_ids(pa.array(fam[k].to_numpy(object))) for k in (0, 1))
    ids = pedigree_ids(families, individuals)
    about = {"family": fam[0], "father": fam[2], "mother": fam[3], "sex": fam[4].map(_SEXES)}
    pedigree = pd.DataFrame(about, dtype="category")
    table = genotype_table(
        variants,
        lambda positions: RawBatch(bed.read(np.s_[:, positions], dtype="float32").T),
        Identifiers(ids, pedigree=(families, individuals)),
        len(fam),
        request,
    )
    return replace(table, own_sheet=frame_columns(pedigree, request))


def _fields(path: Path) -> pd.DataFrame:
    """A .bim or a .fam, which has any blanks between its fields, and no quotes or comments."""
    fields = pd.read_csv(
        path, sep=r"\s+", header=None, dtype=object, na_filter=False, quoting=csv.QUOTE_NONE
    )
    if fields.shape[1] < 5 or (fields[4] == "").any():
        raise InputError(f"{path} has lines with too few fields for a PLINK {path.suffix} file.")
    return fields
