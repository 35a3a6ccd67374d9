"""Falling back from the request options that a server does not take."""

import pytest

from tests.in_context.llm.inputs import PREDICT
from tests.scripted import Failure, truthful
from tests.tiny import read_csv


@pytest.mark.parametrize(
    ("field", "failure"),
    [
        ("logprobs", Failure(400, "logprobs are not supported with this model")),
        ("response_format", Failure(400, "Invalid parameter: 'response_format'")),
        ("max_tokens", Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")),
        ("temperature", Failure(400, "Unsupported value: 'temperature'")),
        ("top_logprobs", Failure(422, "Unexpected fields in the request")),
    ],
)
def test_what_a_server_refuses_is_dropped_once(field, failure, flat, server, cli):
    server.script = lambda asked: failure if field in asked.body else f"I think it is {truthful(asked)}."
    assert "does without" in cli(*PREDICT).err
    assert {(row["prediction"], row["status"]) for row in read_csv("out.csv")} == {("food", "ok")}
    assert len(server.asked) == 9


def test_a_reasoning_model_gets_room_to_think(flat, server, cli):
    cut_off = {"message": {"role": "assistant", "content": "<think>Well"}, "finish_reason": "length"}
    server.script = lambda asked: cut_off if "max_tokens" in asked.body else "<think>Well.</think> food"
    assert "8 ok" in cli(*PREDICT).out and len(server.asked) == 9


def test_an_option_is_asked_for_in_its_other_form(flat, server, cli):
    def script(asked):
        if "max_tokens" in asked.body:
            return Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return Failure(400, "top_logprobs must be at most 5") if asked.body["top_logprobs"] > 5 else truthful(asked)

    server.script = script
    assert "8 ok" in cli(*PREDICT).out and len(server.asked) == 10
    assert server.asked[-1].body["top_logprobs"] == 5 and server.asked[-1].body["max_completion_tokens"] > 0
