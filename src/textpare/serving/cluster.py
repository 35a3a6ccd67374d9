"""Predicting on a Dask cluster. The client reads and writes the rows, and the workers hold the model."""

import asyncio
import logging
import pickle
import threading
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from distributed import Client, Future, KilledWorker, Security, WorkerPlugin, get_worker, rpc

from textpare.data.example import Example
from textpare.errors import TextpareError, first_line, require
from textpare.notices import at_level, quiet_libraries, warn
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.serving.loading import open_model
from textpare.serving.output_spec import Cells, OutputSpec
from textpare.serving.packing import pack, unpack
from textpare.storage import remove
from textpare.tasks.predictor import Predictor
from textpare.version import __version__

_CONNECTING, _POLLING, _SILENCE, _WITHOUT_WORKERS = 4, 2, 60, 300  # seconds
_BATCHES_AHEAD = 3  # for each worker
_SAME_SETUP = "The scheduler and every worker need this version of textpare, with its `cluster` extra."


@contextmanager
def connected(address: str) -> Iterator[Client]:
    require(address.strip(), "--cluster takes a scheduler's address, such as tcp://10.0.0.5:8786.")
    with at_level(logging.CRITICAL, "distributed", "distributed.client"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a batch's texts have to travel
        try:
            asyncio.run(_greet(address))
            client = Client(address, timeout=_CONNECTING, set_as_default=False)
        except Exception as error:  # a wrong address, silence and another service's reply each fail in their own way
            raise TextpareError(
                f"No Dask scheduler answers at {address} ({first_line(error)}). Start one with `dask scheduler`, and "
                "give its address, such as tcp://10.0.0.5:8786."
            ) from error
        try:
            yield client
        finally:
            with suppress(TimeoutError):
                client.close(_CONNECTING)


async def _greet(address: str) -> None:
    """A `Client` would wait for ever for a port that is open and silent."""
    async with rpc(address, timeout=_CONNECTING, connection_args=Security().get_connection_args("client")) as peer:
        identity = await asyncio.wait_for(peer.identity(), _CONNECTING + 1)
    require(identity["type"] == "Scheduler", f"that is a {identity['type'].lower()}")


class Cluster:
    """An `Answerer`. The scheduler keeps each batch until its answers are here, so a dead worker's are done again."""

    def __init__(self, client: Client, name: str, tracker: ResourceTracker) -> None:
        self._client, self._name, self._ledger = client, name, tracker
        self._workers = 0

    @classmethod
    @contextmanager
    def holding(
        cls, client: Client, folder: ModelFolder, locations: dict[str, Any], tracker: ResourceTracker
    ) -> Iterator["Cluster"]:
        """Meanwhile every worker has the model, also one that joins late."""
        shipment = _Shipment(folder, locations)
        try:
            with _cluster_errors():
                client.register_plugin(shipment)
            yield cls(client, shipment.name, tracker)
        finally:
            with suppress(Exception):  # the scheduler may be what has failed
                client.sync(client.scheduler.unregister_worker_plugin, name=shipment.name, callback_timeout=_CONNECTING)

    @cached_property
    def batch_size(self) -> int:
        """The model's own, so that the rows are batched, and their sums rounded, as on one machine."""
        return int(self._result(self._submit(_batch_size)))

    def answered(self, batches: Iterable[Sequence[Example]], wanted: OutputSpec) -> Iterator[list[Cells]]:
        running: deque[Future] = deque()
        for rows in batches:
            running.append(self._submit(wanted.answer, rows))
            while len(running) > _BATCHES_AHEAD * max(1, self._workers):
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def _submit(self, work: Callable[..., Any], *arguments: Any) -> Future:
        """As bytes, in which Dask looks for no keys, and of which it logs no text."""
        with _cluster_errors():
            return self._client.submit(_on_worker, self._name, pickle.dumps((work, arguments)), pure=False)

    def _result(self, future: Future) -> Any:
        last_seen, warned = time.monotonic(), False
        with _cluster_errors():
            while True:
                self._workers = len(self._client.nthreads(callback_timeout=_SILENCE))
                with suppress(TimeoutError):
                    found, spent = pickle.loads(future.result(_POLLING))
                    break
                if self._workers:
                    last_seen = time.monotonic()
                elif not warned:
                    warn(f"The cluster has no worker. Waiting {_WITHOUT_WORKERS} s for one: `dask worker ADDRESS`.")
                    warned = True
                require(time.monotonic() - last_seen < _WITHOUT_WORKERS, "No worker joined the cluster.")
        if isinstance(found, Exception):
            raise found
        self._ledger.llm.update(spent)
        return found


@contextmanager
def _cluster_errors() -> Iterator[None]:
    try:
        yield
    except TextpareError:
        raise
    except KilledWorker as error:
        raise TextpareError("Several workers died on the same rows. Give each more memory, and repeat.") from error
    except (CancelledError, OSError) as error:
        raise TextpareError("The scheduler went away, and nothing was written. Repeat the command.") from error
    except Exception as error:  # what a scheduler or a worker raised comes here as it is
        raise TextpareError(f"The cluster could not run the model ({first_line(error)}). {_SAME_SETUP}") from error


class _Shipment(WorkerPlugin):
    """The model's files, which Dask hands to each worker once."""

    def __init__(self, folder: ModelFolder, locations: dict[str, Any]) -> None:
        self.name, self.version = f"textpare-{uuid.uuid4().hex}", __version__
        self.folder, self.locations = folder, locations
        self.files = pack(folder)

    def setup(self, worker: Any) -> None:
        self.folder = replace(self.folder, path=unpack(self.files, Path(worker.local_directory, self.name)))
        self.lock, self.tracker, self.files = threading.Lock(), ResourceTracker(), {}

    def teardown(self, worker: Any) -> None:
        remove(self.folder.path.parent)

    @cached_property
    def model(self) -> Predictor:
        require(self.version == __version__, f"A worker has textpare {__version__}. {_SAME_SETUP}")
        quiet_libraries()
        return open_model(self.folder, self.tracker, self.locations)


def _on_worker(name: str, packed: bytes) -> bytes:
    """The work's result or its error, and the LLM calls that it took. A model serves one thread at a time."""
    shipment, (work, arguments) = cast(_Shipment, get_worker().plugins[name]), pickle.loads(packed)
    with shipment.lock:
        before = Counter(shipment.tracker.llm)
        try:
            found = work(shipment.model, *arguments)
        except TextpareError as error:
            found = TextpareError(f"On a worker: {error}")
        return pickle.dumps((found, shipment.tracker.llm - before))


def _batch_size(model: Predictor) -> int:
    return model.batch_size
