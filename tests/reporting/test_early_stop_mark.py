"""The mark on the score of a network whose training stopped early."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests import tiny

FLAG = "--data.stop_early false"


@pytest.fixture
def copy_run(trained):
    """Return a function that copies a real run into `runs/`, with another recipe, seed and score of its network."""

    def copy(recipe, seed, network_score, stopped_early):
        folder = Path(f"runs/{recipe}-{seed}")
        shutil.copytree(trained, folder, ignore=shutil.ignore_patterns("model", "checkpoints"))
        config = yaml.safe_load((folder / "config.yaml").read_text())
        config["seed_everything"] = seed
        config["data"]["init_args"]["recipe"] = recipe
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        metrics = tiny.read_json(folder / "metrics.json")
        metrics["baseline/network/macro_f1"] = network_score
        metrics.pop("network/stopped_early", None)
        if stopped_early:
            metrics["network/stopped_early"] = 1
        (folder / "metrics.json").write_text(json.dumps(metrics))

    return copy


def test_an_early_stop_is_marked_and_explained(cli, copy_run):
    copy_run("head", 0, 0.4, stopped_early=True)
    copy_run("head", 1, 0.6, stopped_early=False)
    copy_run("first", 0, 0.75, stopped_early=False)

    _, *table_rows, footnote, _ = cli("report", "runs", "--output=report.html").out.splitlines()
    cells_by_recipe = {row.split()[0]: row.split() for row in table_rows}
    assert "0.5000*" in cells_by_recipe["head"]
    assert "0.7500" in cells_by_recipe["first"]
    assert footnote.startswith("* ") and FLAG in footnote

    page = Path("report.html").read_text(encoding="utf-8")
    assert "<td>0.5000*</td>" in page and "<td>0.7500</td>" in page
    assert page.count(footnote) == 1

    records = tiny.read_csv("report.csv")
    assert {record["data.recipe"]: record["network_stopped_early"] for record in records} == {"head": "1", "first": "0"}
    assert {record["network"] for record in records} == {"0.5", "0.75"}


def test_without_an_early_stop_there_is_no_mark(cli, copy_run):
    copy_run("head", 0, 0.75, stopped_early=False)
    printed = cli("report", "runs", "--output=report.html").out
    assert "*" not in printed
    assert FLAG not in Path("report.html").read_text(encoding="utf-8")
