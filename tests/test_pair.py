import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, pdist

import naive
from hsicscreen import InputError, hsic, hsic_test, screen

KERNELS = ["gaussian", "laplace", "linear", "polynomial", "distance"]
ESTIMATORS = ["biased", "unbiased"]


def curved(n=80, noise=1.0, seed=0):
    x, e = np.random.default_rng(seed).normal(size=(2, n))
    return x, x**2 + noise * e


def gaussian(a, b):
    return np.exp(-cdist(a, b, "sqeuclidean") / 2)


def both_forms(x, y, **options):
    return hsic(x, y, **options), hsic(x, y, normalised=True, **options)


def assert_same_proportion(first, second, draws):
    """Two Monte Carlo p-values, each from the given number of draws, lie within 4 errors."""
    p = (first + second) / 2
    assert abs(first - second) <= 4 * np.sqrt(p * (1 - p) * sum(1 / b for b in draws))


@pytest.fixture(scope="module")
def awkward():
    """Heavy tails, ties, gaps and labels."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=150)
    return pd.DataFrame(
        {
            "normal": x,
            "heavy": x * rng.standard_cauchy(150),
            "counts": rng.poisson(np.exp(x - 1)),
            "gaps": np.where(rng.random(150) < 0.3, np.nan, np.exp(x + rng.normal(size=150))),
            "label": pd.cut(x + rng.normal(size=150), 3, labels=["low", "middle", "high"]),
        }
    )


class TestEstimate:
    @pytest.mark.parametrize("estimator", ESTIMATORS)
    @pytest.mark.parametrize("kernel", KERNELS)
    def test_equals_the_textbook_formula(self, awkward, kernel, estimator):
        numbers = awkward.assign(label=awkward["label"].cat.codes)
        for x, y in itertools.combinations(awkward, 2):
            columns = numbers[x], numbers[y]
            if kernel == "polynomial":  # A wild value outside the overlap does not set its scale.
                columns = [naive.trimmed(c, numbers[[x, y]].notna().all(axis=1)) for c in columns]
            expected = naive.hsic(
                *columns,
                kernel,
                unbiased=estimator == "unbiased",
                kernel_y="delta" if y == "label" else None,
            )
            found = both_forms(awkward[x], awkward[y], kernel=kernel, estimator=estimator)
            assert found == pytest.approx(expected, rel=1e-7)

    @pytest.mark.parametrize(
        "options",
        [{}, {"kernel": "distance", "ranks": True}, {"bandwidth": 2.0, "estimator": "unbiased"}],
    )
    def test_equals_an_exact_screen(self, awkward, options):
        for row in screen(awkward, exact=True, progress=False, **options).pairs().itertuples():
            found = both_forms(awkward[row.x], awkward[row.y], **options)
            assert found == pytest.approx((row.hsic, row.nhsic), rel=1e-7)

    def test_unbiased_equals_its_sum_over_distinct_indices(self):
        x, y = curved(7)
        a, b = naive.gram(x), naive.gram(y)
        terms = [
            a[i, j] * (b[i, j] + b[q, r] - 2 * b[i, q])
            for i, j, q, r in itertools.permutations(range(7), 4)
        ]
        assert hsic(x, y, estimator="unbiased") == pytest.approx(np.mean(terms), rel=1e-9)
        table = np.column_stack([x, y])
        result = screen(table, exact=True, estimator="unbiased", min_samples=4, progress=False)
        assert result.pairs()["hsic"][0] == pytest.approx(np.mean(terms), rel=1e-9)

    def test_unbiased_averages_zero_over_permutations_and_so_is_not_clipped(self):
        x, y = curved(5)
        values = [hsic(x, p, estimator="unbiased") for p in itertools.permutations(y)]
        assert min(values) < -1e-3
        assert np.mean(values) == pytest.approx(0, abs=1e-12)

    @pytest.mark.parametrize("estimator", ESTIMATORS)
    @pytest.mark.parametrize("kernel", KERNELS)
    def test_several_columns_are_one_euclidean_point(self, kernel, estimator):
        x, y = curved(700)
        x[:20] = y[10:40] = np.nan
        turned = np.outer(x, [0.6, -0.8]) + 5
        expected = naive.hsic(x, y, kernel, unbiased=estimator == "unbiased")
        found = both_forms(turned, y, kernel=kernel, estimator=estimator)
        assert found == pytest.approx(expected, rel=1e-9)

    def test_functions_and_matrices_stand_for_the_median_rule(self):
        x, y = np.random.default_rng(0).normal(size=(2, 60, 3))
        a, b = (v / (np.sort(pdist(v))[60 * 59 // 4] / np.sqrt(2)) for v in (x, y))
        grams = gaussian(a, a), gaussian(b, b)
        expected = pytest.approx(naive.estimate(*grams), rel=1e-10)
        assert hsic(x, y) == expected
        assert hsic(a, b, kernel=gaussian) == expected
        assert hsic(*grams, kernel="precomputed") == expected
        assert hsic(grams[0], y, kernel=("precomputed", "gaussian")) == expected

    def test_ranks_are_taken_column_by_column(self):
        x, y = np.random.default_rng(0).poisson(3, size=(2, 60, 2))
        expected = hsic(*(stats.rankdata(v, axis=0) for v in (x, y)))
        assert hsic(np.exp(x), y**3, ranks=True) == pytest.approx(expected)

    def test_each_variable_may_have_its_own_kernel_and_bandwidth(self):
        x, y = curved()
        expected = naive.estimate(naive.gram(x, "gaussian", 0.3), naive.gram(y, "laplace"))
        found = hsic(x, y, kernel=("gaussian", "laplace"), bandwidth=(0.3, None))
        assert found == pytest.approx(expected, rel=1e-9)

    def test_every_form_of_labels_gets_the_delta_kernel(self):
        x, y = curved()
        flags, codes = np.column_stack([x > 0, y > 1]), 2 * (x > 0) + (y > 1)
        expected = pytest.approx(naive.hsic(codes, y, "delta", kernel_y="gaussian")[0])
        for labels in (flags, codes.astype(str), pd.Categorical(codes)):
            assert hsic(labels, y) == expected
        assert hsic(codes, y, kernel=("delta", "gaussian")) == expected

    def test_every_form_of_missing_value_is_left_out(self):
        x, y = [1, None, 3, 4, 8, 2], ["a", "b", None, "a", "b", "a"]
        expected = naive.hsic(np.array(x, float), [0, 1, np.nan, 0, 1, 0], kernel_y="delta")[0]
        assert hsic(x, y) == pytest.approx(expected)
        assert hsic(pd.array(x, "Int64"), pd.array(y, "string")) == pytest.approx(expected)
        masked = np.ma.masked_equal([1, -9, 3, 4, 8, 2], -9)
        assert hsic(masked, y) == pytest.approx(expected)

    @pytest.mark.parametrize("kernel", KERNELS)
    def test_nhsic_ignores_units_offsets_and_order(self, kernel):
        x, y = curved()
        expected = pytest.approx(hsic(x, y, kernel=kernel, normalised=True), rel=1e-6)
        assert hsic(1000 * y + 1e9, x, kernel=kernel, normalised=True) == expected

    @pytest.mark.parametrize("kernel", ["gaussian", "laplace", "distance"])
    def test_a_long_column_needs_no_square_matrix(self, kernel):
        x, y = curved(500)
        options = {"kernel": kernel, "bandwidth": None if kernel == "distance" else 1.0}
        expected = hsic(x, y, **options)
        tracemalloc.start()
        found = hsic(np.tile(x, 200), np.tile(y, 200), **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert found == pytest.approx(expected, rel=1e-8)
        assert peak < 100e6

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("kernel", ["gaussian", "multiscale"])
    def test_a_constant_shows_nothing(self, kernel):
        x, _ = curved()
        test = hsic_test(x, np.ones(80), kernel=kernel)
        assert (test.statistic, test.observed, test.pvalue, test.scale) == (0, 0, 1, None)
        assert not test.null_distribution.any()
        assert np.isnan(test.nhsic)


class TestPValue:
    def test_identical_variables_get_one_over_the_resamples_without_the_tail(self):
        x, _ = curved()
        test = hsic_test(x, x, resamples=100, tail=False, rng=0)
        assert (test.pvalue, test.method) == (1 / 101, "permutation")

    @pytest.mark.parametrize("x", [np.arange(3000) % 3, np.arange(3000)])
    def test_the_tail_of_identical_variables_is_tiny_in_any_order_but_never_zero(self, x):
        test = hsic_test(x, x, resamples=99, rng=0)
        assert 0 < test.pvalue < 1e-100
        assert test.method == "extrapolated"

    @pytest.mark.parametrize("columns", [1, 8])
    def test_agrees_with_all_permutations_of_tied_data(self, columns):
        x = np.array([0, 0, 0, 1, 1, 2, 2.0])
        y = np.random.default_rng(0).normal(size=(3, columns))[[0, 0, 1, 1, 2, 0, 2]]
        a, b = naive.centred(naive.gram(x, sigma=1)), gaussian(y, y)
        null = np.array([np.vdot(a, b[np.ix_(p, p)]) for p in itertools.permutations(range(7))])
        test = hsic_test(x, y, bandwidth=1, rng=0)
        assert_same_proportion(test.pvalue, np.mean(null >= null[0] - 1e-12), [9999])

    @pytest.mark.parametrize("null", ["permutation", "bootstrap"])
    @pytest.mark.parametrize("columns", [1, 2, 30])
    def test_null_distribution_is_that_of_textbook_resamples(self, null, columns):
        rng = np.random.default_rng(0)
        x, y = rng.normal(size=(2, 100, columns)) / np.sqrt(columns)
        a, b = gaussian(x, x), gaussian(y, y)
        orders = rng.integers(100, size=(1500, 2, 100))
        if null == "permutation":
            orders = ((np.arange(100), rng.permutation(100)) for _ in range(1500))
        expected = [naive.estimate(a[np.ix_(i, i)], b[np.ix_(j, j)]) for i, j in orders]
        test = hsic_test(x, y, bandwidth=1, null=null, resamples=1500, rng=1)
        assert stats.ks_2samp(test.null_distribution, expected).pvalue > 1e-3

    @pytest.mark.parametrize("kernel", [*KERNELS, "multiscale"])
    def test_is_the_share_of_the_null_distribution_beyond_the_statistic(self, kernel):
        test = hsic_test(*curved(noise=6), kernel=kernel, resamples=999, tail=False, rng=0)
        assert test.pvalue == (1 + np.sum(test.null_distribution >= test.observed)) / 1000
        assert (test.observed == test.statistic) == (kernel != "multiscale")

    def test_is_the_same_for_both_estimators_and_the_unbiased_null_is_centred(self):
        biased, unbiased = (hsic_test(*curved(noise=6), estimator=e, rng=0) for e in ESTIMATORS)
        assert biased.pvalue == unbiased.pvalue
        assert unbiased.statistic == hsic(*curved(noise=6), estimator="unbiased")
        assert unbiased.estimator == "unbiased"
        assert stats.ttest_1samp(unbiased.null_distribution, 0).pvalue > 1e-3

    @pytest.mark.parametrize("overlap", [14, 19, 23])
    @pytest.mark.parametrize("kernel", ["gaussian", gaussian])
    def test_tail_of_binary_variables_is_hypergeometric(self, overlap, kernel):
        x, y = np.zeros((2, 600))
        x[:40] = y[40 - overlap : 100 - overlap] = 1
        exact = stats.hypergeom.sf(overlap - 1, 600, 40, 60)
        test = hsic_test(x, y, kernel=kernel, resamples=199, rng=0)
        assert 1 / 3 < exact / test.pvalue < 3

    def test_tail_is_never_below_the_probability_of_the_table(self):
        x = np.arange(600) < 3
        tests = [hsic_test(x, x, resamples=99, rng=seed) for seed in range(8)]
        assert min(test.pvalue for test in tests) == pytest.approx(6 / (600 * 599 * 598))
        assert "floor" in {test.method for test in tests}

    @pytest.mark.parametrize(("kernel", "noise"), [("gaussian", 0.7), ("multiscale", 0.5)])
    def test_tail_agrees_with_a_long_run(self, kernel, noise):
        x, y = curved(40, noise)  # p is near 1e-3.
        long = hsic_test(x, y, kernel=kernel, resamples=60_000, rng=0)
        short = hsic_test(x, y, kernel=kernel, resamples=19, rng=0)
        assert (long.method, short.method) == ("permutation", "tail")
        assert 1 / 2 < long.pvalue / short.pvalue < 2

    def test_multiscale_names_the_scale_that_won(self):
        x, e = np.random.default_rng(0).uniform(-1, 1, size=(2, 200))
        test = hsic_test(x, np.sin(12 * x) + e, kernel="multiscale", resamples=999, tail=False)
        assert (test.scale, test.pvalue) == ("fine", 0.001)

    def test_multiscale_agrees_with_a_default_screen(self, awkward):
        noise = np.random.default_rng(0).normal(size=(3, 150))
        x = awkward["normal"]
        table = awkward.assign(line=x + 4 * noise[0], bowl=x**2 + 5 * noise[1], noise=noise[2])
        options = {"null": "permutation", "early_stop": False, "resamples": 1999}
        pairs = screen(table, progress=False, **options).pairs()
        assert pairs["pvalue"].between(0.005, 0.5).sum() > 8
        for row in pairs.itertuples():
            test = hsic_test(
                table[row.x], table[row.y], kernel="multiscale", resamples=1999, tail=False, rng=0
            )
            assert test.nhsic == pytest.approx(row.nhsic, abs=1e-3)
            assert (test.scale, test.n) == (row.scale, row.n)
            assert_same_proportion(test.pvalue, min(row.pvalue, 1), [1999, 1999])

    def test_one_seed_gives_one_result(self):
        first, again, other = (hsic_test(*curved(), resamples=99, rng=seed) for seed in (1, 1, 2))
        assert first == again
        assert not np.array_equal(first.null_distribution, other.null_distribution)

    @pytest.mark.parametrize("options", [{}, {"null": "bootstrap"}, {"kernel": "multiscale"}])
    def test_holds_its_level(self, options):
        rng = np.random.default_rng(0)
        pairs = rng.normal(size=(200, 2, 60))
        pvalues = [hsic_test(*pair, resamples=99, rng=rng, **options).pvalue for pair in pairs]
        for level in (0.05, 0.5):
            rejected = int(np.sum(np.array(pvalues) <= level))
            assert stats.binomtest(rejected, 200, level).pvalue > 1e-3


class TestParabola:
    """x is uniform, y = x² + 0.1·noise, n = 1000, and the kernel is exp(-d²)."""

    SIGMA = np.sqrt(0.5)

    def draw(self, rng):
        x = rng.uniform(-1, 1, 1000)
        return x, x**2 + 0.1 * rng.normal(size=1000)

    def test_hsic_sees_what_pearson_misses(self):
        rng = np.random.default_rng(0)
        pairs = [self.draw(rng) for _ in range(100)]
        values = [1000**2 * hsic(x, y, bandwidth=self.SIGMA) for x, y in pairs]
        assert np.mean(values) == pytest.approx(10_100, abs=250)
        assert np.mean([np.corrcoef(x, y)[0, 1] for x, y in pairs]) == pytest.approx(0, abs=0.02)

    @pytest.mark.parametrize("null", ["pooled", "permutation", "bootstrap"])
    def test_every_null_rejects_it_and_holds_its_level_on_noise(self, null):
        rng = np.random.default_rng(0)
        x, y = self.draw(rng)
        options = {"bandwidth": self.SIGMA, "null": null, "resamples": 199}
        assert hsic_test(x, y, rng=0, **options).pvalue < 1e-16

        table = np.column_stack([x, y, rng.normal(size=(1000, 30))])
        pairs = screen(table, progress=False, **options).pairs().set_index(["x", "y"])["pvalue"]
        assert pairs.pop(("0", "1")) < 0.0051
        assert stats.binomtest(int((pairs <= 0.05).sum()), len(pairs), 0.05).pvalue > 1e-3


def peer_expectations(record):
    """The options that match a record of another package, with its hsic and nhsic."""
    if record["id"] == "energy_dcor":
        yield {"kernel": "distance"}, record["statistic"] ** 2, record["dcor"] ** 2
        yield {"kernel": "distance", "estimator": "unbiased"}, record["dcovU"], None
    elif record["id"] in ("dhsic", "matrixcorr_biased"):
        yield {}, record["statistic"], record.get("normalised")
    elif record["id"] == "matrixcorr_laplace":
        yield {"kernel": "laplace"}, record["statistic"], record["normalised"]
    elif record["id"] == "matrixcorr_unbiased":  # It clips the normalised form at zero.
        yield {"estimator": "unbiased"}, record["statistic"], record["normalised"] or None


@pytest.fixture
def records(data):
    return json.loads((data / "reference/peer_values.json").read_text())["records"]


class TestOtherPackages:
    @pytest.mark.parametrize(
        ("options", "value"),
        [
            ({}, 0.013067632487762437),  # dHSIC 2.2: dhsic(x, y)
            ({"estimator": "unbiased"}, 0.010250594591592875),  # matrixCorr 0.12.2: hsic
            ({"kernel": "laplace"}, 0.008659647573356256),  # The same
            ({"kernel": "distance"}, 0.2596718163083162**2),  # energy 1.7.12: dcov(x, y)
            ({"kernel": "distance", "estimator": "unbiased"}, 0.04975168443878444),  # dcovU(x, y)
        ],
    )
    def test_values_quoted_from_r(self, options, value):
        x, _, noise = np.random.default_rng(1).normal(size=(3, 120))
        assert hsic(x.round(6), (x**2 + noise).round(6), **options) == pytest.approx(value)

    def test_estimates_of_one_pair(self, data, records):
        checked = 0
        for record in records:
            table = pd.read_csv(data / "reference" / record["table"])
            for options, value, normalised in peer_expectations(record):
                if record["table"].startswith("ties"):  # They count zeros in the median rule.
                    options["bandwidth"] = record.get("bandwidth")
                found = both_forms(*(table[name] for name in record["columns"]), **options)
                assert found == pytest.approx((value, normalised or found[1]), rel=1e-6)
                checked += 1
        assert checked > 70

    def test_estimates_of_an_exact_screen(self, data, records):
        screens = {}
        for record in records:
            for options, value, normalised in peer_expectations(record):
                if record["table"].startswith("ties") and "bandwidth" in record:
                    continue
                key = record["table"], *options.values()
                if key not in screens:
                    result = screen(data / "reference" / key[0], exact=True, **options)
                    screens[key] = [result.matrix(name) for name in ("hsic", "nhsic")]
                found = [matrix.loc[*record["columns"]] for matrix in screens[key]]
                assert found == pytest.approx([value, normalised or found[1]], rel=1e-6)
        assert len(screens) == 7

    def test_permutation_pvalues(self, data, records):
        path = data / "reference/continuous_n120.csv"
        options = {"kernel": "gaussian", "exact": True, "null": "permutation", "early_stop": False}
        pvalues = screen(path, **options).matrix("pvalue")
        permuted = [record for record in records if record["id"] == "dhsic_permutation"]
        assert len(permuted) > 10
        for record in permuted:
            x, y = pd.read_csv(path.with_name(record["table"]))[record["columns"]].T.to_numpy()
            found = [hsic_test(x, y, bandwidth=record["bandwidth"], tail=False, rng=0).pvalue]
            if record["table"] == path.name:
                found.append(pvalues.loc[*record["columns"]])
            for pvalue in found:
                assert_same_proportion(pvalue, record["p_value"], [1999, 9999])


X, Y = curved(20)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, Y[:10], {}, "x has 20 samples and y has 10"),
        (X[:3], Y[:3], {"estimator": "unbiased"}, "at least 4 samples"),
        ([1, 2, None, None], [None, None, 1, 2], {}, "there are 0"),
        ([], [], {}, "x is empty"),
        (1.0, Y, {}, "x must be a vector"),
        (np.ones((20, 2, 2)), Y, {}, "x must be a vector"),
        (X, np.r_[np.inf, Y[1:]], {}, "y holds infinities"),
        (X + 1j, Y, {}, "complex"),
        (["a", *X[1:]], Y, {}, "numbers or labels"),
        (pd.date_range("2020", periods=20), Y, {}, "datetime"),
        (pd.DataFrame({"a": X, "b": X > 0}), Y, {}, "mixes numbers and categories"),
        (pd.Series(X), pd.Series(Y)[::-1], {}, "different orders"),
        (X, Y, {"kernel": "rbf"}, "gaussian"),
        (X, Y, {"kernel": ["linear"] * 3}, "one value, or two"),
        (X, Y, {"kernel": ("multiscale", "linear")}, "both x and y"),
        (np.c_[X, Y], Y, {"kernel": "multiscale"}, "one column"),
        (X, Y, {"bandwidth": 0}, "greater than 0"),
        (X, Y, {"kernel": "linear", "bandwidth": 1}, "takes no bandwidth"),
        (X, Y, {"kernel": gaussian, "ranks": True}, "do not apply"),
        (X, Y, {"kernel": lambda a, b: 1.0}, r"shape \(m, k\)"),
        (X, Y, {"kernel": "precomputed"}, "square, symmetric"),
        (np.tri(20), np.eye(20), {"kernel": "precomputed"}, "square, symmetric"),
        (X, Y, {"estimator": "u"}, "unbiased"),
    ],
)
@pytest.mark.parametrize("function", [hsic, hsic_test])
def test_bad_input_is_explained(function, x, y, options, message):
    with pytest.raises(InputError, match=message):
        function(x, y, **options)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {"resamples": 0}, "resamples"),
        (X, {"null": "gamma"}, "bootstrap"),
        (X, {"kernel": cdist}, "not positive semi-definite"),
        (np.arange(20_002).reshape(-1, 2), {}, "at most 10,000 samples"),
    ],
)
def test_a_test_that_cannot_run_is_explained(x, options, message):
    with pytest.raises(InputError, match=message):
        hsic_test(x, x, **options)


def test_a_signal_in_the_rarest_of_many_categories_is_found():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(100), [12] * 70 + [6] * 30)
    y = np.where(codes < 70, rng.normal(size=len(codes)), np.where(codes % 2, 1.0, -1.0))
    assert hsic_test(codes.astype(str), y, resamples=199, tail=False, rng=0).pvalue == 0.005


def test_every_category_lies_in_every_view():
    level = np.random.default_rng(0).integers(30, size=600)
    x, y = pd.Categorical(level), pd.Categorical(level % 15)
    test = hsic_test(x, y, kernel="multiscale", resamples=99, tail=False, rng=0)
    assert (test.pvalue, test.scale) == (0.01, "monotone")
