"""Generation: drawing candidate texts and picking one."""

import itertools
import re
from pathlib import Path

import pytest
import sacrebleu

import textpare
from tests import tiny
from tests.scripted import Failure
from tests.tiny import read_csv, read_json, read_jsonl


def target_of(text):
    return "about " + " ".join(text.rstrip(".").split()[:4])


@pytest.fixture
def writing():
    rows = [{"text": row["text"], "target": target_of(row["text"])} for row in tiny.topic_rows(200)]
    return f"--data.train={tiny.write_csv('writing.csv', rows)}"


def proposing(n, first="zzz qqq"):
    """Its likeliest text is `first`. Its samples go round the right text, a repeat, and two wrong ones."""
    draws = {}

    def script(asked):
        if not asked.body["temperature"]:
            return first.replace("TARGET", target_of(asked.text))
        if "n" in asked.body and n == "refused":
            return Failure(400, "n_cmpl cannot be greater than the number of slots")
        samples = draws.setdefault(
            asked.text, itertools.cycle([f"Answer: {target_of(asked.text)}", "ZZZ  qqq", "xq", "qx"])
        )
        return [next(samples) for _ in range(asked.body.get("n", 1) if n == "taken" else 1)]

    return script


@pytest.mark.parametrize(("n", "calls"), [("taken", 3), ("ignored", 5), ("refused", 5)])
def test_a_server_gives_distinct_candidates_with_n_or_without(n, calls, fit_icl, server, writing):
    server.script = proposing(n)
    fit_icl(writing, "--data.policy=flat", "--data.candidates=4", "--data.max_test_rows=3")
    for row in read_jsonl("run/predictions.jsonl"):
        assert row["trace"][0]["candidates"] == ["zzz qqq", row["label"], "xq", "qx"]
        assert (row["prediction"], len(row["trace"][0]["replies"])) == ("zzz qqq", calls)
    metrics = read_json("run/metrics.json")
    assert (metrics["test/rouge1"], metrics["baseline/oracle/rouge1"]) == (0, 1)
    assert read_json("run/resources.json")["llm"]["calls"] == 3 * calls


def test_the_predictor_learns_to_pick_the_good_candidate(fit_icl, server, writing, cli):
    server.script = proposing("taken")
    metric = "bleu"
    flags = [writing, f"--data.metric={metric}", "--trainer.max_epochs=8", "--model.learning_rate=0.01"]
    plan = fit_icl(*flags, "--dry_run", config="sicl_driven").out
    assert not server.asked
    assert "first candidate" in fit_icl(*flags, config="sicl_driven").out
    assert len(server.asked) <= int(re.search(r"Total.*most (\d+)", plan).group(1))
    metrics = read_json("run/metrics.json")
    assert [metrics[f"{name}/{metric}"] for name in ("baseline/first", "test", "baseline/oracle")] == pytest.approx(
        [0, 1, 1]
    )
    assert metrics[f"difference/first/{metric}_low"] > 0.9
    tiny.write_csv("new.csv", [{"id": 1, "text": "the new soup was very good"}, {"id": 2, "text": ""}])
    cli("predict", "--run=run", "--input=new.csv", "--output=out.csv")
    answers = [(row["prediction"], row["status"]) for row in read_csv("out.csv")]
    assert answers == [("about the new soup was", "ok"), ("", "empty_text")]
    cli("report", "run", "--output=page.html")
    assert "BLEU" in Path("page.html").read_text()


def test_icl_keeps_the_first_candidate_where_picking_gains_nothing(fit_icl, server, writing):
    server.script = proposing("taken", first="TARGET")
    assert "answers with the first candidate" in fit_icl(writing, "--data.max_texts=8", config="icl").out
    assert read_json("run/metrics.json")["test/rouge1_f1"] == 1 and not Path("run/model/scorer").exists()


def test_an_llm_that_repeats_itself_or_says_nothing_ends_the_draws(fit_icl, server, writing):
    server.script = lambda asked: "" if tiny.topic_of(asked.text) == "food" else "<think>hm</think>same\n\nText: more"
    fit_icl(writing, "--data.policy=flat", "--data.candidates=4")
    outcomes = {
        (row["prediction"], row["status"], len(row["trace"][0]["replies"]))
        for row in read_jsonl("run/predictions.jsonl")
    }
    assert outcomes == {("same", "ok", 3), ("", "bad_reply", 3)}


@pytest.mark.parametrize("retriever", ["iccl", "ttf"])
def test_a_local_model_is_fitted_saved_and_tested_again(retriever, cli, backbone, llms, writing):
    flags = [*tiny.fit_flags(backbone, "writing.csv"), f"--data.llm={llms['llama']}", f"--data.embedder={backbone}"]
    sizes = ["--data.max_train_rows=20", "--data.max_test_rows=3", "--data.shots=1", "--data.candidates=2"]
    cli("fit", "--config=sicl_driven", *flags, *sizes, f"--data.retriever={retriever}", "--run=run")
    rows = read_jsonl("run/predictions.jsonl")
    assert all(
        row["prediction"] in row["trace"][0]["candidates"] and len(set(row["trace"][0]["candidates"])) == 2
        for row in rows
    )
    assert [answer.prediction for answer in textpare.load("run").predict([row["text"] for row in rows])] == [
        row["prediction"] for row in rows
    ]
    targets = [f"{row['prediction']} and a little more" for row in rows]
    again = [{"text": row["text"], "target": target} for row, target in zip(rows, targets, strict=True)]
    cli("test", "--run=run", "--input", tiny.write_csv("again.csv", again))
    wanted = sacrebleu.corpus_bleu([row["prediction"] for row in rows], [targets]).score / 100
    assert wanted > 0 and read_json("run/evals/test-1/metrics.json")["test/bleu"] == pytest.approx(wanted)


def test_what_has_no_form_for_generation_is_refused(fit_icl, fit, writing):
    assert "sicl_driven" in fit_icl(writing, ok=False).error
    assert "--config icl" in fit(writing, ok=False).error
    assert "log-probability" in fit_icl(writing, "--data.retriever=iccl", config="icl", ok=False).error
    assert "--data.task generation" in fit_icl("--data.candidates=3", ok=False).error


def test_a_text_that_ran_into_the_limit_says_so(cli, backbone, llms, writing):
    flags = [*tiny.fit_flags(backbone, "writing.csv"), f"--data.llm={llms['llama']}", f"--data.embedder={backbone}"]
    cli("fit", "--config=sicl_free", *flags, "--data.policy=flat", "--data.reply_tokens=3", "--run=run")
    assert "cut_off" in {row["status"] for row in read_jsonl("run/predictions.jsonl")}


def test_a_demonstration_keeps_its_targets_lines(fit_icl, server):
    rows = [{"text": row["text"], "target": f"- one {index}\n- two"} for index, row in enumerate(tiny.topic_rows(20))]
    server.script = lambda asked: "- one\n- two"
    fit_icl(f"--data.train={tiny.write_csv('lists.csv', rows)}", "--data.policy=flat")
    assert server.asked and all("\n- two\n" in asked.prompt for asked in server.asked)
