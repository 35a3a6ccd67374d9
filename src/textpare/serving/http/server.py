"""Loading a model, and running its app under uvicorn in one process or several."""

import ipaddress
import json
import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import uvicorn
from fastapi import FastAPI
from joblib import cpu_count

from textpare.errors import TextpareError, first_line
from textpare.notices import quiet_libraries, warn
from textpare.resources import Ledger
from textpare.runs.model_folder import ModelFolder
from textpare.serving.http.app import make_app
from textpare.serving.http.settings import METRICS_FOLDER, TOKEN, Settings, bearer_token
from textpare.serving.loading import open_model
from textpare.serving.wanted import Wanted

_SETTINGS = "TEXTPARE_SERVE_SETTINGS"
_LOADING_SECONDS = 120  # for which a worker may be silent, while it imports torch
UVICORN: dict[str, Any] = {"access_log": False, "log_level": "warning", "ws": "none", "timeout_keep_alive": 75}


def serve(settings: Settings, host: str, port: int, workers: int, announce: Callable[[str], None]) -> None:
    """Until SIGTERM or Ctrl-C, and then until the requests that were accepted have their answers."""
    address, port = _free_address(host, port)
    if not ipaddress.ip_address(address).is_loopback and not bearer_token():
        warn(f"Anyone who can reach {host} can use this model. Set {TOKEN} to ask for a bearer token.")
    app: FastAPI | str = _load(settings)  # also for several workers, so that what is wrong is said once
    with tempfile.TemporaryDirectory() as metrics, suppress(KeyboardInterrupt):  # uvicorn raises its signal again
        if workers > 1:
            app = f"{__name__}:{worker_app.__name__}"
            os.environ |= {_SETTINGS: json.dumps(asdict(settings)), METRICS_FOLDER: metrics}
            os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cpu_count() // workers)))
        announce(f"http://{f'[{address}]' if ':' in address else address}:{port}")
        uvicorn.run(
            app,
            host=address,
            port=port,
            workers=workers,
            factory=workers > 1,
            timeout_worker_healthcheck=_LOADING_SECONDS,
            **UVICORN,
        )


def worker_app() -> FastAPI:
    quiet_libraries()
    return _load(Settings(**json.loads(os.environ[_SETTINGS])))


def _load(settings: Settings) -> FastAPI:
    folder = ModelFolder.open(settings.run)
    Wanted.of(settings.defaults, folder.manifest)
    model = open_model(folder, Ledger(), settings.locations)
    model.warm_up()
    return make_app(model, folder.manifest, settings)


def _free_address(host: str, port: int) -> tuple[str, int]:
    """Tried before the model loads. The port 0 becomes a free one."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4, if it has both
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            trial.bind(address)
            return trial.getsockname()[:2]
    except (OSError, UnicodeError) as error:
        raise TextpareError(
            f"Cannot listen on {host}:{port} ({first_line(error)}). Choose another --host or --port."
        ) from error
