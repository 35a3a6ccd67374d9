"""Loading a model, and running its app under uvicorn in one process or several."""

import ipaddress
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import uvicorn
from fastapi import FastAPI
from joblib import cpu_count

from textpare.errors import TextpareError
from textpare.listening import TOKEN_VARIABLE, bearer_token, free_address, listen, url_of
from textpare.notices import default_variables, warn
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.serving.http.app import make_app
from textpare.serving.http.connections import DeadlineProtocol
from textpare.serving.http.settings import METRICS_FOLDER_VARIABLE, Settings
from textpare.serving.http.workers import run_workers
from textpare.serving.loading import open_model
from textpare.serving.output_spec import OutputSpec
from textpare.serving.packing import pack, unpack
from textpare.storage import naming_full_disk

_LISTEN_POLL_SECONDS = 0.05  # between checks of whether uvicorn has begun to listen
UVICORN: dict[str, Any] = {
    "http": DeadlineProtocol,  # on h11, since the faster parser has no limit on headers
    "ws": "none",
    "lifespan": "off",
    "access_log": False,
    "log_level": "warning",
}


def serve(settings: Settings, host: str, port: int, workers: int, announce: Callable[[str], None]) -> None:
    """Serve the model until SIGTERM or Ctrl-C, and then until the requests that were accepted have their answers.

    `announce` is called with the server's URL once it listens.
    """
    address, port = free_address(host, port)
    if not bearer_token() and not ipaddress.ip_address(address).is_loopback:
        warn(f"Anyone who can reach {host} can use this model. Set {TOKEN_VARIABLE} to ask for a bearer token.")
    folder = ModelFolder.open(settings.run)
    OutputSpec.of(settings.defaults, folder.manifest)  # refuses options that this model lacks, before it is loaded
    on_listening = partial(announce, url_of(address, port))
    if workers > 1:
        _serve_in_workers(folder, settings, (address, port), workers, on_listening)
        return
    app = _load_app(folder, settings)
    with _once_listening(port, on_listening):
        uvicorn.run(app, host=address, port=port, workers=1, timeout_keep_alive=settings.keep_alive, **UVICORN)


def _serve_in_workers(
    folder: ModelFolder, settings: Settings, address: tuple[str, int], workers: int, on_ready: Callable[[], None]
) -> None:
    """Serve from a copy of the model, so that a new worker has the same one whatever has become of the folder."""
    try:
        scratch_folder = tempfile.TemporaryDirectory()
    except OSError as error:
        raise TextpareError("--workers needs a folder that it can write to. Name one in TMPDIR.") from error
    with scratch_folder as scratch, listen(*address) as listener:
        with naming_full_disk(Path(scratch).parent):
            copy = replace(folder, path=unpack(pack(folder), Path(scratch)))
        threads_per_worker = max(1, cpu_count() // workers)
        os.environ[METRICS_FOLDER_VARIABLE] = scratch
        with default_variables({"OMP_NUM_THREADS": str(threads_per_worker)}):
            try:
                run_workers(partial(_prepare_worker, copy, settings, listener, workers), workers, on_ready)
            except TextpareError as error:
                raise TextpareError(str(error).replace(str(copy.path), str(folder.path))) from error
            finally:
                del os.environ[METRICS_FOLDER_VARIABLE]


def _prepare_worker(
    folder: ModelFolder, settings: Settings, listener: socket.socket, workers: int
) -> Callable[[], None]:
    app = _load_app(folder, settings)
    config = uvicorn.Config(app, workers=workers, timeout_keep_alive=settings.keep_alive, **UVICORN)
    return partial(uvicorn.Server(config).run, [listener])


def _load_app(folder: ModelFolder, settings: Settings) -> FastAPI:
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
