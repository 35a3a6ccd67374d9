"""Runs grouped by their settings, and the Pareto front."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from tests import tiny
from tests.reporting.parsed_page import Page
from textpare.reporting.comparison import Comparison, pareto_front
from textpare.reporting.runs import Run


def test_medians_spreads_and_changes_from_full_length(cli, variant):
    for seed, (minimized, full) in enumerate([(0.80, 0.90), (0.82, 0.90), (0.90, 0.93)]):
        variant("nouns:5", seed, minimized, 10 + 10 * seed, cached=7)
        variant("full", seed, full, 80)
    variant("nouns:5", 0, 0.5, 10, "org/large")
    printed = cli("report", "runs", "--output=report.html").out
    assert re.search(r"nouns:5 +small +3 +9 +0.8200 ±0.0529 \(-0.0800\) .* 20.0 ±10.0 \(-75%\)", printed)
    full, minimized, large = tiny.read_csv("report.csv")
    wanted = {"score": 0.82, "score_change": -0.08, "memory_mb_change": -0.75, "total_s": 30, "data_mb_change": -0.75}
    assert {name: float(minimized[name]) for name in wanted} == pytest.approx(wanted)
    assert (full["data.recipe"], full["data_mb"], large["score_change"], large["score_sd"]) == ("full", "4.0", "", "")
    page = Page("report.html")
    assert re.search(r"nouns:5\s*0.5000\s*0.8200\s*0.6600", page.text)  # by backbone, with the mean
    for title in ("Pareto front", "end to end", "Memory over time", "Confusion matrix", "Calibration"):
        assert title in page.text
    assert "mark" in page.tags and all(address.startswith("#") for address in page.addresses)
    assert "already there" in cli("report", "runs", "--output=report.html", ok=False).error
    cli("report", "runs", "--output=report.html", "--overwrite", "--no_texts")
    assert "mark" not in Page("report.html").tags


def test_only_other_seeds_on_the_same_data_are_one_row(variant):
    runs = [variant("head", seed, 0.5, 1) for seed in range(3)]
    groups = Comparison([*runs[:2], replace(runs[1]), replace(runs[2], source="changed")]).groups
    assert sorted(len(group.runs) for group in groups) == [1, 2]


def test_the_pareto_front(variant):
    figures = {"first": (0.7, 10), "last": (0.6, 20), "head": (0.8, 30), "second": (0.8, 40), "full": (0.9, 90)}
    groups = Comparison([variant(recipe, 0, *pair) for recipe, pair in figures.items()]).groups
    assert [group.name for group in pareto_front(groups, "total_s")] == ["first", "head", "full"]


def test_what_is_no_run_is_refused(cli, variant):
    Path("empty").mkdir()
    assert "no finished run" in cli("report", "empty", ok=False).error
    assert "no folder" in cli("report", "missing", ok=False).error
    (variant("head", 0, 0.5, 1).folder / "metrics.json").write_text("{")
    assert "head-0-small is damaged" in cli("report", "runs", ok=False).error


def test_a_default_share_is_the_same_setting_as_null_or_as_its_value(variant):
    def with_shares(seed, share):
        folder = variant("head", seed, 0.5, 1).folder
        config = yaml.safe_load((folder / "config.yaml").read_text())
        config["data"]["init_args"] |= {"test_share": share, "validation_share": share}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        return Run.read(folder)

    runs = [with_shares(0, None), with_shares(1, 0.1), with_shares(2, 0.3)]
    assert Comparison(runs[:2]).varying_flags == []
    assert set(Comparison(runs).varying_flags) == {"data.test_share", "data.validation_share"}
