"""A model behind an OpenAI-compatible server: OpenAI, vLLM, Ollama, llama.cpp."""

import base64
import random
import re
import threading
from collections.abc import Sequence
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import Any, Literal

from openai import OpenAI

from textpare.data.formats.images import media_type
from textpare.errors import TextpareError, require
from textpare.in_context.llm.backend import IMAGE, TOO_LONG, OnReply, Reply, Request
from textpare.in_context.llm.faults import ERRORS, Fault, api_key, classify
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
_ATTEMPTS = 5
_FAILURES_IN_A_ROW = 20
_IMAGE_TOKENS = 300  # about what the large hosted models take for our 512 pixels
_DEFAULT_CONTEXT = 4096  # Ollama's, which cuts a longer prompt without a word


class ServerLLM:
    """With `score`, asks for log-probabilities and a schema of the allowed answers, and does without what the server
    refuses or ignores. With `generate`, asks for plain text. The key comes from OPENAI_API_KEY."""

    on_server = True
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
        self.name, self.base_url = name, base_url.rstrip("/")
        self.identity: dict[str, Any] = {"model": name, "server": self.base_url, "answering": answering}
        self.context_tokens, self.concurrency, self.timeout = context_tokens or _DEFAULT_CONTEXT, concurrency, timeout
        self.answering, self.options = answering, frozenset(_OPTIONS)
        self._answered, self._failures = False, 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        settings = (self.name, self.base_url, self.answering, self.context_tokens, self.concurrency, self.timeout)
        return type(self), settings, {"options": self.options}

    @cached_property
    def _client(self) -> Any:
        # The client's own retries would repeat a request for which there is no quota, and wait out five timeouts.
        key = api_key() or "none"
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
        """Try again after a fault that may pass, waiting longer each time."""
        options = offered = self.options & self._wanted(request)
        attempt = 0
        while True:
            outcome, options = self._negotiate(request, options)
            if isinstance(outcome, Reply):
                self._succeeded(offered - options)
                return outcome
            wait = self.backoff * 2**attempt * random.uniform(0.75, 1.25)
            attempt += 1
            last = outcome.refused or attempt == (2 if outcome.status == "timeout" else _ATTEMPTS)
            if last or stop.wait(wait if outcome.retry_after is None else outcome.retry_after):
                return self._failed(outcome, request)

    def _negotiate(self, request: Request, options: frozenset[str]) -> tuple[Reply | Fault, frozenset[str]]:
        """Send the request with fewer and fewer options, until none of them is what stands in its way."""
        while True:
            outcome, blamed = self._send(request, options)
            if not blamed:
                return outcome, options
            options -= blamed

    def _send(self, request: Request, options: frozenset[str]) -> tuple[Reply | Fault, frozenset[str]]:
        """What came back, and the options that spoiled it."""
        try:
            response = self._client.chat.completions.create(**self._body(request, options))
            starved = "max_tokens" in options and _cut_off_thinking(response.choices[0])
            return _read(response, request), frozenset({"max_tokens"} if starved else ())
        except ERRORS as error:
            failure = error
        fault = classify(failure, self.base_url)  # outside the handler, so that no traceback quotes the key
        if not fault.from_server or fault.status == TOO_LONG:
            return fault, frozenset()
        named = frozenset(name for name in options if re.search(_OPTIONS[name], fault.detail, re.IGNORECASE))
        if fault.refused and not named:
            return fault, options & ({"n"} if self._answered else {"logprobs", "response_format", "n"})
        return fault, named

    def _wanted(self, request: Request) -> set[str]:
        wanted = {"temperature", "max_tokens"}
        if request.writes:
            return wanted | {"n"} if request.draw and request.writes > 1 else wanted
        return wanted | {"logprobs", "response_format"} if self.answering == "score" or request.scored else wanted

    def _succeeded(self, refused: frozenset[str]) -> None:
        with self._lock:
            if dropped := self.options & refused:
                warn(f"The server does not work with {' and '.join(sorted(dropped))}, so textpare does without.")
            self.options -= refused
            self._answered, self._failures = True, 0

    def _failed(self, fault: Fault, request: Request) -> Reply:
        """Flag the row, unless it looks as if every row would fail."""
        if fault.status in ("connection_failed", "bad_response") and not self._answered:
            raise TextpareError(f"No LLM server answers at {self.base_url}: {fault.detail}. Check --data.base_url.")
        if fault.status != TOO_LONG and not (fault.refused and request.refused_before):
            with self._lock:
                self._failures += 1
            require(
                self._failures < _FAILURES_IN_A_ROW,
                f"{self._failures} requests in a row failed at {self.base_url}, the last with {fault.detail} Finished "
                "calls are cached: repeat the command to resume.",
            )
        return Reply(fault.detail, error=fault.status)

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
