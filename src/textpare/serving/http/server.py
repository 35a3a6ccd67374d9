"""Loading a model, and running its app under uvicorn in one process or several."""

import ipaddress
import json
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import uvicorn
from fastapi import FastAPI
from joblib import cpu_count

from textpare.errors import TextpareError, first_line
from textpare.notices import quiet_libraries, warn
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.serving.http.app import make_app
from textpare.serving.http.settings import METRICS_FOLDER, TOKEN, Settings, bearer_token
from textpare.serving.loading import open_model
from textpare.serving.output_spec import OutputSpec
from textpare.serving.packing import pack, unpack

_SETTINGS = "TEXTPARE_SERVE_SETTINGS"
UVICORN: dict[str, Any] = {
    "http": "h11",  # the faster parser has no limit on headers
    "ws": "none",
    "lifespan": "off",
    "access_log": False,
    "log_level": "warning",
    "timeout_keep_alive": 75,  # longer than a load balancer's
    "timeout_worker_healthcheck": 20,  # a worker is silent while it imports torch
}


def serve(settings: Settings, host: str, port: int, workers: int, announce: Callable[[str], None]) -> None:
    """Until SIGTERM or Ctrl-C, and then until the requests that were accepted have their answers."""
    address, port = _free_address(host, port)
    if not ipaddress.ip_address(address).is_loopback and not bearer_token():
        warn(f"Anyone who can reach {host} can use this model. Set {TOKEN} to ask for a bearer token.")
    folder = ModelFolder.open(settings.run)
    app: FastAPI | str = _load(folder, settings)  # also for several workers, so that what is wrong is said once
    url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
    with tempfile.TemporaryDirectory() as scratch, _once_listening(port, partial(announce, url)):
        if workers > 1:
            app = f"{__name__}:{worker_app.__name__}"
            copy = replace(settings, run=str(unpack(pack(folder), Path(scratch))))  # for a later worker too
            os.environ |= {_SETTINGS: json.dumps(asdict(copy)), METRICS_FOLDER: scratch}
            os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cpu_count() // workers)))
        uvicorn.run(app, host=address, port=port, workers=workers, factory=workers > 1, **UVICORN)


def worker_app() -> FastAPI:
    quiet_libraries()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    settings = Settings(**json.loads(os.environ[_SETTINGS]))
    return _load(ModelFolder.open(settings.run), settings)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _load(folder: ModelFolder, settings: Settings) -> FastAPI:
    OutputSpec.of(settings.defaults, folder.manifest)
    model = open_model(folder, ResourceTracker(), settings.locations)
    model.warm_up()
    return make_app(model, folder.manifest, settings)


@contextmanager
def _once_listening(port: int, act: Callable[[], None]) -> Iterator[None]:
    def watch() -> None:
        while not over.wait(0.05):
            if any(
                one.status == psutil.CONN_LISTEN and one.laddr.port == port
                for one in psutil.Process().net_connections("tcp")
            ):
                return act()
        return None

    over = threading.Event()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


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
