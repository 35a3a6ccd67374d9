"""The server's routes. A request is refused as early as it can be: by its headers, then while its body arrives."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from textpare.data.answer_columns import Cells
from textpare.errors import TextpareError
from textpare.listening import bearer_token, brings_token
from textpare.runs.model_folder import Manifest
from textpare.serving.http.batcher import BUSY, Batcher
from textpare.serving.http.connections import HAS_FINISHED_SENDING
from textpare.serving.http.metrics import Metrics
from textpare.serving.http.schema import Answers, Problem, Query, Refusal, parse_query, parse_rows, query_schema
from textpare.serving.http.settings import Settings
from textpare.serving.output_spec import OutputSpec
from textpare.tasks.predictor import Predictor
from textpare.version import __version__

_BODY_SECONDS = 30  # the time that a request's body has to arrive
_DISCARD_SECONDS = 2  # how long the rest of a refused body is read and discarded
_WAITING_FULL_REQUESTS = 4  # the rows that wait for the model are limited to this many times `max_texts`
_ARRIVING_FULL_REQUESTS = 16  # the bytes of bodies on their way in are limited to this many times `max_bytes`

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_DESCRIPTIONS_BY_STATUS = {
    400: "The body is not JSON.",
    401: "The bearer token is missing or wrong.",
    408: "The body did not arrive in time.",
    413: "The request is past the limit of bytes or of texts.",
    415: "A web page posted something other than JSON.",
    422: "A field is wrong, and `detail` names it.",
    503: "The server is busy, or its LLM cannot be used.",
}


def make_app(model: Predictor, manifest: Manifest, settings: Settings) -> FastAPI:
    """Return the app that serves a loaded model."""
    routes = _Routes(model, manifest, settings)
    app = FastAPI(title="textpare", version=__version__, redoc_url=None)
    if settings.root_path:
        app.add_middleware(_under_prefix, root_path=settings.root_path)

    # The routes read their bodies and tokens themselves, so FastAPI cannot work out this part of the description.
    needs_token = bool(bearer_token())
    security: dict[str, Any] = {"security": [{"token": []}]} if needs_token else {}
    schema = query_schema(manifest.columns, settings.defaults, settings.max_texts)
    request_body = {"required": True, "content": {"application/json": {"schema": schema}}}

    app.add_api_route(
        "/predict",
        routes.predict,
        methods=["POST"],
        response_model=Answers,
        responses={status: {"model": Problem, "description": text} for status, text in _DESCRIPTIONS_BY_STATUS.items()},
        openapi_extra={"requestBody": request_body, **security},
    )
    app.add_api_route("/health", routes.health)
    app.add_api_route("/health", routes.health, methods=["HEAD"], include_in_schema=False)
    app.add_api_route("/metrics", routes.metrics, response_class=Response, openapi_extra=security)
    app.add_route("/", lambda _: RedirectResponse("docs"), include_in_schema=False)
    app.exception_handler(Refusal)(_handle_refusal)
    if needs_token:
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _under_prefix(app: ASGIApp, root_path: str) -> ASGIApp:
    """Tell the app its prefix. Unlike uvicorn's `root_path`, this also suits a proxy that leaves it in the path."""

    async def with_prefix(scope: Scope, receive: Receive, send: Send) -> None:
        scope["root_path"] = root_path
        await app(scope, receive, send)

    return with_prefix


