"""Keeping other sites and other machines away from the labelling page."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from textpare.listening import brings_token

_MOST_BODY_BYTES = 2**20
_RESPONSE_HEADERS = {
    # Nothing is loaded from elsewhere, no script runs that is not one of our files, and no site may frame the page.
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    """ASGI middleware. The page's own files hold no data, and are all that a GET can fetch."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        app = JSONResponse({"problem": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        # A site can point its own name at this machine. It cannot know a token, so with one any name will do.
        if not self._token and not _is_local(host):
            return 403, "Without a token, this page answers only at localhost."
        if method in ("GET", "HEAD"):
            return None
        if self._token:
            if not brings_token(headers.get("authorization", ""), self._token):
                return 401, "This page needs its token. Open the whole address that the command printed."
        elif headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Another site may not use this page."
        if not headers.get("content-type", "").startswith("application/json"):  # which no other site's form can send
            return 415, "The body must be application/json."
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length) > _MOST_BODY_BYTES:
            return 413, f"The body must state its length, of at most {_MOST_BODY_BYTES:,} bytes."
        return None


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
