"""Training the score predictor, and what it reads."""

import pytest
import torch

import textpare
from tests import tiny
from tests.scripted import truthful
from tests.tiny import FOUR_TOPICS, TOPIC_ORDER_FLAG, read_json, read_jsonl
from textpare.data.example import Example
from textpare.in_context.decomposition.asking import Query
from textpare.in_context.decomposition.score_network import QuestionEncoder, ScoreNetwork
from textpare.in_context.labels.grouping import Ordinal
from textpare.in_context.labels.space import Classes
from textpare.text.budget import Budget


def test_the_trained_predictor_learns_when_to_split_and_beats_every_fixed_policy(fit_icl, server):
    rows = tiny.topic_rows(520, FOUR_TOPICS, filler=2)
    for number, row in enumerate(rows):
        row["text"] = f"{'! ! ! !' if number % 8 < 4 else '? ? ? ?'} {row['text']} {number}"
    tiny.write_csv("kinds.csv", rows)

    def script(asked):
        """Right on a text with ! only when it has two options at a time; on one with ? only when it has all four."""
        right = truthful(asked)
        able = len(asked.options) == (2 if "!" in asked.text else 4)
        return right if able else next(name for name in asked.options if name != right)

    server.script = script
    flags = ["--data.train=kinds.csv", TOPIC_ORDER_FLAG, "--data.shots=1", "--data.depth=2", "--data.max_texts=80"]
    fit_icl(
        *flags,
        "--trainer.max_epochs=30",
        "--model.learning_rate=0.005",
        "--model.head_learning_rate=0.005",
        "--model.dropout=0",
        config="sicl_driven",
    )
    metrics = read_json("run/metrics.json")
    assert metrics["test/accuracy"] == metrics["val/baseline/oracle/accuracy"] == 1
    assert metrics["val/baseline/best_fixed/accuracy"] < 0.75
    for row in read_jsonl("run/predictions.jsonl"):
        assert len(row["trace"][0]["partition"]) == (2 if "!" in row["text"] else 1)
    for policy in ("flat", "free"):
        fit_icl(*flags, f"--data.policy={policy}", f"--run={policy}")
        assert read_json(f"{policy}/metrics.json")["test/accuracy"] < 0.7


@pytest.mark.parametrize("flag", ["--trainer.precision=bf16-mixed", "--model.lora_rank=2", "--model.layers=1"])
def test_the_score_predictor_trains_and_reloads(flag, fit_icl, monkeypatch):
    seen = {}
    save = ScoreNetwork.save
    forward = ScoreNetwork.forward

    def noting(network, questions):
        output = forward(network, questions)
        seen.setdefault("first", (questions, output.dtype, network.encoder.model.training))
        return output

    def saving(network, folder):
        seen["losses"] = network.predict_losses(seen["first"][0])
        save(network, folder)

    monkeypatch.setattr(ScoreNetwork, "forward", noting)
    monkeypatch.setattr(ScoreNetwork, "save", saving)
    fit_icl(flag, "--data.max_texts=8", config="sicl_driven")
    questions, dtype, training = seen["first"]
    assert training and dtype == (torch.bfloat16 if "bf16" in flag else torch.float32)
    assert textpare.load("run").prompter.score_predictor.predict_losses(questions) == pytest.approx(
        seen["losses"], abs=1e-5
    )
    assert {"embedding", "tuples", "training", "test"} <= set(read_json("run/resources.json")["phases"])


def test_the_score_predictor_never_cuts_a_partition():
    space = Classes(tuple(f"label{n}" for n in range(77)), Ordinal())
    query = Query(Example("text"), (Example("shown " * 50, "label3"),), space)
    pieces = QuestionEncoder(Budget(tiny.wordpiece(), 32)).pieces((query, space.split(3)))
    assert all(label in "".join(pieces) for label in space.members)
