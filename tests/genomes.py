"""Simulated genomes and traits, for the tests and for the benchmarks."""

import numpy as np
import pandas as pd
from scipy import special, stats


def genotypes(rng, n, count, rarest=0.05, linkage=0.95):
    """Dosages of (variants, samples). Neighbours are linked, as on a chromosome."""
    latent = rng.normal(size=(count, 2, n))
    for k in range(1, count):
        latent[k] = linkage * latent[k - 1] + np.sqrt(1 - linkage**2) * latent[k]
    frequencies = 0.5 * (2 * rarest) ** rng.random(count)
    return (latent < special.ndtri(frequencies)[:, None, None]).sum(axis=1).astype(float)


#: Each turns standard normal values into a kind of trait, keeping their order.
TRAITS = {
    "normal": lambda z, rng: z,
    "counts": lambda z, rng: stats.poisson.ppf(special.ndtr(z), rng.uniform(1, 5)),
    "sparse": lambda z, rng: np.maximum(z - rng.uniform(0.7, 2), 0),
    "binary": lambda z, rng: (z > rng.uniform(0, 1.5)) * 1.0,
    "gaps": lambda z, rng: np.where(rng.random(len(z)) < rng.uniform(0.05, 0.5), np.nan, z),
}


def sample_ids(n):
    return [f"s{k}" for k in range(n)]


def write_vcf(path, dosages, chromosomes, bases, names=None):
    """The dosages count T, and the other allele is C."""
    calls = np.array(["0/0", "0/1", "1/1", "./."])[np.nan_to_num(dosages, nan=3).astype(int)]
    chromosomes = np.broadcast_to(chromosomes, len(bases))
    names = [f"v{k}" for k in range(len(bases))] if names is None else names
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    with path.open("w") as file:
        print("##fileformat=VCFv4.2", file=file)
        print('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">', file=file)
        print(*header, *sample_ids(calls.shape[1]), sep="\t", file=file)
        for *site, row in zip(chromosomes, bases, names, calls.tolist(), strict=True):
            print(*site, "C\tT\t.\t.\t.\tGT", "\t".join(row), sep="\t", file=file)
    return path


def write_bed(path, values, chromosomes, bases, ends=None, names=None):
    """A phenotype BED of (traits, samples)."""
    names = [f"g{k}" for k in range(len(bases))] if names is None else names
    places = {"#chr": chromosomes, "start": np.subtract(bases, 1)}
    places |= {"end": bases if ends is None else ends, "gene": names}
    table = pd.DataFrame(values, columns=sample_ids(values.shape[1]))
    pd.concat([pd.DataFrame(places), table], axis=1).to_csv(
        path, sep="\t", index=False, na_rep="NA"
    )
    return path
