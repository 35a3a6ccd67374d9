"""Summed groups, calibration and the cautious policy, against an LLM with known faults."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import BertModel

import textpare
from tests import tiny
from tests.scripted import Failure, truthful
from tests.tiny import read_json, read_jsonl, topic_of
from textpare.commands.compare import _check_flags
from textpare.data.example import Example
from textpare.in_context.cascade import sure_from
from textpare.in_context.cheap import fit_classes
from textpare.in_context.decomposition.asking import Answer, Query
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.tuples import Explored
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.labels.grouping import Centroids
from textpare.in_context.labels.space import Interval
from textpare.in_context.llm.backend import Request
from textpare.in_context.llm.local import LocalLLM
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.selection import Trial, _ties
from textpare.linear.vectors import unit
from textpare.networks.embedder import Embedder
from textpare.studies.grid import Grid
from textpare.tasks.classes import Classification
from textpare.tasks.predictor import Options

LABELS = tuple(tiny.TOPICS)


def with_logprobs(scores):
    total = math.log(sum(map(math.exp, scores.values())))
    tops = sorted(
        ({"token": name, "logprob": score - total} for name, score in scores.items()), key=lambda top: -top["logprob"]
    )
    return {"message": {"content": tops[0]["token"]}, "logprobs": {"content": [tops[0] | {"top_logprobs": tops}]}}


def biased(label_bias=0.0):
    """It knows each text's topic, likes `food`, and always takes the first lettered group."""

    def script(asked):
        if not asked.is_final:
            return with_logprobs({name: -3.0 * at for at, name in enumerate(asked.options)})
        return with_logprobs(
            {name: 2.0 * (name == topic_of(asked.text)) + label_bias * (name == "food") for name in asked.options}
        )

    return script


@pytest.fixture
def four(fit_icl):
    tiny.write_csv("four.csv", tiny.topic_rows(200, LABELS))
    return lambda *flags, **options: fit_icl("--data.train=four.csv", "--data.grouping=balanced", *flags, **options)


def test_a_losing_policy_is_called_so_and_summed_groups_mend_it(four, server):
    server.script = biased()
    assert "loses to the flat prompt. Try --data.groups summed" in four().out
    metrics = read_json("run/metrics.json")
    assert (metrics["test/accuracy"], metrics["baseline/flat/accuracy"], metrics["baseline/constant/accuracy"]) == (
        0.5,
        1,
        0.25,
    )
    server.asked.clear()
    assert "This policy" not in four("--data.groups=summed", "--data.within=true", "--run=summed").out
    assert read_json("summed/metrics.json")["test/accuracy"] == 1 and server.asked
    for asked in server.asked:  # only the second questions are new
        shown = {line.removeprefix("Answer: ") for line in asked.prompt.splitlines() if line.startswith("Answer: ")}
        assert len(asked.options) == 2 and shown <= set(asked.options)
    (found,) = textpare.load("summed").predict(["soup"])
    assert sum(found.probabilities.values()) == pytest.approx(1) and len(found.trace[0]["narrowed_to"]["labels"]) == 2


@pytest.mark.parametrize("flags", [["--data.policy=flat"], ["--data.groups=summed"]])
def test_calibration_is_fixed_at_fit_and_takes_out_a_label_bias(four, server, flags):
    server.script = biased(4.0)
    assert "much the same answer for 100%" in four(*flags).out
    four(*flags, "--data.calibrate=true", "--run=calibrated")
    assert read_json("calibrated/metrics.json")["test/accuracy"] == 1
    model = textpare.load("calibrated")
    assert [one.prediction for one in model.predict(["goal"] * 5 + ["soup"])] == ["sport"] * 5 + ["food"]


def test_calibration_needs_log_probabilities(fit_icl):
    assert "need log-probabilities" in fit_icl("--data.calibrate=true", ok=False).error


