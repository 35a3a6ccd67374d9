"""Seeing why a model is wrong: `audit`, `--explain`, `--against` and the report."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

import textpare
from tests import tiny
from tests.scripted import ScriptedServer
from tests.test_tasks import pair_rows, write_jsonl
from tests.tiny import TOPICS, read_csv, read_json, read_jsonl
from textpare.linear.explanation import contributions
from textpare.text.splitting import SplitTexts


@pytest.fixture
def audit(cli, backbone):
    return lambda source, output, *flags, ok=True: cli(
        "audit", "--input", source, "--output", output, "--backbone", backbone, *flags, ok=ok
    )


def test_audit_finds_spoiled_labels_and_keeps_every_row(audit):
    rows = [{"id": at} | row for at, row in enumerate(tiny.topic_rows(240))]
    for at in range(0, 240, 30):
        rows[at]["label"] = "tech"
    rows[7]["label"], rows[8]["text"] = "", ""
    rows.append(rows[1] | {"id": 240, "text": "Fwd: " + rows[1]["text"], "label": "food"})
    result = audit(tiny.write_csv("rows.csv", rows), "audit.csv")
    found = read_csv("audit.csv")
    assert [int(row["id"]) for row in found] == list(range(241)) and found[7]["doubt"] == found[8]["suggestion"] == ""
    doubted = sorted((row for row in found if row["doubt"]), key=lambda row: -float(row["doubt"]))[:9]
    assert {int(row["id"]) for row in doubted} == set(range(0, 241, 30)) and float(doubted[4]["doubt"]) > 0.5
    assert {row["suggestion"] for row in doubted if row["id"] != "240"} == {"food"}
    assert "1 texts have copies with conflicting labels" in result.out and "3, 242" in result.out
    assert "input" in audit("rows.csv", "rows.csv", "--overwrite", ok=False).error


def test_audit_names_the_classes_that_cannot_be_told_apart(audit):
    chance = random.Random(0)
    rows = [
        row | {"label": chance.choice(["meals", "dishes"])} if row["label"] == "food" else row
        for row in tiny.topic_rows(240)
    ]
    last = audit(tiny.write_csv("rows.csv", rows), "audit.csv").out.partition("1 pairs of classes are hard")[2]
    assert "dishes" in last and "meals" in last and "sport" not in last


@pytest.mark.parametrize("shape", ["tags", "scores"])
def test_audit_serves_tags_and_scores(audit, shape):
    rows = tiny.tag_rows(300) if shape == "tags" else tiny.score_rows(300)
    if shape == "tags":
        rows[at := next(at for at, row in enumerate(rows) if not row["label"])]["label"] = ["food", "sport", "tech"]
    else:
        rows[at := int(np.argmin([row["label"] for row in rows]))]["label"] = max(row["label"] for row in rows)
    audit(write_jsonl("rows.jsonl", rows), "audit.jsonl")
    doubts = [row["doubt"] for row in read_jsonl("audit.jsonl")]
    assert at in np.argsort(doubts)[-3:] and 0 <= min(doubts) <= max(doubts) <= 1


def test_the_words_parts_add_up_to_the_teachers_score(trained):
    teacher, texts = (
        textpare.load(trained).teacher,
        [row["text"] for row in tiny.topic_rows(6, seed=4)] + ["", "zzz zzz 我们"],
    )
    directions = np.random.default_rng(0).normal(size=(len(texts), 3))
    scores = teacher.scores(texts)["teacher"] - teacher.scores([""])["teacher"]
    found = [parts.sum() for parts in contributions(teacher, SplitTexts.of(texts), directions)]
    assert "static" in teacher.members and found == pytest.approx((scores * directions).sum(axis=1), abs=1e-3)


def test_removing_the_words_for_an_answer_lowers_it_more_than_removing_others(cli, trained):
    model, chance, rows = textpare.load(trained), random.Random(0), tiny.topic_rows(30, seed=9)
    cli("predict", "--run", trained, "--input", tiny.write_csv("new.csv", rows), "--output=out.csv", "--explain")
    drops = []
    for row in read_csv("out.csv"):
        words, best = row["text"].strip(".").split(), list(json.loads(row["explanation"])["for"])[:2]
        texts = [" ".join(word for word in words if word not in gone) for gone in (best, chance.sample(words, 2))]
        drops.append([float(row["confidence"]) - one.probabilities[row["prediction"]] for one in model.predict(texts)])
        assert best[0] in TOPICS[row["prediction"]]
    assert np.mean(drops, axis=0)[0] > 2 * np.mean(drops, axis=0)[1] and model.predict(["x"])[0].explanation is None


def test_pairs_have_no_explanation(cli, fit):
    fit("--config=fast", "--data.train", tiny.write_csv("pairs.csv", pair_rows(80)))
    assert (
        "single texts"
        in cli("predict", "--run=run", "--input=pairs.csv", "--output=o.csv", "--explain", ok=False).error
    )
    with pytest.raises(textpare.TextpareError, match="single texts"):
        textpare.load("run").predict([("a", "b")], explain=True)


def test_two_models_on_the_same_rows_and_a_report_of_an_export(cli, fit, trained):
    worse = [row | {"label": row["label"].upper().replace("SPORT", "FOOD")} for row in tiny.topic_rows(90)]
    fit("--config=fast", "--data.train", tiny.write_csv("worse.csv", worse), "--data.split_seed=7")
    cli("export", "--run", trained, "--output=shipped")
    tiny.write_csv("fresh.csv", tiny.topic_rows(60, seed=5))
    result = cli("test", "--run=shipped", "--against=run", "--input=fresh.csv")
    metrics, rows = read_json("runs/evals/test-1/metrics.json"), read_jsonl("runs/evals/test-1/predictions.jsonl")
    truth, own, other = zip(
        *((row["label"], row["prediction"], row["baselines"]["against"]) for row in rows), strict=True
    )
    gains = f1_score(truth, own, average=None) - f1_score(truth, other, average=None)
    assert (
        metrics["difference/against/macro_f1"] == pytest.approx(gains.mean()) and "This model is better" in result.out
    )
    assert metrics["against/class/sport/f1_low"] <= metrics["against/class/sport/f1"] == pytest.approx(gains[1])
    differing = read_csv("runs/evals/test-1/disagreements.csv")
    assert sum(row["right"] == "prediction" for row in differing) == metrics["against/only_this_right"] >= 18
    assert "may have learned" in cli("test", "--run=run", "--against", trained).err
    cli("report", "runs", "--output=page.html")
    assert "Precision against the share accepted" in Path("page.html").read_text()
    fit(
        "--config=fast",
        "--run=scores",
        "--data.train",
        tiny.write_csv("scores.csv", tiny.score_rows(60)),
        "--data.task=regression",
    )
    assert "cannot be compared" in cli("test", "--run=run", "--against=scores", ok=False).error


def test_a_server_that_has_moved_is_named_for_whichever_model_asks_it(cli, fit_icl, trained, server):
    fit_icl()
    tiny.write_csv("fresh.csv", tiny.topic_rows(12, seed=5))
    with ScriptedServer() as moved:
        flags = ["--input=fresh.csv", f"--base_url={moved.url}", "--accelerator=cpu"]
        assert cli("test", "--run", trained, "--against=run", *flags, "--max_calls=1", ok=False).status == 3
        before = len(server.asked)
        cli("test", "--run=run", "--against", trained, *flags, "--max_calls=100")
        assert len(moved.asked) >= 12 and len(server.asked) == before


def test_the_page_shows_the_errors_and_what_would_help(cli, fit):
    rows = [
        row | {"label": "<i>food</i>" if at % 7 == 0 else row["label"], "text": "<b>bold " + row["text"] + " a<b"}
        for at, row in enumerate(tiny.topic_rows(300))
    ]
    fit("--data.train", tiny.write_csv("noisy.csv", rows), "--data.test_share=0.3")
    cli("report", "run", "--output=page.html")
    page = Path("page.html").read_text()
    for title in (
        "commonest confusions",
        "most confident errors",
        "quality against its cost",
        "learning curve",
        "the last doubling",
    ):
        assert title in page
    assert "<i>" not in page and "<b>bold" not in page and "&lt;b&gt;bold" in page
    cli("report", "run", "--output=bare.html", "--no_texts")
    assert "bold " not in Path("bare.html").read_text()


def test_without_test_rows_or_minimizing_the_page_marks_the_words_for_the_answer(cli, fit):
    rows = [row | {"label": "food" if at % 7 == 0 else row["label"]} for at, row in enumerate(tiny.topic_rows(300))]
    fit("--config=fast", "--data.train", tiny.write_csv("noisy.csv", rows), "--data.test_share=0")
    cli("report", "run", "--output=page.html")
    first = Path("page.html").read_text().partition("most confident errors")[2].partition("</p>")[0]
    assert 0 < len(" ".join(re.findall("<mark>(.*?)</mark>", first)).split()) <= 5
