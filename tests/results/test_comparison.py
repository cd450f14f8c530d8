import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hsicscreen
from building import screened
from hsicscreen import InputError, compare
from hsicscreen.cli import main
from hsicscreen.results.comparison import joining

CHANGES = {("a", "line"): "weaker", ("b", "bowl"): "weaker", ("c", "turned"): "reversed"}


def table(seed, n=800, is_changed=False):
    rng = np.random.default_rng(seed)
    (a, b, c, d, other), noise = rng.normal(size=(2, 5, n))
    is_rare, scale = rng.random(n) < 0.01, 1 / np.abs(noise[4])
    columns = {
        "a": a,
        "line": (other if is_changed else a) + noise[0] / 2,
        "b": b,
        "bowl": (rng.normal(size=n) if is_changed else b) ** 2 + noise[1] / 2,
        "c": c,
        "turned": (-c if is_changed else c) + noise[2],
        "heavy": d * scale,
        "tails": (d + noise[3]) * scale,
        "sign": np.where(d > 0, "up", "down"),
        "rare": is_rare * 1.0,
        "rarer": is_rare * rng.integers(2, size=n),
    }
    return pd.DataFrame(columns)


def changes(comparison):
    return {(x, y): change for x, y, change in comparison.pairs[["x", "y", "change"]].to_numpy()}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return screened(table(0), out=tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    """Its variables come in the other order."""
    return screened(table(1, is_changed=True).iloc[:, ::-1], out=tmp_path_factory.mktemp("new"))


def test_dependence_that_is_removed_added_or_reversed_is_found(old, new):
    assert changes(compare(old, new)) == CHANGES
    assert sorted(changes(compare(new, old)).values()) == ["reversed", "stronger", "stronger"]


@pytest.mark.parametrize("cut", [{}, {"max_q": 0.05}, {"top_k": 1}])
def test_a_smaller_sample_in_other_units_is_no_change_however_it_is_cut(old, cut):
    sample = table(2, 200).sort_values("sign", ascending=table(0).sign[0] == "down", kind="stable")
    sample["line"] *= 1000
    found = compare(old, screened(sample.iloc[::-1], independent_samples=True, **cut))
    assert found.n_pairs_compared >= 36
    assert not found.changed


@pytest.mark.parametrize("cut", [{"max_q": 0.05}, {"top_k": 2}])
def test_a_pair_that_was_cut_is_known_to_be_weak(old, cut):
    assert changes(compare(old, screened(table(1, is_changed=True), **cut))) == CHANGES


def test_two_categories_are_reversed_by_their_labels_and_not_by_their_order(old):
    swapped = table(0)[["heavy", "sign"]].replace({"up": "down", "down": "up"})
    assert changes(compare(old, screened(swapped))) == {("heavy", "sign"): "reversed"}


def test_a_pair_that_chance_outranked_is_not_taken_for_weak(old):
    """On its ten samples, `gappy` is the best partner of both, and then falls to --max-q."""
    after = table(5)[["c", "turned"]]
    after["gappy"] = (after.c + after.turned)[:10]
    cut = screened(after, top_k=1, max_q=1e-12)
    assert cut.pairs().empty
    assert compare(old, cut).pairs.empty


def test_pairs_that_one_screen_never_tested_have_not_changed(old):
    assert not compare(old, screened(table(3), target="a", max_q=0.05)).changed


def test_the_answer_does_not_depend_on_how_rows_are_dealt(old, new, monkeypatch):
    whole = compare(old, new)
    monkeypatch.setattr(joining, "_BUCKET_ROWS", 2)
    monkeypatch.setattr(joining, "_MOST_MARKS", 7)
    dealt = compare(old, new, n=2)
    pd.testing.assert_frame_equal(dealt.pairs, whole.pairs[:2])
    assert dealt.n_pairs_changed == 3


def test_variables_that_come_or_go_count_unless_sampling_explains_it(old):
    after = table(4).drop(columns="a").assign(e=np.arange(800) % 7, b=1.0, rarer=0, c=np.nan)
    found = compare(old, screened(after.assign(sign=after.sign == "up").astype({"sign": int})))
    assert found.variables.drop(columns="reason").to_numpy().tolist() == [
        ["e", "added", False],
        ["a", "lost", False],
        ["sign", "of another kind", False],
        ["b", "newly left out", False],
        ["c", "newly left out", False],
        ["rarer", "newly left out", True],
    ]
    assert found.changed


def test_screens_that_measure_different_things_are_refused_by_name(old):
    with pytest.raises(InputError, match=r'strata was \[\] and is \["sign"\]'):
        compare(old, screened(table(0)[["a", "b", "sign"]], strata="sign"))
    linear = screened(table(0)[["a", "b"]], kernel="linear")
    with pytest.raises(InputError, match="--kernel linear"):
        compare(linear, linear)


def test_a_screen_of_format_2_has_not_changed_from_itself():
    stored = hsicscreen.load(Path(__file__).with_name("format-2"))
    assert not compare(stored, stored.directory).changed


def test_the_command_fails_on_a_change_only_when_asked(old, new):
    def run(*arguments):
        return CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)

    assert run(old.directory, old.directory, "--fail-on-change").exit_code == 0
    plain = run(old.directory, new.directory, "-n", 1)
    assert (plain.exit_code, plain.stdout.splitlines()[-1]) == (0, "and 2 more")
    strict = run(old.directory, new.directory, "--fail-on-change", "--json")
    answer = json.loads(strict.stdout, parse_constant=pytest.fail)
    assert (strict.exit_code, answer["changed"], len(answer["pairs"])) == (1, True, 3)


def test_an_indicator_comes_by_chance_with_one_gap_but_not_with_many():
    whole = table(0, 200)[["a", "b", "c"]]
    gappy = whole.assign(a=whole.a.mask(whole.index == 0), b=whole.b.mask(whole.index % 3 == 0))
    found = compare(*(screened(each, missingness=True) for each in (whole, gappy))).variables
    assert dict(found[["name", "by_chance"]].to_numpy()) == {"a:missing": True, "b:missing": False}


def test_an_annotation_may_be_called_index():
    annotations = pd.DataFrame({"gene": ["a", "line"], "index": ["first", "second"]})
    screens = (
        screened(table(k, 300, k)[["a", "line", "b"]], annotations=annotations, top_k=1)
        for k in (0, 1)
    )
    assert changes(compare(*screens)) == {("a", "line"): "weaker"}
