"""A model behind an OpenAI-compatible server: OpenAI, vLLM, Ollama, llama.cpp."""

import base64
import json
import os
import random
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import Any, Literal
from urllib.parse import urlsplit

from textpare.data.formats.images import media_type
from textpare.errors import TextpareError
from textpare.errors import require
from textpare.in_context.llm.backend import IMAGE
from textpare.in_context.llm.backend import TOO_LONG
from textpare.in_context.llm.backend import OnReply
from textpare.in_context.llm.backend import Reply
from textpare.in_context.llm.backend import Request
from textpare.in_context.llm.token_logprobs import answer_logprobs
from textpare.notices import warn

# What a server may refuse, with the words by which its error names it.
_OPTIONS = {
    "logprobs": r"logprob",
    "response_format": r"response_format|schema|grammar|structured",
    "temperature": r"temperature",
    "max_tokens": r"max_tokens.*(support|instead)|(support|unknown|unexpected).*max_tokens",
    "n": r"(?<![\w\\/'’-])n\b|'n'|n_cmpl|slots",
}
_OVERFLOW = re.compile(
    r"context.{0,20}(length|size|window)|(prompt|input|message|string|text).{0,40}too long"
    r"|too many tokens|maximum.{0,20}tokens",
    re.IGNORECASE,
)
_ATTEMPTS = 5
_FAILURES_IN_A_ROW = 20
_IMAGE_TOKENS = 300  # about what the large hosted models take for our 512 pixels
_DEFAULT_CONTEXT = 4096  # Ollama's, which cuts a longer prompt without a word


class ServerLLM:
    """With `score`, asks for log-probabilities and a schema of the allowed answers, and does without what the server
    refuses or ignores. With `generate`, asks for plain text. The key comes from OPENAI_API_KEY."""

    backoff = 0.5

    def __init__(
        self,
        name: str,
        base_url: str,
        answering: Literal["score", "generate"] = "score",
        context_tokens: int | None = None,
        concurrency: int = 8,
        timeout: float = 120.0,
    ) -> None:
        try:
            address = urlsplit(base_url)
            valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            valid = False
        require(valid, "--data.base_url must be like http://localhost:8080/v1.")
        require(timeout > 0, "--data.timeout must be more than 0.")
        require(
            "@" not in address.netloc and not address.query,
            "--data.base_url is saved with the run, so it may hold no credentials. Put the key in OPENAI_API_KEY.",
        )
        self.name, self.base_url = name, base_url.rstrip("/")
        self.identity: dict[str, Any] = {"model": name, "server": self.base_url, "answering": answering}
        self.context_tokens, self.concurrency, self.timeout = context_tokens or _DEFAULT_CONTEXT, concurrency, timeout
        self.answering, self.options = answering, frozenset(_OPTIONS)
        self._answered, self._failures = False, 0
        self._lock = threading.Lock()

    @cached_property
    def _client(self) -> Any:
        from openai import OpenAI

        # Our own retries, since the client's would also repeat a request for which there is no quota.
        key = _key() or "none"
        require(key.isascii() and key.isprintable(), "OPENAI_API_KEY has a character that no key has. Set it again.")
        return OpenAI(api_key=key, base_url=self.base_url, timeout=self.timeout, max_retries=0)

    def count(self, text: str) -> int:
        """An estimate, on the high side: the server's tokenizer is not known."""
        return -(-len(text.encode(errors="replace")) * 2 // 7) + _IMAGE_TOKENS * text.count(IMAGE)

    def room(self, request: Request) -> int:
        return self.context_tokens - self.count(request.prompt) - self._reply_tokens(request)

    def answer(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        stop = threading.Event()

        def work(place: int) -> None:
            try:
                if not stop.is_set():
                    reply = self._call(requests[place], stop)
                    with self._lock:
                        on_reply(place, reply)
            except Exception:
                stop.set()
                raise

        places = list(range(len(requests)))
        if not self._answered:  # alone, to learn what the server takes before many requests are refused for it
            work(places.pop(0))
        with ThreadPool(self.concurrency) as pool:  # its threads are daemons, so Ctrl-C waits for no hung request
            try:
                pool.map(work, places, chunksize=1)
            finally:
                stop.set()

    def _call(self, request: Request, stop: threading.Event) -> Reply:
        import openai

        options = offered = self.options & self._wanted(request)
        attempt = 0
        while True:
            wait = self.backoff * 2**attempt * random.uniform(0.75, 1.25)
            try:
                response = self._client.chat.completions.create(**self._body(request, options))
                reply = _read(response, request)
                if "max_tokens" in options and _cut_off_thinking(response.choices[0]):
                    options -= {"max_tokens"}
                    continue
            except openai.APIStatusError as error:
                code, detail = error.status_code, _without_key(f"{error.status_code}: {_message(error)}")
                if code in (401, 402, 403, 404) or "insufficient_quota" in str(error):
                    hint = "--data.llm and --data.base_url" if code == 404 else "OPENAI_API_KEY and its account"
                    raise TextpareError(f"The server {self.base_url} refused with {detail} Check {hint}.") from None
                if code == 413 or (code != 429 and _OVERFLOW.search(detail)):
                    return Reply(detail, error=TOO_LONG)
                named = frozenset(name for name in options if re.search(_OPTIONS[name], detail, re.IGNORECASE))
                refused = code < 500 and code not in (408, 409, 429)
                if not named and refused:
                    named = options & ({"n"} if self._answered else {"logprobs", "response_format", "n"})
                if named:
                    options -= named
                    continue
                if refused:
                    known = request.refused_before
                    return Reply(detail, error=f"http_{code}") if known else self._failed(f"http_{code}", detail)
                cause = f"http_{code}"
                with suppress(ValueError):
                    wait = min(60.0, max(0.0, float(error.response.headers.get("retry-after", wait))))
            except openai.APIConnectionError as error:
                cause = "timeout" if isinstance(error, openai.APITimeoutError) else "connection_failed"
                detail = _without_key(str(error.__cause__ or error))
            except (openai.OpenAIError, ValueError, TypeError, AttributeError, LookupError) as error:
                cause, detail = "bad_response", _without_key(f"not a chat completion ({error})")
            else:
                self._succeeded(offered - options)
                return reply
            if (attempt := attempt + 1) == (2 if cause == "timeout" else _ATTEMPTS) or stop.wait(wait):
                if cause in ("connection_failed", "bad_response") and not self._answered:
                    raise TextpareError(f"No LLM server answers at {self.base_url}: {detail}. Check --data.base_url.")
                return self._failed(cause, detail)

    def _wanted(self, request: Request) -> set[str]:
        if request.writes:
            return {"temperature", "max_tokens", *["n"] * (request.draw > 0 and request.writes > 1)}
        scores = self.answering == "score" or request.scored
        return {"temperature", "max_tokens", *["logprobs", "response_format"] * scores}

    def _succeeded(self, refused: frozenset[str]) -> None:
        with self._lock:
            if dropped := self.options & refused:
                warn(f"The server does not work with {' and '.join(sorted(dropped))}, so textpare does without.")
            self.options -= refused
            self._answered, self._failures = True, 0

    def _failed(self, cause: str, detail: str) -> Reply:
        with self._lock:
            self._failures += 1
        require(
            self._failures < _FAILURES_IN_A_ROW,
            f"{self._failures} requests in a row failed at {self.base_url}, the last with {detail} Finished calls are "
            "cached: repeat the command to resume.",
        )
        return Reply(detail, error=cause)

    def _reply_tokens(self, request: Request) -> int:
        return request.tokens or 48 + max(map(self.count, request.answers))

    def _body(self, request: Request, options: frozenset[str]) -> dict[str, Any]:
        schema = {
            "type": "object",
            "properties": {"answer": {"type": "string", "enum": list(request.answers)}},
            "required": ["answer"],
            "additionalProperties": False,
        }
        fields: dict[str, dict[str, Any]] = {
            "logprobs": {"logprobs": True, "top_logprobs": 20},
            "response_format": {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "answer", "strict": True, "schema": schema},
                }
            },
            "temperature": {"temperature": 1 if request.draw else 0},
            "n": {"n": request.writes},
            "max_tokens": {"max_tokens": self._reply_tokens(request)},
        }
        body: dict[str, Any] = {"model": self.name, "messages": [{"role": "user", "content": _content(request)}]}
        return body | {name: value for option in options for name, value in fields[option].items()}


