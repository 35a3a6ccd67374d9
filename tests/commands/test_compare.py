"""`compare` with real trials, and mistakes in the flags of a study."""

from pathlib import Path

import pytest

from tests import tiny
from textpare.commands.compare import _check_flags
from textpare.studies.grid import Grid


def test_another_llm_is_not_sent_to_the_grids_server(cli, topics):
    flags = ["compare", "--grid=grids/sicl_table3", "--data.train", topics, "--dry_run"]
    assert "send your rows to https://api.openai.com" in cli(*flags).out
    assert "send your rows" not in cli(*flags, "--data.llm=google/flan-t5-small").out


def test_a_fixed_axis_keeps_the_settings_that_go_with_its_value(cli, topics):
    flags = ["--grid=grids/sicl_table2", "--data.train", topics, "--data.shots=5", "--data.width=4", "--dry_run"]
    assert cli("compare", *flags).out.splitlines() == ["width=4 depth=2", "width=4 depth=3", "2 trials."]


def test_compare_checks_its_flags_before_the_first_trial(cli, topics, caplog):
    compare = ["compare", "--config=icl", "--data.train", topics]
    assert "--data.shots" in cli(*compare, "--seeds=1,2", "--data.shotz=2", ok=False).error
    assert "--data.shots" in cli(*compare, "--grid=data.shotz=1,2", ok=False).error
    assert "--data.shots" in cli(*compare, "--grid=data.shotz=1,2", "--dry_run", ok=False).error
    assert "2 trials" in cli(*compare, "--grid=data.shots=1,2", "--data.train=later.csv", "--dry_run").out
    assert not list(Path().glob("runs/*/trials"))
    _check_flags(Grid.read(None, ["sicl_driven"], ["data.policy=free"], None, ["--data.one_prompt=true"]))
    _check_flags(Grid.read(None, ["icl"], ["data.groups=summed,sumed"], None, []))
    assert [record.getMessage()[:43] for record in caplog.records if record.name == "textpare"] == [
        "The trials with data.groups=sumed will fail"
    ]


def test_compare_runs_a_grid_once_and_goes_on_past_a_failure(cli, backbone, topics):
    flags = [*tiny.fit_flags(backbone, topics), "--data.max_tokens=8", "--run=grid", "--grid=data.recipe=nonsense,head"]
    result = cli("compare", *flags, "--seeds=1,2", "--workers=2")
    assert "2 of 4 trials failed" in result.out and "no feature 'nonsense'" in result.out
    first, second = (folder.parent for folder in Path("grid/trials").glob("*/metrics.json"))
    assert (first / "splits/test.parquet").read_bytes() == (second / "splits/test.parquet").read_bytes()
    assert (first / "metrics.json").read_text() != (second / "metrics.json").read_text()
    again = cli("compare", *flags[:-1], "--data.recipe=head", "--seeds=2,1", "--trainer.log_every_n_steps=5")
    assert "running" not in again.err
    assert again.out.splitlines()[:2] == result.out.splitlines()[:2]
    assert again.out.splitlines()[1].split()[:2] == ["2", "9"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare", "Name what to compare"),
        ("compare --grid data.recipe", "has no values"),
        ("compare --grid data.recipe=head first", "belongs to no flag"),
        ("compare --grid data.recipe=head --data.recipe full", "in the grid too"),
        ("compare --seeds a,b", "whole numbers"),
        ("compare --grid classifier", "goes after --config"),
        ("compare --seeds 1 --storage nonsense", "Check --storage"),
        ("fit --config grids/recipes", "is a grid"),
        ("search --recipes rak:5", "Did you mean 'rake'"),
        ("search --config icl", "finds a classifier's recipe"),
        ("search --data.validation_share 0", "ranks on validation rows"),
    ],
)
def test_a_mistake_is_one_message(cli, topics, arguments, message):
    assert message in cli(*arguments.split(), "--data.train", topics, ok=False).error
