"""Serving the labelling page until Ctrl-C."""

import secrets
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote

import uvicorn

from textpare.labelling.app import make_app
from textpare.labelling.background import LearnerProcess, working
from textpare.labelling.screening import Screener
from textpare.labelling.session import Session
from textpare.listening import bearer_token, listen, url_of

_SHUTDOWN_SECONDS = 2
UVICORN: dict[str, Any] = {
    "ws": "none",
    "lifespan": "off",
    "access_log": False,
    "log_level": "warning",
    "log_config": None,  # uvicorn's own would close the log handlers of a program that calls the command
}


def serve_page(
    session: Session,
    address: tuple[str, int],
    backbone: str | None,
    fit_command: str,
    announce: Callable[[str], None],
    screener: Screener | None = None,
) -> None:
    """`announce` is called with the page's URL once it can be opened."""
    ip, port = address
    token = bearer_token()
    if not token and not ip_address(ip).is_loopback:
        token = secrets.token_urlsafe(24)
    url = url_of(socket.gethostname() if ip_address(ip).is_unspecified else ip, port)
    app = make_app(session, fit_command, token)
    config = uvicorn.Config(app, timeout_graceful_shutdown=_SHUTDOWN_SECONDS, **UVICORN)

    with (
        listen(ip, port) as listener,
        closing(LearnerProcess(backbone, screener)) as learner,
        working(session, learner.plan),
        suppress(KeyboardInterrupt),  # which is how the labelling is meant to end
    ):
        # A browser keeps a URL's fragment to itself, so the token reaches no log.
        announce(f"{url}/#token={quote(token, safe='')}" if token else f"{url}/")
        uvicorn.Server(config).run([listener])
