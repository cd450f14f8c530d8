import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFdr, SelectKBest
from sklearn.linear_model import Lasso
from sklearn.utils.estimator_checks import parametrize_with_checks

import naive
from hsicscreen import HSICLasso, InputError, hsic, hsic_classif, hsic_regression
from hsicscreen.selection.lasso import follow_path


def problem(n=300, features=40, seed=0):
    """The first three features set the target, and none is correlated with it much."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, features))
    signal = X[:, 0] ** 2 + 1.5 * np.sin(2 * X[:, 1]) + 1.6 * np.abs(X[:, 2])
    return X, signal + 0.3 * rng.normal(size=n)


class TestScoreFunctions:
    def test_regression_finds_the_curves_and_passes_over_constants_in_silence(self, capfd):
        X, y = problem()
        X[:, 5], X[:, 6], X[:40, 7] = 1, np.nan, np.nan
        scores, pvalues = hsic_regression(X, y)
        assert set(scores.argsort()[-3:]) == set(pvalues.argsort()[:3]) == {0, 1, 2}
        assert (scores[5:7].tolist(), pvalues[5:7].tolist()) == ([0, 0], [1, 1])
        expected = [naive.hsic(X[:, k], y)[1] for k in (0, 7, 39)]
        assert scores[[0, 7, 39]] == pytest.approx(expected, abs=1e-3)
        assert capfd.readouterr() == ("", "")

    def test_class_labels_have_no_order_or_distance(self):
        X, y = problem()
        labels = np.array([100, 1, 0])[np.digitize(y, [1.5, 3])]
        selector = SelectFdr(hsic_classif, alpha=0.01).fit(X, labels)
        assert selector.get_support(indices=True).tolist() == [0, 1, 2]
        expected = naive.hsic(X[:, 0], labels, kernel_y="delta")[1]
        assert selector.scores_[0] == pytest.approx(expected, abs=1e-3)

    def test_takes_sparse_features_word_labels_and_options(self):
        X = np.random.default_rng(0).poisson(0.7, size=(200, 12))
        labels = np.where(X[:, 10] == 1, "one", "other")
        score = partial(hsic_classif, categorical=[10], exact=True)
        selector = SelectKBest(score, k=1).fit(sparse.csr_array(X), labels)
        assert selector.get_support(indices=True).tolist() == [10]
        expected = naive.hsic(X[:, 10], labels == "one", "delta")[1]
        assert selector.scores_[10] == pytest.approx(expected)


class TestLassoPath:
    @pytest.mark.parametrize("wanted", [1, 4, 12, 30])
    @pytest.mark.parametrize("seed", range(10))
    def test_equals_coordinate_descent_at_the_same_penalty(self, seed, wanted):
        rng = np.random.default_rng(seed)
        atoms = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 30)) + rng.normal(size=(40, 30))
        atoms /= np.linalg.norm(atoms, axis=0)
        target = atoms @ rng.random(30) + 0.1 * rng.normal(size=40)
        found = follow_path(target @ atoms, lambda k: atoms[:, k] @ atoms, wanted, np.inf)
        lasso = Lasso(max(found.penalty, 1e-9) / 40, positive=True, fit_intercept=False)
        lasso.set_params(tol=1e-10, max_iter=10**5).fit(atoms, target)
        assert found.weights == pytest.approx(lasso.coef_, abs=1e-4)
        assert np.count_nonzero(found.weights) == wanted or found.penalty == 0


class TestHSICLasso:
    @parametrize_with_checks([HSICLasso(2)])
    def test_follows_the_conventions_of_scikit_learn(self, estimator, check):
        check(estimator)

    def test_equals_the_lasso_on_whole_gram_matrices(self):
        X, y = problem(100, 12)
        grams = [naive.centred(naive.gram(column)).ravel() for column in (y, *X.T)]
        target, *features = (gram / np.linalg.norm(gram) for gram in grams)
        selector = HSICLasso(5, max_redundancy=1).fit(X, y)
        lasso = Lasso(selector.alpha_ / 100**2, positive=True, fit_intercept=False, tol=1e-10)
        assert selector.coef_ == pytest.approx(
            lasso.fit(np.transpose(features), target).coef_, abs=2e-3
        )
        assert selector.selected_.tolist() == np.argsort(-lasso.coef_)[:5].tolist()

    @pytest.mark.parametrize("noise", [0, 0.1, 0.3, 0.5])
    @pytest.mark.parametrize("seed", range(3))
    def test_takes_one_copy_of_each_true_feature(self, noise, seed):
        X, y = problem(seed=seed)
        X[:, 3:12] = np.tile(X[:, :3], 3) + noise * X[:, 3:12]
        selector = HSICLasso(3).fit(X, y)
        assert selector.selected_.max() < 12
        assert sorted(selector.selected_ % 3) == [0, 1, 2]
        if noise <= 0.1:  # Scores alone take close copies.
            assert len(set(selector.scores_.argsort()[-3:] % 3)) < 3

    def test_the_top_ten_of_five_are_all_that_vary(self):
        X, y = problem(features=6)
        X[:, 3], X[:, 4] = 7, X[:, 0]
        selector = HSICLasso(10).fit(X, y)
        assert selector.get_support(indices=True).tolist() == [0, 1, 2, 4, 5]
        assert selector.coef_[selector.selected_[-1]] == 0

    def test_nothing_is_selected_from_constants(self):
        assert not HSICLasso().fit(np.ones((20, 3)), np.arange(20)).get_support().any()

    @pytest.mark.parametrize(
        ("levels", "target", "kernel"),
        [
            (4, "auto", "delta"),
            (40, "auto", "gaussian"),
            (4, "numeric", "gaussian"),
            (40, "classes", "delta"),
        ],
    )
    def test_whole_numbers_are_classes_if_they_are_few(self, levels, target, kernel):
        X, y = problem(features=3)
        y = pd.qcut(y, levels, labels=False)
        expected = naive.hsic(X[:, 0], y, kernel_y=kernel)[1]
        assert HSICLasso(target=target).fit(X, y).scores_[0] == pytest.approx(expected, abs=1e-3)

    def test_takes_names_categories_gaps_and_word_labels(self):
        X, y = problem(features=8)
        frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(h=np.nan)
        frame["b"] = np.digitize(frame["b"], [-1.5, 0, 1.5])
        frame.loc[::10, "a"] = np.nan
        labels = np.where(y > 2, "high", "low")
        selector = HSICLasso(3, categorical=["b"]).set_output(transform="pandas")
        assert list(selector.fit_transform(frame, labels)) == ["a", "b", "c"]
        expected = hsic(frame["b"].astype(str), labels, normalised=True)
        assert selector.scores_[1] == pytest.approx(expected, abs=1e-3)

    def test_a_tall_table_takes_many_blocks_and_no_square_matrix(self):
        X, y = problem(50_000, 24)
        tracemalloc.start()
        selector = HSICLasso(3).fit(X[:, ::-1], y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sorted(selector.selected_) == [21, 22, 23]
        assert peak < 100e6

    @pytest.mark.parametrize(
        ("options", "y", "message"),
        [
            ({"n_features_to_select": 0}, [0, 1], "at least 1"),
            ({"max_redundancy": 2}, [0, 1], "at most 1"),
            ({"target": "regression"}, [0, 1], "'numeric'"),
            ({"kernel": "multiscale"}, [0, 1], "one kernel"),
            ({"categorical": [3]}, [0, 1], "no feature"),
            ({"target": "numeric"}, ["a", "b"], "holds labels"),
            ({}, [1, 1], "more than one"),
        ],
    )
    def test_bad_settings_are_explained(self, options, y, message):
        with pytest.raises(InputError, match=message):
            HSICLasso(**options).fit(problem(20, 3)[0], y * 10)


def test_without_scikit_learn_the_extra_is_named():
    script = "import sys, hsicscreen; sys.modules['sklearn'] = None; hsicscreen.HSICLasso"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "hsicscreen[sklearn]"' in done.stderr


@pytest.mark.parametrize("options", [{"sets": {"pair": [0, 1]}}, {"missingness": True}])
def test_options_that_make_other_variables_are_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        hsic_regression(np.eye(20), np.arange(20), **options)
