"""Reading a server's chat completion."""

from typing import Any

from textpare.in_context.llm.backend import Reply, Request
from textpare.in_context.llm.parsing import after_thought, leads_with_answer
from textpare.in_context.llm.token_logprobs import answer_logprobs


def read_completion(response: Any, request: Request) -> Reply:
    """Tokens are compared as bytes, since one may end within a character."""
    choice, usage = response.choices[0], response.usage
    steps = [
        (_spelled(step), step.logprob, [(_spelled(top), top.logprob) for top in step.top_logprobs or []])
        for step in getattr(choice.logprobs, "content", None) or []
    ]
    return Reply(
        choice.message.content or "",
        answer_logprobs(steps, list(map(_as_bytes, request.answers))),
        getattr(usage, "prompt_tokens", 0) or 0,
        getattr(usage, "completion_tokens", 0) or 0,
        others=[other.message.content or "" for other in response.choices[1:]],
        cut_off=[one.message.content or "" for one in response.choices if one.finish_reason == "length"],
    )


def ends_in_thought(reply: Reply, request: Request) -> bool:
    """A reasoning model spends the few tokens that an answer needs before it begins one. Its thought need have no
    opening tag, so a reply that ran out of tokens counts as one unless it began with the answer."""
    if reply.text not in reply.cut_off:
        return False
    text = after_thought(reply.text)
    return not text or not (request.writes or leads_with_answer(text, request.answers))


def _spelled(token: Any) -> str:
    raw = getattr(token, "bytes", None)
    return bytes(raw).decode("latin-1") if raw else _as_bytes(token.token)


def _as_bytes(text: str) -> str:
    return text.encode(errors="replace").decode("latin-1")
