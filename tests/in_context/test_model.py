"""In-context models from fit to prediction, and pickled."""

import pickle
import random
import shutil

import pytest

import textpare
from tests import tiny
from tests.scripted import assert_pickles
from tests.tiny import FOUR_TOPICS, TOPIC_ORDER_FLAG, read_csv, read_json, read_jsonl


@pytest.mark.parametrize("groups", ["names", "letters"])
def test_training_free_asks_two_real_questions_and_traces_them(groups, fit_icl, server, cli):
    tiny.write_csv("four.csv", tiny.topic_rows(80, FOUR_TOPICS))
    fit_icl(
        "--data.train=four.csv",
        TOPIC_ORDER_FLAG,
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


@pytest.mark.parametrize("retriever", ["kate", "bm25", "ttf", "delta_knn"])
def test_a_model_with_a_local_llm_pickles_without_its_weights(retriever, cli, backbone, llms, topics, monkeypatch):
    flags = [*tiny.fit_flags(backbone, topics), f"--data.llm={llms['llama']}", f"--data.embedder={backbone}"]
    sizes = ["--data.max_train_rows=9", "--data.test_share=0", "--data.shots=2"]
    cli("fit", "--config=sicl_free", *flags, *sizes, f"--data.retriever={retriever}", "--run=run")
    model = textpare.load("run")
    pickled = assert_pickles(model, ["soup and bread", "a robot", ""], monkeypatch)
    for network in (model.prompter.asker.llm.backend.model, model.prompter.demonstrations.embedder.model):
        assert network.get_input_embeddings().weight.detach().numpy().tobytes() not in pickled
    if retriever == "ttf":
        tuned = [
            version.prompter.demonstrations.retriever._embedder.embed(model.prompter.pool.examples)
            for version in (model, pickle.loads(pickled))
        ]
        assert tuned[0] == pytest.approx(tuned[1], abs=1e-6) and tuned[0] != pytest.approx(
            model.prompter.pool.vectors, abs=1e-6
        )


@pytest.mark.parametrize("config", ["sicl_driven", "icl"])
def test_a_model_with_a_server_pickles_without_its_key(config, fit_icl, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush-hush-key")
    fit_icl("--data.max_texts=4", "--data.selection_calls=60", "--data.recipe=evidence", config=config)
    assert b"hush" not in assert_pickles(textpare.load("run"), ["soup and bread", "a robot"], monkeypatch)
