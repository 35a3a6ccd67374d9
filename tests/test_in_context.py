import json
import pickle
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import textpare
from tests import tiny
from tests.scripted import assert_pickles, truthful
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.datamodules.in_context import InContextData
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.in_context.fusion import ScoreFuser
from textpare.networks.embedder import Embedder
from textpare.tasks.regression import Regression

FOUR = tuple(tiny.TOPICS)
ORDER = "--data.order=[food, sport, tech, travel]"


def shipped(run="run"):
    return next(
        key.split("/")[1]
        for key, value in read_json(f"{run}/metrics.json").items()
        if key.endswith("/shipped") and value
    )


def keyed_rows(count, labels=("food", "sport", "tech")):
    """Rows that only the scripted LLM can label: it knows them by heart."""
    chance = random.Random(0)
    truth = {" ".join(chance.choices(tiny.FILLER, k=8)): chance.choice(labels) for _ in range(count)}
    tiny.write_csv("keyed.csv", [{"text": text, "label": label} for text, label in truth.items()])
    return truth


@pytest.mark.parametrize("groups", ["names", "letters"])
def test_training_free_asks_two_real_questions_and_traces_them(groups, fit_icl, server, cli):
    tiny.write_csv("four.csv", tiny.topic_rows(80, FOUR))
    fit_icl(
        "--data.train=four.csv",
        ORDER,
        f"--data.groups={groups}",
        "--data.instruction=Sort it.",
        "--data.descriptions={tech: machines}",
    )
    assert read_json("run/metrics.json")["test/accuracy"] == 1
    assert len(server.asked) == read_json("run/resources.json")["llm"]["calls"] == 16 + 8  # and the flat baseline
    assert all(
        asked.prompt.startswith("Sort it.\n\ntech: machines") and asked.prompt.count("Text: ") == 6
        for asked in server.asked
    )
    assert any(row.get("llm/calls") == "24" for row in read_csv("run/logs/version_0/metrics.csv"))
    shutil.move("run/model", "moved")
    tiny.write_csv("new.csv", [{"id": 1, "text": "a robot"}, {"id": 2, "text": ""}])
    embedder = read_json("run/locations.json")["embedder"]
    cli("predict", "--run=moved", "--input=new.csv", "--output=out.jsonl", "--trace", "--embedder", embedder)
    robot, blank = read_jsonl("out.jsonl")
    assert [step["partition"] for step in robot["trace"]] == [["food or sport", "tech or travel"], ["tech or travel"]]
    assert (robot["prediction"], robot["trace"][1]["replies"]) == ("tech", ["tech"]) and robot["trace"][0][
        "prompt_tokens"
    ] > 50
    assert (blank["status"], blank["trace"]) == ("empty_text", [])
    cli("test", "--run=moved", "--input=four.csv", "--embedder", embedder)
    assert read_json("runs/evals/test-1/metrics.json")["test/rows"] == 80
    assert all(asked.prompt.count(f"Text: {asked.text}\n") == 1 for asked in server.asked)


def score_script(truth):
    def script(asked):
        if asked.is_final:
            return str(truth[asked.text])
        return next(name for name, span in asked.options.items() if truth[asked.text] <= float(span.split(" to ")[1]))

    return script


@pytest.mark.parametrize("config", ["sicl_free", "sicl_driven", "icl"])
def test_regression_on_pairs(config, fit_icl, server):
    chance = random.Random(0)
    truth = {f"text {n}": round(chance.uniform(0, 100), 1) for n in range(60)}
    tiny.write_csv("pairs.csv", [{"text": text, "text_pair": "other", "label": score} for text, score in truth.items()])
    server.script = score_script(truth)
    assert (
        "regression on pairs"
        in fit_icl("--data.train=pairs.csv", "--data.max_texts=4", "--data.selection_calls=100", config=config).err
    )
    assert read_json("run/metrics.json")["test/mse"] == pytest.approx(0, abs=1e-6)
    assert textpare.load("run").predict([("text 3", "another")])[0].prediction == pytest.approx(
        truth["text 3"], abs=1e-3
    )
    with pytest.raises(textpare.TextpareError, match="pair of texts"):
        textpare.load("run").predict(["text 3"])


