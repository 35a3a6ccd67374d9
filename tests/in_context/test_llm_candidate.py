"""An LLM as a classifier's third stage."""

import random

import pytest

import textpare
from tests import tiny
from tests.scripted import Failure, assert_pickles, truthful
from tests.served import in_thread
from tests.tiny import read_json, read_jsonl

EASY = "soup with bread and butter and a salad"
HIDDEN = {f"{' '.join(tiny.FILLER[:6])} {index}": row["label"] for index, row in enumerate(tiny.topic_rows(81))}
HARD = next(iter(HIDDEN))  # which is no training row


@pytest.fixture
def fit_with_llm(fit, server, backbone):
    """A third of the texts have a topic that only the scripted LLM knows."""
    rows = tiny.topic_rows(160) + [{"text": text, "label": label} for text, label in HIDDEN.items() if text != HARD]
    tiny.write_csv("rows.csv", rows)
    server.script = lambda asked: asked.answer_for(HIDDEN[asked.text]) if asked.text in HIDDEN else truthful(asked)
    flags = ["--data.train=rows.csv", "--data.test_share=0.25", "--data.llm=scripted", f"--data.base_url={server.url}"]
    return lambda *more, **options: fit(*flags, f"--data.embedder={backbone}", *more, **options)


def test_the_llm_answers_the_rows_that_the_other_stages_are_unsure_of(fit_with_llm, server, cli, monkeypatch):
    summary = fit_with_llm().out
    metrics = read_json("run/metrics.json")
    assert metrics["test/accuracy"] > 0.95 > 0.9 > metrics["baseline/no_llm/accuracy"]
    assert 0.15 < metrics["cascade/llm_share"] <= metrics["cascade/network_share"] < 0.7
    assert "of these rows to the LLM" in summary

    model = textpare.load("run")
    easy, hard, blank = model.predict([EASY, HARD, ""])
    assert (easy.prediction, easy.stage, easy.trace) == ("food", "linear", [])
    assert (hard.prediction, hard.stage, len(hard.trace)) == (HIDDEN[HARD], "llm", 1)
    assert (blank.status, blank.trace) == ("empty_text", [])
    assert [row.stage for row in model.predict([EASY, HARD], cascade=False)] == ["llm", "llm"]

    tiny.write_csv("new.csv", [{"text": EASY}, {"text": HARD}])
    cli("predict", "--run=run", "--input=new.csv", "--output=out.jsonl", "--show_stage")
    wanted = [("food", "linear"), (HIDDEN[HARD], "llm")]
    assert [(row["prediction"], row["stage"]) for row in read_jsonl("out.jsonl")] == wanted
    with in_thread("run") as served:
        assert [(row["prediction"], row["stage"]) for row in served.predict([EASY, HARD], show_stage=True)] == wanted
    assert_pickles(model, [EASY, HARD], monkeypatch)

    # A row whose call fails keeps the answer of the stages before.
    monkeypatch.setenv("TEXTPARE_CACHE", "empty-cache")
    server.script = lambda asked: Failure(400) if asked.text == HARD else truthful(asked)
    _, failed = model.predict([EASY, HARD], cascade=False)
    (without_llm,) = model.without_llm().predict([HARD], cascade=False)
    assert (failed.status, failed.probabilities) == ("http_400", without_llm.probabilities)


def test_an_export_ships_the_first_two_stages_and_says_so(fit_with_llm, server, cli):
    fit_with_llm()
    assert "The LLM stage is left out" in cli("export", "--run=run", "--output=export").out
    server.asked = []
    (answer,) = textpare.load("export").predict([HARD], cascade=False)
    assert answer.stage == "network" and not server.asked
    assert not any("pool" in name or "in_context" in name for name in read_json("export/manifest.json")["files"])


def test_an_llm_that_does_not_help_is_left_out(fit_with_llm, server, cli):
    server.script = lambda asked: asked.answer_for("food")
    fit_with_llm("--config=fast", "--data.selection_calls=100")
    metrics = read_json("run/metrics.json")
    assert metrics["selection/no_llm/shipped"] and metrics["cascade/llm_share"] == 0
    assert len(server.asked) <= 100
    server.asked = []
    assert textpare.load("run").predict([HARD], cascade=False)[0].stage == "linear" and not server.asked

    # A cap that was meant for the LLM is still taken.
    predict = ["predict", "--run=run", "--input", tiny.write_csv("new.csv", [{"text": EASY}]), "--output=out.jsonl"]
    assert "cannot be negative" in cli(*predict, "--max_calls=-1", ok=False).error
    cli(*predict, "--max_calls=0")
    assert [row["prediction"] for row in read_jsonl("out.jsonl")] == ["food"]


def test_a_small_budget_is_spent_on_the_least_sure_rows(fit_with_llm, server):
    fit_with_llm("--config=fast", "--data.selection_calls=80", "--data.shots=0", "--data.test_share=0")
    assert len(server.asked) == 80 and sum(asked.text in HIDDEN for asked in server.asked) > 70
    assert [row.stage for row in textpare.load("run").predict([EASY, HARD])] == ["linear", "llm"]


