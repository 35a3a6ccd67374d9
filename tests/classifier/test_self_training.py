import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import textpare
from tests import tiny
from textpare.classifier import self_training
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.linear.teaching import StudentTrainer, TaughtPile, teach
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.classes import Classification

NAMES = ("a", "b", "c")


def rows_of_many_words(count, seed):
    """Each class has 300 words of its own, so a few labelled rows show only some, and a pile links them to the rest."""
    chance = random.Random(seed)
    labels = [NAMES[index % 3] for index in range(count)]
    texts = [" ".join(f"{label}{chance.randrange(300)}x" for _ in range(6)) for label in labels]
    return [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]


def batch_of(rows):
    return Batch.of([Example(row["text"], row["label"]) for row in rows])


@pytest.fixture
def fit_fast(backbone):
    overrides = {"model.backbone": backbone, "trainer.logger": False, "data.static_vectors": False}
    overrides["data.character_ngrams"] = False  # the made-up words' letters tell their class
    return lambda train, more=None, **options: textpare.fit(
        train, config="fast", overrides=overrides | (more or {}), **options
    )


def test_a_baseline_on_characters_is_left_alone_too():
    labelled = batch_of(rows_of_many_words(45, 0))
    pile = batch_of(rows_of_many_words(200, 2))
    task = Classification(sorted(set(labelled.labels)))
    alone = LinearTrainer(labelled, task, character_gain=0)
    student = StudentTrainer(labelled, TaughtPile(pile, {}), task, None, character_gain=0)
    new_rows = batch_of(rows_of_many_words(100, 1))
    model = alone.fit_ensemble()
    assert model.has_character_baseline
    scores = [ensemble.scores(new_rows)["linear"].ravel() for ensemble in (model, student.fit_like(model))]
    assert np.corrcoef(scores)[0, 1] > 0.98


def test_the_pile_teaches_new_words_and_leaves_the_baseline_alone(fit_fast):
    train = rows_of_many_words(45, 0)
    test = rows_of_many_words(300, 1)
    pile = pd.DataFrame(rows_of_many_words(600, 2)).assign(label="a")  # which is not read
    alone = fit_fast(train, {"data.few_labels": True}, test=test).metrics
    taught = fit_fast(train, test=test, unlabelled=pile, run="run").metrics
    assert taught["unlabelled/used"] == 1 and taught["test/macro_f1"] > alone["test/macro_f1"] + 0.03
    assert taught["baseline/linear/macro_f1"] == pytest.approx(alone["baseline/linear/macro_f1"], abs=0.02)
    assert taught["val/rows"] == 45

    again = textpare.fit(config="run/config.yaml").metrics  # the run has kept the pile's texts
    assert again["test/macro_f1"] == taught["test/macro_f1"]


def test_a_folds_made_up_labels_owe_nothing_to_its_real_ones():
    """With labels that are noise, a pile of near-copies would hand each row its own label back."""
    chance = random.Random(0)
    rows = [row | {"label": chance.choice(NAMES)} for row in tiny.noise_rows(150, 8)]
    trainer = LinearTrainer(batch_of(rows), Classification(NAMES))
    pile = Batch.of([Example(f"{row['text']} {word}") for row in rows for word in ("one", "two")])
    taught = teach(trainer, trainer.fit_ensemble(), pile, np.zeros((450, 2), np.float32))
    assert np.mean(np.array(taught.batch.labels[::2]) == [row["label"] for row in rows]) > 0.9

    student = StudentTrainer(trainer.batch, taught, trainer.task, None)
    scores = student.out_of_fold_scores(student.fit_ensemble())["teacher"]
    assert len(scores) == 150 and np.mean(scores.argmax(axis=1) == student.targets[student.scored_rows]) < 0.47


def test_a_pile_that_does_not_help_is_left_out_and_the_summary_says_so(fit):
    words = [word for topic in tiny.TOPICS.values() for word in topic]
    chance = random.Random(0)
    tiny.write_csv("pile.csv", [{"text": " ".join(chance.choices(words, k=40))} for _ in range(300)])
    result = fit("--config=fast", "--data.unlabelled=pile.csv", "--data.max_unlabelled_rows=250")
    assert "The pile of 250 unlabelled rows is left out" in result.out
    fit("--config=fast", "--data.few_labels=true", "--run=plain")
    assert tiny.read_jsonl("run/splits/held_out.jsonl") == tiny.read_jsonl("plain/splits/held_out.jsonl")


def test_texts_in_the_pile_do_not_count_as_in_scope(fit_fast, monkeypatch):
    monkeypatch.setattr(self_training, "cross_validated_loss", lambda trainer, _: -len(trainer.batch))  # so it is kept
    junk = [" ".join(random.Random(seed).choices(tiny.FILLER, k=6)) for seed in range(150)]
    pile = [row["text"] for row in rows_of_many_words(500, 2)] + junk[:100]
    model = fit_fast(rows_of_many_words(45, 0), {"data.static_vectors": True}, unlabelled=pile)
    assert model.metrics["unlabelled/used"]
    assert sum(answer.status == "out_of_scope" for answer in model.predict(junk[100:], out_of_scope=True)) > 40


def test_copies_of_labelled_rows_are_not_in_the_pile(fit, topics):
    texts = [row["text"] for row in tiny.read_csv(topics)]
    tiny.write_csv("pile.csv", [{"text": text} for text in [*texts, *(f"Re: {text}" for text in texts), ""]])
    assert "each of its rows is blank, or a copy" in fit("--config=fast", "--data.unlabelled=pile.csv").out


@pytest.mark.parametrize("validation", [[], ["--data.validation_share=0.3"]])
def test_the_network_trains_on_the_pile_only_where_the_labels_are_few(fit, cli, validation):
    tiny.write_csv("few.csv", rows_of_many_words(45, 0))
    tiny.write_csv("pile.csv", rows_of_many_words(300, 2))
    result = fit("--data.train=few.csv", "--data.unlabelled=pile.csv", *validation)
    assert "The model learned from the pile of 300 unlabelled rows" in result.out
    labelled_bytes = Path("few.csv").stat().st_size
    assert (tiny.read_json("run/metrics.json")["data/bytes"] > labelled_bytes) == (not validation)
    cli("predict", "--run=run", "--input=pile.csv", "--output=answers.csv", "--out_of_scope", "--explain")
    assert len(tiny.read_csv("answers.csv")) == 300


@pytest.mark.parametrize(
    ("rows", "task", "metric"),
    [
        (tiny.tag_rows(200), "multi_label", "val/macro_f1"),
        (tiny.score_rows(200), "regression", "val/pearson"),
        (tiny.pair_rows(200), "classification", "val/macro_f1"),
    ],
)
def test_tags_scores_and_pairs_take_a_pile(fit_fast, rows, task, metric):
    metrics = fit_fast(rows[:60], {"data.task": task, "data.static_vectors": True}, unlabelled=rows).metrics
    assert metrics["unlabelled/rows"] > 100 and metrics["val/rows"] == 60 and metrics[metric] > 0.8


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--data.unlabelled=topics.csv", "--data.blend=false"], "teaches the linear model"),
        (["--data.unlabelled=topics.csv", "--config=icl"], "goes with --config classifier"),
        (["--data.max_unlabelled_rows=5"], "needs --data.unlabelled"),
    ],
)
def test_flags_that_cannot_take_effect_are_refused(fit, flags, words):
    assert words in fit(*flags, ok=False).error