def test_the_trained_predictor_learns_when_to_split_and_beats_every_fixed_policy(fit_icl, server):
    rows = tiny.topic_rows(520, FOUR, filler=2)
    for number, row in enumerate(rows):
        row["text"] = f"{'! ! ! !' if number % 8 < 4 else '? ? ? ?'} {row['text']} {number}"
    tiny.write_csv("kinds.csv", rows)

    def script(asked):
        """Right on a text with ! only when it has two options at a time; on one with ? only when it has all four."""
        right = truthful(asked)
        able = len(asked.options) == (2 if "!" in asked.text else 4)
        return right if able else next(name for name in asked.options if name != right)

    server.script = script
    flags = ["--data.train=kinds.csv", ORDER, "--data.shots=1", "--data.depth=2", "--data.max_texts=80"]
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
    seen, save, forward = {}, ScoreNetwork.save, ScoreNetwork.forward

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
    assert textpare.load("run").scorer.predict_losses(questions) == pytest.approx(seen["losses"], abs=1e-5)
    assert {"embedding", "tuples", "training", "test"} <= set(read_json("run/resources.json")["phases"])


def test_tuple_texts_are_never_demonstrations(fit_icl, server):
    fit_icl("--data.test_share=0", config="sicl_driven")
    texts = {asked.text for asked in server.asked}
    shown = {text for asked in server.asked for text in re.findall("Text: (.*)\nAnswer", asked.prompt)}
    assert len(texts) == 90 // 5 and shown and not texts & shown


def test_a_dry_run_spends_nothing_and_a_cap_stops_and_resumes(fit_icl, server, monkeypatch):
    plan = fit_icl("--dry_run", config="sicl_driven").out
    assert not server.asked and not Path("run").exists() and "Tuples from 16 texts" in plan
    about, most, tokens = (
        int(number.replace(",", ""))
        for number in re.search(r"Total: about (\S+) .*most (\S+)\) and (\S+)", plan).groups()
    )
    monkeypatch.setattr(
        Embedder,
        "forward",
        lambda self, texts, real=Embedder.forward: real(self, texts) if len(texts) < 10 else 1 / 0,
    )
    stopped = fit_icl("--data.max_calls=20", config="sicl_driven", ok=False)  # the pool is not embedded again
    assert (stopped.status, len(server.asked)) == (3, 20) and "repeat the command" in stopped.err
    fit_icl("--data.max_calls=1000", config="sicl_driven")
    assert len({asked.prompt for asked in server.asked}) == len(server.asked) <= most
    assert len(server.asked) == pytest.approx(about, rel=0.3)
    assert tokens == pytest.approx(sum(len(asked.prompt) for asked in server.asked) / 3.5, rel=0.35)
    assert read_json("run/resources.json")["llm"]["cache_hits"] >= 20


def test_the_cache_is_keyed_by_model_and_settings(fit_icl, server):
    for number, (flags, paid) in enumerate(
        [([], 9), ([], 0), (["--data.llm=other"], 9), (["--data.answering=generate"], 9)]
    ):
        server.asked = []
        fit_icl("--data.policy=flat", f"--run=run{number}", *flags)
        assert len(server.asked) == paid


def test_icl_ships_no_llm_when_the_llm_adds_nothing(fit_icl, server):
    server.script = lambda asked: next(iter(asked.options))
    summary = fit_icl("--data.selection_calls=120", config="icl").out
    metrics = read_json("run/metrics.json")
    assert shipped() == "no_llm" and "The LLM adds nothing" in summary
    assert len(server.asked) <= 120 + 9
    assert metrics["test/accuracy"] == 1 and metrics["baseline/flat/accuracy"] == pytest.approx(1 / 3)
    assert {
        "baseline/embedding/accuracy",
        "selection/decomposed_5_shot/accuracy",
        "selection/fused_flat_0_shot/accuracy",
    } <= set(metrics)
    server.asked = []
    assert textpare.load("run").predict(["soup and bread"])[0].prediction == "food" and not server.asked


