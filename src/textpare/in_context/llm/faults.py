"""What kind of failure a server's error is."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import openai

from textpare.errors import TextpareError
from textpare.in_context.llm.backend import TOO_LONG

_OVERFLOW = re.compile(
    r"context.{0,20}(length|size|window)|(prompt|input|message|string|text).{0,40}too long"
    r"|too many tokens|maximum.{0,20}tokens",
    re.IGNORECASE,
)

# The last four are what reading a body that is no chat completion raises.
ERRORS = (openai.OpenAIError, ValueError, TypeError, AttributeError, LookupError)


@dataclass(frozen=True)
class Fault:
    """A failed request: the status that its row gets, and the server's words. A `refused` one would fail again."""

    status: str
    detail: str
    refused: bool = False
    from_server: bool = True
    retry_after: float | None = None


def classify(error: Exception, base_url: str) -> Fault:
    """Raises where the account or the address is at fault, since then no request can succeed."""
    if isinstance(error, openai.APIConnectionError):
        status = "timeout" if isinstance(error, openai.APITimeoutError) else "connection_failed"
        return Fault(status, _without_key(str(error.__cause__ or error)), from_server=False)
    if not isinstance(error, openai.APIStatusError):
        return Fault("bad_response", _without_key(f"not a chat completion ({error})"), from_server=False)
    code, detail = error.status_code, _without_key(f"{error.status_code}: {_message(error)}")
    if code in (401, 402, 403, 404) or "insufficient_quota" in str(error):
        hint = "--data.llm and --data.base_url" if code == 404 else "OPENAI_API_KEY and its account"
        raise TextpareError(f"The server {base_url} refused with {detail} Check {hint}.")
    if code == 413 or (code != 429 and _OVERFLOW.search(detail)):
        return Fault(TOO_LONG, detail, refused=True)
    wait = None
    with suppress(KeyError, ValueError):
        wait = min(60.0, max(0.0, float(error.response.headers["retry-after"])))
    return Fault(f"http_{code}", detail, refused=code < 500 and code not in (408, 409, 429), retry_after=wait)


def _message(error: Any) -> str:
    body = error.body
    text = body.get("message") or json.dumps(body) if isinstance(body, dict) else str(body or error.message)
    return " ".join(str(text).split()).rstrip(".") + "."


def api_key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def _without_key(text: str) -> str:
    """Servers quote the key, or part of it, in their errors."""
    if key := api_key():
        text = text.replace(key, "[key]")
    return re.sub(r"\bsk-[\w*-]+", "[key]", text)[:400]
