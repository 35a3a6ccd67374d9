"""Turning a server's chat completion into a `Reply`."""

from typing import Any

from textpare.in_context.llm.backend import Reply, Request
from textpare.in_context.llm.parsing import after_thought, leads_with_answer
from textpare.in_context.llm.token_logprobs import Step, answer_logprobs


def read_completion(response: Any, request: Request) -> Reply:
    """Return the reply that the OpenAI client's response holds, with the answers' log-probabilities if it has any."""
    first_choice = response.choices[0]
    steps = _steps_of(first_choice)
    # Tokens and answers are compared as bytes, since a token may end within a character.
    answers = [_as_byte_string(answer) for answer in request.answers]
    return Reply(
        text=_text_of(first_choice),
        logprobs=answer_logprobs(steps, answers),
        prompt_tokens=getattr(response.usage, "prompt_tokens", 0) or 0,
        completion_tokens=getattr(response.usage, "completion_tokens", 0) or 0,
        others=[_text_of(choice) for choice in response.choices[1:]],
        cut_off=[_text_of(choice) for choice in response.choices if choice.finish_reason == "length"],
    )


def is_cut_off_while_thinking(reply: Reply, request: Request) -> bool:
    """Return whether the model ran out of tokens before it began its answer.

    A reasoning model spends the few tokens that an answer needs on its thinking. That need have no opening tag, so a
    cut-off reply to a question with allowed answers counts as thinking unless it begins with one of them.
    """
    if reply.text not in reply.cut_off:
        return False
    text = after_thought(reply.text)
    if not text:
        return True
    if request.writes:
        return False
    return not leads_with_answer(text, request.answers)


def _text_of(choice: Any) -> str:
    return choice.message.content or ""


def _steps_of(choice: Any) -> list[Step]:
    """Return the choice's tokens with their log-probabilities, or nothing if the server gave none."""
    steps = []
    for token in getattr(choice.logprobs, "content", None) or []:
        top_tokens = [(_token_bytes(top), top.logprob) for top in token.top_logprobs or []]
        steps.append((_token_bytes(token), token.logprob, top_tokens))
    return steps


def _token_bytes(token: Any) -> str:
    """Return the token as a string with one character for each byte."""
    byte_values = getattr(token, "bytes", None)
    if byte_values:
        return bytes(byte_values).decode("latin-1")
    return _as_byte_string(token.token)


def _as_byte_string(text: str) -> str:
    """Return a string with one character for each byte of the text's UTF-8."""
    return text.encode(errors="replace").decode("latin-1")
