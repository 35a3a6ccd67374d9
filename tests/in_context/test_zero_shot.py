"""A model from the labels' names alone."""

import json
import random
from itertools import permutations

import numpy as np
import pytest

import textpare
from tests import tiny
from tests.tiny import FILLER, TOPICS, read_json
from textpare.in_context.zero_shot import fit_centroids_from_names
from textpare.vectors import unit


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
    chance = random.Random(0)
    words = {name: TOPICS[name] for name in ("food", "sport", "tech")}
    rows = [
        {"text": " ".join(chance.choices(FILLER, k=filler) + list(order)), "label": name}
        for name, topic_words in words.items()
        for order in permutations(topic_words)
    ]
    chance.shuffle(rows)
    tiny.write_csv("raw.csv", [{"text": row["text"]} for row in rows[:texts]])
    data = ["--data.train=raw.csv", "--data.test", tiny.write_csv("test.csv", rows[-60:])]
    descriptions = json.dumps({name: " ".join(topic_words) for name, topic_words in words.items()})
    fit_icl("--data.labels=[food, sport, tech]", f"--data.descriptions={descriptions}", *data, *flags, config="icl")
    metrics = read_json("run/metrics.json")
    assert metrics["cascade/llm_share"] == pytest.approx(share, abs=0.2) and metrics["test/accuracy"] > 0.9
    assert share or metrics["difference/full/accuracy"] > -0.05


def test_unlabelled_texts_draw_the_names_towards_their_clusters():
    generator = np.random.default_rng(0)
    centres = unit(generator.normal(size=(8, 32)))
    truth = np.arange(800) % 8
    names, texts = (unit(means + 0.22 * generator.normal(size=means.shape)) for means in (centres, centres[truth]))
    weights = fit_centroids_from_names(names, texts, np.zeros((0, 8)))
    assert ((texts @ weights[:-1] + weights[-1]).argmax(axis=1) == truth).mean() > (
        (texts @ names.T).argmax(axis=1) == truth
    ).mean() + 0.1


def test_names_that_no_prompt_could_hold_need_no_llm(fit_icl, server):
    names = json.dumps([f"a rather long name for the label number {index}" for index in range(40)])
    assert "No LLM calls" in fit_icl(f"--data.labels={names}", "--data.context_tokens=200", config="icl").err
    assert not server.asked and len(textpare.load("run").labels) == 40