class _Routes:
    """The request handlers. The names and docstrings of the public ones are published in the OpenAPI description."""

    def __init__(self, model: Predictor, manifest: Manifest, settings: Settings) -> None:
        self._model = model
        self._manifest = manifest
        self._settings = settings
        self._token = bearer_token()
        self._metrics = Metrics(model)
        self._default_spec = OutputSpec.of(settings.defaults, manifest)
        model.check(self._default_spec.options)
        self._arriving_bytes = 0  # received so far, of all the bodies that are not yet whole
        max_waiting_rows = max(_WAITING_FULL_REQUESTS * settings.max_texts, settings.max_waiting)
        self._batcher = Batcher(model, settings.max_waiting, max_waiting_rows, self._metrics)

    async def predict(self, request: Request) -> Response:
        """Answer each text, in order, as the command `predict` does."""
        start = time.perf_counter()
        body = None
        try:
            self._check_before_body(request)
            body = await self._read_body(request)
            answers = await self._answer(parse_query(body), request)
            response = _json_response(200, {"predictions": answers})
        except Refusal as refusal:
            response_class = _EarlyResponse if body is None else Response
            response = _json_response(refusal.status, {"detail": refusal.detail}, response_class)
        except asyncio.CancelledError:  # by a second Ctrl-C, where uvicorn would log a traceback for each request
            response = _json_response(503, {"detail": "The server was stopped."})
        self._metrics.count_request(response.status_code, time.perf_counter() - start)
        return response

    async def health(self) -> dict[str, str]:
        """Answers once the model is loaded, and needs no token."""
        return {"status": "ok"}

    async def metrics(self, request: Request) -> Response:
        """Requests, their latency, and the rows' stages, statuses, labels and confidences, for Prometheus."""
        self._check_token(request)
        return Response(self._metrics.text(), media_type=self._metrics.media_type)

    def _check_before_body(self, request: Request) -> None:
        """Raise any `Refusal` that the headers, or a full queue, already call for."""
        self._check_token(request)
        # Any web page may post a form to a server on its reader's machine, but not JSON.
        from_browser = "origin" in request.headers
        if from_browser and not request.headers.get("content-type", "").startswith("application/json"):
            raise Refusal(415, "Content-Type: from a browser it must be application/json.")
        self._check_size(int(request.headers.get("content-length", 0)))
        self._batcher.check_room()

    def _check_token(self, request: Request) -> None:
        if self._token and not brings_token(request.headers.get("authorization", ""), self._token):
            raise Refusal(401, "Authorization: send the server's token, as `Bearer TOKEN`.")

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_bytes:
            raise Refusal(413, f"body: past the limit of {self._settings.max_bytes:,} bytes. Send several requests.")

    async def _read_body(self, request: Request) -> bytes:
        """Return the body. Raise a `Refusal` once it is too large or too slow, or too much else is arriving."""
        max_arriving_bytes = _ARRIVING_FULL_REQUESTS * self._settings.max_bytes
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    self._check_size(len(body) + len(chunk))
                    if chunk and self._arriving_bytes > max_arriving_bytes:
                        raise Refusal(503, BUSY)
                    body += chunk
                    self._arriving_bytes += len(chunk)
        except (TimeoutError, ClientDisconnect) as error:
            raise Refusal(408, f"body: it did not arrive whole within {_BODY_SECONDS} seconds.") from error
        finally:
            self._arriving_bytes -= len(body)
        return bytes(body)

    async def _answer(self, query: Query, request: Request) -> list[Cells]:
        if len(query.texts) > self._settings.max_texts:
            raise Refusal(413, f"texts: past the limit of {self._settings.max_texts:,}. Send several requests.")
        rows = parse_rows(query.texts, self._manifest.columns)
        spec = self._output_spec(query)

        async def may_have_left() -> bool:
            """A client that has closed its socket looks just like one that has closed only its own side."""
            return HAS_FINISHED_SENDING in request.scope or await request.is_disconnected()

        return await self._batcher.answer(rows, spec, may_have_left)

    def _output_spec(self, query: Query) -> OutputSpec:
        """Apply the query's options to the defaults, one at a time, so that a refusal can name the one at fault.

        Those that it turns off come first, since they may not go with those that it turns on.
        """
        flags = dict(self._settings.defaults)
        spec = self._default_spec
        for name in sorted(query.model_fields_set - {"texts"}, key=lambda name: (bool(getattr(query, name)), name)):
            flags[name] = getattr(query, name)
            try:
                spec = OutputSpec.of(flags, self._manifest)
                self._model.check(spec.options)
            except TextpareError as error:
                raise Refusal(422, f"{name}: {error}") from error
        return spec


class _EarlyResponse(Response):
    """A response to a request whose body is still arriving.

    It is sent at once, and then the rest of the body is read and discarded for a moment. A client that reads nothing
    until it has sent everything would otherwise find its connection reset, and never learn why.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


def _json_response(status: int, body: dict[str, Any], response_class: type[Response] = Response) -> Response:
    """Return `body` as JSON in ASCII, whose escapes can hold a lone surrogate (half an emoji), as UTF-8 cannot."""
    return response_class(json.dumps(body), status, _HEADERS_BY_STATUS.get(status), "application/json")


def _handle_refusal(request: Request, refusal: Refusal) -> Response:
    return _json_response(refusal.status, {"detail": refusal.detail})
