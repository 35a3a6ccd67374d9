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

_ACCOUNT = re.compile(
    r"api.?key.{0,20}(not valid|invalid|expired)|(invalid|incorrect|valid).{0,10}api.?key|credit balance"
    r"|billing (details|account|hard limit|is not)|(enable|check your).{0,15}billing|usage limit",
    re.IGNORECASE,
)
_MODERATED = re.compile(r"moderat|flagged|content.?(policy|filter|management)|safety", re.IGNORECASE)

# The last four are what reading a body that is no chat completion raises.
ERRORS = (openai.OpenAIError, ValueError, TypeError, AttributeError, LookupError)


@dataclass(frozen=True)
class Fault:
    """A failed request: the status that its row gets, and the server's words. A `refused` one would fail again.
    `of_the_row` marks one that is about the text, and so about no option and no account."""

    status: str
    detail: str
    refused: bool = False
    from_server: bool = True
    retry_after: float | None = None
    of_the_row: bool = False


class ErrorInBody(Exception):
    """An error that came with the status 200, as a router's does once it has begun to answer."""

    def __init__(self, body: Any) -> None:
        super().__init__(body)
        code = body.get("code") if isinstance(body, dict) else None
        self.body, self.status_code = body, code if isinstance(code, int) and 400 <= code < 600 else 502


def classify(error: Exception, base_url: str) -> Fault:
    """Raises where the account or the address is at fault, since then no request can succeed."""
    if isinstance(error, openai.APIConnectionError):
        status = "timeout" if isinstance(error, openai.APITimeoutError) else "connection_failed"
        return Fault(status, _without_key(str(error.__cause__ or error)), from_server=False)
    if not isinstance(error, openai.APIStatusError | ErrorInBody):
        return Fault("bad_response", _without_key(f"not a chat completion ({error})"), from_server=False)
    code, detail = error.status_code, _without_key(f"{error.status_code}: {_message(error.body or error)}")
    if code == 404:
        raise refusal(base_url, detail, "--data.llm and --data.base_url")
    if code in (401, 402) or "insufficient_quota" in str(error) or (code in (400, 403) and _ACCOUNT.search(detail)):
        raise refusal(base_url, detail)
    if code == 413 or (code != 429 and _OVERFLOW.search(detail) and "max_completion_tokens" not in detail):
        return Fault(TOO_LONG, detail, refused=True)
    wait, refused = None, code < 500 and code not in (408, 409, 429)
    with suppress(KeyError, ValueError, AttributeError):
        wait = min(60.0, max(0.0, float(error.response.headers["retry-after"])))  # type: ignore[union-attr]
    return Fault(f"http_{code}", detail, refused, retry_after=wait, of_the_row=bool(_MODERATED.search(detail)))


def refusal(base_url: str, detail: str, hint: str = "OPENAI_API_KEY and its account") -> TextpareError:
    return TextpareError(f"The server {base_url} refused with {detail} Check {hint}.")


def _message(body: Any) -> str:
    """Gemini wraps its error in a list."""
    body = body[0] if isinstance(body, list) else body
    body = body.get("error", body) if isinstance(body, dict) else body
    text = body.get("message") or json.dumps(body) if isinstance(body, dict) else body
    return " ".join(str(text).split()).rstrip(".") + "."


def api_key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def _without_key(text: str) -> str:
    """Servers quote the key, or part of it, in their errors."""
    if key := api_key():
        text = text.replace(key, "[key]")
    return re.sub(r"\bsk-[\w*-]+", "[key]", text)[:400]