def _content(request: Request) -> str | list[dict[str, Any]]:
    if not request.images:
        return request.prompt
    first, *pieces = request.prompt.split(IMAGE)
    parts: list[dict[str, Any]] = [{"type": "text", "text": first}]
    for image, text in zip(request.images, pieces, strict=True):
        url = f"data:{media_type(image)};base64,{base64.b64encode(image).decode()}"
        parts += [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    return parts


def _read(response: Any, request: Request) -> Reply:
    choice, usage = response.choices[0], response.usage
    tokens = getattr(choice.logprobs, "content", None) or []
    steps = [
        (step.token, step.logprob, [(top.token, top.logprob) for top in step.top_logprobs or []]) for step in tokens
    ]
    return Reply(
        choice.message.content or "",
        answer_logprobs(steps, request.answers),
        getattr(usage, "prompt_tokens", 0) or 0,
        getattr(usage, "completion_tokens", 0) or 0,
        others=[other.message.content or "" for other in response.choices[1:]],
        cut_off=[one.message.content or "" for one in response.choices if one.finish_reason == "length"],
    )


def _cut_off_thinking(choice: Any) -> bool:
    """A reasoning model spends the few tokens that an answer needs before it begins one."""
    text = (choice.message.content or "").strip()
    return choice.finish_reason == "length" and (not text or (text.startswith("<think>") and "</think>" not in text))


def _message(error: Any) -> str:
    body = error.body
    text = body.get("message") or json.dumps(body) if isinstance(body, dict) else str(body or error.message)
    return " ".join(str(text).split()).rstrip(".") + "."


def _key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def _without_key(text: str) -> str:
    """Servers quote the key, or part of it, in their errors."""
    if key := _key():
        text = text.replace(key, "[key]")
    return re.sub(r"\bsk-[\w*-]+", "[key]", text)[:400]
