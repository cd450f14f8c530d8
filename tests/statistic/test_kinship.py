import numpy as np
import pytest

import related
from hsicscreen.statistic.kinship import Kinship, genotype_products


@pytest.mark.parametrize("heritability", [0.0, 0.6])
def test_whitening_is_the_inverse_root_at_the_likeliest_heritability(heritability):
    rng, n = np.random.default_rng(0), 300
    family = np.arange(n) // 6
    centring = np.eye(n) - 1 / n
    matrix = centring @ (np.eye(n) + (family[:, None] == family)) @ centring
    matrix /= matrix.diagonal().mean()
    covariances = {h: h * matrix + (1 - h) * np.eye(n) for h in np.linspace(0, 0.9, 19)}
    values = centring @ rng.multivariate_normal(
        np.zeros(n), heritability * matrix + (1 - heritability) * np.eye(n)
    )

    def deviance(covariance):
        return (
            n * np.log(values @ np.linalg.solve(covariance, values))
            + np.linalg.slogdet(covariance)[1]
        )

    variances, directions = np.linalg.eigh(min(covariances.values(), key=deviance))
    features = values[None].copy()
    Kinship.of(1e6 * matrix).whiten(features, np.ones((1, n), bool), np.array([0, 1]), None)
    expected = directions / np.sqrt(variances) @ directions.T @ values
    np.testing.assert_allclose(features[0], expected, atol=1e-4)


def test_leaving_variants_out_is_as_if_they_had_never_been_in():
    dosages = related.siblings(np.random.default_rng(1), 10, 12, 8, 800)[0].T.astype(float)
    whole, rest = (Kinship.of(genotype_products([some], 120)) for some in (dosages, dosages[100:]))
    found = [dosages[:5] - dosages[:5].mean(axis=1, keepdims=True) for _ in range(2)]
    for kinship, features in zip((whole.without([dosages[:100]]), rest), found, strict=True):
        kinship.whiten(features, np.ones((5, 120), bool), np.arange(6), None)
    np.testing.assert_allclose(*found, atol=0.02)


def test_a_missing_call_counts_as_the_mean():
    dosages = np.array([[0, 1, 2, np.nan], [2, 0, 0, 2]])
    centred = np.array([[-1, 0, 1, 0], [1, -1, -1, 1]])
    np.testing.assert_array_equal(
        genotype_products([dosages[:1], dosages[1:]], 4), centred.T @ centred
    )
