"""Selectors that learn, and every selector's plan and saved state."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests import tiny
from tests.in_context.retrieval.pools import selector
from tests.tiny import read_json, read_jsonl
from textpare.data.example import Example
from textpare.in_context.retrieval.naming import SELECTORS
from textpare.networks.embedder import Embedder
from textpare.retrieval import Rows

FOR_TEXTS = [name for name, kind in SELECTORS.items() if kind.only_for != "images"]


def test_ttf_learns_to_go_by_the_word_that_decides_the_label(backbone, monkeypatch):
    monkeypatch.setattr("textpare.in_context.retrieval.tuned._NARROW_RATE", 0.03)  # the weights are random
    fillers = [" ".join([word] * 6) for word in tiny.FILLER]
    marked = [
        Example(f"{filler} {word}", label) for filler in fillers for word, label in (("soup", "no"), ("goal", "yes"))
    ]
    embedder = Embedder(str(backbone))
    pool = Rows(marked, embedder.embed(marked), marked)

    def same_label(chosen):
        return np.mean([marked[indices[0]].label == row.label for row, indices in zip(marked, chosen, strict=True)])

    assert same_label(pool.nearest(pool, 1)) == 0  # untuned, the nearest is the row with the same filler
    ttf = selector({"name": "ttf", "epochs": 40}, embedder=embedder)
    ttf.fit(pool, 1)
    assert same_label(ttf.select(pool, pool, 1)) > 0.9
    assert embedder.embed(marked) == pytest.approx(pool.vectors)


@pytest.fixture
def fit_local(cli, backbone, llms):
    train = tiny.write_csv("few.csv", tiny.topic_rows(30, filler=2))
    flags = [
        *tiny.fit_flags(backbone, train),
        f"--data.llm={llms['t5']}",
        f"--data.embedder={backbone}",
        "--data.shots=2",
    ]
    return lambda *more: cli("fit", "--config=icl", *flags, "--run=run", *more)


@pytest.mark.parametrize(
    ("name", "policy"), list(zip(FOR_TEXTS, ["flat", "free", "auto", "driven", "free"] * 2, strict=False))
)
def test_a_selector_fits_within_its_plan_and_its_saved_model_selects_the_same(name, policy, fit_local, cli):
    named = "{name: delta_knn, candidates: 3, rows: 4}" if name == "delta_knn" else name
    flags = [f"--data.retriever={named}", f"--data.policy={policy}"]
    flags += ["--data.selection_calls=60", "--data.answering=generate" if policy == "flat" else "--data.max_texts=4"]
    plan = fit_local(*flags, "--dry_run").out
    assert not Path("cache/responses.sqlite").exists()
    assert ("Selecting demonstrations" in plan) == (name in ("delta_knn", "iccl", "ppl"))
    fit_local(*flags)
    if policy != "flat":  # where bad replies are asked again
        assert read_json("run/resources.json")["llm"]["calls"] <= int(re.search(r"Total.*most (\d+)", plan).group(1))
    cli("test", "--run=run")
    assert read_json("run/evals/test-1/resources.json")["llm"]["calls"] == 0  # so every prompt is the same
    assert read_jsonl("run/evals/test-1/predictions.jsonl") == read_jsonl("run/predictions.jsonl")


def test_a_selector_that_learns_never_sees_the_rows_that_methods_are_tried_on(fit_local, monkeypatch):
    seen = []
    monkeypatch.setattr(SELECTORS["kate"], "learns", True)
    monkeypatch.setattr(SELECTORS["kate"], "fit", lambda self, rows, shots: seen.extend(rows.places))

    def select(self, pool, queries, shots):
        assert seen and not set(queries.places) & set(seen)
        return pool.nearest(queries, shots)

    monkeypatch.setattr(SELECTORS["kate"], "select", select)
    fit_local("--data.test_share=0")
    assert read_json("run/metrics.json")["val/rows"] == 6 == 30 - len(seen)
