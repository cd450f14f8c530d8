import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hsicscreen
from hsicscreen.results.methods import methods_paragraph
from pages import Page, read

NAMES = {"<u>a</u>", "$x_1$", "=1+1", "基因"}


@pytest.fixture(scope="module")
def report(result):
    return result.report()


def test_report_holds_every_plot_and_points_nowhere_else(report):
    page = read(report)
    assert len(page.pictures) == 8
    links = page.links + re.findall(r'href="([^"]*)"', "".join(page.pictures))
    assert all(link.startswith(("data:", "#")) for link in links)
    assert "script" not in page.tags


def test_names_stay_text_in_the_page_and_its_pictures(report):
    page = read(report)
    assert "u" not in page.tags
    assert set(page.texts) >= NAMES
    drawn = {text for svg in page.pictures for text in ElementTree.fromstring(svg).itertext()}
    assert drawn >= NAMES


def test_report_holds_no_sample_ids_or_folders(report, result):
    page = read(report)
    everything = page.text + "".join(page.pictures)
    assert "patient" not in everything
    assert str(result.directory.parent) not in everything
    assert "individual values" in page.text


def test_report_lists_what_was_left_out_and_what_was_done(report, result):
    text = read(report).text
    assert "Variables left out" in text
    assert "We tested 77 pairs among 13 variables in 200 samples" in text
    assert "delta kernel" in text
    assert "1 × 1, 2 × 2, 4 × 1, 1 × 4, 4 × 4, 12 × 1 and 1 × 12" in text
    assert "had weight 0.9 and" in text
    assert "For these, numeric variables were given a Gaussian kernel" in text
    assert "multiscale test of ranks; nhsic from the gaussian kernel" in text
    assert f"{result.manifest.n_discoveries} pairs had q ≤ 0.05" in text


def test_a_single_kernel_is_described_as_the_test_itself(study):
    result = hsicscreen.screen(study.iloc[:, :3], kernel="laplace", ranks=True, progress=False)
    methods = methods_paragraph(result.manifest, result.stored.kept)
    assert "Numeric variables were ranked and given a Laplace kernel, with each" in methods
    assert "polynomials" not in methods
    assert "biased estimator, laplace kernel" in result.summary()


def test_mostly_significant_screen_points_to_strata(nothing):
    rng = np.random.default_rng(0)
    batched = pd.DataFrame(rng.normal(size=(60, 6)) + 3 * (np.arange(60)[:, None] % 2))
    result = hsicscreen.screen(batched, progress=False)
    assert "--strata or --covariates" in read(result.report()).text
    text = read(nothing.report()).text
    assert "--strata" not in text
    assert "No pair is a discovery" in text


def test_report_without_its_input_says_what_is_missing(moved):
    page = read(moved.report())
    assert "moved.parquet is no longer" in page.text
    assert len(page.pictures) == 5
    assert "$x_1$" in page.texts


@pytest.mark.filterwarnings("error::RuntimeWarning:hsicscreen.results")
def test_report_takes_extreme_values_and_names_the_covariates_of_a_pattern():
    x, noise, first, second = np.random.default_rng(0).normal(size=(4, 100))
    table = pd.DataFrame({"huge": 3e307 * x, "tiny": 1e-300 * (x + noise / 3)})
    result = hsicscreen.screen(
        table.assign(PC1=first, PC2=second), covariates="*PC*", progress=False
    )
    assert result.top()["fragile"].tolist() == [False]
    page = read(result.report())
    assert "adjusted for PC1, PC2." in page.text
    assert "*PC*" not in page.text
    assert "huge / 1e307" in "".join(page.pictures)


def test_chromium_shows_every_picture_and_fetches_nothing(report, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    # The report allows no script, so a page around it reports what the browser made of it.
    (tmp_path / "frame.html").write_text(
        f"""<iframe src="{report.as_uri()}" width="1100" height="800"></iframe><script>
        onload = () => {{
          const view = frames[0], page = view.document;
          document.body.textContent = JSON.stringify({{
            widths: [...page.images].map(image => image.naturalWidth),
            fetched: view.performance.getEntriesByType("resource").map(entry => entry.name),
            overflow: page.documentElement.scrollWidth > view.innerWidth,
            cells: [...page.querySelectorAll("td")].map(cell => cell.innerText),
          }});
        }}</script>""",
        encoding="utf-8",
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
        "--enable-logging=stderr",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    browser = subprocess.run(
        [
            chromium,
            *flags,
            f"--user-data-dir={tmp_path}/profile",
            f"{tmp_path.as_uri()}/frame.html",
        ],
        capture_output=True,
        encoding="utf-8",
        check=True,
        timeout=120,
    )
    seen = json.loads(Page(browser.stdout).text)
    assert len(seen["widths"]) == 8
    assert all(seen["widths"])
    assert seen["fetched"] == []
    assert "Content Security Policy" not in browser.stderr
    assert not seen["overflow"]
    assert set(seen["cells"]) >= NAMES


def test_the_strongest_pair_may_have_more_categories_than_one_pair_can_be_tested_with(tmp_path):
    level = np.arange(3300) % 1100
    table = pd.DataFrame({"zip": [f"z{k}" for k in level], "rate": np.sin(level)})
    result = hsicscreen.screen(table, independent_samples=True, progress=False)
    assert "zip" in read(result.report(tmp_path / "report.html")).texts


def test_settings_give_the_values_that_where_kept(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2))).assign(site=[*"abc"] * 20)
    result = hsicscreen.screen(table, tmp_path, where="site=a,b", progress=False)
    page = result.report().read_text(encoding="utf-8")
    assert "<span>where</span> site=a, b" in page
    assert "samples_layout" not in page
