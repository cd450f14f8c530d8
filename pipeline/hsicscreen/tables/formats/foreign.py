"""Formats that are not read, and would be misread as text or as a folder of Parquet files."""

import os
import re
from contextlib import suppress
from pathlib import Path

from hsicscreen.errors import InputError, StoreError
from hsicscreen.files import Location, Url
from hsicscreen.tables.formats.delimited import head_of
from hsicscreen.tables.formats.zarrs import MARKERS
from hsicscreen.tables.transpose import TO_DOSAGES

_PLINK = "Run `plink2 {} --make-pgen --out genotypes`, and pass genotypes.pgen."
_PANDAS = 'In Python, run `{}.to_parquet("table.parquet")`.'
_ANNDATA = 'For AnnData, run `anndata.{}.write("cells.h5ad")`.'
_EXPORT = "Save the table as Parquet or CSV."

#: A pattern for the file's suffix, a space and its first bytes; the format's name; what to do.
_FILES = (
    (
        rb"\S* (?s:.*\n)?#CHROM\sPOS\sID\sREF\sALT\sQUAL\s",
        "VCF that does not start with ##fileformat",
        "Make ##fileformat=VCFv4.2 its first line, and save it with no byte order mark.",
    ),
    (rb"\S* BCF\x04", "the BCF of samtools 0.1", "Convert it to VCF with bcftools 0.1."),
    (rb"\.bgen ", "BGEN", _PLINK.format("--bgen FILE ref-first --sample SAMPLES")),
    (rb"\.ped (?!#|(?i:fid))", "PLINK's ped", _PLINK.format("--pedmap PREFIX")),
    (rb"\.tped ", "PLINK's tped", _PLINK.format("--tfile PREFIX")),
    (rb"\S* .*(\t[01][.\d]*( [01][.\d]*){1,2}){3}\t", "genotype probabilities", TO_DOSAGES),
    (rb"\S* \S+->\S+ (ML_)?PROB ", "genotype probabilities", "Pass MaCH's .mldose file instead."),
    (
        rb'\.biom (\s*\{\s*"|\x89HDF)|\S* \s*\{.*Biological Observation Matrix',
        "BIOM, as JSON or binary HDF5",
        "Run `biom convert -i FILE -o table.tsv --to-tsv`, and pass table.tsv --variables-in rows.",
    ),
    (
        rb"\S* (\xef\xbb\xbf)?(\s|%.*\n)*(?i:@relation)\s",
        "ARFF",
        _PANDAS.format("pandas.DataFrame(scipy.io.arff.loadarff(FILE)[0])"),
    ),
    (rb'\S* (\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[{\[])', "JSON", _EXPORT),
    (rb"\S* \s*<(\?xml|(?i:!doctype|html))", "XML or HTML", _EXPORT),
    (rb"\.rds |\S* X\n\0\0\0", "R's RDS", 'In R, run `write.csv(readRDS(FILE), "table.csv")`.'),
    (rb"\.(rda|rdata) |\S* RD[ABX][23]\n", "RData", "In R, `load` it and use `write.csv`."),
    (rb"\.loom ", "loom", _ANNDATA.format("io.read_loom(FILE)")),
    (rb"\S* \x89HDF", "HDF5", "Name AnnData .h5ad and 10x counts .h5. Save others as Parquet."),
    (rb"\.(sas7bdat|xpt) ", "SAS", _PANDAS.format("pandas.read_sas(FILE)")),
    (rb"\S* \$FL[23]", "SPSS", _PANDAS.format("pandas.read_spss(FILE)")),
    (rb"\.dta (<stata|[f-s][\x01\x02])", "Stata", _PANDAS.format("pandas.read_stata(FILE)")),
    (rb"\S* \x80[\x02-\x05]|\.(pkl|pickle) ", "a pickle", _EXPORT),
    (rb"\.npz ", "NumPy's npz", "Save one of its arrays with `numpy.save`."),
    (rb"\S* SQLite format", "SQLite", _EXPORT),
    (rb"\S* MATLAB \d", "MATLAB", _EXPORT),
    (rb"\S* FCS\d\.\d ", "FCS", _EXPORT),
    (rb"\S* Obj\x01|\.orc ", "Avro or ORC", _EXPORT),
)
#: What marks a folder. Table formats keep removed rows in Parquet files beside the live ones.
_FOLDERS = (
    ("_delta_log", "a Delta table", _PANDAS.format("deltalake.DeltaTable(FOLDER).to_pandas()")),
    ("metadata/*.metadata.json", "an Iceberg table", _EXPORT),
    (".hoodie", "a Hudi table", _EXPORT),
    *((marker, "Zarr", "Pass the folder of one array or group.") for marker in MARKERS),
)


def refuse(path: Location) -> None:
    """Name the format of a file or a folder, if it is one of these."""
    if path.is_dir():
        for marker, name, advice in _FOLDERS:
            if any(path.rglob(marker)) or _lies_under(marker, path):
                raise InputError(f"{path} holds or is part of {name}, which is not read. {advice}")
        return
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    start = os.fsencode(suffix.replace(" ", "")) + b" " + head_of(path)
    for pattern, name, advice in _FILES:
        if re.match(pattern, start):
            raise InputError(f"{path.name} is in a format that is not read: {name}. {advice}")


def _lies_under(marker: str, folder: Location) -> bool:
    above = folder.parents if isinstance(folder, Url) else folder.resolve().parents
    with suppress(StoreError):  # A key may be good for one prefix alone.
        return any(any(each.glob(marker)) for each in above)
    return False