def test_the_dry_run_the_cap_and_the_cache(fit_with_llm, server, cli):
    fit = ["--config=fast", "--data.selection_calls=120"]
    assert "Trying the LLM: about 120 LLM calls" in fit_with_llm(*fit, "--dry_run").out and not server.asked

    stopped = fit_with_llm(*fit, "--data.max_calls=50", ok=False)
    assert stopped.status and "cap of 50" in stopped.err and len(server.asked) == 50
    fit_with_llm(*fit)
    prompts = [asked.prompt for asked in server.asked]
    assert len(prompts) == len(set(prompts)) and read_json("run/resources.json")["llm"]["cache_hits"] >= 50

    tiny.write_csv("new.csv", [{"text": f"{HARD}{digit}0"} for digit in range(10)] + [{"text": EASY}] * 10)
    predict = ["predict", "--run=run", "--input=new.csv", "--output=out.csv"]
    server.script = lambda asked: asked.answer_for("food")
    server.asked = []
    assert "about 10 LLM calls" in cli(*predict, "--dry_run").out and not server.asked
    assert "cap of 3" in cli(*predict, "--max_calls=3", ok=False).err and len(server.asked) == 3


def test_a_row_is_not_shown_its_own_group_while_the_llm_is_tried(fit_with_llm, server):
    """The labels are random, and the LLM copies the label of a demonstration that is by the same customer."""
    chance = random.Random(0)
    rows = []
    for customer in range(30):
        label = chance.choice(["food", "sport", "tech"])
        opening = f"{customer} {' '.join(chance.choices(tiny.FILLER, k=6))}"
        rows += [{"text": f"{opening} {word}", "label": label, "customer": customer} for word in tiny.FILLER[:3]]
    tiny.write_csv("groups.csv", rows)
    server.script = lambda asked: asked.answer_for("food")
    fit_with_llm("--config=fast", "--data.train=groups.csv", "--data.group_column=customer", "--data.test_share=0")

    with_demonstrations = [asked for asked in server.asked if asked.prompt.count("Text: ") == 6]
    assert len(with_demonstrations) == len(rows)
    assert all(asked.prompt.count(f"Text: {asked.text.split()[0]} ") == 1 for asked in with_demonstrations)


@pytest.mark.parametrize("flags", [[], ["--data.ask_below=0.9"]])
def test_every_validation_row_is_scored_whatever_the_llm_was_tried_on(flags, fit_with_llm, server):
    unseen = [{"text": f"a hotel by the beach {index}", "label": "travel"} for index in range(20)]
    hidden = {f"{text} again": label for text, label in HIDDEN.items()}
    rows = [{"text": text, "label": label} for text, label in hidden.items()] + unseen
    server.script = lambda asked: asked.answer_for(hidden.get(asked.text, "food"))
    flags = [*flags, "--data.validation", tiny.write_csv("validation.csv", rows), "--data.test_share=0"]
    summary = fit_with_llm("--config=fast", "--data.shots=0", "--data.selection_calls=30", *flags).out
    metrics = read_json("run/metrics.json")
    assert metrics["val/rows"] == len(rows) and metrics["cascade/llm_share"] > 0
    assert len(server.asked) == 30 and "--data.selection_calls ran out" in summary


def test_an_llm_that_never_answers_is_left_out_even_with_ask_below(fit_with_llm, server):
    server.script = lambda asked: "Who can say?"
    result = fit_with_llm("--config=fast", "--data.selection_calls=60", "--data.ask_below=0.9")
    assert "tries failed" in result.err and not textpare.load("run").calls_llm


def test_one_refused_row_does_not_fail_a_test(fit_with_llm, server, cli):
    fit_with_llm("--config=fast", "--data.shots=0", "--data.test_share=0")
    server.script = lambda asked: Failure(400)
    tiny.write_csv("test.csv", [{"text": EASY, "label": "food"}, {"text": HARD, "label": HIDDEN[HARD]}])
    cli("test", "--run=run", "--input=test.csv")
    assert read_json("run/evals/test-1/metrics.json")["test/flagged_rows"] == 1


def test_scores_gain_from_an_llm_too(fit_with_llm, server):
    truth = {f"text number {index}": index * 7 % 5 + 1 for index in range(60)}
    tiny.write_csv("scores.csv", [{"text": text, "label": score} for text, score in truth.items()])
    server.script = lambda asked: str(truth[asked.text])
    fit_with_llm("--config=fast", "--data.train=scores.csv", "--data.task=regression", "--data.character_ngrams=false")
    metrics = read_json("run/metrics.json")
    assert metrics["test/mse"] < 0.01 < 1 < metrics["baseline/no_llm/mse"] and metrics["cascade/llm_share"] == 1


def test_flags_that_cannot_take_effect_are_refused(fit, fit_with_llm, server, cli):
    assert "Leave out --data.llm" in cli("search", "--data.train=rows.csv", "--data.llm=any", ok=False).error
    assert "Name one with --data.llm" in fit("--data.shots=2", ok=False).error
    assert "--data.blend false" in fit_with_llm("--data.blend=false", ok=False).error
    tiny.write_jsonl("tags.jsonl", tiny.tag_rows(40))
    assert "The labels are tags" in fit_with_llm("--data.train=tags.jsonl", ok=False).error and not server.asked
