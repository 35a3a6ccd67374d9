"""Grids from files and flags, and those of the papers."""

from pathlib import Path

import pytest

from textpare.presets import presets
from textpare.studies.grid import Grid
from textpare.training.lightning_cli import TextpareCLI

TRIALS = {"1": 54, "1_generation": 48, "2": 8, "3": 7, "4": 15, "5": 16, "6": 18, "7": 11}
GRIDS = {f"table{name}": count for name, count in TRIALS.items()} | {"figure5": 12, "figure6": 5}


def test_every_sicl_grid_is_listed_here():
    assert {name for name in presets() if name.startswith("grids/sicl")} == {f"grids/sicl_{name}" for name in GRIDS}


@pytest.mark.parametrize(("name", "count"), GRIDS.items())
def test_a_grid_has_the_papers_trials_and_parses(name, count):
    grid = Grid.read(f"grids/sicl_{name}", [], [], None, [])
    trials = list(grid)
    assert len(trials) == count
    flags = [*grid.shared.overrides, *(f"--{flag}={value}" for flag, value in trials[-1].items())]
    assert TextpareCLI("fit", list(grid.shared.configs), flags).model.backbone == "google-bert/bert-base-uncased"


def test_flags_scale_a_grid_down():
    small = ["--data.llm=small", "--data.shots=1"]
    assert len(list(Grid.read("grids/sicl_table1", [], [], None, small))) == 9
    assert len(list(Grid.read("grids/sicl_table1", [], [], None, [*small, "--data.policy=free"]))) == 7
    assert all("data.shots" not in trial for trial in Grid.read("grids/sicl_table7", [], [], None, small))


def test_a_grid_comes_from_a_file_and_flags_win():
    Path("grid.yaml").write_text(
        "config: icl\nset: {data.order: [low, high]}\nseeds: [1, 2]\n"
        "grid: {data.policy: [flat, free], data.shots: [0, 5], data.width: [2, 3], data.shortlist: [null]}"
    )
    grid = Grid.read("grid.yaml", [], ["data.shots=[1, 3]"], "7", ["--data.init_args.width", "4"])
    assert [list(cell.values()) for cell in grid] == [
        [policy, shots, "null", "7"] for policy in ("flat", "free") for shots in "13"
    ]
    settings = grid.shared.settings
    assert [settings[f"data.{name}"] for name in ("class_path", "order", "width")] == [
        "InContextData",
        '["low", "high"]',
        "4",
    ]


@pytest.mark.parametrize(("preset", "trials"), [("grids/recipes", 180), ("grids/backbones", 35)])
def test_the_papers_grids(cli, topics, preset, trials):
    assert cli("compare", "--grid", preset, "--data.train", topics, "--dry_run").out.endswith(f"\n{trials} trials.\n")
