"""Time and peak memory of ingest, on tables that are wide, tall and sparse.

    python benchmarks/ingest.py [CASE ...]

Each reading runs in a process of its own, and is timed after its imports. The generated tables take
up to 3 GB of the temporary folder.
"""

import argparse
import gzip
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.settings import Settings
from hsicscreen.tables import ingest

#: Formatting is slow, so a CSV's cells are drawn from this many different numbers.
DISTINCT_CELLS = 100_000
#: Likewise, genotypes repeat after this many variants.
DISTINCT_VARIANTS = 5_000
#: The share of non-zero counts, as in a typical droplet experiment.
DENSITY = 0.05


def write_csv(path: Path, n_samples: int, n_variables: int) -> None:
    rng = np.random.default_rng(0)
    cells = np.char.mod("%.6g", rng.normal(size=DISTINCT_CELLS)).astype(object)
    with path.open("w") as file:
        print("sample_id", *(f"v{k}" for k in range(n_variables)), sep=",", file=file)
        for sample in range(n_samples):
            row = cells[rng.integers(DISTINCT_CELLS, size=n_variables)]
            file.write(f"s{sample},{','.join(row)}\n")


def write_parquet(path: Path, n_samples: int, n_variables: int) -> None:
    values = np.random.default_rng(0).standard_normal((n_variables, n_samples), np.float32)
    pd.DataFrame(values.T).add_prefix("v").to_parquet(path, use_dictionary=False)


def write_h5ad(path: Path, n_samples: int, n_variables: int) -> None:
    import anndata
    from scipy import sparse

    rng = np.random.default_rng(0)
    stride = round(1 / DENSITY)
    starts = np.arange(0, n_variables, stride, dtype=np.int32)
    genes = (starts + rng.integers(stride, size=(n_samples, len(starts)), dtype=np.int32)).ravel()
    counts = rng.integers(1, 200, len(genes), np.uint8).astype(np.float32)
    indptr = np.arange(n_samples + 1, dtype=np.int32) * len(starts)
    matrix = sparse.csr_matrix((counts, genes, indptr), shape=(n_samples, n_variables))
    anndata.AnnData(matrix).write_h5ad(path)


def draw_genotypes(n_samples: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.01, 0.5, (DISTINCT_VARIANTS, 1))
    return rng.binomial(2, frequencies, (DISTINCT_VARIANTS, n_samples)).astype(np.int8)


def site(k: int) -> str:
    return f"{1 + k // 100_000}\t{1 + 1000 * (k % 100_000)}\trs{k}\tA\tG"


def write_vcf(path: Path, n_samples: int, n_variables: int) -> None:
    calls = list(map("\t".join, np.array(["0|0", "0|1", "1|1"])[draw_genotypes(n_samples)]))
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT")
        file.write("".join(f"\ts{k}" for k in range(n_samples)) + "\n")
        for k in range(n_variables):
            file.write(f"{site(k)}\t.\t.\t.\tGT\t{calls[k % DISTINCT_VARIANTS]}\n")


def write_pgen(path: Path, n_samples: int, n_variables: int) -> None:
    import pgenlib

    genotypes = draw_genotypes(n_samples)
    with pgenlib.PgenWriter(bytes(path), n_samples, n_variables, False) as writer:
        for start in range(0, n_variables, DISTINCT_VARIANTS):
            writer.append_biallelic_batch(genotypes[: n_variables - start])
    sites = "\n".join(map(site, range(n_variables)))
    path.with_suffix(".pvar").write_text(f"#CHROM\tPOS\tID\tREF\tALT\n{sites}\n")
    path.with_suffix(".psam").write_text("#IID\n" + "".join(f"s{k}\n" for k in range(n_samples)))


def read_with_ingest(path: Path) -> None:
    with TemporaryDirectory() as directory:
        ingest(path, Settings(), Path(directory))


#: The writer, the shape, and the reader of pandas to compare with.
CASES: dict[str, tuple[Callable[..., None], tuple[int, int], Callable[..., Any] | None]] = {
    "tiny.csv": (write_csv, (200, 50), pd.read_csv),
    "wide.csv": (write_csv, (500, 100_000), pd.read_csv),
    "tall.csv": (write_csv, (1_000_000, 50), pd.read_csv),
    "widest.csv": (write_csv, (100, 500_000), None),
    "wide.parquet": (write_parquet, (500, 100_000), pd.read_parquet),
    "tall.parquet": (write_parquet, (1_000_000, 50), pd.read_parquet),
    "sparse.h5ad": (write_h5ad, (100_000, 20_000), None),
    "genome.vcf.gz": (write_vcf, (500, 2_000_000), None),
    "genome.pgen": (write_pgen, (500, 2_000_000), None),
}


def measure(read: Callable[[Path], Any], path: Path) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    read(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{wall:6.2f} s  {cpu:6.2f} s of CPU  {peak_mb:5.0f} MB"


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    for name in parser.parse_args().cases or CASES:
        write, shape, peer = CASES[name]
        with TemporaryDirectory() as directory:
            path = Path(directory) / name
            in_fresh_process(write, path, *shape)
            label = f"{name:13} {shape[0]:>9,} x {shape[1]:<7,}"
            print(label, "ingest", in_fresh_process(measure, read_with_ingest, path), flush=True)
            if peer:
                print(label, "pandas", in_fresh_process(measure, peer, path), flush=True)


if __name__ == "__main__":
    main()
