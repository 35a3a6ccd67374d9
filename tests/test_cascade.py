"""The first stage, and which rows go past it."""

import json
import math
import pickle
import random
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import textpare
from tests import released, tiny
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.context.minimizer import Minimizer
from textpare.linear.cascade import fit_threshold
from textpare.linear.ngrams import Vocabulary
from textpare.linear.static import StaticVectors
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.classes import Classification
from textpare.text.cleaning import clean
from textpare.text.splitting import SplitTexts
from textpare.text.words import split_words

PIECES = st.sampled_from(
    [
        "a",
        "B",
        "it's",
        "'",
        "’",
        " ",
        "\n",
        "!",
        "<br />",
        "&amp;",
        "&#39;",
        "é",
        "Σ",
        "足",
        "😀",
        "\ud800",
        "\0",
        "_",
        "\xa0",
        "-",
    ]
)
TEXTS = st.lists(st.lists(PIECES | st.characters(), max_size=25).map("".join), max_size=6)


def plain_ngrams(text):
    words = [word.lower() for word in split_words(clean(text))[1::2]]
    return Counter([*words, *pairwise(words)])


@given(TEXTS)
def test_a_batch_has_the_words_that_each_text_has_alone(texts):
    split = SplitTexts.of(texts)
    for found, wanted in ((split, texts), (split.take(range(len(texts))[::-2]), texts[::-2])):
        for text, (start, end) in zip(wanted, pairwise(found.starts), strict=True):
            pieces, own = split_words(clean(text)), found.words[start:end]
            assert found.spellings[own].tolist() == pieces[1::2]
            assert found.touching[own][1:].tolist() == [not between for between in pieces[2:-1:2]]


@given(TEXTS, TEXTS)
def test_a_batchs_features_are_those_of_the_plain_loop(training, texts):
    frequency = Counter(gram for text in training for gram in plain_ngrams(text))
    idf = {
        gram: math.log((1 + len(training)) / (1 + n)) + 1
        for gram, n in frequency.items()
        if n > 1 or isinstance(gram, str)
    }
    texts = training + texts
    wanted = np.array(
        [[(1 + math.log(n[gram])) * idf[gram] if n[gram] else 0 for gram in idf] for n in map(plain_ngrams, texts)]
    )
    found = Vocabulary.fit(SplitTexts.of(training), 10**6).transform(SplitTexts.of(texts)).for_fitting().toarray()
    if texts:
        wanted = wanted / np.linalg.norm(wanted, axis=1, keepdims=True).clip(1e-9)
        assert found @ found.T == pytest.approx(wanted @ wanted.T, abs=1e-5)


def test_a_static_vector_is_the_weighted_mean_of_its_tokens():
    tokenizer, texts = tiny.wordpiece(), ["The soup, the soup and zucchini", "a goal", "the chip"]
    table = np.random.default_rng(0).normal(size=(tokenizer.get_vocab_size(), 16)).astype(np.float32)
    static = StaticVectors.of_table(table, tokenizer).fitted(SplitTexts.of(texts))
    unit = (centred := table - table.mean(axis=0)) / np.linalg.norm(centred, axis=1, keepdims=True)
    bags = [
        Counter(tokenizer.encode(text.replace(",", ""), add_special_tokens=False).ids)
        for text in [*texts, "unseen soup"]
    ]
    idf = lambda token: math.log(4 / (1 + sum(token in bag for bag in bags[:3]))) + 1  # noqa: E731
    wanted = np.array([sum((1 + math.log(n)) * idf(token) * unit[token] for token, n in bag.items()) for bag in bags])
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True)
    found = static.transform(SplitTexts.of([*texts, "unseen soup"]))
    assert found @ found.T == pytest.approx(wanted @ wanted.T, abs=0.01)


def test_static_vectors_carry_a_class_to_words_that_training_never_saw():
    tokenizer, task = tiny.wordpiece(), Classification(["food", "sport"])
    table = np.random.default_rng(0).normal(size=(tokenizer.get_vocab_size(), 16)).astype(np.float32) / 10
    for sign, topic in ((1, "food"), (-1, "sport")):
        table[[tokenizer.token_to_id(word) for word in tiny.TOPICS[topic]], 0] = sign
    rows = [
        row
        for row in tiny.topic_rows(120, task.labels, filler=3)
        if not {"soup", "goal"} & set(row["text"][:-1].split())
    ]
    texts, targets = [row["text"] for row in rows], task.targets([row["label"] for row in rows])
    teacher = LinearTrainer(texts, targets, task, StaticVectors.of_table(table, tokenizer)).teacher()
    assert softmax(teacher.scores(["soup", "goal"])["teacher"], axis=1).diagonal().min() > 0.9


@pytest.mark.parametrize("points", [0.3, 2])
def test_the_threshold_keeps_its_budget_on_new_rows(points):
    task, generator = Classification(list("abc")), np.random.default_rng(0)

    def rows(count):
        first = 3 * generator.normal(size=(count, 3))
        return first, first + generator.normal(size=(count, 3))

    (first, full), losses, shares = rows(50_000), [], []
    for _ in range(100):
        stays = task.margins(first) >= fit_threshold(*rows(200), task, points)
        chances = softmax(full, axis=1)
        losses.append(
            100 * ((chances.max(axis=1) - chances[np.arange(len(first)), first.argmax(axis=1)]) * stays).mean()
        )
        shares.append(1 - stays.mean())
    assert 0.5 * points < np.mean(losses) < 1.15 * points and 0 < np.mean(shares) < 0.5


