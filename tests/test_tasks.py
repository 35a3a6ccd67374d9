"""Tags, scores, pairs, rows of no class, and few or no labels."""

import json
import random
import re
import shlex
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import f1_score, mean_absolute_error
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer

import textpare
from tests import tiny
from tests.tiny import FILLER, TOPICS, read_csv, read_json, read_jsonl, score_rows, tag_rows
from textpare.data.example import Example
from textpare.data.splits import draw
from textpare.datamodules.minimized import MinimizedData
from textpare.tasks.tags import Tagging


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def pair_rows(count, filler=3):
    chance, rows = random.Random(0), []
    for number in range(count):
        first, second = chance.sample(sum(TOPICS.values(), []), 2)
        texts = [
            " ".join([word, *chance.choices(FILLER, k=filler)]) for word in (first, first if number % 2 else second)
        ]
        rows.append({"text": texts[0], "text_pair": texts[1], "label": "same" if number % 2 else "other"})
    return rows


TAGS = tag_rows(120)
NAMES = ["food", "sport", "tech"]
SPELLINGS = {
    "json": (lambda tags: {"label": json.dumps(tags)}, {}),
    "python": (lambda tags: {"label": str(tags)}, {}),
    "numpy": (lambda tags: {"label": str(np.array(tags))}, {}),
    **{
        mark: (lambda tags, mark=mark: {"label": mark.join(tags)}, {"task": "multi_label"})
        for mark in (";", " | ", ", ", "#")
    },
    "columns": (lambda tags: {name: int(name in tags) for name in NAMES}, {"label_column": "food,sport,tech"}),
    "crosses": (lambda tags: {name: "x" * (name in tags) for name in NAMES}, {"label_column": NAMES}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_tags_gives_the_same_rows(spelling):
    cells, flags = SPELLINGS[spelling]
    tiny.write_csv("tags.csv", [{"text": row["text"]} | cells(row["label"]) for row in TAGS])
    found, wanted = (
        MinimizedData(train="tags.csv", **flags).dataset,
        MinimizedData(train=write_jsonl("tags.jsonl", TAGS)).dataset,
    )
    assert (found.task, found.labels, found.train, found.test) == (
        "multi_label",
        tuple(NAMES),
        wanted.train,
        wanted.test,
    )
    assert len(found.train + found.validation + found.test) == 120 and () in found.labels_in("train")


@pytest.mark.parametrize("spelling", [";", "#", "columns"])
def test_tags_that_need_a_flag_name_it(spelling, fit):
    tiny.write_csv("tags.csv", [{"text": row["text"]} | SPELLINGS[spelling][0](row["label"]) for row in TAGS])
    advice = re.search(r"[Pp]ass (--data\.\w+) ([\w,]+)", fit("--data.train=tags.csv", ok=False).error).groups()
    assert (
        "Read 120 of 120" in (notices := fit("--data.train=tags.csv", *advice, "--dry_run").err)
        and "multi_label" in notices
    )


@pytest.mark.parametrize(
    "labels", [["Sci/Tech", "C#", "C"], ["Food, drink", "Sport", "Science, tech"], ["a;b", "a;c", "d;e"]]
)
def test_a_name_with_a_mark_in_it_stays_one_label(labels):
    tiny.write_csv("rows.csv", tiny.topic_rows(60, labels))
    assert MinimizedData(train="rows.csv").dataset.labels == tuple(sorted(labels))


def test_a_rare_tag_is_on_every_side():
    rows = [Example(f"text {at}", ("common", f"rare{at % 9}") if at < 27 else ("common",)) for at in range(500)]
    for split in draw(rows, {"test": 0.1, "validation": 0.1}, seed=0).values():
        assert len({tag for row in split for tag in row.label}) == 10


def test_a_rare_tags_threshold_is_steady():
    generator, thresholds = np.random.default_rng(0), []
    for _ in range(20):
        scores = generator.normal(size=(400, 6)) * 2 + [-3, -3, -3, -3, -3, -7]
        thresholds.append(
            Tagging(list("abcdef")).fitted(scores, (generator.random(scores.shape) < expit(scores)) * 1.0).thresholds
        )
    assert np.std(thresholds, axis=0)[-1] < 0.5 and -1.5 < np.mean(thresholds) < 0


def test_tags_through_every_verb(fit, cli):
    summary = fit("--data.train", write_jsonl("tags.jsonl", tag_rows(300, filler=100)), "--data.max_tokens=20").out
    metrics, rows = read_json("run/metrics.json"), read_jsonl("run/predictions.jsonl")
    truth, found = (
        MultiLabelBinarizer(classes=NAMES).fit_transform([row[name] for row in rows])
        for name in ("label", "prediction")
    )
    for average in ("micro", "macro"):
        assert 0.8 < metrics[f"test/{average}_f1"] == pytest.approx(f1_score(truth, found, average=average))
        assert f"difference/linear/{average}_f1_low" in metrics
    assert re.search(r"tag +rows +precision", summary) and "cascade/network_share" in metrics
    text = " ".join(TOPICS["food"] * 4 + FILLER * 5 + ["robot", "chip"] + FILLER)
    assert {"food", "tech"} == {
        tiny.topic_of(word) for word in textpare.load("run").predict([text])[0].text.split() if word not in FILLER
    }
    cli("export", "--run=run", "--output=made")
    for output in ("out.csv", "out.parquet", "out.xlsx"):
        cli("predict", "--run=made", "--input=run/splits/test.parquet", "--output", output)
        cli("test", "--run=run", "--input", output, "--label_column=prediction")
    wanted = [row["prediction"] for row in rows]
    assert (
        [json.loads(row["prediction"]) for row in read_csv("out.csv")]
        == pq.read_table("out.parquet")["prediction"].to_pylist()
        == wanted
    )
    assert [read_json(path)["test/micro_f1"] for path in Path("run/evals").glob("*/metrics.json")] == [1, 1, 1]
    cli("report", "run", "--output=page.html")
    assert "By tag" in Path("page.html").read_text()


@pytest.mark.parametrize("preset", ["classifier", "fast"])
def test_scores_through_every_verb(preset, fit, cli):
    tiny.write_csv("stars.csv", score_rows(300))
    assert "Task: classification" in fit("--data.train=stars.csv", "--dry_run").err
    assert "Spearman" in fit("--config", preset, "--data.train=stars.csv", "--data.task=regression").out
    metrics, rows = read_json("run/metrics.json"), read_jsonl("run/predictions.jsonl")
    truth, found = ([row[name] for row in rows] for name in ("label", "prediction"))
    assert 0.9 < metrics["test/pearson"] == pytest.approx(pearsonr(truth, found)[0])
    assert metrics["test/spearman"] == pytest.approx(spearmanr(truth, found)[0])
    assert metrics["test/mae"] == pytest.approx(mean_absolute_error(truth, found))
    cli("export", "--run=run", "--output=made")
    assert [one.prediction for one in textpare.load("made").predict([row["text"] for row in rows])] == pytest.approx(
        found, abs=1e-3
    )
    assert [
        one.prediction
        for one in textpare.load("run").predict([" ".join(TOPICS[name] * 3) for name in ("sport", "food")])
    ] == [1, 5]
    cli("report", "run", "--output=page.html")


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlnet"])
def test_pairs_share_the_budget_and_export(kind, fit, cli):
    tiny.write_csv("pairs.csv", pair_rows(200))
    fit(
        "--data.train=pairs.csv",
        f"--model.backbone={tiny.encoder(Path(kind), kind)}",
        "--data.max_tokens=24",
        "--data.recipe=head",
    )
    assert read_json("run/metrics.json")["test/accuracy"] > 0.85
    cli("export", "--run=run", "--output=made")
    pairs = [("soup", "the goal " * 50), ("the goal " * 50, "a chip " * 50), ("soup", None)]
    found, exported = (textpare.load(folder).predict(pairs, cascade=False) for folder in ("run", "made"))
    assert [one.confidence for one in exported] == pytest.approx([one.confidence for one in found], abs=1e-4)
    budget = textpare.load("run").second.minimizer.budget
    assert all(22 <= len(ids) <= 24 for ids in budget.encode([tuple(one.text.split(" | ")) for one in found[:2]]))
    assert found[0].text.startswith("soup | the goal") and "a chip" in found[1].text and found[2].status == "empty_text"


@pytest.mark.parametrize("preset", ["classifier", "fast"])
def test_a_row_of_no_class_is_flagged_and_few_others_are(preset, fit, cli):
    fit(
        "--config",
        preset,
        "--data.train",
        tiny.write_csv("rows.csv", tiny.topic_rows(400, filler=3)),
        "--data.validation_share=0.4",
    )
    cli("export", "--run=run", "--output=made", "--int8")
    strange = [{"text": " ".join(TOPICS["travel"][at:] + ["zq", "xj"])} for at in range(5)]
    tiny.write_csv(
        "new.csv", strange + [{"text": row["text"]} for row in tiny.topic_rows(300, filler=3, seed=1)] + [{"text": ""}]
    )
    for folder in ("run", "made"):
        cli("predict", "--run", folder, "--input=new.csv", "--output=out.csv", "--overwrite", "--out_of_scope")
        *rows, empty = read_csv("out.csv")
        assert {(row["status"], row["prediction"]) for row in rows[:5]} == {("out_of_scope", "")}
        assert (
            0.01 < np.mean([row["status"] == "out_of_scope" for row in rows[5:]]) < 0.12
            and empty["status"] == "empty_text"
        )


@pytest.mark.parametrize("preset", ["classifier", "fast"])
def test_few_labels_all_train_and_names_and_descriptions_count(preset, fit):
    tiny.write_csv("few.csv", tiny.topic_rows(15, ["food", "sport", "hotel_beach"], filler=2))
    result = fit("--config", preset, "--data.train=few.csv", "--data.descriptions={food: ticket flight}")
    assert "15 train, 0 validation, 0 test" in result.err and "cross-validated" in result.out
    assert read_json("run/metrics.json")["val/rows"] == 15
    assert [one.baselines["linear"] for one in textpare.load("run").predict(["beach hotel", "flight ticket"])] == [
        "hotel_beach",
        "food",
    ]
    assert " 0 validation" not in fit("--data.train=few.csv", "--data.few_labels=false", "--dry_run", "--run=other").err


def test_names_alone_give_a_model_and_no_score(fit_icl, cli, server):
    tiny.write_csv("raw.csv", [{"text": row["text"]} for row in tiny.topic_rows(30)])
    for number, train in enumerate(["null", "raw.csv"]):
        summary = fit_icl(
            "--data.labels=[food, sport, tech]", f"--data.train={train}", f"--run={number}", config="icl"
        ).out
        assert "No score could be measured" in summary and not any(
            "/" in name for name in read_json(f"{number}/metrics.json")
        )
        cli("test", f"--run={number}", "--input=topics.csv")
        assert read_json(f"{number}/evals/test-1/metrics.json")["test/accuracy"] > 0.9


@pytest.mark.parametrize(
    ("filler", "texts", "flags", "share"),
    [(0, 150, [], 0), (60, 150, [], 1), (0, 30, [], 1), (0, 150, ["--data.ask_below=1"], 1)],
)
def test_with_names_alone_enough_texts_tell_whether_to_ask(filler, texts, flags, share, fit_icl, server):
    """The texts are the descriptions' words, which even a random embedder matches unless filler drowns them."""
    chance, words = random.Random(0), {name: TOPICS[name] for name in ("food", "sport", "tech")}
    rows = [
        {"text": " ".join(chance.choices(FILLER, k=filler) + list(order)), "label": name}
        for name, own in words.items()
        for order in permutations(own)
    ]
    chance.shuffle(rows)
    tiny.write_csv("raw.csv", [{"text": row["text"]} for row in rows[:texts]])
    data = ["--data.train=raw.csv", "--data.test", tiny.write_csv("test.csv", rows[-60:])]
    descriptions = json.dumps({name: " ".join(own) for name, own in words.items()})
    fit_icl("--data.labels=[food, sport, tech]", f"--data.descriptions={descriptions}", *data, *flags, config="icl")
    metrics = read_json("run/metrics.json")
    assert metrics["cascade/llm_share"] == pytest.approx(share, abs=0.2) and metrics["test/accuracy"] > 0.9
    assert share or metrics["difference/full/accuracy"] > -0.05


def test_unlabelled_texts_draw_the_names_towards_their_clusters():
    from textpare.in_context.zero_shot import _settled
    from textpare.linear.vectors import unit

    generator = np.random.default_rng(0)
    centres, truth = unit(generator.normal(size=(8, 32))), np.arange(800) % 8
    names, texts = (unit(some + 0.22 * generator.normal(size=some.shape)) for some in (centres, centres[truth]))
    weights = _settled(names, texts, np.zeros((800, 8)), 800)
    assert ((texts @ weights[:-1] + weights[-1]).argmax(axis=1) == truth).mean() > (
        (texts @ names.T).argmax(axis=1) == truth
    ).mean() + 0.1


def test_a_shape_that_cannot_be_served_names_what_can(fit, fit_icl, cli):
    write_jsonl("tags.jsonl", TAGS)
    missing = "--model.backbone=never/loaded"
    assert "--config classifier" in fit_icl("--data.train=tags.jsonl", missing, ok=False).error
    assert "--config icl" in fit("--data.labels=[a, b]", missing, ok=False).error
    assert re.search(
        r"line \d+: .*--data.task multi_label",
        fit("--data.train=tags.jsonl", "--data.task=regression", missing, ok=False).error,
    )
    tiny.write_csv("marks.csv", [{"text": "a", "x": 1, "y": 0}, {"text": "b", "x": "maybe", "y": 1}])
    assert (
        "line 3: 'x' has 'maybe'" in fit("--data.train=marks.csv", "--data.label_column=x,y", missing, ok=False).error
    )
    fit_icl()
    assert (
        "--config classifier"
        in cli("predict", "--run=run", "--input=topics.csv", "--output=o.csv", "--out_of_scope", ok=False).error
    )


def test_the_estimators_take_scores_and_tags(backbone):
    overrides, stars = {"model.backbone": backbone}, pd.DataFrame(score_rows(200))
    assert (
        min(cross_val_score(textpare.Regressor("fast", overrides), stars.text, stars.label, cv=2, error_score="raise"))
        > 0.7
    )
    y, texts = MultiLabelBinarizer().fit_transform([row["label"] for row in TAGS]), [row["text"] for row in TAGS]
    fitted = textpare.Classifier("fast", overrides).fit(texts, y)
    assert f1_score(y, fitted.predict(texts), average="micro") > 0.9 and fitted.predict_proba(texts).shape == y.shape


def test_search_ranks_scores_by_their_error(cli, backbone):
    flags = [
        *tiny.fit_flags(backbone, tiny.write_csv("stars.csv", score_rows(120))),
        "--data.task=regression",
        "--run=run",
    ]
    cli("search", *flags, "--max_trials=3", "--recipes=head", "--strategy=exhaustive")
    errors = [row["val/mse"] for row in read_json("run/search.json")["ranking"]]
    assert errors == sorted(errors) and len(errors) == 4


def test_the_docs_examples_run(cli, backbone, server):
    tiny.write_csv("tags.csv", [row | {"label": ";".join(row["label"])} for row in TAGS])
    files = {
        "stars": score_rows(90),
        "pairs": pair_rows(90),
        "tickets": tiny.topic_rows(150),
        "few": tiny.topic_rows(15),
    }
    for name, rows in (files | {"new": [{"text": row["text"]} for row in tiny.topic_rows(9, seed=1)]}).items():
        tiny.write_csv(f"{name}.csv", rows)
    commands = re.findall(r"^textpare (.*)", (tiny.CLI.parent / "docs/tasks.md").read_text("utf-8"), re.MULTILINE)
    llm = ["--data.llm=scripted", f"--data.base_url={server.url}", f"--data.embedder={backbone}"]
    for words in map(shlex.split, commands):
        small = [f"--model.backbone={backbone}", "--trainer.logger=false", *(llm if "icl" in words else ())]
        cli(*words, *(small if words[0] == "fit" else ()))
    assert (
        len(list(Path("runs").glob("*/metrics.json"))) == 6
        and len(read_csv("tagged.csv")) == len(read_csv("checked.csv")) == 9
    )


def test_names_that_no_prompt_could_hold_need_no_llm(fit_icl, server):
    names = json.dumps([f"a rather long name for the label number {at}" for at in range(40)])
    assert "No LLM calls" in fit_icl(f"--data.labels={names}", "--data.context_tokens=200", config="icl").err
    assert not server.asked and len(textpare.load("run").labels) == 40
