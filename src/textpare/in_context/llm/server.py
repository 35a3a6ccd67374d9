"""A model behind an OpenAI-compatible server: OpenAI, vLLM, Ollama, llama.cpp."""

import base64
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import Any, Literal

from openai import OpenAI

from textpare.data.formats.images import media_type
from textpare.errors import TextpareError, require
from textpare.in_context.llm.backend import IMAGE, TOO_LONG, OnReply, Reply, Request
from textpare.in_context.llm.completions import ends_in_thought, read_completion
from textpare.in_context.llm.faults import ERRORS, ErrorInBody, Fault, api_key, classify, refusal
from textpare.in_context.llm.negotiation import Terms
from textpare.in_context.llm.retrying import with_retries
from textpare.notices import warn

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
        self.answering, self.terms = answering, Terms()
        self._answered, self._failures, self._reported = False, 0, set[str]()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        settings = (self.name, self.base_url, self.answering, self.context_tokens, self.concurrency, self.timeout)
        return type(self), settings, {"terms": self.terms}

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
        outcome = with_retries(lambda: self._negotiate(request), self.backoff, stop)
        return outcome if isinstance(outcome, Reply) else self._failed(outcome, request)

    def _negotiate(self, request: Request) -> Reply | Fault:
        """Send the request on plainer and plainer terms, until none of them is what stands in its way."""
        terms, wanted = self.terms, self._wanted(request)
        while True:
            outcome = self._send(request, terms.fields(wanted, request, self._reply_tokens(request)))
            if isinstance(outcome, Fault):
                plainer = terms.after(outcome, wanted, answered=self._answered)
            elif ends_in_thought(outcome, request):
                plainer, outcome = terms.without("max_tokens"), replace(outcome, error="cut_off")
            else:
                self._succeeded(terms)
                return outcome
            if plainer == terms:
                return outcome
            terms = plainer

    def _send(self, request: Request, fields: dict[str, Any]) -> Reply | Fault:
        failure: Exception
        try:
            messages = [{"role": "user", "content": _content(request)}]
            response = self._client.chat.completions.create(model=self.name, messages=messages, **fields)
            if not (stated := getattr(response, "error", None)):
                return read_completion(response, request)
            failure = ErrorInBody(stated)
        except ERRORS as error:
            failure = error
        return classify(failure, self.base_url)  # outside the handler, so that no traceback quotes the key

    def _wanted(self, request: Request) -> set[str]:
        wanted = {"temperature", "max_tokens"}
        if request.writes:
            return wanted | {"n"} if request.draw and request.writes > 1 else wanted
        return wanted | {"logprobs", "response_format"} if self.answering == "score" or request.scored else wanted

    def _succeeded(self, terms: Terms) -> None:
        with self._lock:
            if lost := (terms := terms.joined(self.terms)).lost_since(self.terms):
                warn(f"The server does not work with {' and '.join(lost)}, so textpare does without.")
            self.terms, self._answered, self._failures = terms, True, 0

    def _failed(self, fault: Fault, request: Request) -> Reply:
        """Flag the row, unless it looks as if every row would fail."""
        if fault.status in ("connection_failed", "bad_response") and not self._answered:
            raise TextpareError(f"No LLM server answers at {self.base_url}: {fault.detail}. Check --data.base_url.")
        if fault.status == "http_403" and not self._answered and not fault.of_the_row:
            raise refusal(self.base_url, fault.detail)
        if fault.status != TOO_LONG and not (fault.refused and request.refused_before):
            with self._lock:
                self._failures += 1
            require(
                self._failures < _FAILURES_IN_A_ROW,
                f"{self._failures} requests in a row failed at {self.base_url}, the last with {fault.detail} Finished "
                "calls are cached: repeat the command to resume.",
            )
        if fault.status not in self._reported and fault.status != TOO_LONG:
            self._reported.add(fault.status)
            warn(f"A row gets the status {fault.status}, and a fallback answer: {fault.detail}")
        return Reply(fault.detail, error=fault.status)

    def _reply_tokens(self, request: Request) -> int:
        return request.tokens or 48 + max(map(self.count, request.answers))


def _content(request: Request) -> str | list[dict[str, Any]]:
    if not request.images:
        return request.prompt
    first, *pieces = request.prompt.split(IMAGE)
    parts: list[dict[str, Any]] = [{"type": "text", "text": first}]
    for image, text in zip(request.images, pieces, strict=True):
        url = f"data:{media_type(image)};base64,{base64.b64encode(image).decode()}"
        parts += [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    return parts
