"""The routes. A request is refused as early as it can be: by its headers, then while its body arrives."""

import asyncio
import json
import time
from contextlib import suppress
from hmac import compare_digest
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from textpare.errors import TextpareError
from textpare.runs.model_folder import Manifest
from textpare.serving.http.batcher import BUSY, Batcher
from textpare.serving.http.metrics import Metrics
from textpare.serving.http.schema import Answers, Problem, Query, Refusal, parse, query_schema, rows_of
from textpare.serving.http.settings import Settings, bearer_token
from textpare.serving.output_spec import OutputSpec
from textpare.tasks.predictor import Predictor
from textpare.version import __version__

_BODY_SECONDS, _LINGERING = 30, 2
_WAITING, _ARRIVING = 4, 16  # how many of the largest requests may wait for the model, and be on their way in
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The bearer token is missing or wrong.",
    408: "The body did not arrive in time.",
    415: "A web page posted something other than JSON.",
    413: "The request is past the limit of bytes or of texts.",
    422: "A field is wrong, and `detail` names it.",
    503: "The server is busy, or its LLM cannot be used.",
}


class _Early(Response):
    """A refusal of a body that is still coming. It is sent at once, and the rest is dropped for a moment: a client that
    reads nothing until it has sent all would otherwise find its connection reset, and never learn why."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGERING):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


class _Routes:
    def __init__(self, model: Predictor, manifest: Manifest, settings: Settings) -> None:
        self._manifest, self._settings, self._token, self._metrics = manifest, settings, bearer_token(), Metrics()
        self._usual, self._arriving = OutputSpec.of(settings.defaults, manifest), 0
        most_rows = _WAITING * settings.max_texts
        self._batcher = Batcher(model, settings.max_waiting, max(most_rows, settings.max_waiting), self._metrics)

    async def predict(self, request: Request) -> Response:
        """Answer each text, in order, as the command `predict` does."""
        start, body = time.perf_counter(), None
        try:
            self._admit(request)
            query = parse(body := await self._body(request))
            if len(query.texts) > self._settings.max_texts:
                raise Refusal(413, f"texts: past the limit of {self._settings.max_texts:,}. Send several requests.")
            rows, wanted = rows_of(query.texts, self._manifest.columns), self._wanted(query)
            response = _json(200, {"predictions": await self._batcher.answer(rows, wanted, request.is_disconnected)})
        except Refusal as refusal:
            response = _json(refusal.status, {"detail": refusal.detail}, _Early if body is None else Response)
        except asyncio.CancelledError:  # by a second Ctrl-C, where uvicorn would log a traceback for each request
            response = _json(503, {"detail": "The server was stopped."})
        self._metrics.count_request(response.status_code, time.perf_counter() - start)
        return response

    async def health(self) -> dict[str, str]:
        """Answers once the model is loaded, and needs no token."""
        return {"status": "ok"}

    async def metrics(self, request: Request) -> Response:
        """Requests, their latency, and rows by stage and status, for Prometheus."""
        self._check_token(request)
        return Response(self._metrics.text(), media_type=self._metrics.media_type)

    def _check_token(self, request: Request) -> None:
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.strip().encode("latin-1"), self._token.encode()):
                raise Refusal(401, "Authorization: send the server's token, as `Bearer TOKEN`.")

    def _admit(self, request: Request) -> None:
        self._check_token(request)
        # Any web page may post a form to a server on its reader's machine, but not JSON.
        if "origin" in request.headers and not request.headers.get("content-type", "").startswith("application/json"):
            raise Refusal(415, "Content-Type: from a browser it must be application/json.")
        self._check_size(int(request.headers.get("content-length", 0)))
        self._batcher.check_room()

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_bytes:
            raise Refusal(413, f"body: past the limit of {self._settings.max_bytes:,} bytes. Send several requests.")

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for piece in request.stream():
                    self._check_size(len(body) + len(piece))
                    if piece and self._arriving > _ARRIVING * self._settings.max_bytes:
                        raise Refusal(503, BUSY)
                    body += piece
                    self._arriving += len(piece)
        except (TimeoutError, ClientDisconnect) as error:
            raise Refusal(408, f"body: it did not arrive whole within {_BODY_SECONDS} seconds.") from error
        finally:
            self._arriving -= len(body)
        return bytes(body)

    def _wanted(self, query: Query) -> OutputSpec:
        """The options are added one at a time, so that the one which this model cannot take is named."""
        flags, wanted = dict(self._settings.defaults), self._usual
        for name in sorted(query.model_fields_set - {"texts"}):
            flags[name] = getattr(query, name)
            try:
                wanted = OutputSpec.of(flags, self._manifest)
            except TextpareError as error:
                raise Refusal(422, f"{name}: {error}") from error
        return wanted


def make_app(model: Predictor, manifest: Manifest, settings: Settings) -> FastAPI:
    routes, app = _Routes(model, manifest, settings), FastAPI(title="textpare", version=__version__, redoc_url=None)
    schema = query_schema(manifest.columns, settings.defaults, settings.max_texts)
    guarded: dict[str, Any] = {"security": [{"token": []}]} if bearer_token() else {}
    app.add_api_route(
        "/predict",
        routes.predict,
        methods=["POST"],
        response_model=Answers,
        responses={code: {"model": Problem, "description": why} for code, why in sorted(_PROBLEMS.items())},
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
        | guarded,
    )
    app.add_api_route("/health", routes.health)
    app.add_api_route("/health", routes.health, methods=["HEAD"], include_in_schema=False)
    app.add_api_route("/metrics", routes.metrics, response_class=Response, openapi_extra=guarded)
    app.add_route("/", lambda _: RedirectResponse("docs"), include_in_schema=False)
    app.exception_handler(Refusal)(_refused)
    if guarded:
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _json(status: int, body: dict[str, Any], kind: type[Response] = Response) -> Response:
    """In ASCII, which has a form for half an emoji too."""
    return kind(json.dumps(body), status, _HEADERS.get(status), "application/json")


def _refused(request: Request, refusal: Refusal) -> Response:
    return _json(refusal.status, {"detail": refusal.detail})
