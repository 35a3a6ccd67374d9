"""A real model behind llama.cpp's server on loopback."""

import numpy as np
import pytest

from tests import llama, tiny
from tests.tiny import read_json, read_jsonl
from textpare.in_context.llm.backend import Request
from textpare.in_context.llm.parsing import parse_choice
from textpare.in_context.llm.server import ServerLLM

pytestmark = pytest.mark.llama
CITIES = ("Berlin", "Paris", "Rome")


@pytest.fixture(scope="module")
def url():
    with llama.serving(context_tokens=512) as address:
        yield address


@pytest.mark.parametrize("answering", ["score", "generate"])
def test_the_real_models_replies_are_read_rightly(answering, url):
    replies = {}
    requests = [Request("", f"What is the capital of {country}?", CITIES) for country in ("Germany", "France", "Italy")]
    ServerLLM("smollm2", url, answering).answer(requests, replies.__setitem__)
    assert tuple(parse_choice(replies[index].text, CITIES) for index in range(3)) == CITIES
    if answering == "score":
        assert [int(np.argmax(replies[index].logprobs)) for index in range(3)] == [0, 1, 2]


@pytest.mark.parametrize("answering", ["score", "generate"])
def test_fit_against_llama_server(answering, url, fit_icl):
    """Scored, even this model errs once at most. Writing freely, it copies a demonstration's answer too often."""
    frames = ("I live in {}.", "We flew to {}.", "{} is lovely.", "She works in {}.", "Welcome to {}!", "He left {}.")
    rows = [{"text": frame.format(city), "label": city} for frame in frames for city in CITIES]
    files = [
        f"--data.train={tiny.write_csv('train.csv', rows[:12])}",
        f"--data.test={tiny.write_csv('test.csv', rows[12:])}",
    ]
    task = ["--data.instruction=Name the city in the text.", "--data.policy=flat", "--data.shots=3"]
    fit_icl(f"--data.base_url={url}", f"--data.answering={answering}", *files, *task)
    for row in read_jsonl("run/predictions.jsonl"):
        assert row["status"] == "ok" and row["prediction"] in row["trace"][-1]["replies"][-1]
        assert (row["confidence"] is not None) == (answering == "score")
    metrics = read_json("run/metrics.json")
    assert metrics["test/rows"] == 6 and (metrics["test/accuracy"] > 0.8 or answering == "generate")
    assert read_json("run/resources.json")["llm"]["prompt_tokens"] > 300


def test_a_group_question_gets_a_valid_reply(url, fit_icl):
    fit_icl(f"--data.base_url={url}", "--data.shots=2", "--data.max_test_rows=3")
    rows = read_jsonl("run/predictions.jsonl")
    assert [(row["status"], len(row["trace"][0]["partition"])) for row in rows] == [("ok", 2)] * 3


def test_a_prompt_past_the_servers_context_is_shortened(url, fit_icl):
    tiny.write_csv("long.csv", tiny.topic_rows(30, filler=150))
    fit_icl(f"--data.base_url={url}", "--data.train=long.csv", "--data.policy=flat", "--data.max_test_rows=1")
    (row,) = read_jsonl("run/predictions.jsonl")
    assert row["status"] == "ok" and row["trace"][0]["dropped_demonstrations"] > 0