@pytest.mark.parametrize(
    ("needs", "winner"),
    [("nothing", "flat_0_shot"), ("demonstrations", "flat_5_shot"), ("a split", "decomposed_0_shot")],
)
def test_icl_ships_the_cheapest_way_of_asking_that_works(needs, winner, fit_icl, server):
    truth = keyed_rows(100, FOUR)

    def script(asked):
        able = {
            "nothing": True,
            "demonstrations": asked.prompt.count("Text: ") > 1,
            "a split": len(asked.options) == 2,
        }[needs]
        return asked.answer_for(truth[asked.text] if able else "")

    server.script = script
    fit_icl("--data.train=keyed.csv", ORDER, "--data.selection_calls=240", "--data.groups=letters", config="icl")
    assert shipped().removeprefix("fused_") == winner
    assert read_json("run/metrics.json")["test/accuracy"] == 1


def test_fusion_beats_both_sides_and_only_unsure_rows_need_the_llm(fit_icl, server):
    """The cheap side can tell food from the rest. The LLM can tell the rest apart, and calls food sport."""
    truth = {(f"soup {text}" if label == "food" else text): label for text, label in keyed_rows(240).items()}
    tiny.write_csv("halves.csv", [{"text": text, "label": label} for text, label in truth.items()])
    server.script = lambda asked: asked.answer_for(truth[asked.text].replace("food", "sport"))
    fit_icl(
        "--data.train=halves.csv",
        "--data.shots=0",
        "--data.selection_calls=150",
        "--data.ask_below=0.8",
        "--data.test_share=0.2",
        config="icl",
    )
    metrics, rows = read_json("run/metrics.json"), read_jsonl("run/predictions.jsonl")
    assert (
        metrics["test/accuracy"]
        > 0.9
        > 0.8
        > max(metrics["baseline/flat/accuracy"], metrics["baseline/no_llm/accuracy"])
    )
    assert not any(row["trace"] for row in rows if row["label"] == "food")
    fit_icl("--data.train=halves.csv", "--data.shots=0", "--data.selection_calls=150", "--run=all", config="icl")
    assert shipped("all") == "fused_flat_0_shot" and read_json("all/metrics.json")["test/accuracy"] > 0.9


def test_with_many_labels_the_llm_is_asked_about_a_shortlist(fit_icl, server):
    words = [word for words in tiny.TOPICS.values() for word in words]
    tiny.write_csv(
        "many.csv", [{"text": f"{word} {filler}", "label": word} for word in words for filler in tiny.FILLER[:6]]
    )
    server.script = lambda asked: asked.answer_for(asked.text.split()[0])
    fit_icl("--data.train=many.csv", "--data.selection_calls=60", config="icl")
    assert max(len(asked.options) for asked in server.asked) == 5
    assert read_json("run/metrics.json")["baseline/flat/accuracy"] == 1


def test_a_recipe_minimizes_the_demonstrations_and_the_query(fit_icl, server, cli):
    tiny.write_csv("long.csv", tiny.topic_rows(60, filler=300))
    fit_icl("--data.train=long.csv", "--data.recipe=evidence", "--data.max_tokens=14")
    assert read_json("run/metrics.json")["test/accuracy"] == 1
    cli("predict", "--run=run", "--input=long.csv", "--output=out.json", "--show_text")
    assert all(len(text.split()) <= 12 for asked in server.asked for text in re.findall("Text: (.*)", asked.prompt))
    assert {row["pared_text"] for row in json.loads(Path("out.json").read_text())} >= {server.asked[-1].text}


def test_a_validation_file_sorted_by_label_does_not_mislead_icl(fit_icl, server):
    server.script = lambda asked: asked.answer_for("food")
    tiny.write_csv("sorted.csv", sorted(tiny.topic_rows(45, seed=1), key=lambda row: row["label"]))
    fit_icl("--data.validation=sorted.csv", "--data.selection_calls=60", config="icl")
    assert read_json("run/metrics.json")["selection/no_llm/shipped"]