def test_labels_that_the_llm_confuses_share_a_group(four, server):
    twins = {LABELS[0]: LABELS[3], LABELS[3]: LABELS[0], LABELS[1]: LABELS[2], LABELS[2]: LABELS[1]}
    server.script = lambda asked: with_logprobs(
        {name: 3.0 * (topic_of(asked.text) in (name, twins[name])) for name in asked.options}
    )
    four("--data.groups=summed", "--data.grouping=confused")
    assert all(
        twins[one] == other for one, other in (part.answers for part in textpare.load("run").asker.root.split(2))
    )


def test_balanced_groups_differ_in_size_by_at_most_one():
    points = dict(zip("abcdefg", np.array([[0], [0.1], [0.2], [0.3], [0.4], [0.5], [9]]), strict=True))
    assert Centroids(points).groups(tuple("abcdefg"), 2)[1] == ("g",)
    assert Centroids(points, balanced=True).groups(tuple("abcdefg"), 2) in (
        [tuple("abcd"), tuple("efg")],
        [tuple("abc"), tuple("defg")],
    )


def test_a_summed_score_is_the_expected_value(fit_icl, server):
    def script(asked):
        answers = asked.body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"]
        return with_logprobs({name: 0.0 if name in ("4", "5") else -30.0 for name in answers if "." not in name})

    server.script = script
    tiny.write_csv("scores.csv", tiny.score_rows(60))
    fit_icl("--data.train=scores.csv", "--data.task=regression", "--data.scale=[0, 10]", "--data.groups=summed")
    assert all(row["prediction"] == pytest.approx(4.5, abs=0.01) for row in read_jsonl("run/predictions.jsonl"))


def test_the_driven_policy_does_not_split_without_a_clear_gain(four, server, cli):
    server.script = biased()
    assert "so it asks one flat question" in four("--data.width=2", "--data.depth=2", config="sicl_driven").out
    assert {len(row["trace"]) for row in read_jsonl("run/predictions.jsonl")} == {1}
    assert "about 200 LLM calls" in cli("predict", "--run=run", "--input=four.csv", "--output=o.csv", "--dry_run").out


def test_icl_asks_only_about_the_rows_that_it_doubts(fit_icl, server, cli):
    """Half of the texts say their topic only in a way that the cheap side cannot learn."""
    rows = tiny.topic_rows(300)
    hidden = {f"{' '.join(tiny.FILLER[:6])} {at}": row["label"] for at, row in enumerate(tiny.topic_rows(150))}
    rows += [{"text": text, "label": label} for text, label in hidden.items()]
    server.script = lambda asked: asked.answer_for(hidden[asked.text]) if asked.text in hidden else truthful(asked)
    assert "of these rows to the LLM" in fit_icl("--data.train", tiny.write_csv("rows.csv", rows), config="icl").out
    metrics = read_json("run/metrics.json")
    assert 0.2 < metrics["cascade/llm_share"] < 0.6 and metrics["difference/full/accuracy"] > -0.05
    tiny.write_csv("new.csv", tiny.topic_rows(40, seed=3))
    plan = ["predict", "--run=run", "--input=new.csv", "--output=out.csv", "--dry_run"]
    calls = [int(cli(*plan, *more).out.split("about ")[1].split()[0]) for more in ([], ["--cascade=false"])]
    assert calls[0] < 15 and calls[1] == 40


def test_a_large_gap_on_few_rows_is_no_tie():
    best, far, near = (
        Trial(Method("none"), np.zeros(0), np.array([0.2] * 18 + ends), 0) for ends in ([0, 0], [2, 1], [0.2, 0])
    )
    assert _ties(near, best) and not _ties(far, best)


def test_one_sure_mistake_does_not_send_every_row_to_the_llm():
    cheap = np.column_stack([np.linspace(0.1, 6, 40), np.zeros(40)])
    full = np.where(np.isin(np.arange(40), [0, 1, 3, 5, 39])[:, None], [0, 2.0], cheap)
    assert 0.75 < sure_from(cheap, full, Classification(["a", "b"])) < 0.99


