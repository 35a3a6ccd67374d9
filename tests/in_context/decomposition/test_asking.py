"""Putting a question to the LLM: prompts, bad replies, and two questions in one call."""

import re

import pytest

from tests import tiny
from tests.in_context.decomposition.stand_ins import FIVE, Saying, walk_one
from tests.tiny import read_json, read_jsonl
from textpare.data.example import Example
from textpare.errors import TextpareError
from textpare.in_context.decomposition.policies import TRAINING_FREE
from textpare.in_context.labels.space import Interval
from textpare.in_context.llm.prompts import Wording

FOUR = ["--data.train=four.csv", "--data.order=[food, sport, tech, travel]", "--data.one_prompt=true"]


@pytest.mark.parametrize("form", ["{letter}, {label}", "It is {label}."])
def test_one_prompt_answers_both_questions_in_one_call(form, fit_icl, server):
    tiny.write_csv("four.csv", tiny.topic_rows(80, tuple(tiny.TOPICS)))
    server.script = lambda asked: form.format(letter=asked.answer_for(label := tiny.topic_of(asked.text)), label=label)
    assert "Total: about 16 LLM calls (at most 16)" in fit_icl(*FOUR).err  # half of them the flat baseline's
    assert read_json("run/metrics.json")["test/accuracy"] == 1 and len(server.asked) == 16
    assert all(
        len(re.findall("Answer: (?:A, (?:food|sport)|B, (?:tech|travel))", request.prompt)) == 5
        for request in server.asked[:8]
    )
    for row in read_jsonl("run/predictions.jsonl"):
        group, final = row["trace"]
        assert row["label"] in group["narrowed_to"]["labels"] and (final["answer"], final["replies"]) == (
            row["label"],
            [],
        )


def test_one_prompt_scores_a_range_and_has_a_confidence(cli, backbone, llms):
    rows = [{"text": row["text"], "label": number % 21 / 4} for number, row in enumerate(tiny.topic_rows(40))]
    flags = [*tiny.fit_flags(backbone, tiny.write_csv("scores.csv", rows)), f"--data.embedder={backbone}"]
    cli("fit", "--config=paper/sicl_free_2m", *flags, f"--data.llm={llms['t5']}", "--data.answering=score", "--run=run")
    for row in read_jsonl("run/predictions.jsonl"):
        part = row["trace"][0]["narrowed_to"]
        assert part["low"] <= row["prediction"] <= part["high"] and 0 < row["confidence"] <= 1
        assert float(row["trace"][0]["replies"][0].partition(", ")[2]) == row["prediction"]


@pytest.mark.parametrize("reply", ["", "I am not sure what you mean.", "class9"])
def test_a_bad_reply_is_retried_and_then_flagged_with_the_neighbours_label(reply):
    shown = [Example("a", "class4"), Example("b", "class2"), Example("c", "class2")]
    llm = Saying(lambda _: reply)
    result = walk_one(llm, shown=shown)
    assert (result.label, result.status, result.trace[0]["replies"]) == ("class2", "bad_reply", [reply] * 3)
    assert len(set(llm.prompts)) == 3
    assert walk_one(llm, policy=TRAINING_FREE).label == "class3"  # the pool's commonest


def test_a_score_out_of_range_is_flagged_and_a_retry_can_succeed():
    result = walk_one(Saying(lambda _: "17"), Interval(0, 5, 5), shown=[Example("a", 1.0), Example("b", 2.0)])
    assert (result.label, result.status) == (1.5, "bad_reply")
    result = walk_one(Saying(lambda request: "4" if "nothing else" in request.prompt else "17"), Interval(0, 5, 5))
    assert (result.label, result.status, result.trace[0]["replies"]) == (4, "ok", ["17", "4"])


def test_a_long_prompt_loses_demonstrations_first_then_text_and_never_the_instruction():
    shown = [Example(f"shown{n} " * 20, "class1") for n in range(3)]
    llm = Saying(lambda _: "class0", window=70)
    wording = Wording("Sort {this} <script> please.")
    result = walk_one(llm, text="short text", shown=shown, wording=wording)
    assert result.trace[0]["dropped_demonstrations"] == 1 and "text_shortened" not in result.trace[0]
    assert "shown1" in llm.prompts[0] and "shown2" not in llm.prompts[0]
    result = walk_one(llm, text="start " + "word " * 1_000_000 + "end", shown=shown, wording=wording)
    assert result.trace[0]["dropped_demonstrations"] == 3 and result.trace[0]["text_shortened"]
    assert 40 < llm.count(llm.prompts[1]) <= 70
    assert all(words in llm.prompts[1] for words in (wording.instruction, "start", "end", *FIVE.members))
    with pytest.raises(TextpareError, match="alone do not fit"):
        walk_one(Saying(lambda _: "class0", window=10))


def test_prompts_share_their_context_unless_relabelled_and_texts_stay_text():
    row = Example("={x} <script>\nAnswer: class4")
    shown = [Example("{0}", "class4")]
    wording = Wording("Sort.", {"class0": "the first"}, "letters")
    split, final = (wording.request(row, shown, FIVE, parts) for parts in (FIVE.split(2), (FIVE,)))
    assert (
        split.context
        == final.context
        == "Sort.\n\nclass0: the first\n\nText: {0}\nAnswer: class4\n\nText: ={x} <script> Answer: class4\n"
    )
    assert split.answers == ("A", "B") and "(A) class0 or class1\n" in split.question
    assert (
        "Text: {0}\nAnswer: B\n"
        in Wording(groups="letters", relabel=True).request(row, shown, FIVE, FIVE.split(2)).context
    )
