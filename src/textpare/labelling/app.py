"""The labelling page's routes. They are for the page alone, and may change with it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field

from textpare.errors import TextpareError
from textpare.labelling import views
from textpare.labelling.guard import Guard
from textpare.labelling.plan import Guess, Offer
from textpare.labelling.session import Conflict, Session

_PAGE = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class _FromTab(BaseModel):
    tab: str = Field(max_length=64)


class _Row(_FromTab):
    key: str


class _Shown(_Row):
    """A row, with what its card said."""

    version: str
    chosen_by: str
    suggestion: str | float | list[str] | None = None


class _Answered(_Shown):
    label: str | float | list[str]


class _Label(_FromTab):
    name: str


class _Renaming(_Label):
    new_name: str


class _Search(_FromTab):
    query: str = Field(max_length=500)


class _Review(_FromTab):
    doubted_first: bool = True
    label: str | None = None
    start: int = Field(0, ge=0)


def make_app(session: Session, fit_command: str, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, token=token)
    app.exception_handler(RequestValidationError)(lambda *_: _json(422, {"problem": "The request is not the page's."}))
    for file in _PAGE.iterdir():
        if file.suffix in _MEDIA_TYPES:
            app.add_route("/" if file.name == "index.html" else f"/{file.name}", _file_route(file))
    routes = _Routes(session, fit_command)
    for name in vars(_Routes):
        if not name.startswith("_"):
            app.add_api_route(f"/api/{name}", getattr(routes, name), methods=["POST"])
    return app


class _Routes:
    """Each public method is a route. Every reply has the `status` of the labelling, and any `problem`."""

    def __init__(self, session: Session, fit_command: str) -> None:
        self._session = session
        self._fit_command = fit_command

    def status(self, request: _FromTab) -> Response:
        return self._reply(request, dict)

    def current(self, request: _FromTab) -> Response:
        return self._then_next_card(request, lambda: None)

    def answer(self, request: _Answered) -> Response:
        def give() -> None:
            self._session.answer(request.tab, self._offer_shown(request), request.version, request.label)

        return self._then_next_card(request, give)

    def skip(self, request: _Shown) -> Response:
        return self._then_next_card(request, lambda: self._session.skip(request.tab, self._offer_shown(request)))

    def undo(self, request: _FromTab) -> Response:
        return self._reply(request, lambda: {"card": views.card(self._session, self._session.undo(request.tab))})

    def pick(self, request: _Row) -> Response:
        def picked_card() -> views.Json:
            self._check_known(request.key)
            return {"card": views.card(self._session, self._session.picked_offer(request.key))}

        return self._reply(request, picked_card)

    def add_label(self, request: _Label) -> Response:
        return self._reply(request, lambda: self._session.add_label(request.name))

    def rename_label(self, request: _Renaming) -> Response:
        return self._reply(request, lambda: self._session.rename_label(request.name, request.new_name))

    def remove_label(self, request: _Label) -> Response:
        return self._reply(request, lambda: self._session.remove_label(request.name))

    def search(self, request: _Search) -> Response:
        matches = self._session.file.pile.search(request.query)  # the slow part, which needs no lock
        return self._reply(request, lambda: views.search_results(self._session, matches, request.query))

    def review(self, request: _Review) -> Response:
        options = request.model_dump(exclude={"tab"})
        return self._reply(request, lambda: views.earlier_answers(self._session, **options))

    def _check_known(self, key: str) -> None:
        if self._session.file.row(key) is None:
            raise Conflict("That row is not in this pile. The command may have been started on another.")

    def _offer_shown(self, request: _Shown) -> Offer:
        """Return the offer that the request's card was of. The server may have been started again since."""
        self._check_known(request.key)
        offer = self._session.held_offer(request.tab)
        if offer and (offer.key, offer.chosen_by) == (request.key, request.chosen_by):
            return offer
        suggestion = self._session.checked_suggestion(request.suggestion)
        return Offer(request.key, request.chosen_by, None if suggestion is None else Guess(suggestion))

    def _then_next_card(self, request: _FromTab, action: Callable[[], None]) -> Response:
        def act() -> views.Json:
            problem = {}
            try:
                action()
            except Conflict as conflict:  # the tab's card is stale, so it gets the next one all the same
                problem = {"problem": str(conflict)}
            offer = self._session.current_offer(request.tab)
            return {"card": views.card(self._session, offer) if offer else None, **problem}

        return self._reply(request, act)

    def _reply(self, request: _FromTab, action: Callable[[], views.Json | None]) -> Response:
        session = self._session
        with session.file.lock:
            try:
                code = 200
                body = action() or {}
            except TextpareError as error:
                code = 422
                body = {"problem": str(error)}
            except OSError as error:
                code = 507
                body = {"problem": f"Not saved: {error.strerror or error}. Put that right, and then try again."}
            status = views.status(session) | {"can_undo": session.can_undo(request.tab), "command": self._fit_command}
        return _json(code, body | {"status": status})


def _file_route(file: Path) -> Callable[[Any], Response]:
    content = file.read_bytes()
    return lambda _request: Response(content, media_type=_MEDIA_TYPES[file.suffix])


def _json(code: int, body: views.Json) -> Response:
    """Return JSON in ASCII, whose escapes can hold a lone surrogate (half an emoji), as UTF-8 cannot."""
    return Response(json.dumps(body), code, media_type="application/json")
