"""`search`: ranking recipes by the proxy and by real trials."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import textpare
from tests import tiny
from tests.tiny import read_json, score_rows
from textpare.commands.search import parser
from textpare.context.annotation import Annotator
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import Recipe
from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.runs.run_folder import RunFolder
from textpare.storage import write_json
from textpare.studies.proxy import Proxy
from textpare.studies.study import Outcome
from textpare.studies.trials import SharedSettings
from textpare.tasks.classes import Classification
from textpare.tasks.metrics import score
from textpare.tasks.predictor import Predictor
from textpare.text.budget import Budget
from textpare.training import search as searching
from textpare.training.evaluation import write_answers


def buried_rows(count):
    """Only the last sentence tells the label."""
    rows = tiny.topic_rows(count, filler=2)
    return [
        row | {"text": "Some day we it was. " + "The day was very good. " * 9 + row["text"].title()} for row in rows
    ]


def test_the_proxy_reads_what_the_minimizer_keeps_and_ranks_the_telling_recipe_first(pipeline):
    rows = [Example(**row) for row in buried_rows(60)]
    budget = Budget(tiny.wordpiece(), 16)
    embeddings = np.random.default_rng(0).normal(size=(300, 8))
    task = Classification(sorted({row.label for row in rows}))
    proxy = Proxy(rows[:45], rows[45:], task, budget, embeddings, Annotator(str(pipeline)))
    ranking = proxy.rank(["first", "head", "second+adjectives:1", "last", "first+last+tfidf:3"])
    assert set(list(ranking)[:2]) == {"last", "first+last+tfidf:3"}
    assert ranking["last"] > 0.9 > 0.4 > ranking["head"]
    minimizer = Minimizer(Recipe.parse("first+last+tfidf:3"), budget).fitted([row.text for row in rows[:45]])
    minimized = budget.encode(minimizer.minimize([row.text for row in rows]))
    assert proxy.tokens(minimizer.recipe) == [ids[1:-1] for ids in minimized]
    assert list(
        Proxy(rows[:45], rows[45:], task, budget, embeddings, proxy.annotator).rank(["nouns:3", "head"], 0)
    ) == ["head"]


def test_search_ranks_on_validation_rows_and_leaves_an_ordinary_run(cli, backbone):
    flags = tiny.fit_flags(backbone, tiny.write_csv("buried.csv", buried_rows(150)))
    flags += ["--data.max_tokens=16", "--data.blend=false", "--data.batch_size=4", "--model.learning_rate=0.01"]
    result = cli("search", *flags, "--model.freeze=null", "--recipes=first,second,last", "--max_trials=4")
    run = Path("runs/buried-search")
    search = tiny.read_json(run / "search.json")
    ranking = {row["recipe"]: row for row in search["ranking"]}
    assert {name for name, row in ranking.items() if row["folder"]} == {"evidence", "head", "head+tail", "last"}
    assert (ranking["head"]["trial"], ranking["first"]["trial"]) == ("stopped at 33% of its steps", "not tried")
    metrics = tiny.read_json(run / "metrics.json")
    assert ranking[search["leader"]]["val/macro_f1"] == max(
        row["val/macro_f1"] or 0 for row in ranking.values() if row["folder"]
    )
    assert (
        metrics["val/macro_f1"] == ranking[search["winner"]]["val/macro_f1"]
        and ranking["evidence"]["trial"] == "finished"
    )
    assert ranking["linear baseline"]["val/macro_f1"] == metrics["val/baseline/linear/macro_f1"]
    assert (
        yaml.safe_load((run / "config.yaml").read_text())["data"]["init_args"]["recipe"] == search["winner"] != "head"
    )
    assert textpare.load(run).predict([buried_rows(1)[0]["text"]])[0].prediction == "food"
    assert "15 test rows" in result.out and "15 test rows" in cli("test", "--run", run).out
    assert "finished run" in cli("search", *flags, "--run", run, ok=False).error  # under other settings
    again = cli("search", *flags, "--model.freeze=null", "--recipes=first,second,last", "--max_trials=4")
    assert "running" not in again.err and again.out == result.out and (run / "evals/test-1").is_dir()


def test_a_sample_of_the_rows_rules_out_half_of_many_recipes(backbone, monkeypatch):
    monkeypatch.setattr(searching, "_SCREENED_ROWS", 40)
    flags = [*tiny.fit_flags(backbone, tiny.write_csv("buried.csv", buried_rows(150))), "--data.validation_share=0.4"]
    search = searching.Search(SharedSettings([], flags), parser().parse_args([]), None)
    scores = search._rank(["head"], ["first", "last", "second", "first+last"], 1)
    assert {name for name, score in scores.items() if score is None} == {"first", "second"} and len(scores) == 5


@pytest.mark.parametrize(
    ("strategy", "rights", "winner", "folds", "words"),
    [
        ("exhaustive", {"evidence": [80], "head": [82]}, "evidence", 0, "cannot tell them apart. So evidence is kept"),
        ("exhaustive", {"evidence": [50], "head": [88]}, "head", 0, "clear of the noise"),
        ("exhaustive", {"evidence": [78] * 5, "head": [84] * 5}, "head", 4, "on 360 rows, which is clear"),
        ("exhaustive", {"evidence": [78] * 5, "head": [84, 78, 77, 79, 78]}, "evidence", 4, "cannot tell"),
        ("paper", {"evidence": [80], "head": [82]}, "head", 0, "cannot tell them apart. The paper's rule"),
    ],
)
def test_the_default_is_left_only_for_a_clear_gain(cli, backbone, monkeypatch, strategy, rights, winner, folds, words):
    """Each trial has so many of 90 rows right, fold by fold. The default is right on two rows where the others err."""
    seen = set()

    class Model(Predictor):
        task = Classification(["a", "b"])

    model = Model()

    def run(_, cells):
        for cell in cells:
            flags = dict(word[2:].split("=", 1) for word in cell.command if "=" in word)
            seen.add(fold := int(flags.get("data.validation_fold", 0)))
            right = rights.get(flags["data.recipe"], [40])[fold]
            shift = 2 * (flags["data.recipe"] == "evidence")
            rows = [Example(f"row {index} of fold {fold}", "ab"[index % 2]) for index in range(90)]
            answers = [
                Prediction("ab"[(index + ((index + shift) % 90 >= right)) % 2], 1.0, baselines={"linear": "a"})
                for index in range(90)
            ]
            metrics = score(rows, answers, "val", model.task)
            write_answers(RunFolder(cell.folder).held_out, model, rows, answers)
            write_json(
                RunFolder(cell.folder).metrics, metrics | {f"val/{key}": value for key, value in metrics.items()}
            )
        return [Outcome(cell, "finished") for cell in cells]

    monkeypatch.setattr(searching.Study, "run", run)
    flags = tiny.fit_flags(backbone, tiny.write_csv("rows.csv", tiny.topic_rows(900)))
    result = cli("search", *flags, "--run=found", f"--strategy={strategy}", "--max_trials=5")
    assert (tiny.read_json("found/search.json")["winner"], max(seen)) == (winner, folds) and words in result.out


def test_search_ranks_scores_by_their_error(cli, backbone):
    flags = [
        *tiny.fit_flags(backbone, tiny.write_csv("stars.csv", score_rows(120))),
        "--data.task=regression",
        "--run=run",
    ]
    cli("search", *flags, "--max_trials=3", "--recipes=head", "--strategy=exhaustive")
    errors = [row["val/mse"] for row in read_json("run/search.json")["ranking"]]
    assert errors == sorted(errors) and len(errors) == 4
