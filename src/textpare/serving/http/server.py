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
from textpare.serving.http.settings import METRICS_FOLDER_VARIABLE, TOKEN_VARIABLE, Settings, bearer_token
from textpare.serving.loading import open_model
from textpare.serving.output_spec import OutputSpec
from textpare.serving.packing import pack, unpack

_SETTINGS_VARIABLE = "TEXTPARE_SERVE_SETTINGS"  # carries `Settings` to the worker processes, as JSON
_LISTEN_POLL_SECONDS = 0.05  # between checks of whether uvicorn has begun to listen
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
    """Serve the model until SIGTERM or Ctrl-C, and then until the requests that were accepted have their answers.

    `announce` is called with the server's URL once it listens.
    """
    address, port = _free_address(host, port)
    if not ipaddress.ip_address(address).is_loopback and not bearer_token():
        warn(f"Anyone who can reach {host} can use this model. Set {TOKEN_VARIABLE} to ask for a bearer token.")
    folder = ModelFolder.open(settings.run)
    # The model is loaded here even if several workers will load their own, so that what is wrong is said once.
    app: FastAPI | str = _load_app(folder, settings)
    url = _url(address, port)
    with tempfile.TemporaryDirectory() as scratch, _once_listening(port, partial(announce, url)):
        if workers > 1:
            app = f"{__name__}:{worker_app.__name__}"  # uvicorn imports this factory in each worker
            _prepare_workers(folder, settings, workers, scratch)
        uvicorn.run(app, host=address, port=port, workers=workers, factory=workers > 1, **UVICORN)


def worker_app() -> FastAPI:
    """Return the app of a worker process, from the settings that `serve` left in the environment."""
    quiet_libraries()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    settings = Settings(**json.loads(os.environ[_SETTINGS_VARIABLE]))
    return _load_app(ModelFolder.open(settings.run), settings)


def _prepare_workers(folder: ModelFolder, settings: Settings, workers: int, scratch: str) -> None:
    """Copy the model into `scratch`, and set the environment that the worker processes inherit.

    With the copy, a worker that replaces a dead one has the same model, whatever has become of the original folder.
    """
    model_copy = unpack(pack(folder), Path(scratch))
    worker_settings = replace(settings, run=str(model_copy))
    os.environ[_SETTINGS_VARIABLE] = json.dumps(asdict(worker_settings))
    os.environ[METRICS_FOLDER_VARIABLE] = scratch
    threads_per_worker = max(1, cpu_count() // workers)
    os.environ.setdefault("OMP_NUM_THREADS", str(threads_per_worker))


def _end_with_parent() -> None:
    """Wait until the parent process ends, and then stop this worker."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _load_app(folder: ModelFolder, settings: Settings) -> FastAPI:
    OutputSpec.of(settings.defaults, folder.manifest)  # refuses options that this model lacks, before it is loaded
    model = open_model(folder, ResourceTracker(), settings.locations)
    model.warm_up()
    return make_app(model, folder.manifest, settings)


@contextmanager
def _once_listening(port: int, callback: Callable[[], None]) -> Iterator[None]:
    """While the block runs, watch from another thread, and call `callback` once this process listens on `port`."""
    block_ended = threading.Event()

    def watch() -> None:
        while not block_ended.wait(_LISTEN_POLL_SECONDS):
            if _is_listening(port):
                callback()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        block_ended.set()


def _is_listening(port: int) -> bool:
    connections = psutil.Process().net_connections("tcp")
    return any(connection.status == psutil.CONN_LISTEN and connection.laddr.port == port for connection in connections)


def _free_address(host: str, port: int) -> tuple[str, int]:
    """Return the IP address and the port to listen on. The port 0 becomes a free one.

    They are bound for a moment, so that a mistake shows before the model loads.
    """
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(candidates)  # IPv4 sorts first, if the host has both
        with socket.socket(family) as test_socket:
            test_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            test_socket.bind(address)
            return test_socket.getsockname()[:2]
    except (OSError, UnicodeError) as error:
        raise TextpareError(
            f"Cannot listen on {host}:{port} ({first_line(error)}). Choose another --host or --port."
        ) from error


def _url(address: str, port: int) -> str:
    is_ipv6 = ":" in address
    return f"http://[{address}]:{port}" if is_ipv6 else f"http://{address}:{port}"