def unsure_rows(count, seed=0):
    """A third of the rows say nothing of their label."""
    rows, chance = tiny.topic_rows(count, filler=80, seed=seed), random.Random(seed)
    for row in chance.sample(rows, count // 3):
        row["text"] = " ".join(chance.choices(tiny.FILLER, k=80))
    return rows


@pytest.fixture
def cascade(fit):
    """A run whose threshold lies between the sure rows and the rest, however little its tiny network knows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("textpare.classifier.fitting.fit_threshold", lambda *_: 2.0)
        patch.setattr(
            "textpare.linear.blend.Blend.fit",
            lambda members, *_, **__: textpare.linear.blend.Blend(dict.fromkeys(members, 1.0)),
        )
        return fit("--data.train", tiny.write_csv("unsure.csv", unsure_rows(150)), "--data.test_share=0.3")


def test_only_unsure_rows_are_minimized_and_sent(cascade, cli, monkeypatch):
    metrics, rows = read_json("run/metrics.json"), read_jsonl("run/predictions.jsonl")
    texts, model, minimized, minimize = [row["text"] for row in rows], textpare.load("run"), [], Minimizer.minimize
    monkeypatch.setattr(
        Minimizer, "minimize", lambda self, some, **more: minimized.extend(some) or minimize(self, some, **more)
    )
    found = model.predict(texts, min_confidence=1)
    sent = [one.stage == "network" for one in found]
    assert minimized == [text for text, asked in zip(texts, sent, strict=True) if asked]
    assert 0.1 < metrics["cascade/network_share"] == np.mean(sent) < 0.6
    assert f"sends {np.mean(sent):.1%}" in cascade.out and "difference/full/macro_f1_low" in metrics
    assert [one.confidence for one in found] == pytest.approx([row["confidence"] for row in rows], abs=1e-5)
    full = model.predict(texts, cascade=False)
    assert [one.prediction for one in full] == [row["baselines"]["full"] for row in rows]
    assert [one.text for one in found] == [one.text for one in full] == [row["pared_text"] for row in rows]
    tiny.write_csv("new.csv", [{"text": text} for text in texts])
    for flags, stages in (([], [one.stage for one in found]), (["--cascade", "false"], ["network"] * len(texts))):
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
            zip(stages, (one.text for one in full), strict=True)
        )


def test_a_rows_answer_does_not_depend_on_its_neighbours(cascade, cli):
    cli("export", "--run=run", "--output=small", "--int8")
    model, texts = textpare.load("small"), [row["text"] + f" new{at}" for at, row in enumerate(unsure_rows(40, seed=1))]
    together = model.predict(texts)
    assert {one.stage for one in together} == {"linear", "network"}
    assert together == [model.predict([text])[0] for text in texts] == model.predict(texts[::-1])[::-1]


def test_a_text_that_was_not_minimized_yet_is_there_in_every_form(cascade):
    def sure():
        return textpare.load("run").predict(["bread soup cheese"])[0]

    assert sure().stage == "linear"
    for found in (vars(sure()), asdict(sure()), vars(pickle.loads(pickle.dumps(sure())))):
        assert json.loads(json.dumps(found))["text"] == "bread soup cheese"


def test_the_network_loads_only_when_a_row_needs_it_and_fast_has_none(cascade, fit, cli):
    summary = fit("--config=fast", "--run=fast").out
    assert "linear baseline" in summary and "network" not in summary
    assert {file.name for file in Path("fast/model").iterdir()} == {
        "README.md",
        "classifier.json",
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
    assert [one.status for one in model.predict(["bread soup cheese", " "])] == ["ok", "empty_text"]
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


def test_training_stops_early_where_the_teacher_leaves_nothing_to_add(fit):
    flags = [
        "--data.train",
        tiny.write_csv("easy.csv", tiny.topic_rows(350)),
        "--data.validation_share=0.3",
        "--data.batch_size=7",
    ]
    assert "training stops here" in fit(*flags).err
    assert "training stops here" not in fit(*flags, "--data.stop_early=false", "--run=whole").err
    early, whole = (
        max(int(row["step"]) for row in read_csv(f"{run}/logs/version_0/metrics.csv")) for run in ("run", "whole")
    )
    assert early == pytest.approx(whole / 3, abs=1)


def test_the_head_starts_as_a_model_of_the_frozen_encoder(fit):
    frozen = ["--model.learning_rate=0", "--model.head_learning_rate=null", "--data.test_share=0.4"]
    tiny.write_csv("short.csv", tiny.topic_rows(300, filler=1))
    fit(*frozen, "--data.train=short.csv")
    fit(*frozen, "--data.train=short.csv", "--model.probe=false", "--run=random")
    assert (
        read_json("run/metrics.json")["baseline/network/accuracy"]
        > 0.8
        > read_json("random/metrics.json")["baseline/network/accuracy"]
    )
