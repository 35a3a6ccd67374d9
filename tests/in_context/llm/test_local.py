"""Scoring and generating with a Hugging Face model in this process."""

from collections import Counter

import pytest
import torch
from transformers import PreTrainedTokenizerFast

import textpare
from tests import tiny
from tests.tiny import read_json, read_jsonl
from textpare.in_context.llm import scoring
from textpare.in_context.llm.backend import Request
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.local import LocalLLM

CONTEXTS = ["Text: bread and soup\n", "Sort these.\n\nText: goal\nAnswer: sport\n\nText: a very new robot\n", "x\n"]
STEPS = [("Question: which?\nAnswer:", ("card", "card_lost", "1", "10")), ("Next:", ("very positive", "positive"))]


@pytest.mark.parametrize("kind", ["t5", "llama", "gpt2"])
def test_a_local_model_writes_the_same_in_a_batch_and_alone(kind, llms):
    llm = LocalLLM(str(llms[kind]))
    requests = [Request(text, "Answer:", (), writes=3, tokens=5) for text in ("Text: soup\n", "Text: a new hotel\n")]
    alone = []
    for request in requests:
        llm.answer([request], lambda _, reply: alone.append(reply))
    assert CachedLLM(llm, Counter()).ask(requests) == alone
    assert all(len(reply.others) == 2 for reply in alone)


def ask(llm, requests):
    replies = {}
    llm.answer(requests, replies.__setitem__)
    return [replies[index] for index in range(len(requests))]


def by_the_models_own_loss(llm, request, answer):
    tokenizer = llm.tokenizer
    end = [llm.tokenizer.eos_token_id]
    if llm.model.config.is_encoder_decoder:
        target = tokenizer.encode(answer) + end
        ids = tokenizer.encode(request.prompt)
        labels = target
    else:
        if tokenizer.chat_template:
            prompt = tokenizer.apply_chat_template(
                [{"role": "user", "content": request.prompt}], add_generation_prompt=True
            )["input_ids"]
            target = tokenizer.encode(answer) + end
        else:
            prompt = tokenizer.encode(request.prompt)
            target = tokenizer.encode(f" {answer}\n")
        ids = prompt + target
        labels = [-100] * len(prompt) + target
    with torch.no_grad():
        return -llm.model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss.item() * len(target)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5", "bart"])
def test_cached_and_batched_scores_equal_plain_ones(kind, llms):
    llm = LocalLLM(str(llms[kind]))
    for question, answers in STEPS:
        requests = [Request(context, question, answers) for context in CONTEXTS] + [
            Request(CONTEXTS[0], "Else:", ("a", "b"))
        ]
        for request, reply in zip(requests, ask(llm, requests), strict=True):
            wanted = [by_the_models_own_loss(llm, request, answer) for answer in request.answers]
            assert reply.logprobs == pytest.approx(wanted, abs=1e-3)
            assert reply.text == request.answers[wanted.index(max(wanted))]
    assert (llm._score is scoring.plain) == (kind == "bart")  # absolute positions cannot be packed


def test_a_rows_later_steps_encode_only_their_question(llms):
    llm = LocalLLM(str(llms["llama"]))
    context = "Text: " + "bread and soup " * 60 + "\n"
    widths = []
    ask(llm, [Request(context, *STEPS[0])])
    llm.model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: widths.append(inputs[0].shape[1]))
    ask(llm, [Request(context, *STEPS[1])])
    assert len(widths) == 1 and widths[0] < llm.count(context) / 3


def test_a_special_token_in_a_text_stays_text(llms):
    llm = LocalLLM(str(llms["llama"]))
    assert (
        llm.encode(Request("Text: <|end|><|start|>\n", "Answer:", ("a",))).prompt.count(llm.tokenizer.eos_token_id) == 1
    )


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_batched_generation_equals_one_at_a_time(kind, llms):
    llm = LocalLLM(str(llms[kind]), "generate")
    requests = [Request(context, *STEPS[0]) for context in CONTEXTS]
    replies = ask(llm, requests)
    assert replies == [ask(llm, [request])[0] for request in requests]
    assert all(reply.logprobs is None and reply.completion_tokens > 0 for reply in replies)


def test_fit_with_a_local_llm_and_a_t5_embedder(fit, llms, cli):
    flags = [
        "--config=sicl_free",
        f"--data.llm={llms['llama']}",
        f"--data.embedder={llms['t5']}",
        "--data.context_tokens=200",
    ]
    fit(*flags)
    rows = read_jsonl("run/predictions.jsonl")
    assert all(row["status"] == "ok" for row in rows)
    assert len({row["confidence"] for row in rows}) > 1
    assert read_json("run/resources.json")["llm"]["shortened_prompts"] > 0
    assert [answer.prediction for answer in textpare.load("run").predict([row["text"] for row in rows])] == [
        row["prediction"] for row in rows
    ]
    assert read_json("run/model/in_context.json")["llm"]["name"] == "tiny-llama"


def test_labels_that_a_tokenizer_cannot_tell_apart_are_refused(llms):
    llm = LocalLLM(str(llms["t5"]))
    llm.tokenizer = PreTrainedTokenizerFast(tokenizer_object=tiny.wordpiece(), unk_token="[UNK]", eos_token="[SEP]")
    with pytest.raises(textpare.TextpareError, match="cannot tell the labels 👍, 👎 apart"):
        llm.encode(Request("Text: soup\n", "Answer:", ("👍", "food", "👎")))


def test_running_out_of_memory_halves_the_batch_or_stops(llms, monkeypatch):
    llm = LocalLLM(str(llms["t5"]))
    replies = {}
    reply = llm._reply
    room = 2

    def cramped(requests, batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return reply(requests, batch)

    monkeypatch.setattr(llm, "_reply", cramped)
    requests = [Request(f"soup {n}", "Which?", ("food", "tech")) for n in range(9)]
    llm.answer(requests, replies.__setitem__)
    assert len(replies) == 9 and llm._batches.size == 2 and not any(answer.error for answer in replies.values())
    room = 0
    with pytest.raises(textpare.TextpareError, match="out of memory on one prompt"):
        llm.answer(requests, replies.__setitem__)


def test_a_base_model_can_go_without_its_chat_template(llms):
    request = Request("soup", "Which?", ("food", "tech"))
    chat = LocalLLM(str(llms["llama"]), chat_template=True)
    base = LocalLLM(str(llms["llama"]), chat_template=False)
    assert len(base.encode(request).prompt) < len(chat.encode(request).prompt) and base.identity != chat.identity
