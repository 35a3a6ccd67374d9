"""A classifier that has an LLM as its third stage is reported as a classifier, with the LLM's costs."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests import tiny
from textpare.reporting.comparison import Comparison
from textpare.reporting.runs import Run

STEP = {"answer": "food", "replies": ["food"], "prompt_tokens": 40, "completion_tokens": 5}


@pytest.fixture
def with_llm(trained):
    """A copy of a classifier's run, as if it had asked an LLM about the first three of its nine test rows."""
    folder = Path("run")
    shutil.copytree(trained, folder, ignore=shutil.ignore_patterns("model", "checkpoints"))
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["data"]["init_args"]["llm"] = "org/llm"
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    resources = tiny.read_json(folder / "resources.json") | {"llm": {"calls": 3}}
    (folder / "resources.json").write_text(json.dumps(resources))
    rows = tiny.read_jsonl(folder / "predictions.jsonl")
    for row in rows[:3]:
        row["trace"] = [STEP]
    (folder / "predictions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


@pytest.mark.parametrize("has_config", [True, False], ids=["fit", "test"])
def test_it_keeps_a_classifiers_figures_and_adds_calls_and_tokens(cli, trained, with_llm, has_config):
    if not has_config:
        (with_llm / "config.yaml").unlink()
    run = Run.read(with_llm)
    plain = Run.read(trained)
    assert not run.in_context and run.metric == "macro_f1"
    for figure in ("score", "network", "baseline"):
        assert run.figures[figure] == plain.figures[figure]
    assert run.figures["calls_per_row"] == pytest.approx(3 / 9)
    assert run.figures["tokens_per_row"] == pytest.approx(3 * 45 / 9)
    assert "calls_per_row" not in plain.figures
    assert "tokens a row" in cli("report", with_llm, "--output=report.html").out


def test_the_llms_flags_tell_apart_only_runs_that_have_one(trained, with_llm):
    plain = Run.read(trained)
    assert "data.shots" not in plain.settings and "data.shots" in Run.read(with_llm).settings
    assert Comparison([plain, Run.read(with_llm)]).varying_flags == ["data.llm"]


@pytest.mark.parametrize("preset", ["sicl_free", "icl"])
def test_an_in_context_model_is_known_with_its_config_and_without(fit_icl, preset):
    fit_icl(config=preset)
    assert Run.read(Path("run")).in_context
    Path("run/config.yaml").unlink()  # as in the results of `test`
    run = Run.read(Path("run"))
    assert run.in_context and run.metric == "accuracy"
