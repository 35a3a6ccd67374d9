"""Which rows go on to the next stage, and what is loaded or asked for them."""

import json
import pickle
import random
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import textpare
from tests import released, tiny
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.cascade.blend import Blend
from textpare.cascade.threshold import LossBudget, Threshold
from textpare.context.minimizer import Minimizer


def unsure_rows(count, seed=0):
    """A third of the rows say nothing of their label."""
    rows = tiny.topic_rows(count, filler=80, seed=seed)
    chance = random.Random(seed)
    for row in chance.sample(rows, count // 3):
        row["text"] = " ".join(chance.choices(tiny.FILLER, k=80))
    return rows


@pytest.fixture
def cascade(fit):
    """A run whose threshold lies between the sure rows and the rest, however little its tiny network knows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LossBudget, "fit", lambda *_: Threshold("margin", 2.0))
        patch.setattr(Blend, "fit", lambda members, *_, **__: Blend(dict.fromkeys(members, 1.0)))
        return fit("--data.train", tiny.write_csv("unsure.csv", unsure_rows(150)), "--data.test_share=0.3")


def test_only_unsure_rows_are_minimized_and_sent(cascade, cli, monkeypatch):
    metrics = read_json("run/metrics.json")
    rows = read_jsonl("run/predictions.jsonl")
    texts = [row["text"] for row in rows]
    model = textpare.load("run")
    minimized = []
    minimize = Minimizer.minimize
    monkeypatch.setattr(
        Minimizer, "minimize", lambda self, batch, **more: minimized.extend(batch) or minimize(self, batch, **more)
    )
    answers = model.predict(texts, min_confidence=1)
    sent = [answer.stage == "network" for answer in answers]
    assert minimized == [text for text, asked in zip(texts, sent, strict=True) if asked]
    assert 0.1 < metrics["cascade/network_share"] == np.mean(sent) < 0.6
    assert f"sends {np.mean(sent):.1%}" in cascade.out and "difference/full/macro_f1_low" in metrics
    assert [answer.confidence for answer in answers] == pytest.approx([row["confidence"] for row in rows], abs=1e-5)
    full = model.predict(texts, cascade=False)
    assert [answer.prediction for answer in full] == [row["baselines"]["full"] for row in rows]
    assert (
        [answer.text for answer in answers] == [answer.text for answer in full] == [row["pared_text"] for row in rows]
    )
    tiny.write_csv("new.csv", [{"text": text} for text in texts])
    for flags, stages in (
        ([], [answer.stage for answer in answers]),
        (["--cascade", "false"], ["network"] * len(texts)),
    ):
        cli(
            "predict",
            "--run=run",
            "--input=new.csv",
            "--output=out.csv",
            "--overwrite",
            "--show_stage",
            "--show_text",
            *flags,
        )
        assert [(row["stage"], row["pared_text"]) for row in read_csv("out.csv")] == list(
            zip(stages, (answer.text for answer in full), strict=True)
        )


def test_a_rows_answer_does_not_depend_on_its_neighbours(cascade, cli):
    cli("export", "--run=run", "--output=small", "--int8")
    model = textpare.load("small")
    texts = [row["text"] + f" new{index}" for index, row in enumerate(unsure_rows(40, seed=1))]
    together = model.predict(texts)
    assert {answer.stage for answer in together} == {"linear", "network"}
    assert together == [model.predict([text])[0] for text in texts] == model.predict(texts[::-1])[::-1]


def test_a_text_that_was_not_minimized_yet_is_there_in_every_form(cascade):
    def sure():
        return textpare.load("run").predict(["bread soup cheese"])[0]

    assert sure().stage == "linear"
    for fields in (vars(sure()), asdict(sure()), vars(pickle.loads(pickle.dumps(sure())))):
        assert json.loads(json.dumps(fields))["text"] == "bread soup cheese"


def test_the_network_loads_only_when_a_row_needs_it_and_fast_has_none(cascade, fit, cli):
    summary = fit("--config=fast", "--run=fast").out
    assert "TF-IDF baseline" in summary and "network" not in summary
    assert {file.name for file in Path("fast/model").iterdir()} == {
        "recall.safetensors",
        "reference.safetensors",
        "scope.safetensors",
        "README.md",
        "cascade.json",
        "manifest.json",
        "teacher",
    }
    cli("export", "--run=fast", "--output=copy", "--int8")
    script = """
import shutil, sys, textpare
from textpare.commands.main import main
assert main(["predict", "--run=fast", "--input=topics.csv", "--output=out.csv", "--show_text"]) == 0
models = [textpare.load(name) for name in ("run", "copy")]
shutil.rmtree("run")
for model in models:
    assert [answer.status for answer in model.predict(["bread soup cheese", " "])] == ["ok", "empty_text"]
assert not {"torch", "lightning", "transformers", "onnxruntime", "sklearn"} & set(sys.modules)
assert models[0].predict(["the"], cascade=False)[0].stage == "network"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert all(row["prediction"] == row["label"] for row in read_csv("out.csv"))
    assert "--config classifier" in cli("search", "--config=fast", "--data.train=topics.csv", ok=False).error


def test_the_first_format_and_the_papers_presets_have_no_cascade(fit):
    fit("--config=paper/minimization")
    fit("--data.cascade_loss=null", "--run=all")
    stored = shutil.copytree(released.FIXTURES / "format_1/classifier", "stored")
    for folder in ("run", "all", stored):
        assert textpare.load(folder).predict(["bread soup cheese"])[0].stage == "network"
        assert "cascade/network_share" not in read_json(f"{folder}/metrics.json")
    assert not Path("run/model/teacher/static.safetensors").exists()
    assert "probe" not in read_json("run/resources.json")["phases"]
