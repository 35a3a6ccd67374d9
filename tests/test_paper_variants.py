"""Table 7's cheap variants, and the grids of the SICL paper."""

import re

import pytest

from tests import tiny
from tests.tiny import read_json, read_jsonl
from textpare.presets import presets
from textpare.studies.grid import Grid
from textpare.training.lightning_cli import TextpareCLI

FOUR = ["--data.train=four.csv", "--data.order=[food, sport, tech, travel]", "--data.one_prompt=true"]
TRIALS = {"1": 54, "1_generation": 48, "2": 8, "3": 7, "4": 15, "5": 16, "6": 18, "7": 11}
GRIDS = {f"table{name}": count for name, count in TRIALS.items()} | {"figure5": 12, "figure6": 5}


@pytest.mark.parametrize("form", ["{letter}, {label}", "It is {label}."])
def test_one_prompt_answers_both_questions_in_one_call(form, fit_icl, server):
    tiny.write_csv("four.csv", tiny.topic_rows(80, tuple(tiny.TOPICS)))
    server.script = lambda asked: form.format(letter=asked.answer_for(label := tiny.topic_of(asked.text)), label=label)
    assert "Total: about 16 LLM calls (at most 16)" in fit_icl(*FOUR).err  # half of them the flat baseline's
    assert read_json("run/metrics.json")["test/accuracy"] == 1 and len(server.asked) == 16
    assert all(
        len(re.findall("Answer: (?:A, (?:food|sport)|B, (?:tech|travel))", one.prompt)) == 5 for one in server.asked[:8]
    )
    for row in read_jsonl("run/predictions.jsonl"):
        group, final = row["trace"]
        assert row["label"] in group["narrowed_to"]["labels"] and (final["answer"], final["replies"]) == (
            row["label"],
            [],
        )


def test_one_prompt_scores_a_range_and_has_a_confidence(cli, backbone, llms):
    rows = [{"text": row["text"], "label": number % 21 / 4} for number, row in enumerate(tiny.topic_rows(40))]
    flags = [*tiny.fit_flags(backbone, tiny.write_csv("scores.csv", rows)), f"--data.embedder={backbone}"]
    cli("fit", "--config=paper/sicl_free_2m", *flags, f"--data.llm={llms['t5']}", "--data.answering=score", "--run=run")
    for row in read_jsonl("run/predictions.jsonl"):
        part = row["trace"][0]["narrowed_to"]
        assert part["low"] <= row["prediction"] <= part["high"] and 0 < row["confidence"] <= 1
        assert float(row["trace"][0]["replies"][0].partition(", ")[2]) == row["prediction"]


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


def test_another_llm_is_not_sent_to_the_grids_server(cli, topics):
    flags = ["compare", "--grid=grids/sicl_table3", "--data.train", topics, "--dry_run"]
    assert "send your rows to https://api.openai.com" in cli(*flags).out
    assert "send your rows" not in cli(*flags, "--data.llm=google/flan-t5-small").out


def test_a_fixed_axis_keeps_the_settings_that_go_with_its_value(cli, topics):
    flags = ["--grid=grids/sicl_table2", "--data.train", topics, "--data.shots=5", "--data.width=4", "--dry_run"]
    assert cli("compare", *flags).out.splitlines() == ["width=4 depth=2", "width=4 depth=3", "2 trials."]
