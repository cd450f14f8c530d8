"""Screens of samples that are not independent."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import hsicscreen
import related
from building import screened
from hsicscreen.run.genome import Genome
from hsicscreen.statistic.relations import Relations
from scenarios import excess

bed_reader = pytest.importorskip("bed_reader")


def level(table, **options):
    """How many times too often p ≤ 0.01."""
    return excess(screened(table, max_q=1e-9, **options), [0.01])[0]


@pytest.mark.parametrize(
    "kind", ["AR 0.9", "random walk", "two states", "seasonal counts", "growing spread"]
)
def test_independent_series_hold_the_level(kind):
    assert 0.6 < level(related.series(np.random.default_rng(0), kind, 300, 120)) < 1.4


@pytest.mark.parametrize("sampling", related.SAMPLINGS)
def test_walks_hold_the_level_however_they_are_observed(sampling):
    table = related.series(np.random.default_rng(1), "random walk", 200, 120, sampling)
    assert 0.6 < level(table) < 1.4


@pytest.mark.parametrize("period", ["W", "M"])
def test_values_that_are_carried_forward_hold_the_level_and_are_still_found(period):
    rng, days = np.random.default_rng(16), pd.bdate_range("2020-01-15", periods=900)
    turn, turns = pd.factorize(days.to_period(period))
    values = rng.normal(size=(len(turns), 60))
    values[:, :20], values[:, 20:40] = values[:, :20].cumsum(axis=0), values[:, 20:40] > 0
    table = pd.DataFrame(values[turn], days).add_prefix("v")
    assert level(table) < 1.5
    daily = table.v59 + rng.normal(size=len(days)) / 3
    result = screened(table.assign(daily=daily), target="daily")
    assert result.top(1)[["x", "n"]].to_numpy().tolist() == [["v59", len(turns)]]
    assert "only on a schedule" in result.summary()


def test_a_monthly_value_in_a_daily_table_is_not_alone_in_its_stretch():
    rng = np.random.default_rng(17)
    table = related.series(rng, "growing spread", 900, 60).assign(daily=rng.normal(size=900))
    result = screened(table.assign(monthly=table.daily[::30]))
    assert result.pairs(among=["daily", "monthly"]).pvalue.item() < 1e-5
    assert excess(result, [0.01])[0] < 1.5


def test_series_that_follow_a_covariate_hold_the_level():
    rng = np.random.default_rng(2)
    table, market = related.series(rng, "AR 0.9", 300, 120), rng.normal(size=300)
    table += np.outer(market, rng.normal(size=120))
    assert level(table.assign(market=market), covariates="market") < 1.4


@pytest.mark.parametrize("shape", [(3, 100), (40, 6)])
def test_a_panel_with_shared_shocks_holds_the_level(shape):
    assert 0.6 < level(related.panel(np.random.default_rng(3), "AR 0.9", *shape, 120)) < 1.5


@pytest.mark.parametrize("options", [{"subject": "store"}, {"strata": "store"}])
def test_two_variables_that_all_series_share_are_not_counted_once_for_each(options):
    rng, (day, store) = np.random.default_rng(19), np.divmod(np.arange(800), 8)
    table = pd.DataFrame(rng.normal(size=(100, 2)).cumsum(axis=0)[day], columns=["oil", "gold"])
    table = table.assign(holiday=(rng.random(100) < 0.1)[day], sold_out=rng.random(800) < 0.01)
    table["sales"] = 3 * table.holiday + rng.normal(size=800)
    table = table.assign(day=day, store=store).sample(frac=1, random_state=0)
    pairs = screened(table, time="day", **options).pairs().set_index(["x", "y"]).pvalue
    untested = [("oil", "gold"), ("oil", "holiday"), ("gold", "holiday")]
    assert pairs.index[pairs.isna()].tolist() == untested
    assert pairs["holiday", "sales"] < 1e-4


def test_many_categories_in_a_panel_hold_the_level():
    rng, (patient, visit) = np.random.default_rng(18), np.divmod(np.arange(400), 10)
    table = pd.DataFrame(rng.integers(60, size=(400, 60))).astype("category")
    assert level(table.assign(patient=patient, visit=visit), time="visit") < 1.6


@pytest.mark.parametrize(
    ("visits", "change", "noise"),
    [([2] * 5 + [1] * 150, 0, 1), ([1, 2, 3, 7] * 30, 1, 1), ([1, 2, 3, 7] * 30, 0.01, 0)],
    ids=["few come back", "they recover", "they only age"],
)
def test_patients_who_enrol_over_years_hold_the_level(visits, change, noise):
    rng, patient = np.random.default_rng(13), np.arange(len(visits)).repeat(visits)
    month = np.concatenate([np.arange(count) for count in visits]) + rng.random(len(patient)) / 3
    values = rng.normal(size=(len(visits), 80))[patient] + noise * rng.normal(size=(len(month), 80))
    table = pd.DataFrame(values + change * np.outer(month, rng.normal(size=80)))
    table = table.assign(
        patient=patient, day=30 * month + rng.uniform(0, 2000, len(visits))[patient]
    )
    result = screened(table, time="day", kernel="gaussian")
    assert excess(result, [0.01])[0] < 1.6
    assert result.pairs().nhsic.max() < 0.3


@pytest.mark.parametrize("kernel", ["multiscale", "gaussian"])
def test_a_parabola_between_series_is_found_in_any_order_of_rows(kernel):
    rng = np.random.default_rng(4)
    table = related.series(rng, "AR 0.9", 400, 8)
    table["v1"] += table["v0"] ** 2
    table["state"] = table["v2"] > 0
    table = table.rename_axis("date").reset_index()
    found = [
        screened(rows, time="date", kernel=kernel, max_q=0.001).pairs()
        for rows in (table, table.sample(frac=1, random_state=0))
    ]
    assert found[0][["x", "y"]].to_numpy().tolist() == [["v0", "v1"], ["v2", "state"]]
    pd.testing.assert_frame_equal(*found, rtol=1e-4)


def test_the_estimates_of_walks_are_those_of_their_steps():
    steps = np.random.default_rng(5).normal(size=(500, 2)) @ [[1, 1], [0, 1]]
    (found,) = screened(steps.cumsum(axis=0), time="rows").pairs().pearson
    assert found == pytest.approx(np.corrcoef(steps[1:].T)[0, 1], abs=0.005)


@pytest.mark.parametrize("sizes", [[20, 150, 60, 90, 35, 40], [2] * 100, [1] * 150 + [3] * 10])
def test_subjects_hold_the_level(sizes):
    table, donor = related.donors(np.random.default_rng(6), sizes, 120, counts=True)
    assert 0.6 < level(table.assign(donor=donor)) < 1.4


def test_between_subjects_p_is_that_of_shuffling_the_subjects():
    rng = np.random.default_rng(7)
    table, donor = related.donors(rng, [30] * 10, 12, shift=1.0)
    table = table.assign(donor=donor, sick=donor % 2)
    pairs = screened(
        table, target="sick", kernel="linear", null="permutation", early_stop=False
    ).pairs()
    means = table.groupby("donor").mean().iloc[:, :12].to_numpy()
    means = means - means.mean(axis=0)
    gaps = np.abs([means[list(some)].sum(axis=0) for some in combinations(range(10), 5)])
    exact = (gaps >= np.abs(means[1::2].sum(axis=0)) - 1e-9).mean(axis=0)
    np.testing.assert_allclose(pairs.pvalue, exact, atol=0.015)
    assert (pairs.n == 300).all()


def test_a_trait_of_subjects_holds_the_level_under_their_covariates():
    rng = np.random.default_rng(8)
    table, donor = related.donors(rng, rng.integers(5, 30, 24), 300)
    age = rng.normal(size=24)
    table += np.outer(age[donor], rng.normal(size=300))
    traits = (age[:, None] + rng.normal(size=(24, 20)))[donor]
    assert level(table.assign(donor=donor, age=age[donor]), against=traits, covariates="age") < 1.5


def test_dependence_is_found_within_subjects_and_between_them():
    rng = np.random.default_rng(9)
    donor, x, level_ = np.arange(60).repeat(10), rng.normal(size=600), rng.normal(size=60)
    table = pd.DataFrame({"donor": donor, "x": x + 20 * rng.normal(size=60)[donor]})
    table["bent"] = x**2 + rng.normal(size=600) + 20 * rng.normal(size=60)[donor]
    table["height"], table["weight"] = level_[donor] + 0.05 * rng.normal(size=(2, 600))
    table.loc[::7, "weight"] = np.nan
    pairs = screened(table, max_q=1e-4).pairs()
    assert pairs[["x", "y", "n"]].to_numpy().tolist() == [
        ["x", "bent", 600],
        ["height", "weight", 514],
    ]


@pytest.mark.parametrize(
    "relation", [{"time": "rows"}, {"subject": "user_id"}, {"kinship": np.eye(200) + 0.5}]
)
def test_a_variable_with_one_value_where_its_partner_is_observed_is_untested(relation):
    rng = np.random.default_rng(14)
    table = pd.DataFrame({"returned": rng.random(200) < 0.3, "amount": rng.normal(size=200)})
    table["refund"] = table.amount.where(table.returned)
    users = pd.DataFrame({"user_id": np.arange(200) // 4}) if "subject" in relation else None
    pairs = screened(table, samples=users, **relation).pairs()
    assert pairs.pvalue.isna().tolist() == pairs.pearson.isna().tolist() == [False, True, False]


def test_too_few_subjects_for_their_covariates_are_pointed_out():
    rng = np.random.default_rng(10)
    table, donor = related.donors(rng, [30] * 8, 8)
    result = screened(
        table.assign(donor=donor, sick=donor % 2), covariates="v0,v1,v2,v3", target="sick"
    )
    assert result.pairs().pvalue.isna().all()
    assert "8 subjects are too few" in result.summary()


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """A scan of siblings. Traits have causes on chromosomes 1 to 3, and X follows sex."""
    rng, path = np.random.default_rng(11), tmp_path_factory.mktemp("families") / "siblings.bed"
    dosages, chromosome, family = related.siblings(rng, 25, 16, 6, 600)
    sex = rng.integers(1, 3, len(family))
    dosages[:, chromosome == 6] *= (sex == 2)[:, None]
    inherited = dosages[:, chromosome <= 3] @ rng.normal(size=(300, 12))
    traits = inherited / inherited.std(axis=0) + 0.7 * rng.normal(size=inherited.shape)
    traits[:, 0] += 0.7 * dosages[:, 350]
    traits[:, 1] += 2 * sex
    traits[::5, 2] = np.nan
    ids = [f"mouse{k}" for k in range(len(family))]
    names = np.where(chromosome == 6, "X", chromosome)
    about = {
        "fid": family + 1,
        "iid": ids,
        "sex": sex,
        "chromosome": names,
        "bp_position": np.arange(600) + 1,
    }
    bed_reader.to_bed(path, dosages.astype("f4"), about)
    return path, pd.DataFrame(traits, ids).add_prefix("t")


def _on(pairs, first, last):
    return pairs[pairs.x.astype(str).str[3:].astype(int).between(first + 1, last + 1)]


def _inflation(pairs):
    return chi2.isf(_on(pairs, 400, 499).pvalue.median(), 1) / chi2.isf(0.5, 1)


def test_relatives_inflate_nothing_and_a_cause_is_found(families):
    pairs = screened(families[0], against=families[1]).pairs()
    plain = screened(families[0], against=families[1], independent_samples=True).pairs()
    assert 0.75 < _inflation(pairs) < 1.25 < 2 < _inflation(plain)
    assert _on(pairs, 350, 350).pvalue.iloc[0] < 1e-4
    on_x = [_on(found[found.y == "t1"], 500, 599).pvalue.median() for found in (pairs, plain)]
    assert on_x[0] > 0.2 > 1e-4 > on_x[1]


@pytest.mark.parametrize("relation", ["subject", "time"])
def test_x_is_adjusted_for_sex_among_subjects_and_in_time(families, relation):
    rng, traits = np.random.default_rng(13), families[1][["t1"]]
    if relation == "subject":
        traits = pd.concat([traits + rng.normal(size=traits.shape) for _ in range(2)])
    options = {"subject": "index"} if relation == "subject" else {"time": "rows"}
    found = screened(families[0], against=traits, include="sid5??", **options)
    assert found.manifest.sampling.sex
    assert _on(found.pairs(), 500, 599).pvalue.median() > 0.1


def test_the_indicator_of_a_variant_takes_the_design_of_its_chromosome():
    variables = pd.DataFrame(
        {
            "source": ["table"] * 6 + ["against"] * 2,
            "kind": ["numeric", "categorical"] * 4,
            "is_variant": [True, False] * 3 + [False] * 2,
            "gaps_of": [None, "a", None, "b", None, "c", None, "trait"],
            "chromosome": [*"1122XXXX"],
        }
    )
    genome = Genome.of(variables, 6, Relations(kinship_from_genotypes=True, sex=np.ones(1)))
    assert genome.design.tolist() == [1, 1, 2, 2, *[genome.design_of_x] * 2, 0, 0]
    assert genome.markers.tolist() == [0, 2]


def test_genotypes_may_be_the_second_table(families):
    pairs = screened(families[1], against=families[0], max_q=0.01).pairs()
    assert ["t0", "sid351"] in pairs[["x", "y"]].to_numpy().tolist()


def test_plan_takes_every_kind_of_relation(families):
    panel = related.panel(np.random.default_rng(12), "AR 0.9", 5, 30, 6)
    assert hsicscreen.plan(panel).n_pairs == 15
    assert hsicscreen.plan(families[0], against=families[1]).seconds > 0


def test_too_few_subjects_for_their_times_are_not_blamed_on_covariates():
    table = pd.DataFrame(np.random.default_rng(15).normal(size=(90, 3)))
    result = screened(table.assign(donor=np.arange(90) // 30), time="rows")
    assert "3 subjects are too few to allow for their different times" in result.summary()