def test_with_few_rows_the_cheap_side_is_the_classes_centres():
    chance = np.random.default_rng(0)
    labels = np.arange(440) % 4
    vectors = unit(3 + chance.normal(size=(4, 64))[labels] + 2 * chance.normal(size=(440, 64))).astype(np.float32)
    rows = [Example(f"row {at}", LABELS[label]) for at, label in enumerate(labels)]
    everything, task = Rows(rows, vectors, rows), Classification(LABELS)
    model, _ = fit_classes(everything.take(range(40)), task, None, None)
    found = task.predictions(model.scores(everything.take(range(40, 440)))["no_llm"])
    right = np.mean([one["prediction"] == row.label for one, row in zip(found, rows[40:], strict=True)])
    assert right > 0.9 and np.mean([one["confidence"] for one in found]) == pytest.approx(right, abs=0.1)


def test_the_driven_policy_is_judged_by_the_score_that_it_would_give():
    scale = Interval(0, 1, 1)
    chances = np.array([0.6 if value == 0 else 0.4 if value == 1 else 0 for value in scale.answers])
    one = Walk(query := Query(Example("text"), (), scale), scale, [((scale,), Answer(0.0, chances, "ok", {}))], 0.0)
    assert [Explored(query, 0.4, {}, expects).loss_of(one) for expects in (False, True)] == pytest.approx([0.16, 0])


def test_running_out_of_memory_halves_the_batch_or_stops(llms, monkeypatch):
    llm, replies = LocalLLM(str(llms["t5"])), {}
    reply, room = llm._reply, 2

    def cramped(requests, batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return reply(requests, batch)

    monkeypatch.setattr(llm, "_reply", cramped)
    requests = [Request(f"soup {n}", "Which?", ("food", "tech")) for n in range(9)]
    llm.answer(requests, replies.__setitem__)
    assert len(replies) == 9 and llm._batches.size == 2 and not any(one.error for one in replies.values())
    room = 0
    with pytest.raises(textpare.TextpareError, match="out of memory on one prompt"):
        llm.answer(requests, replies.__setitem__)


def test_a_base_model_can_go_without_its_chat_template(llms):
    request, chat, base = (
        Request("soup", "Which?", ("food", "tech")),
        *(LocalLLM(str(llms["llama"]), chat_template=on) for on in (True, False)),
    )
    assert len(base.encode(request).prompt) < len(chat.encode(request).prompt) and base.identity != chat.identity


def test_an_embedder_is_pooled_and_prefixed_as_its_files_say(fit_icl, tmp_path):
    folder, rows = tiny.encoder(tmp_path / "cls"), [Example("soup and bread")]
    (Path(folder) / "1_Pooling").mkdir()
    (Path(folder) / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (Path(folder) / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "then: "}}))
    fit_icl(f"--data.embedder={folder}")
    embedder, plain = textpare.load("run").demonstrations.embedder, Embedder(str(folder))
    first = (
        plain.model(**plain.tokenizer(["then: soup and bread"], return_tensors="pt")).last_hidden_state[0, 0].detach()
    )
    assert embedder.embed(rows)[0] == pytest.approx((first / first.norm()).numpy(), abs=1e-5)


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="needs a machine without MPS")
def test_a_loaded_model_goes_where_it_is_told(cli, trained, topics):
    predict = ["predict", "--run", trained, "--input", topics, "--output=out.csv", "--cascade=false"]
    assert "no mps device" in cli(*predict, "--trainer.accelerator=mps", ok=False).error
    assert "90 ok" in cli(*predict, "--trainer.accelerator=cpu").out
    elsewhere, here = textpare.load(trained, accelerator="mps"), textpare.load(trained)
    assert here.predict(["soup"], cascade=False)
    with pytest.raises(textpare.TextpareError, match="no mps device"):
        elsewhere.predict(["soup"], cascade=False)