def test_icl_says_when_the_llm_failed_or_was_not_tried(fit_icl, server):
    server.script = lambda _: "Who can say?"
    assert "40 of the LLM's 40 tries failed" in fit_icl("--data.selection_calls=100", config="icl").err
    server.asked = []
    result = fit_icl("--data.selection_calls=50", "--run=small", config="icl")
    assert not server.asked and "not tried" in result.out and "adds nothing" not in result.out


def test_a_pairs_label_shapes_neither_of_its_minimized_texts(backbone):
    rows = tiny.topic_rows(60, filler=30)
    rows = [row | {"text_pair": f"{other['text']} {row['text']}"} for row, other in zip(rows, rows[::-1], strict=True)]

    def minimized():
        train = str(tiny.write_csv("pairs.csv", rows))
        options = {"llm": "none", "base_url": "http://127.0.0.1/v1", "policy": "flat", "test_share": 0}
        data = InContextData(train=train, embedder=str(backbone), recipe="evidence", max_tokens=10, **options)
        pool = data.draft.model.pool
        return data.draft.model.demonstrations.minimizer.evidence_mode, pool.shown[
            [row.text for row in pool.examples].index(rows[0]["text"])
        ].input

    before = minimized()
    rows[0]["label"] = "tech"
    assert minimized() == before


def test_a_score_predictors_checkpoint_is_validated_and_not_tested(fit_icl, cli):
    fit_icl("--data.max_texts=4", config="sicl_driven")
    assert "val/loss" in cli("validate", "--ckpt_path=run/checkpoints/last.ckpt").out
    assert "--run DIR" in cli("test", "--ckpt_path=run/checkpoints/last.ckpt", ok=False).error


def test_fused_weights_are_drawn_together_only_where_the_rows_cannot_tell():
    chance, fuser = np.random.default_rng(0), ScoreFuser(Regression(low=0, high=5))
    signal = chance.uniform(0, 5, 80)
    truth, twin, noise = (
        signal + chance.normal(0, 0.6, 80),
        signal + chance.normal(0, 0.05, 80),
        chance.uniform(0, 5, 80),
    )
    assert fuser.fit(twin, signal, truth).weights == pytest.approx({"llm": 0.5, "cheap": 0.5}, abs=0.06)
    assert fuser.fit(noise, signal, truth).weights == pytest.approx({"llm": 0, "cheap": 1}, abs=0.12)


@pytest.mark.parametrize("retriever", ["kate", "bm25", "ttf", "delta_knn"])
def test_a_model_with_a_local_llm_pickles_without_its_weights(retriever, cli, backbone, llms, topics, monkeypatch):
    flags = [*tiny.fit_flags(backbone, topics), f"--data.llm={llms['llama']}", f"--data.embedder={backbone}"]
    sizes = ["--data.max_train_rows=9", "--data.test_share=0", "--data.shots=2"]
    cli("fit", "--config=sicl_free", *flags, *sizes, f"--data.retriever={retriever}", "--run=run")
    model = textpare.load("run")
    pickled = assert_pickles(model, ["soup and bread", "a robot", ""], monkeypatch)
    for network in (model.asker.llm.backend.model, model.demonstrations.embedder.model):
        assert network.get_input_embeddings().weight.detach().numpy().tobytes() not in pickled
    if retriever == "ttf":
        tuned = [
            one.demonstrations.retriever._embedder.embed(model.pool.examples) for one in (model, pickle.loads(pickled))
        ]
        assert tuned[0] == pytest.approx(tuned[1], abs=1e-6) and tuned[0] != pytest.approx(model.pool.vectors, abs=1e-6)


@pytest.mark.parametrize("config", ["sicl_driven", "icl"])
def test_a_model_with_a_server_pickles_without_its_key(config, fit_icl, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush-hush-key")
    fit_icl("--data.max_texts=4", "--data.selection_calls=60", "--data.recipe=evidence", config=config)
    assert b"hush" not in assert_pickles(textpare.load("run"), ["soup and bread", "a robot"], monkeypatch)