def test_compare_checks_its_flags_before_the_first_trial(cli, topics, caplog):
    compare = ["compare", "--config=icl", "--data.train", topics]
    assert "--data.shots" in cli(*compare, "--seeds=1,2", "--data.shotz=2", ok=False).error
    assert "--data.shots" in cli(*compare, "--grid=data.shotz=1,2", ok=False).error
    assert "--data.shots" in cli(*compare, "--grid=data.shotz=1,2", "--dry_run", ok=False).error
    assert "2 trials" in cli(*compare, "--grid=data.shots=1,2", "--data.train=later.csv", "--dry_run").out
    assert not list(Path().glob("runs/*/trials"))
    _check_flags(Grid.read(None, ["sicl_driven"], ["data.policy=free"], None, ["--data.one_prompt=true"]))
    _check_flags(Grid.read(None, ["icl"], ["data.groups=summed,sumed"], None, []))
    assert [record.getMessage()[:43] for record in caplog.records if record.name == "textpare"] == [
        "The trials with data.groups=sumed will fail"
    ]


def test_flags_that_meet_the_presets_repairs(fit_icl, server):
    fit_icl("--data.policy=free", "--data.one_prompt=true", config="icl")
    assert textpare.load("run").asker.wording.groups == "letters" and server.asked
    assert (
        "leave out --data.grouping"
        in fit_icl("--data.grouping=confused", "--data.order=[food, sport, tech]", ok=False).error
    )
    fit_icl("--data.ask_below=1", "--run=insisted", config="icl")
    assert textpare.load("insisted").predict(["soup"], cascade=False)[0].stage == "llm"


def test_a_label_named_billing_is_no_fault_of_the_account_and_fallbacks_alone_are_no_result(
    fit_icl, server, cli, topics
):
    refusal = Failure(400, "Invalid response_format: {'enum': ['billing', 'tech']}")
    server.script = lambda asked: refusal if "response_format" in asked.body else truthful(asked)
    fit_icl("--data.policy=flat")
    server.script = lambda asked: Failure(400, "Something is amiss")
    tiny.write_csv("new.csv", tiny.topic_rows(5, seed=9))
    for _ in range(2):
        result = cli("predict", "--run=run", "--input=new.csv", "--output=out.csv", ok=False)
        assert "every row" in result.error and "Something is amiss" in result.err and not Path("out.csv").exists()


def test_the_embedder_and_the_network_halve_their_batches_too(trained, backbone, monkeypatch):
    rows, model = [Example(row["text"]) for row in tiny.topic_rows(20)], textpare.load(trained)
    wanted, forward = (
        (Embedder(str(backbone)).embed(rows), model.answer(rows, Options(cascade=False))),
        BertModel.forward,
    )

    def cramped(self, input_ids, **inputs):
        if len(input_ids) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, input_ids, **inputs)

    monkeypatch.setattr(BertModel, "forward", cramped)
    assert Embedder(str(backbone)).embed(rows) == pytest.approx(wanted[0], abs=1e-5)
    assert [one.prediction for one in model.answer(rows, Options(cascade=False))] == [
        one.prediction for one in wanted[1]
    ]


@pytest.mark.parametrize("pooling", ["max", "weightedmean"])
def test_the_rarer_poolings_ignore_padding(backbone, pooling):
    embedder, rows = Embedder(str(backbone), pooling), [Example("soup and bread"), Example("a goal " * 9)]
    hidden = (
        embedder.model(**embedder.tokenizer([rows[0].text], return_tensors="pt")).last_hidden_state[0].detach().numpy()
    )
    wanted = hidden.max(axis=0) if pooling == "max" else np.arange(1, len(hidden) + 1) @ hidden
    assert embedder.embed(rows)[0] == pytest.approx(unit(wanted[None])[0], abs=1e-5)
